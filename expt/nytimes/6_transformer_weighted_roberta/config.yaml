# Row 7 on the start of the article, wherever the photo stands.
extends: ../7_transformer_location_aware/config.yaml
window: {type: lead, form: nytimes, max_words: 500}
