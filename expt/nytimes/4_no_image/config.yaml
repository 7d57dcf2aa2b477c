# Row 5 without the photo.
extends: ../5_transformer_roberta/config.yaml
model:
  contexts: [article]
