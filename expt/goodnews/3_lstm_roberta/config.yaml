# Row 5 with the LSTM decoder.
extends: ../5_transformer_roberta/config.yaml
model:
  decoder: {type: lstm, width: 1024, hidden_width: 1536, layers: 4}
trainer:
  learning_rate_scheduler: {length: 1.1426}  # 500,000 steps / 437,600
