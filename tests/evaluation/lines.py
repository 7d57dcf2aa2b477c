"""Generations lines that hold their tags, so that scoring them needs no spaCy."""

import json
import random
from pathlib import Path

_WORDS = ["the", "mayor", "opened", "closed", "bridge", "road", "river", "on", "near", "old", "new", "crowd"]
_PEOPLE = ["Ann", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal"]


def line(caption, generation, **keys):
    """Every capitalised word is a name, and a person."""
    tags = {}
    for side, text in (("caption", caption), ("generated", generation)):
        tags[f"{side}_names"] = [word for word in text.split() if word.istitle()]
        tags[f"{side}_entities"] = [{"text": name, "label": "PERSON"} for name in tags[f"{side}_names"]]
    return {"caption": caption, "generation": generation} | tags | keys


def system(skill, seed=0, articles=30, **keys):
    """Two photos for each article. Each word of a caption is right with the probability `skill`."""
    truth, noise, lines = random.Random(0), random.Random(f"noise {seed}"), []
    for number in range(2 * articles):
        words = [truth.choice(_PEOPLE), *truth.choices(_WORDS, k=7)]
        guess = [word if noise.random() < skill else noise.choice(_WORDS + _PEOPLE) for word in words]
        article = {"source": "wire" if number < 20 else "desk"}
        photo = {"id": f"photo-{number}", "article_id": f"article-{number // 2}", "article": article}
        lines.append(line(" ".join(words), " ".join(guess), **photo | keys))
    return lines


def write_lines(lines, name="g.jsonl"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(each) + "\n" for each in lines))
    return path
