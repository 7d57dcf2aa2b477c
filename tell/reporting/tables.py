"""Tables of scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tell.common.errors import TellError, suggest
from tell.common.logs import one_line
from tell.evaluation import statistics as bootstrap
from tell.evaluation.metrics import ENTITY_KEYS, NAME_KEYS, RARE_KEYS
from tell.evaluation.statistics import ALL_KEYS, RESAMPLES, Difference, number_or_none, paired_test
from tell.reference.paper import DATASETS, REFERENCE_FIGURES, SWAPS, paper_rows
from tell.reporting.markup import PrintedTable
from tell.reporting.runs import SeedGroup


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


Report = Mapping[str, Any]

INTERVAL_NOTE = f"In brackets: 95% intervals, from {RESAMPLES:,} resamples of the articles."


def format_scores(systems: Mapping[str, Report], differences: Report | None = None) -> str:
    """A column for each system, then any breakdowns, and how the scores were made."""
    keys = [key for key in ALL_KEYS if all(key in each for each in systems.values())]
    rows = [["", *systems]] + [[key, *(_json_cell(each, key) for each in systems.values())] for key in keys]
    if differences:
        rows[0] += ["difference", "p"]
        for row in rows[1:]:
            row += _difference_cells(differences.get(row[0]), scale(row[0]))
    blocks = [_align(rows)]
    for name, report in systems.items():
        for key, groups in report.get("by", {}).items():
            blocks.append(f"{one_line(name)}, by {one_line(key)}:\n{_breakdown(groups)}")
    notes = [note for each in systems.values() for note in unavailable_notes(each.get("unavailable", {}))]
    if differences or any("intervals" in each for each in systems.values()):
        notes.append(INTERVAL_NOTE)
    notes += [f"{name}: {report['signature']}" for name, report in systems.items()]
    return "\n\n".join([*blocks, "\n".join(map(one_line, dict.fromkeys(notes)))])


def unavailable_notes(reasons: Mapping[str, str]) -> list[str]:
    notes = (
        f"{'Rare and new names are' if key in RARE_KEYS else key + ' is'} unavailable. {reason}"
        for key, reason in reasons.items()
    )
    return list(dict.fromkeys(notes))


def _breakdown(groups: Mapping[str, Report]) -> str:
    columns = choose_columns(["table3"])
    rows = [["", "Photos", *(column.heading for column in columns)]]
    for value, report in groups.items():
        rows.append(
            [value, f"{report['examples']:,}", *(_json_cell(report, column.key) for column in columns)]
        )
    return _align(rows)


def _json_cell(report: Report, key: str) -> str:
    if key in report.get("unavailable", ()):
        return "unavailable"
    value = report[key]["percentage"] if isinstance(report[key], dict) else report[key]
    return _with_interval(value, report.get("intervals", {}).get(key), scale(key))


def _difference_cells(test: Report | None, factor: int) -> list[str]:
    if test is None:
        return ["-", "-"]
    return [_with_interval(test["difference"], test["interval"], factor, "+"), format_value(test["p"], 3)]


def _with_interval(
    value: float | None, interval: Sequence[float] | None, factor: int, sign: str = "-"
) -> str:
    text = format_value(value and factor * value, sign=sign)
    return f"{text} {format_interval([factor * end for end in interval])}" if interval else text


def _align(rows: Sequence[Sequence[str]]) -> str:
    rows = [list(map(one_line, row)) for row in rows]
    label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["   ".join([label.ljust(label_width), *map(str.rjust, cells, widths)]) for label, *cells in rows]
    lines.insert(1, "-" * len(lines[0]))
    return "\n".join(lines)


_DEFAULT_DATASET = "nytimes"


class Estimate(NamedTuple):
    """On the scale of JSON. With several seeds, `value` is their mean and `sd` their sample deviation."""

    value: float | None = None
    sd: float | None = None
    low: float | None = None
    high: float | None = None
    paper: float | None = None


@dataclass
class TableLine:
    """A row of ours, a row of the paper's, or both."""

    name: str
    row: SeedGroup | None = None
    dataset: str | None = None
    title: str = ""
    figures: Mapping[str, str] = field(default_factory=dict)
    is_references: bool = False


def beside_the_paper(rows: Sequence[SeedGroup], choice: str | None) -> tuple[list[TableLine], list[str]]:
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
    lines: Sequence[TableLine], columns: Sequence[Column], intervals: bool
) -> tuple[PrintedTable, list[dict[str, Any]]]:
    """The table, and its rows for JSON."""
    if any(column.key in REFERENCE_KEYS for column in columns):
        lines = list(_with_references(lines))
    rows = [line.row for line in lines if line.row]
    paper, has_seeds = any(line.dataset for line in lines), any(len(row.runs) > 1 for row in rows)
    shown = {"value": True, "sd": has_seeds, "low": intervals, "high": intervals, "paper": paper}
    cells, records, values = [], [], []
    for line in lines:
        runs = line.row.runs if line.row and not line.is_references else []
        scores = _scores(line, columns, intervals)
        labels: dict[str, Any] = {"Run": line.name}
        if paper:
            labels |= {"Data set": DATASETS[str(line.dataset)]} if len({e.dataset for e in lines}) > 1 else {}
            labels |= {"Paper's row": line.title}
        labels |= {"Seeds": len(runs) or None} if has_seeds else {}
        signatures = list(dict.fromkeys(run.statistics.signature() for run in runs))
        cells.append(
            [str(label or "") for label in labels.values()]
            + [_cell(line, column, scores[column]) for column in columns]
        )
        fields = {
            f"{column.heading} {part}".removesuffix(" value"): number and number * scale(column.key)
            for column in columns
            for part, number in scores[column]._asdict().items()
            if shown[part]
        }
        records.append(labels | fields | {"Signature": " ".join(signatures)})
        values.append(
            {"name": line.name, "runs": [str(run.file) for run in runs], "signatures": signatures}
            | ({"dataset": line.dataset, "paper_row": line.title or None} if paper else {})
            | {"scores": {column.key: scores[column]._asdict() for column in columns}}
        )
    headings = [*labels, *(column.heading + " (paper)" * paper for column in columns)]
    notes = ["Means over seeds, ± their sample standard deviation."] * has_seeds
    notes += [interval_note(rows)] * intervals + ["In parentheses: the paper's figures."] * paper
    return PrintedTable(headings, cells, len(labels), records, notes), values


def interval_note(rows: Sequence[SeedGroup]) -> str:
    has_seeds = any(len(row.runs) > 1 for row in rows)
    return INTERVAL_NOTE.removesuffix(".") + (" and the seeds." if has_seeds else ".")


def column_notes(rows: Sequence[SeedGroup], columns: Sequence[Column], paper: bool) -> list[str]:
    keys = {column.key for column in columns}
    runs = [statistics for row in rows for statistics in row.statistics]
    notes = []
    if paper and keys & {*NAME_KEYS, *ENTITY_KEYS}:
        notes.append(
            "The paper's entity and name figures come from an older tagger (spaCy 2.1.9), whose tags differ."
        )
    if paper and any(run.settings["protocol"] != "tell" for run in runs):
        notes.append("The paper matched entities by the stricter protocol 'tell'.")
    if any("data" in run.settings for run in runs):
        notes.append("Measured on synthetic data.")
    for run in runs:
        notes += unavailable_notes({key: reason for key, reason in run.unavailable.items() if key in keys})
    return list(dict.fromkeys(notes))


def _with_references(lines: Sequence[TableLine]) -> Iterator[TableLine]:
    for dataset in dict.fromkeys(line.dataset for line in lines):
        group = [line for line in lines if line.dataset == dataset]
        row = next(line.row for line in group if line.row)
        figures = REFERENCE_FIGURES[dataset] if dataset else {}
        yield TableLine(
            "references", SeedGroup(row.place, row.runs[:1]), dataset, "Ground truths", figures, True
        )
        yield from group


def _scores(line: TableLine, columns: Sequence[Column], intervals: bool) -> dict[Column, Estimate]:
    system = line.row.statistics if line.row else []
    seeds = [run.values() for run in system]
    ends = bootstrap.intervals(system) if intervals and system else {}
    scores = {}
    for column in columns:
        key = REFERENCE_KEYS.get(column.key, "") if line.is_references else column.key
        values = [each.get(key, np.nan) for each in seeds] or [np.nan]
        mean, figure = number_or_none(float(np.mean(values))), line.figures.get(column.name)
        low, high = (mean is not None and ends.get(key)) or (None, None)
        sd = number_or_none(float(np.std(values, ddof=1))) if len(values) > 1 else None
        scores[column] = Estimate(
            mean, sd, low, high, round(float(figure) / scale(column.key), 6) if figure else None
        )
    return scores


def _cell(line: TableLine, column: Column, score: Estimate) -> str:
    factor, decimals = scale(column.key), column.decimals
    parts = [format_value(score.value and factor * score.value, decimals)]
    if line.row and not line.is_references and any(column.key in e.unavailable for e in line.row.statistics):
        parts = ["unavailable"]
    if score.sd is not None:
        parts.append(f"± {format_value(factor * score.sd, decimals)}")
    if score.low is not None and score.high is not None:
        parts.append(format_interval([factor * score.low, factor * score.high], decimals))
    if column.name in line.figures:
        parts.append(f"({line.figures[column.name]})")
    return " ".join(parts)


Pair = tuple[TableLine, TableLine]

_VERDICT_NOTE = (
    "An ordering holds, or is reversed, where the whole interval lies on one side of 0. Otherwise it is "
    "undecided. No correction is made for the number of tests."
)


def pairs_against(lines: Sequence[TableLine], name: str) -> list[Pair]:
    ours = {line.name: line for line in lines if line.row}
    if name not in ours:
        raise TellError(f"--against: no row is named '{name}'. {suggest(name, ours)}")
    if len(ours) < 2:
        raise TellError(f"--against: {name} is the only row. Give another RUN to compare with it.")
    return [(line, ours[name]) for line in ours.values() if line.name != name]


def paper_orderings(lines: Sequence[TableLine]) -> list[Pair]:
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


def comparison_table(
    pairs: Sequence[Pair], columns: Sequence[Column]
) -> tuple[PrintedTable, list[dict[str, Any]]]:
    """The table, with a row for each column and pair, and its rows for JSON."""
    paper = any(line.figures and other.figures for line, other in pairs)
    rows = [(line.row, other.row) for line, other in pairs if line.row and other.row]
    tests = [paired_test(row.statistics, other.statistics, (row.name, other.name)) for row, other in rows]
    cells, records, values = [], [], []
    for column in columns:
        factor, decimals = scale(column.key), column.decimals
        for (line, other), found in zip(pairs, tests, strict=True):
            test = found.get(column.key, Difference(None, None, None))
            ours = test.difference and factor * test.difference
            ends = [factor * end for end in test.interval or ()]
            labels = {"Run": line.name, "Against": other.name, "Metric": column.heading}
            shown = format_value(ours, decimals, "+") + (
                f" {format_interval(ends, decimals)}" if ends else ""
            )
            cells.append([*labels.values(), shown, format_value(test.p, 3)])
            low, high = ends or (None, None)
            records.append(labels | {"Difference": ours, "Low": low, "High": high, "p": test.p})
            values.append({"name": line.name, "against": other.name, "metric": column.key} | test._asdict())
            if paper:
                theirs = _printed_difference(line, other, column)
                verdict = _verdict(test, theirs)
                cells[-1] += [format_value(theirs, decimals, "+"), verdict]
                records[-1] |= {"Paper's difference": theirs, "Ordering": verdict}
                values[-1] |= {"paper": theirs and round(theirs / factor, 6), "ordering": verdict or None}
    headings = ["Run", "Against", "Metric", "Difference", "p", *["Paper's difference", "Ordering"] * paper]
    notes = ["Paired bootstrap tests on the same photos. p is two-sided."]
    notes += [interval_note([row for pair in rows for row in pair]), *[_VERDICT_NOTE] * paper]
    return PrintedTable(headings, cells, 3, records, notes), values


def _printed_difference(line: TableLine, other: TableLine, column: Column) -> float | None:
    if not line.figures or not other.figures:
        return None
    return round(float(line.figures[column.name]) - float(other.figures[column.name]), 2)


def _verdict(test: Difference, theirs: float | None) -> str:
    if not theirs:
        return "" if theirs is None else "tied in the paper"
    if test.interval is None or test.interval[0] <= 0 <= test.interval[1]:
        return "undecided"
    return "holds" if test.interval[0] * theirs > 0 else "reversed"
