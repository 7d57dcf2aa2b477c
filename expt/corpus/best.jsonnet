// BART on a small archive, at a size that trains on two CPU cores. docs/results.md has its scores.
//
//   TELL_CORPUS=path/to/corpus tell train expt/corpus/best.jsonnet -s runs/best
local bart = 'facebook/bart-base';
local resnet18 = { type: 'timm', name: 'resnet18.a1_in1k' };
local tuning = { lora: { rank: 16 }, dropout: 0.1 };

{
  dataset_reader: { type: 'corpus', path: std.extVar('TELL_CORPUS') },
  window: { type: 'retrieval', max_tokens: 222, name_tokens: 32 },

  model: {
    contexts: ['article', 'image', 'faces'],
    encoders: {
      article: { type: 'seq2seq', name: bart, max_tokens: 224, tuning: tuning { freeze_layers: 3 } },
      image: { type: 'patches', backbone: resnet18 },
      faces: { type: 'faces', detector: 'mtcnn', embedder: resnet18, max_faces: 4 },
    },
    decoder: {
      type: 'copy',
      decoder: { type: 'seq2seq', name: bart, pool: { image: 1 }, tuning: tuning },
    },
    max_caption_tokens: 64,
  },
  search: {
    type: 'consensus',
    pool: { type: 'sample', samples: 24, temperature: 0.7, top_k: 20, max_tokens: 64, no_repeat_ngram: 3, grounded: true },
    length_factor: 1.2,
    match: { similarity: { name: 'google/siglip-base-patch16-224' }, shortlist: 6, weight: 0.06 },
    check: { spacy_model: 'en_core_web_lg' },
    n_best: 3,
  },

  data_loader: { batch_size: 8 },
  trainer: {
    optimizer: { type: 'adamw', lr: 7e-4 },
    learning_rate_scheduler: { type: 'warmup_linear', warmup: 0.05 },
    grad_norm: 1.0,
    num_epochs: 3,
    validation_metric: null,  // keeps the last epoch: captions go on improving after the loss has turned
    sample_captions: 0,  // this search is slow
  },
}
