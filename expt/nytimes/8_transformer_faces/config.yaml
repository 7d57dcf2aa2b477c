# Row 9 without objects.
extends: ../9_transformer_objects/config.yaml
model:
  contexts: [image, article, faces]
