# What the last release promised, and all that was added since. Written by `make renew`.
GET /: {}
GET /docs: {}
GET /health:
  gives: [application/json]
  statuses: ['200']
  reply:
    status: [string]
    version: [string]
    model: [string]
    waiting: [integer]
    limits:
      requests: [integer]
      bytes: [integer]
      pixels: [integer]
      photos: [integer]
      characters: [integer]
GET /openapi.json: {}
POST /api/caption:
  takes: [application/json, multipart/form-data]
  request:
    article: ['null', string]
    url: ['null', string]
    title: ['null', string]
    image: [list of string, string]
    names: [list of string, string]
    place: ['null', string]
    date: ['null', string]
    attention: [boolean]
    preview: [boolean]
  gives: [application/json, application/x-ndjson]
  statuses: ['200', '400', '401', '403', '408', '413', '415', '422', '500', '502', '503']
  reply:
    article:
      title: ['null', string]
      url: ['null', string]
      hints: [string]
      body:
        type: [string]
        text: ['null', string]
        caption: ['null', string]
      photos_left_out: [integer]
    photos:
      image: ['null', string]
      caption: ['null', string]
      error: ['null', string]
      alternatives: [list of string]
      names:
        text: [string]
        start: [integer]
        end: [integer]
        supported: [boolean]
        source:
          position: [integer]
          start: [integer]
          end: [integer]
          text: [string]
      alternative_names:
        text: [string]
        start: [integer]
        end: [integer]
        supported: [boolean]
        source:
          position: [integer]
          start: [integer]
          end: [integer]
          text: [string]
      missing_hints: [list of string]
      flags: [list of string]
      quote:
        position: [integer]
        start: [integer]
        end: [integer]
        text: [string]
      attention:
        words:
          text: [string]
          start: [integer]
          end: [integer]
          article: [list of number]
          patches: [list of number]
          faces: [list of number]
          objects: [list of number]
        article:
          position: [integer]
          start: [integer]
          end: [integer]
          text: [string]
        patches: [list of array]
        faces: [list of array]
        objects: [list of array]
      position: [integer, 'null']
      preview:
        url: [string]
        width: [integer]
        height: [integer]
      warning: ['null', string]
