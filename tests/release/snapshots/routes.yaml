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
    styles: [list of string]
    writes_alt_text: [boolean]
    raw_suffixes: [list of string]
    limits:
      requests: [integer]
      bytes: [integer]
      pixels: [integer]
      photos: [integer]
      characters: [integer]
      upload_seconds: [number]
      download_bytes: [integer]
      download_files: [integer]
GET /openapi.json: {}
POST /api/caption:
  takes: [application/json, multipart/form-data]
  request:
    article: ['null', string]
    url: ['null', string]
    title: ['null', string]
    published: ['null', string]
    names: [list of string, string]
    place: ['null', string]
    date: ['null', string]
    image: [list of string, string]
    number: [integer, 'null']
    avoid: [list of string, string]
    metadata: [boolean, string]
    style: ['null', string]
    alt_text: [boolean]
    attention: [boolean]
    preview: [boolean]
  gives: [application/json, application/x-ndjson]
  statuses: ['200', '400', '401', '403', '408', '413', '415', '422', '500', '501', '502', '503']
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
      alt_text: ['null', string]
      hints:
        names: [list of string]
        place: ['null', string]
        date: ['null', string]
        line: [string]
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
      read:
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
POST /api/check:
  takes: [application/json, multipart/form-data]
  request:
    article: ['null', string]
    url: ['null', string]
    title: ['null', string]
    published: ['null', string]
    names: [list of string, string]
    place: ['null', string]
    date: ['null', string]
    caption: [string, required]
    number: [integer]
  gives: [application/json]
  statuses: ['200', '400', '401', '403', '408', '413', '415', '422', '500', '501', '502', '503']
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
    hints:
      names: [list of string]
      place: ['null', string]
      date: ['null', string]
      line: [string]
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
    missing_hints: [list of string]
    flags: [list of string]
POST /api/download:
  takes: [application/json, multipart/form-data]
  request:
    format: [string, required]
    stories: [article, url, title, published, id, photos, required]
    file: [list of string, string]
  gives: [application/zip, text/csv]
  statuses: ['200', '400', '401', '403', '408', '413', '415', '422', '500', '501', '502', '503']
POST /api/photo:
  takes: [application/json, multipart/form-data]
  request:
    image: [list of string, string]
    companion: [list of string, string]
    url: ['null', string]
  gives: [application/json]
  statuses: ['200', '400', '401', '403', '408', '413', '415', '422', '500', '501', '502', '503']
  reply:
    name: [string]
    hints:
      names: [list of string]
      place: ['null', string]
      date: ['null', string]
      line: [string]
    caption: ['null', string]
    alt_text: ['null', string]
    preview:
      url: [string]
      width: [integer]
      height: [integer]
    content: ['null', string]
POST /api/story:
  takes: [application/json, multipart/form-data]
  request:
    article: ['null', string]
    url: ['null', string]
    title: ['null', string]
    published: ['null', string]
  gives: [application/json]
  statuses: ['200', '400', '401', '403', '408', '413', '415', '422', '500', '501', '502', '503']
  reply:
    title: ['null', string]
    text: [string]
    url: ['null', string]
    published: ['null', string]
    photos:
      url: [string]
      caption: ['null', string]
