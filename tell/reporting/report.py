"""Puts a report together, and writes it as one file that asks no host for anything."""

import base64
import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from tell import __version__
from tell.common.files import well_formed
from tell.data.corpus import Corpus
from tell.evaluation.metrics import ENTITY_F1, Score
from tell.evaluation.scoring import Scorer
from tell.evaluation.statistics import warn_of_mismatches
from tell.evaluation.tagging import NameCounters
from tell.reporting.curves import loss_charts, read_losses
from tell.reporting.examples import gather_examples
from tell.reporting.pairing import load_reported_runs
from tell.reporting.runs import SeedGroup
from tell.reporting.tables import TableLine, ablation_table, column_notes

_STYLES = ("page.css", "examples.css")
_SCRIPTS = ("card.js", "list.js")


class ScoreCell(NamedTuple):
    value: str
    interval: str
    is_best: bool


class ScoreRow(NamedTuple):
    name: str
    number: int | None
    """None for the references' own row."""
    seeds: int
    cells: list[ScoreCell]


class ScoreTable(NamedTuple):
    headings: list[str]
    rows: list[ScoreRow]
    notes: list[str]
    signatures: list[str]


def score_table(rows: Sequence[SeedGroup], columns: Sequence[Score]) -> ScoreTable:
    table, records = ablation_table([TableLine(row.name, row) for row in rows], columns, intervals=True)
    best = {}
    for column in columns:
        values = {record["scores"][column.key]["value"] for record in records if record["runs"]} - {None}
        if len(values) > 1 and column.higher_is_better is not None:
            best[column.key] = (max if column.higher_is_better else min)(values)
    numbers = iter(range(len(rows)))
    lines = []
    for record, texts in zip(records, table.cells, strict=True):
        cells = []
        for column, text in zip(columns, texts[table.labels :], strict=True):
            value, bracket, interval = text.partition(" [")
            is_best = column.key in best and record["scores"][column.key]["value"] == best[column.key]
            cells.append(ScoreCell(value, bracket.strip() + interval, is_best))
        number = next(numbers) if record["runs"] else None
        lines.append(ScoreRow(record["name"], number, len(record["runs"]), cells))
    notes = [*table.notes, *["The best of each column is in bold."] * bool(best)]
    signatures = dict.fromkeys(run.signature() for row in rows for run in row.statistics)
    headings = [column.heading for column in columns]
    return ScoreTable(headings, lines, notes + column_notes(rows, columns, paper=False), list(signatures))


def make_report(
    paths: Sequence[Path],
    columns: Sequence[Score],
    corpora: Sequence[Corpus],
    most_photos: int | None,
    protocol: str | None,
    names: NameCounters | None,
    metrics: Sequence[Any],
) -> tuple[str, dict[str, Any]]:
    """The page, and a summary of it. Whatever is warned of on the way is in the page too."""
    with _warnings() as warnings:
        # Each example shows its CIDEr and ROUGE, and an entity score has the scorer tag untagged lines.
        keys = [ENTITY_F1, "CIDEr", "ROUGE", *(column.key for column in columns)]
        scorer = Scorer(protocol, names, keys=keys, metrics=metrics)
        rows, systems = load_reported_runs(paths, scorer)
        warn_of_mismatches({system.name: system.run.statistics for system in systems})
        data = gather_examples(systems, corpora, most_photos, scorer.protocol)
        losses = [read_losses(system.folder) for system in systems]
    examples = data["examples"]
    summary = {
        "runs": [system.name for system in systems],
        "examples": len(examples),
        "photos": sum(bool(each.get("photo")) for each in examples),
        "articles": sum("article" in each for each in examples),
        "warnings": list(dict.fromkeys(warnings)),
    }
    page = _render(
        summary=summary,
        systems=systems,
        scores=score_table(rows, columns),
        charts=loss_charts(systems, losses),
        untrained=[system.name for system, each in zip(systems, losses, strict=True) if not any(each)],
        is_sampled=any("photo" not in each for each in examples),
        excerpts=sum("excerpt" in each for each in data["articles"]),
        is_synthetic=any("data" in system.run.statistics.settings for system in systems),
        data=_inert_json(data | {"runs": [{"name": each.name, "row": each.row} for each in systems]}),
    )
    return well_formed(page), summary


def _render(**parts: Any) -> str:
    def read(*names: str) -> str:
        return "\n".join((files("tell.reporting") / "assets" / name).read_text("utf-8") for name in names)

    def source(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    style, script = read(*_STYLES), read(*_SCRIPTS)
    policy = f"default-src 'none'; img-src data:; style-src {source(style)}; script-src {source(script)}"
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(read("page.html"))
    return template.render(parts, style=style, script=script, policy=policy, version=__version__)


def _inert_json(value: Any) -> str:
    """Without a "<", no text can end the element that holds it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


@contextmanager
def _warnings() -> Iterator[list[str]]:
    messages: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            messages.append(record.getMessage())

    logger, collector = logging.getLogger("tell"), Collector(logging.WARNING)
    logger.addHandler(collector)
    try:
        yield messages
    finally:
        logger.removeHandler(collector)
