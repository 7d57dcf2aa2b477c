local resnet18 = { type: 'timm', name: 'resnet18.a1_in1k' };
local tuning = { lora: { rank: 16 }, dropout: 0.1 };
local bart = 'facebook/bart-base';
{
  dataset_reader: { type: 'corpus', path: std.extVar('TELL_CORPUS') },
  window: { type: 'retrieval', max_tokens: 158, name_tokens: 24 },
  model: {
    contexts: ['article', 'image', 'faces'],
    encoders: {
      article: { type: 'seq2seq', name: bart, max_tokens: 160, tuning: tuning { freeze_layers: 3 } },
      image: { type: 'patches', backbone: resnet18 },
      faces: { type: 'faces', detector: 'mtcnn', embedder: resnet18, max_faces: 4 },
    },
    decoder: {
      type: 'copy',
      decoder: { type: 'seq2seq', name: bart, pool: { image: 1 }, tuning: tuning },
    },
    max_caption_tokens: 64,
  },
  search: { type: 'beam', beam_size: 3, no_repeat_ngram: 3, max_tokens: 64 },
  data_loader: { batch_size: 8 },
  trainer: {
    optimizer: { type: 'adamw', lr: 7e-4 },
    learning_rate_scheduler: { type: 'warmup_linear', warmup: 0.05 },
    grad_norm: 1.0,
    num_epochs: 2,
  },
}
