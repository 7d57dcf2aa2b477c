"""The demo's model really uses its inputs: give it another's, and the matching part of the caption fails."""

import json
import random
from dataclasses import replace
from pathlib import Path

import torch

from tell.config import load_config
from tell.data.dataset import Scan
from tell.resolver import load_model
from tell.training.workflow import train
from tests.support import SAMPLE


def test_the_name_comes_from_the_text_near_the_photo_and_the_thing_from_the_photo():
    fewer = {
        "dataset_reader.train": 120,
        "dataset_reader.valid": 4,
        "dataset_reader.test": 15,
        "trainer.num_epochs": 15,
    }
    train(load_config(SAMPLE, json.dumps(fewer)), Path("run"))
    trained = load_model(Path("run/model.tar.gz"))
    captioner, recipe = trained.captioner(torch.device("cpu")), trained.recipe
    dataset = Scan(recipe.dataset_reader.corpus(), recipe.window, ["test"]).require("test")
    examples, references = zip(*dataset, strict=True)

    def accuracies(inputs):
        """The shares of right names and of right things."""
        pairs = zip(captioner.caption(inputs), references, strict=True)
        parts = [
            (caption.text.partition(" with "), reference.partition(" with ")) for caption, reference in pairs
        ]
        return [sum(ours[part] == theirs[part] for ours, theirs in parts) / len(parts) for part in (0, 2)]

    def with_text_of(others):
        return [replace(other, image=own.image) for own, other in zip(examples, others, strict=True)]

    shuffled = random.Random(0).sample(examples, len(examples))
    same_articles_other_photo = [examples[index ^ 1] for index in range(len(examples))]

    assert min(accuracies(examples)) >= 0.9
    for others in (shuffled, same_articles_other_photo):
        names, things = accuracies(with_text_of(others))
        assert names <= 0.2 and things >= 0.9
    names, things = accuracies(
        [replace(own, image=other.image) for own, other in zip(examples, shuffled, strict=True)]
    )
    assert names >= 0.9 and things <= 0.3
