# Row 3 with the word vectors of row 2. As in the paper, it learns from a caption's first 50 tokens.
extends: ../3_lstm_roberta/config.yaml
model:
  encoders:
    article: {type: glove, spacy_model: en_core_web_lg, max_tokens: 230}
  max_caption_tokens: 50
