# What the last release promised, and all that was added since. Written by `make renew`.
tell.load:
  ():
    model: [default 'default', position 1, by name]
    overrides: [default '', by name]
    weights: [default None, by name]
    include_package: [default (), by name]
    device: [default 'auto', by name]
    batch_size: [default None, by name]
    style: [default None, by name]
    language: [default None, by name]
    examples: [default None, by name]
    base_url: [default None, by name]
tell.api.load:
  ():
    model: [default 'default', position 1, by name]
    overrides: [default '', by name]
    weights: [default None, by name]
    include_package: [default (), by name]
    device: [default 'auto', by name]
    batch_size: [default None, by name]
    style: [default None, by name]
    language: [default None, by name]
    examples: [default None, by name]
    base_url: [default None, by name]
tell.train:
  ():
    config: [required, position 1, by name]
    folder: [default None, position 2, by name]
    overrides: [default None, position 3, by name]
    recover: [default False, by name]
    force: [default False, by name]
    callbacks: [default (), by name]
    include_package: [default (), by name]
    dry_run: [default False, by name]
tell.evaluate:
  ():
    model: [required, position 1, by name]
    data: [default None, position 2, by name]
    '**': [any]
tell.score:
  ():
    rows_or_path: [required, position 1, by name]
    references: [default None, by name]
    against: [default None, by name]
    metrics: [default (), by name]
    protocol: [default None, by name]
    names: [default None, by name]
    by: [default (), by name]
    intervals: [default False, by name]
    per_example: [default None, by name]
    images: [default None, by name]
    generation_key: [default None, by name]
    reference_key: [default None, by name]
    spacy_model: [default None, by name]
    use_processed: [default False, by name]
    include_package: [default (), by name]
tell.__version__: {}
tell.api.LoadedModel:
  caption():
    article: [required, position 1, by name]
    image: [default None, position 2, by name]
    title: [default None, by name]
    names: [default (), by name]
    place: [default None, by name]
    date: [default None, by name]
    hints: [default None, by name]
    metadata: [default True, by name]
    style: [default None, by name]
    alt_text: [default False, by name]
    attention: [default False, by name]
    download: [default True, by name]
    allow_hosts: [default (), by name]
  caption_article():
    article: [required, position 1, by name]
    title: [default None, by name]
    names: [default (), by name]
    place: [default None, by name]
    date: [default None, by name]
    hints: [default None, by name]
    metadata: [default True, by name]
    style: [default None, by name]
    alt_text: [default False, by name]
    attention: [default False, by name]
    download: [default True, by name]
    allow_hosts: [default (), by name]
  run():
    requests: [required, position 1, by name]
  check():
    text: [required, position 1, by name]
    request: [required, position 2, by name]
  has_prompt: [attribute]
  name: [attribute]
  needs_pixels: [attribute]
  batch_size: [attribute]
  usage: [attribute]
tell.api.Request:
  ():
    article: [required, position 1, by name]
    position: [default None, position 2, by name]
    image: [default None, position 3, by name]
    hints: [default given, position 4, by name]
    attention: [default False, position 5, by name]
    style: [default None, position 6, by name]
    alt_text: [default False, position 7, by name]
    metadata: [default given, position 8, by name]
    taken: [default None, position 9, by name]
  article: [attribute]
  position: [attribute]
  image: [attribute]
  hints: [attribute]
  attention: [attribute]
  style: [attribute]
  alt_text: [attribute]
  metadata: [attribute]
  taken: [attribute]
tell.api.Hints:
  ():
    names: [default (), position 1, by name]
    place: [default None, position 2, by name]
    date: [default None, position 3, by name]
  names: [attribute]
  place: [attribute]
  date: [attribute]
  line: [attribute]
  split():
    text: [required, position 1, by name]
  over():
    others: [required, position 1, by name]
tell.api.article_from_text:
  ():
    text: [required, position 1, by name]
    title: [default None, position 2, by name]
tell.api.Result:
  text: [attribute]
  error: [attribute]
  alternatives: [attribute]
  names: [attribute]
  quote: [attribute]
  attention: [attribute]
  image: [attribute]
  id: [attribute]
  article_id: [attribute]
  position: [attribute]
  missing_hints: [attribute]
  flags: [attribute]
  hints: [attribute]
  alt_text: [attribute]
  file: [attribute]
  read: [attribute]
  to_json(): {}
tell.api.to_csv:
  ():
    results: [required, position 1, by name]
tell.api.Name:
  text: [attribute]
  start: [attribute]
  end: [attribute]
  supported: [attribute]
  source: [attribute]
tell.api.Span:
  position: [attribute]
  start: [attribute]
  end: [attribute]
  text: [attribute]
tell.api.Attention:
  words: [attribute]
  article: [attribute]
  patches: [attribute]
  faces: [attribute]
  objects: [attribute]
tell.api.Word:
  text: [attribute]
  start: [attribute]
  end: [attribute]
  article: [attribute]
  patches: [attribute]
  faces: [attribute]
  objects: [attribute]
tell.common.TellError:
  subclass of: [Exception]
  ():
    '*': [any]
tell.common.ConfigurationError:
  subclass of: [Exception, TellError]
  ():
    '*': [any]
tell.common.DataError:
  subclass of: [Exception, TellError]
  ():
    '*': [any]
tell.data.Article:
  ():
    body: [required, position 1, by name]
    title: [default None, position 2, by name]
    id: [default None, position 3, by name]
    url: [default None, position 4, by name]
    date: [default None, position 5, by name]
    split: [default None, position 6, by name]
    extra: [default given, position 7, by name]
  body: [attribute]
  title: [attribute]
  id: [attribute]
  url: [attribute]
  date: [attribute]
  split: [attribute]
  extra: [attribute]
  photos(): {}
  split_of():
    photo: [default None, position 1, by name]
  splits(): {}
  has_split(): {}
tell.data.Paragraph:
  ():
    text: [required, position 1, by name]
    extra: [default given, position 2, by name]
  text: [attribute]
  extra: [attribute]
tell.data.Photo:
  ():
    path: [default None, position 1, by name]
    caption: [default None, position 2, by name]
    id: [default None, position 3, by name]
    url: [default None, position 4, by name]
    credit: [default None, position 5, by name]
    split: [default None, position 6, by name]
    extra: [default given, position 7, by name]
    features: [default given, position 8, by name]
  path: [attribute]
  caption: [attribute]
  id: [attribute]
  url: [attribute]
  credit: [attribute]
  split: [attribute]
  extra: [attribute]
  features: [attribute]
tell.data.StoredFeature:
  ():
    path: [required, position 1, by name]
    rows: [default None, position 2, by name]
    crc32: [default None, position 3, by name]
  path: [attribute]
  rows: [attribute]
  crc32: [attribute]
  load(): {}
tell.ingest.read_page:
  ():
    content: [required, position 1, by name]
    url: [default None, position 2, by name]
    path: [default None, position 3, by name]
    uncaptioned: [default False, position 4, by name]
    charset: [default None, by name]
tell.ingest.add_articles:
  ():
    articles: [required, position 1, by name]
    corpus: [required, position 2, by name]
    source: [default 'approved', position 3, by name]
tell.data.Example:
  article: [attribute]
  position: [attribute]
  photo: [attribute]
  image: [attribute]
  passage: [attribute]
  hints: [attribute]
tell.data.ImageFile:
  path: [attribute]
  digest: [attribute]
  load(): {}
tell.data.Passage:
  ():
    text: [required, position 1, by name]
    excerpts: [default (), position 2, by name]
  text: [attribute]
  join():
    article: [required, position 1, by name]
    positions: [required, position 2, by name]
    after_title: [default '\n', position 3, by name]
    strip_each: [default True, position 4, by name]
  locate():
    character: [required, position 1, by name]
tell.data.Context:
  ():
    vectors: [required, position 1, by name]
    mask: [required, position 2, by name]
    token_ids: [default None, position 3, by name]
    spans: [default None, position 4, by name]
    boxes: [default None, position 5, by name]
  vectors: [attribute]
  mask: [attribute]
  token_ids: [attribute]
  spans: [attribute]
  boxes: [attribute]
  collate():
    rows: [required, position 1, by name]
    device: [default 'cpu', position 2, by name]
tell.models.Batch:
  ():
    inputs: [required, position 1, by name]
    caption_ids: [default None, position 2, by name]
    caption_mask: [default None, position 3, by name]
    examples: [default (), position 4, by name]
  inputs: [attribute]
  caption_ids: [attribute]
  caption_mask: [attribute]
  examples: [attribute]
tell.models.Loss:
  ():
    sum: [required, position 1, by name]
    count: [required, position 2, by name]
  sum: [attribute]
  count: [attribute]
tell.text.Tokens:
  subclass of: [tuple]
  ():
    ids: [required, position 1, by name]
    spans: [required, position 2, by name]
  ids: [attribute]
  spans: [attribute]
tell.text.Vocabulary:
  subclass of: [tuple]
  ():
    size: [required, position 1, by name]
    start_id: [required, position 2, by name]
    pad_id: [required, position 3, by name]
    end_id: [required, position 4, by name]
  size: [attribute]
  start_id: [attribute]
  pad_id: [attribute]
  end_id: [attribute]
tell.decoders.Prediction:
  subclass of: [tuple]
  ():
    log_probs: [required, position 1, by name]
    hidden: [required, position 2, by name]
  log_probs: [attribute]
  hidden: [attribute]
tell.generation.Hypothesis:
  subclass of: [tuple]
  ():
    ids: [required, position 1, by name]
    log_probs: [required, position 2, by name]
  ids: [attribute]
  log_probs: [attribute]
tell.evaluation.Generation:
  ():
    reference: [required, position 1, by name]
    text: [required, position 2, by name]
    details: [default given, position 3, by name]
    article: [default None, by name]
  text: [attribute]
  reference: [attribute]
  references: [attribute]
  image: [attribute]
  article: [attribute]
  details: [attribute]
tell.evaluation.Score:
  ():
    key: [required, position 1, by name]
    column: [default None, by name]
    heading: [default '', by name]
    scale: [default 100, by name]
    decimals: [default 1, by name]
    higher_is_better: [default True, by name]
    headline: [default True, by name]
    is_share: [default False, by name]
  key: [attribute]
  column: [attribute]
  heading: [attribute]
  scale: [attribute]
  decimals: [attribute]
  higher_is_better: [attribute]
  headline: [attribute]
  is_share: [attribute]
tell.api.Caption:
  ():
    text: [required, position 1, by name]
    alternatives: [default (), position 2, by name]
  text: [attribute]
  alternatives: [attribute]
tell.data.DatasetReader:
  subclass of: [Configurable, Registrable]
  a subclass writes:
    read: [required, arity 0]
  read(): {}
  synthetic: [attribute]
tell.data.Window:
  subclass of: [Configurable, Registrable]
  a subclass writes:
    select: [required, arity 2]
  select():
    article: [required, position 1, by name]
    position: [required, position 2, by name]
tell.data.Similarity:
  subclass of: [Configurable, Registrable]
  a subclass writes:
    scores: [required, arity 2]
  scores():
    photo: [required, position 1, by name]
    texts: [required, position 2, by name]
tell.text.Tokenizer:
  subclass of: [Configurable, Registrable]
  a subclass writes:
    vocabulary: [required, arity 0]
    split: [required, arity 1]
    decode: [required, arity 1]
  vocabulary: [attribute]
  split():
    text: [required, position 1, by name]
  decode():
    ids: [required, position 1, by name]
  encode():
    text: [required, position 1, by name]
    max_tokens: [required, position 2, by name]
tell.models.Model:
  subclass of: [Configurable, Module, Registrable]
  a subclass writes: {}
  decoder: [attribute]
  extractors: [attribute]
  loss_weights: [attribute]
  context_widths: [attribute]
  prepare_inputs():
    example: [required, position 1, by name]
  caption_ids():
    caption: [required, position 1, by name]
  padded_length():
    name: [required, position 1, by name]
    longest: [required, position 2, by name]
  encode():
    batch: [required, position 1, by name]
  forward():
    batch: [required, position 1, by name]
  caption_loss():
    batch: [required, position 1, by name]
    contexts: [required, position 2, by name]
  load_pretrained(): {}
  capturable: [attribute]
tell.models.TransformAndTell:
  subclass of: [Configurable, Model, Module, Registrable]
  a subclass writes: {}
  ():
    encoders: [required, position 1, by name]
    decoder: [required, position 2, by name]
    contexts: [default None, position 3, by name]
    max_caption_tokens: [default None, position 4, by name]
  encoders: [attribute]
  max_caption_tokens: [attribute]
tell.encoders.Encoder:
  subclass of: [Configurable, Module, Registrable]
  a subclass writes: {}
  width: [attribute]
  extractor: [attribute]
  prepare_input():
    example: [required, position 1, by name]
  padded_length():
    longest: [required, position 1, by name]
  forward():
    examples: [required, position 1, by name]
    extracted: [required, position 2, by name]
  load_pretrained(): {}
  capturable: [attribute]
tell.encoders.Extractor:
  a subclass writes:
    content: [required, arity 1]
    extract: [required, arity 1]
  version: [attribute]
  content():
    example: [required, position 1, by name]
  extract():
    examples: [required, position 1, by name]
tell.encoders.FrozenNetwork:
  a subclass writes:
    load: [required, arity 0]
  name: [attribute]
  load(): {}
  network: [attribute]
  device: [attribute]
tell.encoders.Detector:
  subclass of: [Configurable, FrozenNetwork, Registrable]
  a subclass writes:
    detect: [required, arity 1]
  detect():
    image: [required, position 1, by name]
tell.encoders.Embedder:
  subclass of: [Configurable, FrozenNetwork, Registrable]
  a subclass writes:
    embed: [required, arity 1]
  width: [attribute]
  input_size: [attribute]
  embed():
    crops: [required, position 1, by name]
tell.encoders.Backbone:
  subclass of: [Configurable, Embedder, FrozenNetwork, Registrable]
  a subclass writes: {}
  feature_map():
    images: [required, position 1, by name]
tell.decoders.Decoder:
  subclass of: [Configurable, Module, Registrable]
  a subclass writes:
    forward: [required, arity 2]
    start: [required, arity 1]
    step: [required, arity 2]
    reorder: [required, arity 2]
  tokenizer: [attribute]
  vocab_size: [attribute]
  width: [attribute]
  max_tokens: [attribute]
  forward():
    ids: [required, position 1, by name]
    contexts: [required, position 2, by name]
  start():
    contexts: [required, position 1, by name]
  step():
    ids: [required, position 1, by name]
    state: [required, position 2, by name]
  reorder():
    state: [required, position 1, by name]
    rows: [required, position 2, by name]
  attention():
    ids: [required, position 1, by name]
    contexts: [required, position 2, by name]
  distributions():
    ids: [required, position 1, by name]
    contexts: [required, position 2, by name]
  load_pretrained(): {}
  capturable: [attribute]
tell.generation.Search:
  subclass of: [Configurable, Registrable]
  a subclass writes:
    search: [required, arity 3]
  search():
    decoder: [required, position 1, by name]
    contexts: [required, position 2, by name]
    examples: [default (), position 3, by name]
tell.training.Optimizer:
  subclass of: [Configurable, Optimizer, Registrable]
  a subclass writes: {}
tell.training.LearningRateScheduler:
  subclass of: [Configurable, Registrable]
  a subclass writes:
    factor: [required, arity 1]
  factor():
    progress: [required, position 1, by name]
tell.training.TrainerCallback:
  subclass of: [Configurable, Registrable]
  a subclass writes: {}
  on_start():
    trainer: [required, position 1, by name]
  on_batch():
    trainer: [required, position 1, by name]
    metrics: [required, position 2, by name]
    step: [required, position 3, by name]
  on_epoch():
    trainer: [required, position 1, by name]
    metrics: [required, position 2, by name]
    epoch: [required, position 3, by name]
  on_end():
    trainer: [required, position 1, by name]
    metrics: [required, position 2, by name]
  state_dict(): {}
  load_state_dict():
    state: [required, position 1, by name]
tell.training.TrainerView:
  model: [attribute]
  folder: [attribute]
  is_primary: [attribute]
  stop(): {}
tell.training.make_parameter_groups:
  ():
    model_parameters: [required, position 1, by name]
    groups: [default (), position 2, by name]
tell.training.ParameterGroups: {}
tell.evaluation.Metric:
  subclass of: [Configurable, Registrable]
  a subclass writes:
    measure: [required, arity 1]
  scores: [attribute]
  measure():
    generations: [required, position 1, by name]
  combine():
    sums: [required, position 1, by name]
  signature(): {}
  by_default: [attribute]
  needs_tags: [attribute]
  needs_references: [attribute]
tell.api.Captioner:
  subclass of: [Configurable, Registrable]
  a subclass writes:
    caption: [required, arity 1]
  caption():
    examples: [required, position 1, by name]
  needs_pixels: [attribute]
tell.ingest.Source:
  subclass of: [Configurable, Registrable]
  a subclass writes:
    recognises: [required, arity 2]
    read: [required, arity 0]
  recognises():
    location: [required, position 1, by name]
    options: [required, position 2, by name]
  read(): {}
  takes():
    other: [required, position 1, by name]
  precedence: [attribute]
  description: [attribute]
  location: [attribute]
  job: [attribute]
  name: [attribute]
  total: [attribute]
  cleans_captions: [attribute]
  replaces_photos: [attribute]
  has_global_ids: [attribute]
tell.ingest.Rejection:
  ():
    where: [required, position 1, by name]
    reason: [required, position 2, by name]
    detail: [required, position 3, by name]
    key: [default None, position 4, by name]
tell.ingest.Found:
  ():
    article: [required, position 1, by name]
    where: [required, position 2, by name]
    photo_places: [default given, position 3, by name]
tell.ingest.Job:
  options: [attribute]
  has():
    key: [required, position 1, by name]
  scratch: [attribute]
  shared():
    make: [required, position 1, by name]
tell.ingest.Options:
  columns: [attribute]
  images: [attribute]
  date_order: [attribute]
  download: [attribute]
  delay: [attribute]
  allow_hosts: [attribute]
  uncaptioned: [attribute]
tell.config.Configurable:
  a subclass writes: {}
  supplied_arguments: [attribute]
tell.config.Registrable:
  subclass of: [Configurable]
  a subclass writes: {}
  register():
    name: [required, position 1, by name]
    exist_ok: [default False, position 2, by name]
  by_name():
    name: [required, position 1, by name]
  list_available(): {}
  default_implementation: [attribute]
tell.config.Lazy:
  construct():
    '**': [any]
tell.config.load_config:
  ():
    path: [required, position 1, by name]
    overrides: [default '', position 2, by name]
    allow_unset: [default False, by name]
tell.config.build:
  ():
    kind: [required, position 1, by name]
    config: [required, position 2, by name]
    path: [default '', position 3, by name]
    '**': [any]
