"""The paper's models, and what the original's configs call their parts."""

from typing import NamedTuple


class Network(NamedTuple):
    """All that tells one variant's weights from another's."""

    decoder: str
    article: str
    layer_mix: bool
    contexts: tuple[str, ...]

    def __str__(self) -> str:
        article = "GloVe" if self.article == "glove" else "RoBERTa" + " with the layer mix" * self.layer_mix
        parts = f"{self.decoder} decoder; {article}; contexts {', '.join(self.contexts)}"
        names = " or ".join(name for name, network in VARIANTS.items() if network == self)
        return f"{names or 'no variant of the paper'} ({parts})"


CONTEXTS = ("image", "article", "faces", "objects")

VARIANTS = {
    "1_lstm_glove": Network("lstm", "glove", False, CONTEXTS[:2]),
    "2_transformer_glove": Network("dynamic_conv", "glove", False, CONTEXTS[:2]),
    "3_lstm_roberta": Network("lstm", "roberta", False, CONTEXTS[:2]),
    "4_no_image": Network("dynamic_conv", "roberta", False, ("article",)),
    "5_transformer_roberta": Network("dynamic_conv", "roberta", False, CONTEXTS[:2]),
    "6_transformer_weighted_roberta": Network("dynamic_conv", "roberta", True, CONTEXTS[:2]),
    "7_transformer_location_aware": Network("dynamic_conv", "roberta", True, CONTEXTS[:2]),
    "8_transformer_faces": Network("dynamic_conv", "roberta", True, CONTEXTS[:3]),
    "9_transformer_objects": Network("dynamic_conv", "roberta", True, CONTEXTS),
}

# The original's `model.type`: our article encoder.
MODEL_TYPES = {
    "baseline_glove": "glove",
    "transformer_glove": "glove",
    "transformer_flattened": "roberta",
    "transformer_faces": "roberta",
    "transformer_faces_objects": "roberta",
}

# Its `model.decoder.type`: our decoder and contexts.
DECODER_TYPES = {
    "lstm_decoder_flattened": ("lstm", CONTEXTS[:2]),
    "dynamic_conv_decoder_flattened_no_image": ("dynamic_conv", ("article",)),
    "dynamic_conv_decoder_flattened": ("dynamic_conv", CONTEXTS[:2]),
    "dynamic_conv_decoder_faces_parallel": ("dynamic_conv", CONTEXTS[:3]),
    "dynamic_conv_decoder_faces_objects": ("dynamic_conv", CONTEXTS),
}

# Its `dataset_reader.type`: our reader and window.
READER_TYPES = {
    "nytimes": ("nytimes", "lead"),
    "nytimes_glove": ("nytimes", "lead"),
    "nytimes_position": ("nytimes", "location"),
    "nytimes_faces_ner_matched": ("nytimes", "location"),
    "goodnews_flattened": ("goodnews", "lead"),
    "goodnews_flattened_glove": ("goodnews", "lead"),
    "goodnews_face_ner_matched": ("goodnews", "lead"),
}
