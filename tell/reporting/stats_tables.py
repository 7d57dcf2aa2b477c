"""Prints a corpus's figures as the paper's Tables 1 and 2, and a table of where its names are."""

import calendar
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tell.reporting.markup import PrintedTable
from tell.reporting.stats import ARTICLE, OWN, PAPER_TOKENS

Figures = Mapping[str, Any]

PLACES = {ARTICLE: "whole article", OWN: "the config's window"}
_ORIGINS = {
    "stored": "stored with the corpus",
    "feature_store": "from the feature store",
    "detected": "detected by MTCNN",
}


def _month(month: str) -> str:
    return f"{calendar.month_abbr[int(month[5:])]} {month[:4]}"


_count, _mean, _percent = "{:,}".format, "{:.1f}".format, "{:.1%}".format


class _Row(NamedTuple):
    label: str
    key: str
    """Dots lead into nested figures."""
    form: Callable[[Any], str]
    paper: Sequence[str] = ()
    """As printed there."""


_SUMMARY_PAPER = ("GoodNews", "NYTimes800k")
_SUMMARY = (
    _Row("Articles", "articles", _count),
    _Row("Articles with a captioned image", "captioned_articles", _count, ("257,033", "444,914")),
    _Row("Images", "images", _count),
    _Row("Images with a caption", "captions", _count),
    _Row("Images with a caption and a file", "usable_images", _count, ("462,642", "792,971")),
    _Row("Average article length, in words", "article_length", _mean, ("451", "974")),
    _Row("Average caption length, in words", "caption_length", _mean, ("18", "18")),
    _Row("Start month", "start_month", _month, ("Jan 2010", "Mar 2005")),
    _Row("End month", "end_month", _month, ("Mar 2018", "Aug 2019")),
    _Row("Caption words that are nouns", "caption_words.nouns", _percent, ("16%", "16%")),
    _Row("– pronouns", "caption_words.pronouns", _percent, ("1%", "1%")),
    _Row("– proper nouns", "caption_words.proper_nouns", _percent, ("23%", "22%")),
    _Row("– verbs", "caption_words.verbs", _percent, ("9%", "9%")),
    _Row("– adjectives", "caption_words.adjectives", _percent, ("4%", "4%")),
    _Row("– named entities", "caption_words.entities", _percent, ("27%", "26%")),
    _Row("– people's names", "caption_words.people", _percent, ("9%", "9%")),
    _Row("Captions with named entities", "captions_with.entities", _percent, ("97%", "96%")),
    _Row("– people's names", "captions_with.people", _percent, ("68%", "68%")),
)
_SPLITS_PAPER = ("NYTimes800k train", "NYTimes800k valid", "NYTimes800k test")
_SPLITS = (
    _Row("Articles", "articles", _count),
    _Row("Articles with a captioned image", "captioned_articles", _count, ("433,561", "2,978", "8,375")),
    _Row("Images", "images", _count),
    _Row("Images with a caption and a file", "usable_images", _count, ("763,217", "7,777", "21,977")),
    _Row("Start month", "start_month", _month, ("Mar 2015", "May 2019", "Jun 2019")),
    _Row("End month", "end_month", _month, ("Apr 2019", "May 2019", "Aug 2019")),
)
_PAPER_NOTE = "The paper's figures are those printed there. They were not measured here."


def stats_tables(figures: Figures, paper: bool) -> dict[str, PrintedTable]:
    """By title."""
    summary = _table(_SUMMARY, {"This corpus": figures}, _SUMMARY_PAPER * paper)
    summary.notes.extend(_summary_notes(figures))
    tables = {"Summary (the paper's Table 1)": summary}
    if splits := figures["splits"]:
        table = tables["Splits (the paper's Table 2)"] = _table(_SPLITS, splits, _SPLITS_PAPER * paper)
        if sum(each["articles"] for each in splits.values()) > figures["articles"]:
            table.notes.append("An article counts in each split that has one of its photos.")
    if figures["caption_names"] and figures["caption_names"]["names"]:
        tables["Where the captions' names occur"] = _names_table(figures)
    return tables


def _table(rows: Sequence[_Row], columns: Mapping[str, Figures], paper: Sequence[str]) -> PrintedTable:
    cells = [
        [row.label, *(_cell(figures, row.key, row.form) for figures in columns.values())]
        + list(row.paper or [""] * len(paper)) * bool(paper)
        for row in rows
    ]
    headings = ["", *columns, *(f"{name} (paper)" for name in paper)]
    return PrintedTable(headings, cells, [_PAPER_NOTE] * bool(paper))


def _cell(figures: Any, key: str, form: Callable[[Any], str]) -> str:
    for part in key.split("."):
        figures = figures and figures[part]
    return "-" if figures is None else form(figures)


def _summary_notes(figures: Figures) -> list[str]:
    notes = ["This data is synthetic."] * figures["synthetic"]
    if figures["tagger"]:
        tagged = sample_size(figures["tagged_captions"], figures["captions"], "captions")
        notes.append(f"Shares are of {tagged}, tagged by {figures['tagger']}.")
    else:
        notes.append(f"Nothing was tagged. {figures['unavailable']['tags']}")
    if faces := figures["distributions"]["faces"]:
        photos = "training photos" if figures["distributions"]["split"] == "train" else "photos"
        origins = ", ".join(
            f"{count:,} {_ORIGINS[name]}" for name, count in faces["origins"].items() if count
        )
        notes.append(
            f"There is a face in {1 - faces['counts'][0] / faces['photos']:.1%} of "
            f"{sample_size(faces['photos'], faces['of'], photos)} ({origins})."
        )
    else:
        notes.append(f"No faces were counted. {figures['unavailable']['faces']}")
    if undated := figures["undated_articles"]:
        notes.append(f"Articles with no month in their date: {undated:,}.")
    if figures["skipped"]:
        notes.append(
            f"Skipped: {', '.join(f'{why}: {count:,}' for why, count in figures['skipped'].items())}."
        )
    return notes + ["The corpus has no splits."] * (not figures["splits"])


def _names_table(figures: Figures) -> PrintedTable:
    names = figures["caption_names"]
    columns = (("names", _percent), ("people", _percent), ("words", "{:,.0f}".format))
    cells = [
        [PLACES.get(place, place), *(_cell(found, *column) for column in columns)]
        for place, found in names["found_in"].items()
    ]
    notes = [
        f"Of the {names['names']:,} names, {names['people']:,} of them people's, in "
        f"{sample_size(figures['tagged_captions'], figures['captions'], 'captions')}.",
        f"The built-in windows are cut at {PAPER_TOKENS} tokens, as the paper's encoder cuts them.",
    ]
    reasons = figures["unavailable"]
    notes += [f"{PLACES.get(e, e)} is unavailable. {reasons[e]}" for e in names["found_in"] if e in reasons]
    return PrintedTable(["Found in", "All names", "People's names", "Average words"], cells, notes)


def sample_size(size: int, total: int, noun: str) -> str:
    return (
        f"all {total:,} {noun}" if size == total else f"a random sample of {size:,} of the {total:,} {noun}"
    )
