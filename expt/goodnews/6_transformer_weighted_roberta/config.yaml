# Row 8 without faces. There is no row 7: GoodNews doesn't say where a photo stands.
extends: ../8_transformer_faces/config.yaml
model:
  contexts: [image, article]
