// The paper's full model, with all four contexts, at a size that trains on two CPU cores.
//
//   TELL_CORPUS=path/to/corpus tell train expt/corpus/tell.jsonnet -s runs/tell
//
// Every pretrained part is a small stand-in. The comments name what the paper used.
local resnet18 = { type: 'timm', name: 'resnet18.a1_in1k' };

{
  dataset_reader: { type: 'corpus', path: std.extVar('TELL_CORPUS') },
  window: { type: 'location', max_tokens: 64 },  // 510. The window overshoots, and must fit in 256.

  model: {
    contexts: ['image', 'article', 'faces', 'objects'],
    encoders: {
      // RoBERTa-large, at 512 tokens
      article: { type: 'roberta', name: 'distilbert/distilroberta-base', max_tokens: 256, layer_mix: true },
      // ResNet-152
      image: { type: 'patches', backbone: resnet18 },
      // MTCNN, then FaceNet. ResNet-18 describes how a face looks, and cannot tell whose it is.
      faces: { type: 'faces', detector: 'mtcnn', embedder: resnet18, max_faces: 4 },
      // YOLOv3-SPP, then ResNet-152, for 64 objects
      objects: {
        type: 'objects',
        detector: { type: 'detr', name: 'facebook/detr-resnet-50', confidence: 0.3, size: 320 },
        embedder: resnet18,
        max_objects: 8,
      },
    },
    // Four blocks, width 1024, 16 heads, 4096 in the feed-forward layer, band factor 1, dropout 0.1
    decoder: {
      type: 'dynamic_conv',
      width: 256,
      heads: 4,
      ffn_width: 1024,
      kernel_sizes: [3, 15],
      band_factor: 2,
      dropout: 0.1,
    },
  },
  search: { type: 'greedy', max_tokens: 100 },

  data_loader: { batch_size: 16 },
  trainer: {
    optimizer: { type: 'bert_adam', lr: 1e-3 },  // 1e-4
    learning_rate_scheduler: { type: 'warmup_linear', warmup: 0.1 },  // 0.05
    num_epochs: 4,
    patience: 2,
  },
  store: { max_gb: 15 },
}
