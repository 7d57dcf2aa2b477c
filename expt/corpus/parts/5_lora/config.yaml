# Row 4, trained through LoRA.
extends: ../4_photo/config.yaml
model:
  encoders:
    article: {tuning: {lora: {rank: 16}}}
  decoder:
    decoder: {tuning: {lora: {rank: 16}}}
trainer:
  optimizer: {lr: 0.0007}
