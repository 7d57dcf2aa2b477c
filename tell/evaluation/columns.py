"""The columns of the paper's tables, and the scale on which scores are printed."""

from collections.abc import Sequence
from typing import NamedTuple

from tell.common.errors import TellError, suggest


class Column(NamedTuple):
    name: str
    heading: str
    key: str
    """In the scores."""
    decimals: int = 1


def _shares(name: str, heading: str, prefix: str) -> list[Column]:
    return [
        Column(f"{name}-p", f"{heading} P", f"{prefix} - precision"),
        Column(f"{name}-r", f"{heading} R", f"{prefix} - recall"),
    ]


COLUMNS = {
    column.name: column
    for column in [
        *(Column(f"bleu{order}", f"BLEU-{order}", f"BLEU-{order}", 2) for order in (1, 2, 3, 4)),
        Column("rouge", "ROUGE", "ROUGE"),
        Column("meteor", "METEOR", "METEOR", 2),
        Column("cider", "CIDEr", "CIDEr"),
        *_shares("entities", "Entities", "Entity all"),
        *_shares("people", "People", "Entity person"),
        *_shares("rare", "Rare names", "Caption rare names"),
        *_shares("names", "All names", "All names"),
        *_shares("new", "New names", "Article rare names"),
        Column("length", "Length", "Length - generation"),
        Column("ttr", "TTR", "Generation TTR"),
        Column("flesch", "Flesch", "Generation Flesch Reading Ease"),
        *_shares("gpe", "GPE", "Entity GPE"),
        *_shares("org", "ORG", "Entity ORG"),
        *_shares("date", "DATE", "Entity DATE"),
        Column("entities-f1", "Entities F1", "Entity all - F1"),
        Column("unsupported", "Unsupported names", "Unsupported names - generation"),
    ]
}

COLUMN_SETS = {
    "table3": "bleu4 rouge cider entities-p entities-r people-p people-r rare-p rare-r",
    "table5": "bleu1 bleu2 bleu3 bleu4 rouge meteor cider",
    "table6": "names-p names-r new-p new-r length ttr flesch",
    "table7": "gpe-p gpe-r org-p org-r date-p date-r",
    "all": " ".join(COLUMNS),
}

REFERENCE_KEYS = {
    "Length - generation": "Length - reference",
    "Generation TTR": "Caption TTR",
    "Generation Flesch Reading Ease": "Caption Flesch Reading Ease",
    "Unsupported names - generation": "Unsupported names - reference",
}
"""For the columns that the references have a value in too."""


def choose_columns(choices: Sequence[str]) -> list[Column]:
    """Each choice is a set's name or a column's."""
    names = [name for each in choices for name in COLUMN_SETS.get(each, each).split()]
    for name in names or [""]:
        if name not in COLUMNS:
            raise TellError(f"--columns: there is no '{name}'. {suggest(name, [*COLUMN_SETS, *COLUMNS])}")
    return [COLUMNS[name] for name in dict.fromkeys(names)]


def scale(key: str) -> int:
    """From the scale of JSON to the paper's."""
    return 1 if key.startswith(("Length", "Unique words")) or key.endswith("Reading Ease") else 100


def format_value(value: float | None, decimals: int = 1, sign: str = "-") -> str:
    return "-" if value is None else f"{value:{sign}z.{decimals}f}"


def format_interval(interval: Sequence[float], decimals: int = 1) -> str:
    return f"[{format_value(interval[0], decimals)}, {format_value(interval[1], decimals)}]"
