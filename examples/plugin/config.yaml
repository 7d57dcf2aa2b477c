# A small model of a Markdown site, which also knows each post's section.
#
#   POSTS=path/to/posts tell train examples/plugin/config.yaml -s runs/blog
dataset_reader:
  type: markdown
  path: ${POSTS}
window: {type: location, max_tokens: 64}

model:
  contexts: [image, article, section]
  encoders:
    article: {type: roberta, name: distilbert/distilroberta-base, max_tokens: 256}
    image: {type: patches, backbone: {type: timm, name: resnet18.a1_in1k}}
    section: {type: category, key: section, values: [news, sport, arts]}
  decoder: {type: dynamic_conv, width: 128, heads: 4, ffn_width: 512, kernel_sizes: [3, 7], band_factor: 2}
search: {type: greedy, max_tokens: 50}

data_loader: {batch_size: 16}
trainer:
  optimizer: {type: bert_adam, lr: 0.001}
  num_epochs: 10
