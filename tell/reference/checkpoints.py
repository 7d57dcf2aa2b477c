"""Loads the original's best.th into our model."""

import logging
from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from tell.common.errors import TellError
from tell.decoders.lstm import LstmDecoder
from tell.encoders.glove import GloveEncoder
from tell.encoders.roberta import RobertaEncoder
from tell.encoders.vision import PatchExtractor
from tell.models import Model, TransformAndTell
from tell.reference.variants import CONTEXTS, Network
from tell.reference.weights import LAYER_MIX, translate_weights

logger = logging.getLogger(__name__)

_FIRST_PROJECTION = "decoder.embedder.token_embedder_adaptive.embeddings.0.1.weight"
_LSTM_ARTICLE = "decoder.article_attention.input_proj.weight_v"
_MIX = "bert_weight"


def is_original_checkpoint(weights: Mapping[str, Tensor]) -> bool:
    return _FIRST_PROJECTION in weights


def trained_weights(checkpoint: Mapping[str, Tensor], model: Model, source: Path) -> dict[str, Tensor]:
    """The checkpoint's trained weights, under our names. Those of another variant are refused."""
    if not isinstance(model, TransformAndTell):
        raise TellError(
            f"{source} holds the paper's model, and the config another kind. Give its own config."
        )
    try:
        weights = translate_weights(checkpoint)
    except TellError as error:
        raise TellError(f"{source}: {error}") from error
    held = _network_in(checkpoint)
    wanted = _network_of(model, held)
    if held != wanted:
        raise TellError(
            f"{source} holds the weights of {held}, but the config describes {wanted}. "
            "Give the config that trained them."
        )
    # Variant 1 stores a layer mix that it never uses.
    return {name: tensor for name, tensor in weights.items() if name != LAYER_MIX or held.layer_mix}


def give_resnet(checkpoint: Mapping[str, Tensor], model: Model, source: Path) -> None:
    """The original's ResNet kept updating its batch statistics, so the stock one gives other patches."""
    extractor = model.extractors.get("image")
    if not isinstance(extractor, PatchExtractor):
        return
    backbone = extractor.backbone
    resnet = {
        name.removeprefix("resnet."): each for name, each in checkpoint.items() if name.startswith("resnet.")
    }
    if backbone.own_weights:
        reason = "the config names other `weights`"
    elif not resnet:
        reason = "it holds none"
    else:
        backbone.own_weights = resnet
        try:
            backbone.weights_digest()
            return
        except TellError:
            backbone.own_weights, reason = None, f"it does not fit the config's {backbone.name}"
    logger.warning(
        "The ResNet of %s is not used, since %s. Captions will differ from its own.", source, reason
    )


def _network_in(checkpoint: Mapping[str, Tensor]) -> Network:
    # RoBERTa's vectors are as wide as the decoder, and GloVe's are not.
    contexts: tuple[str, ...]
    if _LSTM_ARTICLE in checkpoint:
        is_roberta = len(checkpoint[_LSTM_ARTICLE]) == len(checkpoint[_FIRST_PROJECTION])
        decoder, contexts = "lstm", CONTEXTS[:2]
    else:
        attentions = "decoder.layers.0.context_attns"
        is_roberta = f"{attentions}.article.in_proj_weight" in checkpoint
        present = (
            name for name in CONTEXTS if f"{attentions}.{name.replace('objects', 'obj')}.bias_k" in checkpoint
        )
        decoder, contexts = "dynamic_conv", tuple(present)
    return Network(decoder, "roberta" if is_roberta else "glove", is_roberta and _MIX in checkpoint, contexts)


def _network_of(model: TransformAndTell, held: Network) -> Network:
    encoder = dict(model.encoders.items()).get("article")
    # A stand-in, such as `precomputed`, may hold either kind of vectors.
    article = {GloveEncoder: "glove", RobertaEncoder: "roberta"}.get(type(encoder), held.article)
    decoder = "lstm" if isinstance(model.decoder, LstmDecoder) else "dynamic_conv"
    return Network(decoder, article, getattr(encoder, "mix", None) is not None, tuple(model.encoders))
