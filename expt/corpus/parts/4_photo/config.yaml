# All parts, on a short budget and with plain beam search. The other rows are changes to this one.
extends: ../../best.jsonnet
search: {type: beam, beam_size: 3, no_repeat_ngram: 3, max_tokens: 64}
trainer: {num_examples: 800}
