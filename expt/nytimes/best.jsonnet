// The recipe of ../corpus/best.jsonnet at full size. It has never been run at this size: nothing is tuned.
local paper = import 'base.yaml';
local bart = 'facebook/bart-base';  // facebook/bart-large takes no other change, and three times the work
local tuning = { freeze_embeddings: false };  // with this much data, every weight is trained

{
  dataset_reader: paper.dataset_reader,
  window: { type: 'retrieval', max_tokens: 510, name_tokens: 64 },
  model: {
    contexts: ['article', 'image', 'faces', 'objects'],
    encoders: paper.model.encoders {
      article: { type: 'seq2seq', name: bart, max_tokens: 512, tuning: tuning },
      // The release has no boxes, so this decoder would first meet them on a new photo.
      faces+: { boxes: false },
      objects+: { boxes: false },
    },
    decoder: { type: 'copy', decoder: { type: 'seq2seq', name: bart, tuning: tuning } },
  },
  search: {
    type: 'consensus',
    pool: { type: 'sample', samples: 32, temperature: 0.7, top_k: 20, no_repeat_ngram: 3, grounded: true },
    check: { spacy_model: 'en_core_web_lg' },
    n_best: 3,
  },

  data_loader: { batch_size: 32, micro_batch_size: 8, examples_per_epoch: 65536 },
  trainer: {
    optimizer: { type: 'adamw', lr: 3e-5 },
    learning_rate_scheduler: { type: 'warmup_linear', warmup: 0.05 },
    grad_norm: 1.0,
    num_epochs: 100,
    patience: 10,
  },
  store: paper.store,
}
