"""Score any system's captions."""

import argparse
from pathlib import Path

from tell.commands.options import CommandResult, add_package_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "generations",
        type=Path,
        metavar="GENERATIONS",
        help='JSON Lines with "caption" (the reference) and "generation", or another system\'s output',
    )
    add(
        "--references",
        type=Path,
        metavar="FILE_OR_CORPUS",
        help="take the references from here, by id: COCO's annotations, other JSON, or a corpus",
    )
    add("--generation-key", metavar="KEY", help="of the system's text (default: found among the usual names)")
    add("--reference-key", metavar="KEY", help="of the references (default: found among the usual names)")
    add("--images", type=Path, metavar="DIR", help="where the photos are, for a metric that looks at them")
    add_scoring_options(parser, "-c", "--counters")
    add_report_options(parser)
    add(
        "--against",
        type=Path,
        metavar="OTHER",
        help="a paired test of every score against another system's generations for the same photos",
    )
    add(
        "--spacy-model",
        metavar="NAME",
        help="tag with this (default: the file's own tags, else en_core_web_lg)",
    )
    add(
        "--use_processed",
        "--use-processed",
        action="store_true",
        help='score "caption" and "processed_caption_names", where a file has a "raw_caption" too',
    )
    add_package_option(parser)


def add_scoring_options(
    parser: argparse.ArgumentParser, *names_spellings: str, default_names: str = "as evaluated"
) -> None:
    parser.add_argument(
        "--metric",
        dest="metrics",
        action="append",
        default=[],
        metavar="METRIC",
        help="""a further metric, such as clip_score or '{type: "clip_score", name: "MODEL"}' """
        "(can be repeated)",
    )
    parser.add_argument(
        "--protocol",
        choices=("tell", "loose"),
        help="how entities match: as in the paper (tell, the default), or ignoring case, accents and labels, "
        "as in VACNIC and MERGE (loose)",
    )
    parser.add_argument(
        "--names",
        *names_spellings,
        type=Path,
        metavar="FILE",
        help="the names that are not rare: counters as JSON or the original's pickle, or a corpus "
        f"(default: {default_names})",
    )


def add_report_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--by",
        action="append",
        default=[],
        metavar="KEY",
        help="also score each value of this key of the articles, such as source (can be repeated)",
    )
    parser.add_argument("--intervals", action="store_true", help="add 95%% bootstrap intervals")
    parser.add_argument(
        "--per-example", type=Path, metavar="FILE", help="write each photo's scores as JSON Lines"
    )


def run(arguments: argparse.Namespace) -> CommandResult:
    from tell.evaluation.scoring import score
    from tell.reporting.tables import format_scores

    flags = {name: getattr(arguments, name) for name in score.__kwdefaults__ or ()}
    scores = score(arguments.generations, **flags)
    systems = {str(arguments.generations): scores}
    systems |= {f"against {arguments.against}": scores["against"]} if arguments.against else {}
    return CommandResult(scores, format_scores(systems, scores.get("differences")))
