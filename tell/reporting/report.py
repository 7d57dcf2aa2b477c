"""`tell report`: puts scores, curves and examples together in one page that asks no host for anything."""

import base64
import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from logging.handlers import BufferingHandler
from pathlib import Path
from sys import maxsize
from typing import Any

import jinja2

from tell import __version__
from tell.common.files import well_formed
from tell.data.corpus import Corpus
from tell.evaluation.metrics import ENTITY_F1, Score
from tell.evaluation.scoring import MetricChoice, Scorer
from tell.evaluation.statistics import warn_of_mismatches
from tell.evaluation.tagging import load_names
from tell.reporting.curves import loss_charts, read_losses
from tell.reporting.examples import gather_examples
from tell.reporting.runs import SeedGroup, load_rows
from tell.reporting.tables import TableLine, ablation_table, choose_columns, column_notes


def make_report(
    paths: Sequence[Path],
    corpora: Sequence[Corpus],
    *,
    columns: str | None,
    photos: int | None,
    protocol: str | None,
    names: Path | None,
    metrics: Sequence[MetricChoice],
) -> tuple[str, dict[str, Any]]:
    """The page, and a summary of it. Whatever is warned of on the way is in the page too."""
    chosen = choose_columns(columns, metrics)
    with _warnings() as warnings:
        # Each example shows its CIDEr and ROUGE, and an entity score has the scorer tag untagged lines.
        keys = [ENTITY_F1, "CIDEr", "ROUGE", *(column.key for column in chosen)]
        scorer = Scorer(protocol, names and load_names(names), keys=keys, metrics=metrics)
        rows = load_rows(paths, scorer, with_generations=True)
        runs = [run for row in rows for run in row.runs]
        warn_of_mismatches({run.name: run.statistics for run in runs})
        data = gather_examples(runs, corpora, photos, scorer.protocol)
        losses = [read_losses(run.folder) for run in runs]
    examples = data["examples"]
    data["runs"] = [{"name": run.name, "row": run.row} for run in runs]
    summary = {
        "runs": [run.name for run in runs],
        "examples": len(examples),
        "photos": sum(bool(each.get("photo")) for each in examples),
        "articles": sum("article" in each for each in examples),
        "warnings": list(dict.fromkeys(record.getMessage() for record in warnings)),
    }
    page = _render(
        summary=summary,
        systems=runs,
        scores=_score_table(rows, chosen),
        signatures=dict.fromkeys(run.statistics.signature() for run in runs),
        charts=loss_charts(runs, losses),
        untrained=[run.name for run, each in zip(runs, losses, strict=True) if not any(each)],
        is_sampled=any("photo" not in each for each in examples),
        excerpts=sum("excerpt" in each for each in data["articles"]),
        is_synthetic=any("data" in run.statistics.settings for run in runs),
        # Without a "<", no text can end the element that holds it.
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
    )
    return well_formed(page), summary


def _score_table(rows: Sequence[SeedGroup], columns: Sequence[Score]) -> dict[str, Any]:
    """The `rows` and `cells` of `tell table --intervals`, with each column's `best` value."""
    table, records = ablation_table([TableLine(row.name, row) for row in rows], columns, intervals=True)
    best = {}
    for column in columns:
        values = {record["scores"][column.key]["value"] for record in records if record["runs"]} - {None}
        if len(values) > 1 and column.higher_is_better is not None:
            best[column.key] = (max if column.higher_is_better else min)(values)
    notes = [*table.notes, *["The best of each column is in bold."] * bool(best)]
    notes += column_notes(rows, columns, paper=False)
    cells = [texts[table.labels :] for texts in table.cells]
    return {"columns": columns, "rows": records, "cells": cells, "best": best, "notes": notes}


def _render(**parts: Any) -> str:
    def source(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    assets = files("tell.reporting") / "assets"
    page, style, script = ((assets / f"report.{each}").read_text("utf-8") for each in ("html", "css", "js"))
    policy = f"default-src 'none'; img-src data:; style-src {source(style)}; script-src {source(script)}"
    template = jinja2.Template(
        page, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return template.render(parts, style=style, script=script, policy=policy, version=__version__)


@contextmanager
def _warnings() -> Iterator[list[logging.LogRecord]]:
    logger, handler = logging.getLogger("tell"), BufferingHandler(capacity=maxsize)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
