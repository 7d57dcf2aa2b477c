# Row 6 with RoBERTa's last layer in place of the mix.
extends: ../6_transformer_weighted_roberta/config.yaml
model:
  encoders:
    article: {layer_mix: false}
