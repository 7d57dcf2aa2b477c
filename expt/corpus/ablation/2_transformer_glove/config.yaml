# Row 5 with spaCy's word vectors, which stand in for GloVe. 230 words span about 256 of RoBERTa's tokens.
extends: ../5_transformer_roberta/config.yaml
model:
  encoders:
    article: {type: glove, spacy_model: en_core_web_lg, max_tokens: 230}
