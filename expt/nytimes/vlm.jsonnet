// The recipe of ../corpus/vlm.jsonnet at full size. It is unmeasured: it has never been run, and nothing is tuned.
local paper = import 'base.yaml';
local small = import '../corpus/vlm.jsonnet';

{
  dataset_reader: paper.dataset_reader,
  window: { type: 'retrieval', max_tokens: 510, name_tokens: 64 },
  // With this much data, every layer is adapted. A larger model takes only another name and image_size.
  model: small.model { tuning: { lora: { rank: 64, alpha: 128 } } },
  search: small.search,

  data_loader: { batch_size: 64, micro_batch_size: 16, examples_per_epoch: 65536 },
  trainer: small.trainer { optimizer+: { lr: 2e-4 }, num_epochs: 25, validation_metric: '-loss', patience: 5 },
  store: { max_gb: 110 },  // 123 kB a photo
}
