"""The names that a model has seen, by which others count as rare."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tell.common.errors import TellError
from tell.config import build, resolve
from tell.config.registry import without_imports
from tell.data import DatasetReader
from tell.data.corpus import Corpus
from tell.evaluation.tagging import NameCounters, NoTrainingSplitError, corpus_names
from tell.resolver import TrainedModel, reads_release


def seen_names(model: TrainedModel | None, corpus: Corpus, spacy_model: str) -> NameCounters | str:
    """Or the reason why there are none. Without a model, they are those of the corpus's training split."""
    if model is None:
        return _first_names([lambda: corpus] if corpus.has_splits() else [], spacy_model)
    return _first_names(_training_corpora(model, corpus), spacy_model)


def _training_corpora(model: TrainedModel, in_use: Corpus) -> list[Callable[[], Corpus]]:
    """Where the training data may be: where the run had it, else where the config says that it is now."""

    def open_corpus(config: Any) -> Corpus:
        with without_imports():
            if resolve(DatasetReader, config) == model.config["dataset_reader"]:
                return in_use  # a reader may take long to read again
            return build(DatasetReader, config).corpus()

    configs = [*([model.run.read_config()] if model.run else []), model.saved.config]
    readers = [config.get("dataset_reader", {}) for config in configs]
    if model.data and reads_release(model.config["dataset_reader"]):
        # DATA is a dump of the model's own data set, so a server's copy need not be converted too.
        readers = [*(each for each in readers if each.get("path")), model.config["dataset_reader"]]
    return [partial(open_corpus, reader) for reader in readers]


def _first_names(corpora: Sequence[Callable[[], Corpus]], spacy_model: str) -> NameCounters | str:
    """From the first of `corpora` that is still there."""
    reason = "The corpus has no training split."
    for open_corpus in corpora:
        try:
            corpus = open_corpus()
        except (TellError, OSError) as error:
            reason = f"The training data cannot be read: {error}"
            continue
        try:
            return corpus_names(corpus, spacy_model)
        except NoTrainingSplitError as error:
            reason = str(error)
            break
    return f"{reason} Give the training corpus or its name counters with --names."
