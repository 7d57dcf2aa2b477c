# Row 3 without copying.
extends: ../3_copying/config.yaml
model:
  decoder: {type: seq2seq, name: facebook/bart-base, tuning: {dropout: 0.1}}
