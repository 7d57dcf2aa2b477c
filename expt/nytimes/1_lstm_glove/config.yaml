# Row 2 with the LSTM decoder.
extends: ../2_transformer_glove/config.yaml
model:
  decoder: {type: lstm, width: 1024, hidden_width: 1536, layers: 4}
  max_caption_tokens: 50
trainer:
  learning_rate_scheduler: {length: 1.1426}  # 500,000 steps / 437,600
