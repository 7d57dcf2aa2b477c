"""Tables of scores, on the paper's scale: `tell table`, and what `tell evaluate` and `tell score` print.

The ablation table has a row for each system, with the paper's figures beside ours. The table of tests has
a row for each pair of systems and each column.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tell.common.errors import TellError, suggest
from tell.common.logs import one_line
from tell.evaluation.metrics import Score, known_metrics, known_scores
from tell.evaluation.scoring import MetricChoice, Scorer, metric_sections
from tell.evaluation.statistics import (
    RESAMPLES,
    Difference,
    intervals,
    number_or_none,
    paired_test,
    warn_of_mismatches,
)
from tell.evaluation.tagging import load_names
from tell.reference.paper import DATASETS, REFERENCE_FIGURES, SWAPS, TABLE_COLUMNS, paper_rows
from tell.reporting.markup import PrintedTable, plain
from tell.reporting.runs import SeedGroup, load_rows

_DEFAULT_DATASET = "nytimes"
_VERDICT_NOTE = (
    "An ordering holds, or is reversed, where the whole interval lies on one side of 0. Otherwise it is "
    "undecided. No correction is made for the number of tests."
)


@dataclass
class TableLine:
    """A row of ours, a row of the paper's, or both."""

    name: str
    row: SeedGroup | None = None
    dataset: str | None = None
    title: str = ""
    figures: Mapping[Any, str] = field(default_factory=dict)
    """The paper's, by column."""
    is_references: bool = False


class Estimate(NamedTuple):
    """On the scale of JSON. With several seeds, `value` is their mean and `sd` their sample deviation."""

    value: float | None = None
    sd: float | None = None
    low: float | None = None
    high: float | None = None
    paper: float | None = None


def choose_columns(
    choices: str | None, metrics: Sequence[MetricChoice] = (), usual: str = "table3"
) -> list[Score]:
    """`choices` are names of sets and columns, with commas between them.

    Without any, they are the `usual` ones, and the headline scores of the default metrics and of `metrics`.
    """
    columns = {score.column: score for score in known_scores().values() if score.column}
    asked = metric_sections(metrics)
    kinds = [kind for name, kind in known_metrics().items() if kind.by_default or name in asked]
    in_use = [score for kind in kinds for score in kind.scores if score.column]
    sets = {name: each.split() for name, each in TABLE_COLUMNS.items()}
    sets["all"] = [*(name for each in sets.values() for name in each), *(str(s.column) for s in in_use)]
    names = [
        name
        for each in (choices or usual).lower().split(",")
        for name in sets.get(each.strip(), [each.strip()])
    ]
    names += [] if choices else [str(score.column) for score in in_use if score.headline]
    for name in names:
        if name not in columns:
            raise TellError(f"--columns: there is no '{name}'. {suggest(name, [*sets, *map(str, columns)])}")
    return [columns[name] for name in dict.fromkeys(names)]


def make_table(
    paths: Sequence[Path],
    *,
    columns: str | None = None,
    metrics: Sequence[MetricChoice] = (),
    protocol: str | None = None,
    names: Path | None = None,
    with_intervals: bool = False,
    paper: bool = False,
    paper_dataset: str | None = None,
    against: str | None = None,
    orderings: bool = False,
) -> tuple[PrintedTable, list[dict[str, Any]]]:
    """What `tell table` prints, and its rows for JSON."""
    paper = bool(paper or paper_dataset or orderings)
    chosen = choose_columns(columns, metrics, "cider" if against or orderings else "table3")
    keys = [column.key for column in chosen]
    rows = load_rows(
        paths, Scorer(protocol, load_names(names) if names else None, keys=keys, metrics=metrics)
    )
    runs = {str(run.file): run.statistics for row in rows for run in row.runs}
    lines, notes = [TableLine(row.name, row) for row in rows], list[str]()
    if paper:
        lines, notes = _beside_the_paper(rows, paper_dataset)
    if orderings or against:
        table, values = _test_table(_pairs_against(lines, against) if against else _orderings(lines), chosen)
    else:
        table, values = ablation_table(lines, chosen, with_intervals)
    table.notes.extend(notes + column_notes(rows, chosen, paper) + warn_of_mismatches(runs))
    table.notes.extend(dict.fromkeys(f"Signature: {each.signature()}" for each in runs.values()))
    return table, values


def _beside_the_paper(rows: Sequence[SeedGroup], choice: str | None) -> tuple[list[TableLine], list[str]]:
    """Every row of the paper, in its order, and notes. `choice` is the data set for runs on other corpora."""
    # A baseline reads a converted dump as a plain corpus, and is known by having the same references.
    firsts = [(row.runs[0].dataset, row.statistics[0].signature_fields()["references"]) for row in rows]
    known = {references: dataset for dataset, references in firsts if dataset}
    own = [dataset or known.get(references) for dataset, references in firsts]
    fallback = choice or next(filter(None, own), _DEFAULT_DATASET)
    datasets = [each or fallback for each in own]
    lines = []
    for dataset in dict.fromkeys(datasets):
        ours = [row for row, each in zip(rows, datasets, strict=True) if each == dataset]
        printed = paper_rows(dataset)
        experiments = {each.experiment for each in printed} - {None}
        lines += [TableLine(row.name, row, dataset) for row in ours if row.experiment not in experiments]
        for each in printed:
            title = f"({each.number}) {each.title}"
            matches = [row for row in ours if each.experiment and row.experiment == each.experiment]
            lines += [TableLine(row.name, row, dataset, title, each.figures) for row in matches]
            lines += [] if matches else [TableLine(each.experiment or "", None, dataset, title, each.figures)]
    names = " and ".join(DATASETS[each] for each in dict.fromkeys(datasets))
    notes = [f"The paper's figures are those printed for {names}. They were not measured here."]
    if not all(own):
        strangers = ", ".join(row.name for row, each in zip(rows, own, strict=True) if not each)
        notes.append(
            f"Runs on another corpus ({strangers if any(own) else 'all here'}) are not comparable with the "
            f"paper's. Beside them, its {DATASETS[fallback]} figures are shown"
            f"{'' if choice else ' by default (see --paper-dataset)'}."
        )
    return lines, notes


def ablation_table(
    lines: Sequence[TableLine], columns: Sequence[Score], intervals: bool
) -> tuple[PrintedTable, list[dict[str, Any]]]:
    """The table, and its rows for JSON."""
    if any(column.of_references for column in columns):
        lines = list(_with_references(lines))
    rows = [line.row for line in lines if line.row]
    paper, has_seeds = any(line.dataset for line in lines), any(len(row.runs) > 1 for row in rows)
    shown = {"value": True, "sd": has_seeds, "low": intervals, "high": intervals, "paper": paper}
    cells, records, values = [], [], []
    for line in lines:
        runs = line.row.runs if line.row and not line.is_references else []
        estimates = _estimates(line, columns, intervals)
        labels: dict[str, Any] = {"Run": line.name}
        if paper:
            labels |= {"Data set": DATASETS[str(line.dataset)]} if len({e.dataset for e in lines}) > 1 else {}
            labels |= {"Paper's row": line.title}
        labels |= {"Seeds": len(runs) or None} if has_seeds else {}
        signatures = list(dict.fromkeys(run.statistics.signature() for run in runs))
        cells.append(
            [str(label or "") for label in labels.values()]
            + [_cell(line, column, estimates[column]) for column in columns]
        )
        fields = {
            f"{column.heading} {part}".removesuffix(" value"): number and number * column.scale
            for column in columns
            for part, number in estimates[column]._asdict().items()
            if shown[part]
        }
        records.append(labels | fields | {"Signature": " ".join(signatures)})
        values.append(
            {"name": line.name, "runs": [str(run.file) for run in runs], "signatures": signatures}
            | ({"dataset": line.dataset, "paper_row": line.title or None} if paper else {})
            | {"scores": {column.key: estimates[column]._asdict() for column in columns}}
        )
    headings = [*labels, *(column.heading + " (paper)" * paper for column in columns)]
    notes = ["Means over seeds, ± their sample standard deviation."] * has_seeds
    notes += [_interval_note(rows)] * intervals + ["In parentheses: the paper's figures."] * paper
    return PrintedTable(headings, cells, notes, len(labels), records), values


def _with_references(lines: Sequence[TableLine]) -> Iterator[TableLine]:
    for dataset in dict.fromkeys(line.dataset for line in lines):
        group = [line for line in lines if line.dataset == dataset]
        row = next(line.row for line in group if line.row)
        figures = REFERENCE_FIGURES[dataset] if dataset else {}
        yield TableLine(
            "references", SeedGroup(row.place, row.runs[:1]), dataset, "Ground truths", figures, True
        )
        yield from group


def _estimates(line: TableLine, columns: Sequence[Score], with_intervals: bool) -> dict[Score, Estimate]:
    system = line.row.statistics if line.row else []
    seeds = [run.values() for run in system]
    ends = intervals(system) if with_intervals and system else {}
    estimates = {}
    for column in columns:
        key = column.of_references if line.is_references else column.key
        values = [each.get(key, np.nan) for each in seeds] or [np.nan]
        mean, figure = number_or_none(float(np.mean(values))), line.figures.get(column.column)
        low, high = (mean is not None and ends.get(key)) or (None, None)
        sd = number_or_none(float(np.std(values, ddof=1))) if len(values) > 1 else None
        estimates[column] = Estimate(
            mean, sd, low, high, round(float(figure) / column.scale, 6) if figure else None
        )
    return estimates


def _cell(line: TableLine, column: Score, estimate: Estimate) -> str:
    system = line.row.statistics if line.row and not line.is_references else []
    is_unavailable = any(column.key in run.unavailable for run in system)
    text = "unavailable" if is_unavailable else _figure(estimate.value, column)
    if estimate.sd is not None:
        text += f" ± {_figure(estimate.sd, column)}"
    if estimate.low is not None:
        text += f" [{_figure(estimate.low, column)}, {_figure(estimate.high, column)}]"
    return f"{text} ({line.figures[column.column]})" if column.column in line.figures else text


def _figure(
    value: float | None, score: Score, interval: Sequence[float] | None = None, sign: str = "-"
) -> str:
    """A share of no items is a dash."""
    text = "-" if value is None else f"{value * score.scale:{sign}z.{score.decimals}f}"
    return f"{text} [{_figure(interval[0], score)}, {_figure(interval[1], score)}]" if interval else text


def _p_value(p: float | None) -> str:
    return "-" if p is None else f"{p:.3f}"


def _interval_note(rows: Sequence[SeedGroup] = ()) -> str:
    seeds = " and the seeds" * any(len(row.runs) > 1 for row in rows)
    return f"In brackets: 95% intervals, from {RESAMPLES:,} resamples of the articles{seeds}."


def column_notes(rows: Sequence[SeedGroup], columns: Sequence[Score], paper: bool) -> list[str]:
    keys = {column.key for column in columns}
    runs = [statistics for row in rows for statistics in row.statistics]
    tagged = {score.key for kind in known_metrics().values() if kind.needs_tags for score in kind.scores}
    notes = []
    if paper and keys & tagged:
        notes.append(
            "The paper's entity and name figures come from an older tagger (spaCy 2.1.9), whose tags differ."
        )
    if paper and any(run.settings["protocol"] != "tell" for run in runs):
        notes.append("The paper matched entities by the stricter protocol 'tell'.")
    if any("data" in run.settings for run in runs):
        notes.append("Measured on synthetic data.")
    for run in runs:
        notes += _unavailable_notes({key: reason for key, reason in run.unavailable.items() if key in keys})
    return list(dict.fromkeys(notes))


def _unavailable_notes(reasons: Mapping[str, str]) -> Iterator[str]:
    for reason in dict.fromkeys(reasons.values()):
        names = list(dict.fromkeys(key.partition(" - ")[0] for key in reasons if reasons[key] == reason))
        verb = "are" if len(names) > 1 or names[0].endswith("s") else "is"
        yield f"{', '.join(names)} {verb} unavailable. {reason}"


def _pairs_against(lines: Sequence[TableLine], name: str) -> list[tuple[TableLine, TableLine]]:
    ours = {line.name: line for line in lines if line.row}
    if name not in ours:
        raise TellError(f"--against: no row is named '{name}'. {suggest(name, ours)}")
    if len(ours) < 2:
        raise TellError(f"--against: {name} is the only row. Give another RUN to compare with it.")
    return [(line, ours[name]) for line in ours.values() if line.name != name]


def _orderings(lines: Sequence[TableLine]) -> list[tuple[TableLine, TableLine]]:
    """Each of the paper's rows that we have against the one above it, and the swaps of a single part."""
    pairs = []
    for dataset in dict.fromkeys(line.dataset for line in lines):
        ours = [(e.row.experiment, e) for e in lines if e.row and e.figures and e.dataset == dataset]
        present = dict.fromkeys(experiment for experiment, _ in ours)
        wanted = {*SWAPS, *((lower, upper) for upper, lower in pairwise(present))}
        pairs += [(line, other) for own, line in ours for theirs, other in ours if (own, theirs) in wanted]
    if not pairs:
        raise TellError(
            "--orderings needs two of the paper's rows, with names such as 4_no_image in their paths. "
            "Compare other runs with --against."
        )
    return pairs


def _test_table(
    pairs: Sequence[tuple[TableLine, TableLine]], columns: Sequence[Score]
) -> tuple[PrintedTable, list[dict[str, Any]]]:
    paper = any(line.figures and other.figures for line, other in pairs)
    rows = [(line.row, other.row) for line, other in pairs if line.row and other.row]
    tests = [paired_test(row.statistics, other.statistics, (row.name, other.name)) for row, other in rows]
    cells, records, values = [], [], []
    for column in columns:
        for (line, other), found in zip(pairs, tests, strict=True):
            test = found.get(column.key, Difference(None, None, None))
            labels = {"Run": line.name, "Against": other.name, "Metric": column.heading}
            cells.append(
                [*labels.values(), _figure(test.difference, column, test.interval, "+"), _p_value(test.p)]
            )
            numbers = (test.difference, *(test.interval or (None, None)))
            ours, low, high = (each and each * column.scale for each in numbers)
            records.append(labels | {"Difference": ours, "Low": low, "High": high, "p": test.p})
            values.append({"name": line.name, "against": other.name, "metric": column.key} | test._asdict())
            if paper:
                printed = [each.figures.get(column.column) for each in (line, other)]
                theirs = (
                    round(float(printed[0]) - float(printed[1]), 2) if printed[0] and printed[1] else None
                )
                unscaled, verdict = theirs and round(theirs / column.scale, 6), _verdict(test, theirs)
                cells[-1] += [_figure(unscaled, column, sign="+"), verdict]
                records[-1] |= {"Paper's difference": theirs, "Ordering": verdict}
                values[-1] |= {"paper": unscaled, "ordering": verdict or None}
    headings = ["Run", "Against", "Metric", "Difference", "p", *["Paper's difference", "Ordering"] * paper]
    notes = ["Paired bootstrap tests on the same photos. p is two-sided."]
    notes += [_interval_note([row for pair in rows for row in pair]), *[_VERDICT_NOTE] * paper]
    return PrintedTable(headings, cells, notes, 3, records), values


def _verdict(test: Difference, theirs: float | None) -> str:
    if not theirs:
        return "" if theirs is None else "tied in the paper"
    if test.interval is None or test.interval[0] <= 0 <= test.interval[1]:
        return "undecided"
    return "holds" if test.interval[0] * theirs > 0 else "reversed"


def format_scores(
    systems: Mapping[str, Mapping[str, Any]], differences: Mapping[str, Any] | None = None
) -> str:
    """From each system's JSON: a column for each, then any breakdowns, and how the scores were made."""
    shown = [score for key, score in known_scores().items() if all(key in each for each in systems.values())]
    rows = [[score.key, *(_json_cell(each, score) for each in systems.values())] for score in shown]
    for row, score in zip(rows, shown, strict=True) if differences else ():
        test = Difference(**(differences or {}).get(score.key) or dict.fromkeys(Difference._fields))
        row += [_figure(test.difference, score, test.interval, "+"), _p_value(test.p)]
    blocks = [plain(PrintedTable(["", *systems, *["difference", "p"] * bool(differences)], rows))]

    columns = [*(s for s in choose_columns("table3") if s in shown), *(s for s in shown if s.headline)]
    for name, scores in systems.items():
        for key, groups in scores.get("by", {}).items():
            rows = [
                [value, f"{group['examples']:,}", *(_json_cell(group, column) for column in columns)]
                for value, group in groups.items()
            ]
            table = PrintedTable(["", "Photos", *(column.heading for column in columns)], rows)
            blocks.append(f"{one_line(name)}, by {one_line(key)}:\n{plain(table)}")

    notes = [note for each in systems.values() for note in _unavailable_notes(each.get("unavailable", {}))]
    if differences or any("intervals" in each for each in systems.values()):
        notes.append(_interval_note())
    notes += [f"{name}: {scores['signature']}" for name, scores in systems.items()]
    return "\n\n".join([*blocks, "\n".join(map(one_line, dict.fromkeys(notes)))])


def _json_cell(scores: Mapping[str, Any], score: Score) -> str:
    if score.key in scores.get("unavailable", ()):
        return "unavailable"
    value = scores[score.key]
    value = value["percentage"] if isinstance(value, dict) else value
    return _figure(value, score, scores.get("intervals", {}).get(score.key))
