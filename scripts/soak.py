"""Kills train, prepare, ingest and evaluate at seeded random moments, and checks that nothing is lost."""

import argparse
import importlib
import logging
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

# Each command is a fork of this process, and finds these loaded.
_SLOW_IMPORTS = (
    "tell.training.workflow",
    "tell.evaluation.evaluate",
    "accelerate.tracking",
    "torch.utils.tensorboard",
    "tell.ingest.ingesting",
)
_LOSSES_SHOWN = 5


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50, metavar="N", help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    parser.add_argument("--only", nargs="+", metavar="TASK", help="such as ingest, or 'train two rows'")
    arguments = parser.parse_args(argv)
    if arguments.kills < 1:
        parser.error("--kills must be 1 or more")

    from tell.text.names import Tagger
    from tests.faults.soaking import soak, tasks
    from tests.faults.world import World

    logging.getLogger("tensorboard").setLevel(logging.ERROR)  # its reader warns of every resumed run
    fell: Counter[tuple[str, str]] = Counter()
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        chosen = tasks(World(Path(folder, "inputs")), Path(folder))
        if unknown := set(arguments.only or ()) - {task.name for task in chosen}:
            parser.error(
                f"there is no task '{unknown.pop()}'. Valid: {', '.join(each.name for each in chosen)}"
            )
        chosen = [task for task in chosen if not arguments.only or task.name in arguments.only]
        for module in _SLOW_IMPORTS:
            importlib.import_module(module)
        if any(task.name == "evaluate" for task in chosen):
            Tagger()
        for done in soak(chosen, arguments.kills, arguments.seed):
            fell.update((done.task, phase) for phase in done.phases)
            failures += bool(done.losses)
            verdict = "; ".join(done.losses[:_LOSSES_SHOWN]) or "nothing lost"
            print(f"{done.task}, killed in {done.phases}: {verdict}", file=sys.stderr)

    for (task, phase), count in sorted(fell.items()):
        print(f"{count:3}  {task}: {phase}")
    print(f"{fell.total()} kills, {f'LOSS in {failures} of the rounds' if failures else 'no loss'}.")
    return 1 if failures else 0


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    sys.exit(main())
