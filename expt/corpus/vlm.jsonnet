// Fine-tunes a small vision-language model on your archive, with LoRA. docs/results.md has its scores.
//
//   TELL_CORPUS=path/to/corpus tell train corpus/vlm -s runs/vlm
{
  start_from: 'default',  // the adapter that comes with tell. For another base model or rank, set this to null.
  dataset_reader: { type: 'corpus', path: std.extVar('TELL_CORPUS') },
  window: { type: 'retrieval', max_tokens: 256, name_tokens: 48 },

  model: {
    type: 'vlm',
    name: 'HuggingFaceTB/SmolVLM-500M-Instruct',
    // No gradient passes through the frozen layers, which saves a fifth of a step.
    tuning: { freeze_layers: 12, lora: { rank: 12, alpha: 24 } },
    prompt: { style: null },  // it learns the house's
    max_caption_tokens: 64,
    hint_share: 0.1,
    style_share: 0.1,
  },
  search: {
    type: 'consensus',
    pool: { type: 'sample', samples: 16, temperature: 0.7, top_k: 20, max_tokens: 64, no_repeat_ngram: 3, grounded: true },
    n_best: 4,
  },

  data_loader: { batch_size: 4 },
  trainer: {
    optimizer: { type: 'adamw', lr: 5e-4 },
    learning_rate_scheduler: { type: 'warmup_linear', warmup: 0.05 },
    grad_norm: 1.0,
    num_epochs: 1,
    validation_metric: null,
    sample_captions: 3,
  },
}
