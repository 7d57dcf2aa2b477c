# Row 4, with the same layers trained in full, at the lower rate that this needs.
extends: ../4_photo/config.yaml
model:
  encoders:
    article: {tuning: {lora: null}}
  decoder:
    decoder: {tuning: {lora: null}}
trainer:
  optimizer: {lr: 0.0001}
