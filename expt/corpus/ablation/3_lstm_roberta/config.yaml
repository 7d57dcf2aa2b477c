# Row 5 with an LSTM. As in the paper, it has the same embedding and depth, and cells 1.5 times as wide.
extends: ../5_transformer_roberta/config.yaml
model:
  decoder: {type: lstm, width: 256, hidden_width: 384, layers: 2, band_factor: 2, dropout: 0.1}
