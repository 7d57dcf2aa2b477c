#!/usr/bin/env python
"""Trains and evaluates each row of a table into OUT/<row>/seed-<N>, then prints the table.

Run it again to go on after a stop, or to add seeds. Finished runs are skipped.
"""

import argparse
import json
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tell.common.errors import TellError, suggest
from tell.config import import_plugins, resolve
from tell.config.experiments import find_table


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("table", type=Path, metavar="TABLE", help="a folder of rows, or a shipped table such as nytimes")
    add("out", type=Path, metavar="OUT", help="where the runs go")
    add("--seeds", type=numbers, default=[0], metavar='"0 1 2"', help="each row runs with each (default: 0)")
    add("--rows", type=str.split, metavar='"ROW ROW"', help="run only these rows, by folder name")
    add("-o", "--overrides", default="", help="for every row; in Jsonnet, `row` is the row's name")
    add(
        "--launcher",
        type=shlex.split,
        default=[sys.executable],
        metavar='"torchrun ..."',
        help="runs `-m tell`",
    )
    add("--include-package", action="append", default=[], metavar="PACKAGE", help="import this plugin")
    return parser.parse_args(argv)


def numbers(text: str) -> list[int]:
    return [int(each) for each in text.replace(",", " ").split() or [text]]


def tell(*arguments: object, launcher: Sequence[str] = (sys.executable,), show: bool = False) -> None:
    command = [*launcher, "-m", "tell", *map(str, arguments)]
    if code := subprocess.run(command, stdout=None if show else sys.stderr).returncode:
        raise TellError(f"`tell {arguments[0]}` failed with status {code}. Mend that, and run this again.")


def overrides(arguments: argparse.Namespace, seed: int) -> str:
    return f"({arguments.overrides.strip() or '{}'}\n) + {{random_seed: {seed}}}"


def check(arguments: argparse.Namespace, rows: Sequence[str]) -> None:
    """Every config must be valid, and every run already in OUT must have this call's settings."""
    from tell.reference.original_configs import load_any_config
    from tell.training.experiment import Experiment
    from tell.training.run_folder import RunFolder

    for row in [*(arguments.rows or []), *(run.parent.name for run in arguments.out.glob("*/seed-*"))]:
        if row not in rows:
            raise TellError(
                f"'{row}', from --rows or in {arguments.out}, is no row of {arguments.table}. "
                f"{suggest(row, rows)} Give each table its own OUT."
            )
    import_plugins(arguments.include_package)
    for row in rows:
        found = [run.name.removeprefix("seed-") for run in (arguments.out / row).glob("seed-*")]
        for seed in {*arguments.seeds, *(int(each) for each in found if each.isdecimal())}:
            try:
                given = f"local row = {json.dumps(row)}; {overrides(arguments, seed)}"
                config = load_any_config(arguments.table / row, given)
                run = RunFolder(arguments.out / row / f"seed-{seed}")
                run.check(resolve(Experiment, config), recover=True, force=False)
            except TellError as error:
                raise TellError(f"{row}, seed {seed}: {error} Nothing was run.") from error


def is_scored(run: Path) -> bool:
    """Training writes metrics.json last. Older scores are of a run that had not finished."""
    trained, scored = run / "metrics.json", run / "scores.json"
    return trained.exists() and scored.exists() and scored.stat().st_mtime >= trained.stat().st_mtime


def run_table(arguments: argparse.Namespace) -> None:
    arguments.table = find_table(arguments.table)
    rows = sorted({config.parent.name for config in arguments.table.glob("*/config.*")})
    check(arguments, rows)
    out = arguments.out.absolute()
    plugins = [f"--include-package={name}" for name in arguments.include_package]
    for seed in arguments.seeds:  # outermost, so that a whole table is there early
        folders = {row: out / row / f"seed-{seed}" for row in arguments.rows or rows}
        if untrained := [row for row, run in folders.items() if not (run / "metrics.json").exists()]:
            print(f"== Training {', '.join(untrained)}, seed {seed}", file=sys.stderr, flush=True)
            configs = [arguments.table.absolute() / row for row in untrained]
            flags = ["-s", out / "{row}" / f"seed-{seed}", "-r", "-o", overrides(arguments, seed), *plugins]
            tell("train", *configs, *flags, launcher=arguments.launcher)
        for row, run in folders.items():
            if not is_scored(run):
                print(f"== Scoring {row}, seed {seed}", file=sys.stderr, flush=True)
                tell("evaluate", run, *plugins, launcher=arguments.launcher)
    runs = [run for run in sorted(out.glob("*/seed-*")) if run.name[5:].isdecimal() and is_scored(run)]
    tell("table", *runs, "--paper", show=True)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        run_table(parse(argv))
    except (TellError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to go on.", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
