# The paper's full model.
extends: ../base.yaml
model:
  contexts: [image, article, faces, objects]
