# Row 8 without faces.
extends: ../8_transformer_faces/config.yaml
model:
  contexts: [image, article]
