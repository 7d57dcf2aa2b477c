"""Writes the archive of the default model into the package, from the run that trained it.

    python scripts/package_default.py RUN

Its weights are rounded to fp16, which halves the file. It captions with the window and the search of
expt/corpus/vlm.jsonnet as they are now, so those can be chosen after training.
"""

import argparse
from pathlib import Path

from tell.config import load_config, resolve
from tell.config.finding import experiments
from tell.loading import DEFAULT_ARCHIVE, load_model
from tell.models.archive import write_archive
from tell.models.weights import serialise
from tell.training.experiment import Experiment


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    trained = load_model(parser.parse_args().run)
    recipe = load_config(experiments()["corpus/vlm"], '{"dataset_reader.path": "corpus"}', allow_unset=True)
    config = trained.config | {key: recipe[key] for key in ("dataset_reader", "window", "search")}
    weights = serialise({name: each.half() for name, each in trained.model.state_dict().items()})
    write_archive(
        DEFAULT_ARCHIVE, resolve(Experiment, config), trained.model, trained.saved.pretrained, weights
    )
    print(f"Wrote {DEFAULT_ARCHIVE.stat().st_size:,} bytes to {DEFAULT_ARCHIVE}.")


if __name__ == "__main__":
    main()
