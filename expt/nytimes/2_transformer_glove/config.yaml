# Row 5 with Common Crawl GloVe in place of RoBERTa: https://nlp.stanford.edu/data/glove.840B.300d.zip
extends: ../5_transformer_roberta/config.yaml
model:
  encoders:
    article: {type: glove, vectors: data/glove.840B.300d.zip}
