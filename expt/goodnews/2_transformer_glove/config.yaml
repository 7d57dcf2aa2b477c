# Row 5 with Common Crawl GloVe in place of RoBERTa: https://nlp.stanford.edu/data/glove.840B.300d.zip
extends: ../5_transformer_roberta/config.yaml
model:
  encoders:
    article: {type: glove, vectors: data/glove.840B.300d.zip}
trainer:
  learning_rate_scheduler: {length: 1.0283}  # 450,000 steps / 437,600
