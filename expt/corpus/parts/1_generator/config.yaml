# Row 2 with the paper's window, which overshoots its max_tokens and is then cut at the same 224 tokens.
extends: ../2_retrieval/config.yaml
window: {type: location, max_tokens: 96}
