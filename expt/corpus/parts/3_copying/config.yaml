# Row 4 without the photo.
extends: ../4_photo/config.yaml
model:
  contexts: [article]
