# Row 3 without copying.
extends: ../3_copying/config.yaml
model:
  decoder: {type: seq2seq, name: facebook/bart-base, tuning: {lora: {rank: 16}, dropout: 0.1}}
