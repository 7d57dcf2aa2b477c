"""Writes the archive of the default model into the package, from the run that trained it.

    python scripts/package_default.py RUN

Its weights are rounded to fp16, which halves the file. It captions with the search of its config as that is
now, and with the longer window of expt/corpus/vlm.jsonnet, which holds more of an article's names.
"""

import argparse
from pathlib import Path

from tell.config import load_config, resolve
from tell.config.experiments import experiments
from tell.models.archive import write_archive
from tell.models.weights import serialise
from tell.resolver import DEFAULT_ARCHIVE, load_model
from tell.training.experiment import Experiment


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    trained = load_model(parser.parse_args().run)
    own, recipe = (load_config(experiments()[name], allow_unset=True) for name in ("default", "corpus/vlm"))
    config = resolve(Experiment, trained.config | {"search": own["search"], "window": recipe["window"]})
    config["dataset_reader"]["path"] = "corpus"  # where it was trained is nobody else's concern
    weights = serialise({name: each.half() for name, each in trained.model.state_dict().items()})
    write_archive(DEFAULT_ARCHIVE, config, trained.model, trained.saved.pretrained, weights)
    print(f"Wrote {DEFAULT_ARCHIVE.stat().st_size:,} bytes to {DEFAULT_ARCHIVE}.")


if __name__ == "__main__":
    main()
