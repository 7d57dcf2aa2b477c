"""Makes a tiny, synthetic corpus, store, run and archive, as this release writes them.

    python -m tests.formats.make v2

Once a release has shipped a folder of them, it is never made again: later releases must open it as it is.
"""

import argparse
import json
import os
import shutil
import signal
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

from tell.commands import main as tell
from tell.models.archive import write_archive
from tell.resolver import load_model
from tell.training.step import Stepper
from tests.faults.world import write_tokenizer

_STORIES = {"Maria won a prize.": "Maria wins", "Omar stood outside.": "Omar waits"}
_VECTORS = "maria 1 0 0 1\nprize 1 1 0 0\nomar 0 0 1 -1\noutside 0 -1 1 0\n"
_STOP_AT_STEP = 35  # of 40, and in the second epoch
_SURE_BITS = 0.2  # a token. Below this, no CPU's rounding changes a caption


def make(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["TELL_CACHE"] = str(Path("cache").absolute())
        tokenizer = f"tokenizer_{folder.name}"  # a process remembers a tokeniser by its name
        _write_inputs(tokenizer)
        _run("ingest", "source", "-o", "corpus")
        _run("prepare", "config.json")
        _train_and_stop()
        shutil.copytree("run", "finished")
        _run("train", "config.json", "-s", "finished", "-r")
        loss = json.loads(Path("finished/metrics.json").read_text())["best_validation_loss"]
        if loss > _SURE_BITS:
            raise SystemExit(f"The model is unsure ({loss:.2f} bits a token). Train it for longer.")

        # A saved config has absolute paths, which would be this machine's.
        config = Path("run/config.json").read_text().replace(f"{Path.cwd()}/", "")
        Path("run/config.json").write_text(config)
        model = load_model(Path("finished"))
        write_archive(Path("model.tar.gz"), json.loads(config), model.model, model.saved.pretrained)
        min(Path("run/checkpoints").iterdir()).unlink()

        shutil.rmtree(folder, ignore_errors=True)
        left_out = shutil.ignore_patterns(".*", "out.log", "best_by_step")
        for name in ("corpus", "run", tokenizer):
            shutil.copytree(name, folder / name, ignore=left_out)
        shutil.copytree("cache/features", folder / "store", ignore=left_out)
        for name in ("model.tar.gz", "vectors.txt"):
            shutil.copy(name, folder)
        expected = {"captions": _STORIES, "step": _STOP_AT_STEP, "best_validation_loss": round(loss, 4)}
        (folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


def _run(*arguments: str, status: int = 0) -> None:
    if tell([*arguments, "--quiet"]) != status:
        raise SystemExit(f"tell {' '.join(arguments)} failed.")


def _train_and_stop() -> None:
    real, steps = Stepper.train, iter(range(1, _STOP_AT_STEP))

    def train(*arguments):
        if next(steps, None) is None:
            signal.raise_signal(signal.SIGTERM)
        return real(*arguments)

    with patch.object(Stepper, "train", train):
        _run("train", "config.json", "-s", "run", status=128 + signal.SIGTERM)


def _write_inputs(tokenizer: str) -> None:
    Path("source").mkdir()
    np.save("source/faces.npy", np.array([[0.5, -1.0]], np.float32))
    with Path("source/articles.jsonl").open("w") as stream:
        for row, split in enumerate(("train", "valid", "test")):
            for column, (text, caption) in enumerate(_STORIES.items()):
                name = f"{split}-{column}"
                Image.new("RGB", (32, 32), (100 * row, 200 * column, 0)).save(f"source/{name}.png")
                features = {"faces": None if column else "faces.npy"}
                photo = {"type": "image", "path": f"{name}.png", "caption": caption, "features": features}
                body = [{"type": "paragraph", "text": text}, photo]
                article = {"id": name, "title": name, "date": "2020-01-02", "split": split, "body": body}
                print(json.dumps(article | {"source": "synthetic"}), file=stream)

    Path("vectors.txt").write_text(_VECTORS)
    size = write_tokenizer(Path(tokenizer), " ".join(_STORIES.values()).split())
    decoder = {"width": 4, "heads": 1, "ffn_width": 2, "kernel_sizes": [2], "cutoffs": [6], "dropout": 0}
    config = {
        "dataset_reader": {"path": "corpus"},
        "window": "lead",
        "model": {
            "encoders": {"article": {"type": "glove", "vectors": "vectors.txt", "width": 4}},
            "decoder": {
                "type": "dynamic_conv",
                "tokenizer": {"name": tokenizer},
                "vocab_size": size,
                **decoder,
            },
        },
        "search": {"type": "greedy", "max_tokens": 4},
        "data_loader": {"batch_size": 4, "examples_per_epoch": 80},
        "trainer": {
            "optimizer": {"type": "bert_adam", "lr": 0.02},
            "learning_rate_scheduler": "constant",
            "num_epochs": 2,
            "validation_metric": None,
            "device": "cpu",
            "precision": "fp32",
        },
    }
    Path("config.json").write_text(json.dumps(config))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the folder beside this file, such as v2")
    name = parser.parse_args().name
    if not (name[:1] == "v" and name[1:].isdecimal()):
        parser.error("the name must be such as v2")
    make(Path(__file__).absolute().with_name(name))
