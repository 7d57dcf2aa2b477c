"""Renews every generated file: docs/parts.md, and the snapshots of the public surface."""

import argparse
import sys

from tests.release import parts_page
from tests.release.changes import SNAPSHOTS, changes, read_snapshot, write_snapshot
from tests.release.surfaces import SURFACES


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.release", description=__doc__)
    parser.add_argument("--allow-breaks", action="store_true", help="also record what was removed or changed")
    arguments = parser.parse_args(argv)

    surfaces = {name: read() for name, read in SURFACES.items()}
    kept = [name for name in surfaces if (SNAPSHOTS / f"{name}.yaml").exists()]
    found = [change for name in kept for change in changes(read_snapshot(name), surfaces[name], name)]
    for change in found:
        print("break:" if change.is_break else "added:", change.text)
    if any(change.is_break for change in found) and not arguments.allow_breaks:
        print("Nothing was written. Keep the old form working: see docs/api.md.", file=sys.stderr)
        return 1
    for name, surface in surfaces.items():
        write_snapshot(name, surface)
    parts_page.PAGE.write_text(parts_page.render(), "utf-8")
    for each in parts_page.undescribed():
        print(f"{each} has no description. Give it one in its class's docstring.", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
