# Row 5 with the LSTM decoder.
extends: ../5_transformer_roberta/config.yaml
model:
  decoder: {type: lstm, width: 1024, hidden_width: 1536, layers: 4}
