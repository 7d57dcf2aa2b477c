# What `tell demo` trains: the paper's architecture, tiny, on a synthetic newsroom.
# A right caption needs a name that is only in the text, and a thing that is only in the photo.
dataset_reader: {type: synthetic, train: 200, valid: 15, test: 30}
window: {type: location, max_tokens: 12}

model:
  contexts: [image, article]
  encoders:
    article: {type: roberta, name: distilbert/distilroberta-base, max_tokens: 64, layer_mix: true}
    image:
      type: patches
      backbone: {type: timm, name: resnet18.a1_in1k}
  decoder:
    type: dynamic_conv
    width: 64
    heads: 4
    ffn_width: 128
    kernel_sizes: [3, 7]
    band_factor: 2
search: {type: greedy, max_tokens: 20}

data_loader: {batch_size: 16}
trainer:
  optimizer: {type: bert_adam, lr: 0.003}
  learning_rate_scheduler: {type: warmup_linear, warmup: 0.05}
  num_epochs: 10
  sample_captions: 2
  precision: fp32  # a model this small gains nothing from less
store: {max_gb: 20}
