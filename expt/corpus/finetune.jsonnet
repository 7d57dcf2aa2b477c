// Goes on from a trained model, with your own corpus. The window, model and search are that model's.
//
//   TELL_MODEL=model.tar.gz TELL_CORPUS=path/to/corpus tell train expt/corpus/finetune.jsonnet -s runs/mine
{
  start_from: std.extVar('TELL_MODEL'),
  dataset_reader: { type: 'corpus', path: std.extVar('TELL_CORPUS') },
  data_loader: { batch_size: 8 },
  trainer: {
    optimizer: { type: 'adamw', lr: 5e-5 },
    learning_rate_scheduler: { type: 'warmup_linear', warmup: 0.1 },
    grad_norm: 1.0,
    num_epochs: 2,
  },
}
