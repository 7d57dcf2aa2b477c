// The model that comes with tell. Its model card says how to make the corpus.
//
//   TELL_CORPUS=path/to/corpus tell train expt/default/config.jsonnet -s runs/default
(import '../corpus/vlm.jsonnet') {
  start_from: null,
  window: { type: 'retrieval', max_tokens: 192, name_tokens: 24 },  // as the labels were written from
  model+: { prompt: { style: 'plain' }, hint_share: 0.08, style_share: 0 },
  search+: { length_factor: 0.7 },  // its longer candidates go on to say what the photo does not show
}
