"""The interface of a metric, and the built-in ones, in the order of the original's script.

A metric gives a few numbers for each photo, its *terms*, and makes its scores from their sums. So any
subset or resample of the photos is scored by adding, which is what intervals, tests and breakdowns do.
"""

import contextlib
import logging
import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from itertools import count
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from tell.common.errors import ConfigurationError, DataError, TellError
from tell.common.progress import Progress
from tell.config import Registrable
from tell.data.article import Photo
from tell.evaluation.generations import SIDES, Generation
from tell.evaluation.meteor import meteor, meteor_terms
from tell.text.readability import reading_ease, type_token_ratio

logger = logging.getLogger(__name__)

Terms = Mapping[str, ArrayLike]
Sums = Mapping[str, np.ndarray]

ENTITY_F1 = "Entity all - F1"

_PUNCTUATION = re.compile(r"[^\w\s]")
_TINY, _SMALL = 1e-15, 1e-9  # the toolkit's guards against dividing by zero
_definitions = count()


@dataclass(frozen=True)
class Score:
    """One figure that a metric gives, and how it is shown.

    Args:
        key: Its name in JSON and in `validation_metric`.
        column: Its name for `--columns`. By default it is the key, in lower case and with hyphens.
        heading: In tables. By default it is the key.
        scale: Printed figures are so many times those in JSON.
        decimals: In tables.
        higher_is_better: None if neither way is, as with a length.
        headline: Whether `tell table` and `tell report` show it unless other columns are asked for.
        is_share: Whether JSON gives its `count` and `total` too.
    """

    key: str
    _: KW_ONLY
    column: str | None = None
    heading: str = ""
    scale: float = 100
    decimals: int = 1
    higher_is_better: bool | None = True
    headline: bool = True
    is_share: bool = False
    # The rest is not public.
    of_references: str = ""
    """The key of the same figure for the references, if there is one."""
    in_json: bool = True

    def __post_init__(self) -> None:
        column = "-".join(re.findall(r"\w+", self.key)) if self.column is None else self.column
        object.__setattr__(self, "column", column.lower())
        object.__setattr__(self, "heading", self.heading or self.key)


class Metric(Registrable):
    """Gives one or more scores. A subclass sets `scores`, and writes `measure`."""

    scores: ClassVar[Sequence[Score]] = ()
    by_default: ClassVar[bool] = True
    """If false, it is measured only when `--metric`, a column or `validation_metric` asks for it."""
    needs_tags: ClassVar[bool] = False
    """Whether it reads the names and entities in a generation's `details`."""
    needs_references: ClassVar[bool] = True
    position: ClassVar[int]
    """Metrics are listed in the order of their definitions."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.position = next(_definitions)

    def measure(self, generations: Sequence[Generation]) -> Terms:
        """For each score's key, an entry for each photo. A TellError says why that cannot be done.

        An entry is a number, and the score is their mean, leaving out any that are NaN. Or it is a pair, and
        the score is the sum of the first numbers over that of the second. Anything else needs `combine`.
        """
        raise NotImplementedError

    def combine(self, sums: Sums) -> Sums:
        """From each key's summed terms [..., terms] to each score [...]."""
        return {key: each[..., 0] / each[..., 1] for key, each in sums.items()}

    def signature(self) -> dict[str, str]:
        """Whatever two of its scores must share to be compared, such as a model's name."""
        return {}

    # The rest is not public.

    def check(self) -> None:
        """Raises TellError, before any captioning, if it could not measure."""

    def measure_systems(self, systems: Sequence[Sequence[Generation]]) -> list[Terms]:
        return [self.measure(generations) for generations in systems]

    def term_keys(self) -> list[str]:
        """Those that `measure` may give."""
        return [score.key for score in self.scores]


def known_metrics() -> dict[str, type[Metric]]:
    """Every registered metric, by name."""
    kinds = {name: Metric.by_name(name) for name in Metric.list_available()}
    return dict(sorted(kinds.items(), key=lambda each: each[1].position))


def known_scores() -> dict[str, Score]:
    """Every registered metric's scores, by key."""
    scores: dict[str, Score] = {}
    for name, kind in known_metrics().items():
        if not kind.scores or not all(isinstance(score, Score) for score in kind.scores):
            raise ConfigurationError(f"The metric '{name}' needs a list such as scores = [Score('{name}')].")
        for score in kind.scores:
            if score.key in scores or any(score.column == each.column != "" for each in scores.values()):
                raise ConfigurationError(
                    f"The metric '{name}' gives '{score.key}', whose key or column another has. Rename it."
                )
            scores[score.key] = score
    return scores


# The paper's tables say which of these are shown by default.
_score = partial(Score, headline=False)
_description = partial(_score, higher_is_better=None, column="")


def _shares(prefix: str, column: str, heading: str) -> list[Score]:
    return [
        _score(f"{prefix} - recall", column=f"{column}-r", heading=f"{heading} R", is_share=True),
        _score(f"{prefix} - precision", column=f"{column}-p", heading=f"{heading} P", is_share=True),
    ]


def _without_punctuation(generations: Sequence[Generation]) -> list[tuple[list[str], str]]:
    """Each photo's references and text as the original's script has them: in their case, and untokenised."""
    return [
        ([_PUNCTUATION.sub("", text) for text in each.references], _PUNCTUATION.sub("", each.text))
        for each in generations
    ]


@Metric.register("bleu")
class BleuMetric(Metric):
    """BLEU-1 to BLEU-4, as the COCO toolkit gives them."""

    scores = tuple(_score(f"BLEU-{order}", column=f"bleu{order}", decimals=2) for order in (1, 2, 3, 4))

    def measure(self, generations: Sequence[Generation]) -> Terms:
        """The matched n-grams of each order, all n-grams of each order, and the two lengths."""
        photos = _without_punctuation(generations)
        rows = (cook_test(text, cook_refs(references), eff="closest") for references, text in photos)
        return {"BLEU": [[*row["correct"], *row["guess"], row["testlen"], row["reflen"]] for row in rows]}

    def combine(self, sums: Sums) -> Sums:
        terms = sums["BLEU"]
        precisions = (terms[..., :4] + _TINY) / (terms[..., 4:8] + _SMALL)
        brevity = np.minimum(1, (terms[..., 8:9] + _TINY) / (terms[..., 9:] + _SMALL))
        values = precisions.cumprod(axis=-1) ** (1 / np.arange(1, 5)) * np.exp(1 - 1 / brevity)
        return {score.key: values[..., order] for order, score in enumerate(self.scores)}

    def term_keys(self) -> list[str]:
        return ["BLEU"]


@Metric.register("rouge")
class RougeMetric(Metric):
    """ROUGE-L, by the COCO toolkit."""

    scores = (_score("ROUGE"),)

    def measure(self, generations: Sequence[Generation]) -> Terms:
        photos = _without_punctuation(generations)
        return {"ROUGE": [Rouge().calc_score([text], references) for references, text in photos]}


@Metric.register("meteor")
class MeteorMetric(Metric):
    """METEOR 1.5, by the COCO toolkit's jar. It needs Java."""

    scores = (_score("METEOR", decimals=2),)

    def measure(self, generations: Sequence[Generation]) -> Terms:
        return self.measure_systems([generations])[0]

    def measure_systems(self, systems: Sequence[Sequence[Generation]]) -> list[Terms]:
        """In one go, since starting takes longer than most files do."""
        terms = meteor_terms(_without_punctuation([each for system in systems for each in system]))
        return [{"METEOR": each} for each in np.split(terms, np.cumsum(list(map(len, systems)))[:-1])]

    def combine(self, sums: Sums) -> Sums:
        return {"METEOR": meteor(sums["METEOR"])}


@Metric.register("cider")
class CiderMetric(Metric):
    """CIDEr, by the COCO toolkit, with document frequencies from all the references being scored."""

    scores = (_score("CIDEr"),)

    def measure(self, generations: Sequence[Generation]) -> Terms:
        photos = _without_punctuation(generations)
        if len(photos) < 2 or not any(text.strip() for references, _ in photos for text in references):
            logger.warning(
                "CIDEr is 0: it weighs words by how rare they are in the references, and there are too few."
            )
            return {"CIDEr": np.zeros(len(photos))}
        truths = {row: references for row, (references, _) in enumerate(photos)}
        guesses = {row: [text] for row, (_, text) in enumerate(photos)}
        return {"CIDEr": Cider().compute_score(truths, guesses)[1]}


def _matches(
    prefix: str, generations: Sequence[Generation], items: Callable[[dict[str, Any], str], Sequence[Hashable]]
) -> dict[str, ArrayLike]:
    """Recall and precision of the `items` of a line's two sides. As in the original, repeats all count."""

    def found(sought: Sequence[Hashable], among: Sequence[Hashable]) -> tuple[int, int]:
        return sum(item in among for item in sought), len(sought)

    pairs = [[items(each.details, side) for side in SIDES] for each in generations]
    return {
        f"{prefix} - recall": [found(truth, guess) for truth, guess in pairs],
        f"{prefix} - precision": [found(guess, truth) for truth, guess in pairs],
    }


@Metric.register("names")
class NamesMetric(Metric):
    """Recall and precision of proper nouns."""

    scores = _shares("All names", "names", "All names")
    needs_tags = True

    def measure(self, generations: Sequence[Generation]) -> Terms:
        return _matches("All names", generations, lambda line, side: line[f"{side}_names"])


@Metric.register("rare_names")
class RareNamesMetric(Metric):
    """The same for names that no training caption has, and for those that no training text has at all."""

    scores = (
        *_shares("Caption rare names", "rare", "Rare names"),
        *_shares("Article rare names", "new", "New names"),
    )
    needs_tags = True
    supplied_arguments = ("without_counters",)

    def __init__(self, without_counters: str = "") -> None:
        self._reason = without_counters or "They need the names of the training split."

    def measure(self, generations: Sequence[Generation]) -> Terms:
        if not all("name_counters" in each.details for each in generations):
            raise TellError(f"{self._reason} Give the training corpus or its name counters with --names.")

        def marked(mark: str, line: dict[str, Any], side: str) -> list[str]:
            return [name for name in line[f"{side}_names"] if name in line.get(mark, ())]

        rare = _matches("Caption rare names", generations, partial(marked, "rare_names"))
        return rare | _matches("Article rare names", generations, partial(marked, "new_names"))


@Metric.register("length")
class LengthMetric(Metric):
    """Words, and distinct words, without punctuation."""

    scores = (
        _description(
            "Length - generation",
            column="length",
            heading="Length",
            scale=1,
            of_references="Length - reference",
        ),
        _description("Length - reference", scale=1),
        _description("Unique words - generation", scale=1),
        _description("Unique words - reference", scale=1),
    )

    def measure(self, generations: Sequence[Generation]) -> Terms:
        photos, terms = _without_punctuation(generations), {}
        for name, kind in (("Length", list), ("Unique words", set)):
            terms[f"{name} - generation"] = [float(len(kind(text.split()))) for _, text in photos]
            terms[f"{name} - reference"] = [fmean(len(kind(t.split())) for t in texts) for texts, _ in photos]
        return terms


@Metric.register("style")
class StyleMetric(Metric):
    """Type-token ratio, and Flesch's reading ease."""

    scores = (
        _description("Caption TTR"),
        _description("Generation TTR", column="ttr", heading="TTR", of_references="Caption TTR"),
        _description("Caption Flesch Reading Ease", scale=1),
        _description(
            "Generation Flesch Reading Ease",
            column="flesch",
            heading="Flesch",
            scale=1,
            of_references="Caption Flesch Reading Ease",
        ),
    )

    def measure(self, generations: Sequence[Generation]) -> Terms:
        def value(stored: Any, key: str, function: Callable[[str], float], texts: Sequence[str]) -> float:
            # The original's lines hold these, from the versions of NLTK and textstat that the paper used.
            with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):
                if math.isfinite(number := float(stored[key])):
                    return number
            return fmean(map(function, texts))

        terms = {}
        for name, holder, key, function in (
            ("TTR", "np", "basic_ttr", type_token_ratio),
            ("Flesch Reading Ease", "readability", "flesch_reading_ease", reading_ease),
        ):
            terms[f"Caption {name}"] = [
                value(g.details.get(f"caption_{holder}"), key, function, g.references) for g in generations
            ]
            terms[f"Generation {name}"] = [
                value(g.details.get(f"gen_{holder}"), key, function, [g.text]) for g in generations
            ]
        return terms


# Letters and marks that Unicode does not take apart into ASCII and accents.
_PLAIN_FORMS = str.maketrans(
    dict(zip("øłđðħı‘’“”‐–", "olddhi''\"\"--", strict=True))
    | {"ß": "ss", "æ": "ae", "œ": "oe", "þ": "th", "—": "--"}
)


def _fold(text: str) -> str:
    parts = unicodedata.normalize("NFKD", text).lower().translate(_PLAIN_FORMS)
    return "".join(part for part in parts if not unicodedata.combining(part))


class Protocol(NamedTuple):
    """When two entities match."""

    spelling: Callable[[str], str]
    same_label: bool


PROTOCOLS = {"tell": Protocol(str, same_label=True), "loose": Protocol(_fold, same_label=False)}


@Metric.register("entities")
class EntitiesMetric(Metric):
    """Recall and precision of spaCy's entities: all of them, and those of four labels."""

    scores = (
        *_shares("Entity all", "entities", "Entities"),
        *_shares("Entity person", "people", "People"),
        *_shares("Entity GPE", "gpe", "GPE"),
        *_shares("Entity ORG", "org", "ORG"),
        *_shares("Entity DATE", "date", "DATE"),
        _score(ENTITY_F1, column="entities-f1", heading="Entities F1", in_json=False),  # not the original's
    )
    needs_tags = True
    supplied_arguments = ("protocol",)

    def __init__(self, protocol: str = "tell") -> None:
        self._protocol = PROTOCOLS[protocol]

    def measure(self, generations: Sequence[Generation]) -> Terms:
        def entities(label: str, line: dict[str, Any], side: str) -> list[Hashable]:
            return [
                (self._protocol.spelling(entity["text"]), self._protocol.same_label and entity["label"])
                for entity in line[f"{side}_entities"]
                if label in ("ALL", entity["label"])
            ]

        terms: dict[str, ArrayLike] = {}
        for name in ("all", "person", "GPE", "ORG", "DATE"):
            terms |= _matches(f"Entity {name}", generations, partial(entities, name.upper()))
        return terms

    def combine(self, sums: Sums) -> Sums:
        values = super().combine(sums)
        recall, precision = values["Entity all - recall"], values["Entity all - precision"]
        return {
            **values,
            ENTITY_F1: np.where(recall == 0, 0.0, 2 * recall * precision / (recall + precision)),
        }


@Metric.register("unsupported_names")
class UnsupportedNamesMetric(Metric):
    """The share of a caption's names that its article does not have."""

    scores = (
        _description("Unsupported names - reference", is_share=True),
        _score(
            "Unsupported names - generation",
            column="unsupported",
            heading="Unsupported names",
            higher_is_better=False,
            is_share=True,
            of_references="Unsupported names - reference",
        ),
    )
    needs_tags = True

    def measure(self, generations: Sequence[Generation]) -> Terms:
        """Nothing for lines that were never beside their articles."""
        sides = [[each.details.get(f"{side}_sources") for each in generations] for side in SIDES]
        if all(sources is None for side in sides for sources in side):
            return {}
        if any(sources is None for side in sides for sources in side):
            raise TellError(
                "Some names were never looked for in their articles. Run `tell score` with the corpus as "
                "--references."
            )
        return {
            score.key: [
                (sum(not name.get("place") for name in each), len(each)) for each in side if each is not None
            ]
            for score, side in zip(self.scores, sides, strict=True)
        }


@Metric.register("clip_score")
class ClipScoreMetric(Metric):
    """CLIPScore (Hessel et al., 2021): 2.5 times the cosine of the photo's and the caption's embeddings.

    It needs no reference. A cosine below 0 counts as 0.

    Args:
        name: A CLIP or a SigLIP, on the Hugging Face hub or in a folder.
        prefix: Goes before each caption.
    """

    scores = (Score("CLIPScore"),)
    by_default = False
    needs_references = False

    def __init__(
        self, name: str = "google/siglip-base-patch16-224", prefix: str = "A photo depicts "
    ) -> None:
        self.name, self.prefix = name, prefix

    @cached_property
    def _similarity(self) -> Any:
        from tell.common.runtime import pick_device
        from tell.encoders.extractor import move_networks
        from tell.encoders.vision import ImageTextSimilarity

        similarity = ImageTextSimilarity(self.name)
        move_networks([similarity], pick_device())
        return similarity

    def check(self) -> None:
        self._similarity.network  # noqa: B018 (loads it)

    def measure(self, generations: Sequence[Generation]) -> Terms:
        for number, generation in enumerate(generations, start=1):
            if not generation.image or not generation.image.is_file():
                found = f"{generation.image} is not here" if generation.image else 'it has no "image_path"'
                raise DataError(
                    f"It needs photo {number}, but {found}. Give the photos' folder with --images."
                )
        values = []
        with Progress("CLIPScore", len(generations)) as progress:
            for each in generations:
                (cosine,) = self._similarity.cosines(Photo(each.image), [self.prefix + each.text])
                values.append(2.5 * max(cosine, 0) if each.text.strip() else 0.0)
                progress.advance(1)
        return {"CLIPScore": values}

    def signature(self) -> dict[str, str]:
        usual = self.prefix == ClipScoreMetric().prefix
        return {"clip": self.name + ("" if usual else f",prefix={self.prefix!r}")}
