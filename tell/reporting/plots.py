"""The paper's Figures 3 and 5, and where the names are, as image files. No screen is needed."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import PercentFormatter

from tell.common.output import Output
from tell.reporting.stats_tables import PLACES, Figures, sample_size

_BLUE, _ORANGE, _GREY = "#2b6cb0", "#e8963a", "#5f5f5f"
_UNDATED: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
_LAST_BAR = 6  # and more
_WIDTH, _MARGIN = 7.5, 0.15  # inches


def write_plots(figures: Figures, folder: Path, suffix: str, output: Output) -> list[Path]:
    """Only those for which there is something to show."""
    written = []
    for name, axes in _plots(figures):
        figure = axes.figure
        assert isinstance(figure, Figure)
        if figures["synthetic"]:
            axes.set_title("Synthetic data", loc="right", color=_GREY, fontsize=9, pad=24)
        written.append(folder / f"{name}.{suffix}")
        # Without a date or random ids, the same figures give the same file, and no old one is kept.
        with output.publish(written[-1]) as temporary, rc_context({"svg.hashsalt": "tell"}):
            figure.savefig(temporary, format=suffix, dpi=160, metadata=_UNDATED.get(suffix))
    return written


def _plots(figures: Figures) -> Iterator[tuple[str, Axes]]:
    distributions = figures["distributions"]
    if distributions["faces"] or distributions["people"]:
        yield "faces-and-names", _faces_and_names(figures)
    if distributions["entity_types"]:
        yield "entity-types", _entity_types(figures)
    if figures["caption_names"] and figures["caption_names"]["names"]:
        yield "names-in-windows", _names_in_windows(figures)


def _faces_and_names(figures: Figures) -> Axes:
    distributions = figures["distributions"]
    faces, series = distributions["faces"], []
    if faces:
        photos = sample_size(faces["photos"], faces["of"], "photos")
        series.append((faces["counts"], f"Faces, in {photos}", _BLUE))
    if distributions["people"]:
        series.append((distributions["people"], f"People's names, in {_captions(figures)}", _ORANGE))
    remarks = [
        "The training split" if distributions["split"] == "train" else "The whole corpus",
        *["No faces were counted"] * (not faces),
        *["No names were counted"] * (not distributions["people"]),
    ]
    axes = _axes("Faces in photos, and people's names in captions", ". ".join(remarks), height=4.4)
    width = 0.84 / len(series)
    for number, (counts, label, colour) in enumerate(series):
        padded = [*counts, *[0] * _LAST_BAR]
        shares = np.array([*padded[:_LAST_BAR], sum(padded[_LAST_BAR:])]) / sum(counts)
        places = np.arange(len(shares)) + (number - (len(series) - 1) / 2) * width
        axes.bar_label(axes.bar(places, shares, width, label=label, color=colour), fmt=_label, fontsize=8)
    axes.set_xticks(range(_LAST_BAR + 1), [*map(str, range(_LAST_BAR)), f"{_LAST_BAR} or more"])
    axes.set(xlabel="Number of faces, or of names", ylabel="Share of photos, or of captions")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(0, -0.16), borderpad=0)
    return axes


def _entity_types(figures: Figures) -> Axes:
    counts = figures["distributions"]["entity_types"]
    total = sum(counts.values())
    split = " of the training split" * (figures["distributions"]["split"] == "train")
    subtitle = f"{total:,} entities, in {_captions(figures)}{split}"
    axes = _axes("Types of entity in captions", subtitle, height=1.4 + 0.24 * len(counts))
    bars = axes.barh(range(len(counts)), [count / total for count in counts.values()], color=_BLUE)
    axes.bar_label(bars, fmt="{:.1%}", fontsize=8, padding=3)
    _label_rows(axes, list(counts), "Share of entities")
    return axes


def _names_in_windows(figures: Figures) -> Axes:
    names = figures["caption_names"]
    places = {PLACES.get(place, place): found for place, found in names["found_in"].items() if found}
    captions = sample_size(figures["tagged_captions"], figures["captions"], "captions")
    axes = _axes("Where the captions' names occur", f"In {captions}", height=1.8 + 0.5 * len(places))
    kinds = [
        each for each in (("names", "All names", _BLUE), ("people", "People's", _ORANGE)) if names[each[0]]
    ]
    height = 0.76 / len(kinds)
    for number, (kind, label, colour) in enumerate(kinds):
        rows = np.arange(len(places)) + (number - (len(kinds) - 1) / 2) * height
        shares = [found[kind] for found in places.values()]
        bars = axes.barh(rows, shares, height, label=f"{label} ({names[kind]:,})", color=colour)
        axes.bar_label(bars, fmt="{:.1%}", fontsize=8, padding=3)
    _label_rows(axes, list(places), "Share of names found")
    axes.set(xlim=(0, 1.08), xticks=np.linspace(0, 1, 6))
    axes.figure.legend(frameon=False, fontsize=9, loc="outside lower center", ncols=2)
    return axes


def _axes(title: str, subtitle: str, height: float) -> Axes:
    layout = ConstrainedLayoutEngine(w_pad=_MARGIN, h_pad=_MARGIN)
    axes = Figure(figsize=(_WIDTH, height + 2 * _MARGIN), layout=layout).subplots()
    axes.set_title(title, loc="left", fontweight="bold", fontsize=12, pad=24)
    axes.annotate(subtitle, (0, 1), (0, 8), "axes fraction", "offset points", color=_GREY, fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#b5b5b5")
    axes.tick_params(length=0, labelsize=9)
    return axes


def _label_rows(axes: Axes, labels: list[str], measure: str) -> None:
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set(ylim=(len(labels) - 0.4, -0.6), xlabel=measure, xmargin=0.08)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _captions(figures: Figures) -> str:
    distributions = figures["distributions"]
    total = figures["splits"].get(distributions["split"], figures)["captions"]
    return sample_size(distributions["captions"], total, "captions")


def _label(value: float) -> str:
    return "" if not value else f"{value:.0%}" if value >= 0.01 else "<1%"
