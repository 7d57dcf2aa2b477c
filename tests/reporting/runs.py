"""Small evaluated runs on a corpus of their own, and a way to read a report without a browser."""

import json
from pathlib import Path

import lxml.html
from PIL import Image

from tests.evaluation.lines import line, write_lines

REFERENCES = ["Ann opens the bridge near Oslo", "Bo and Cy cross the river", "a crowd waits for Di"]
COLOURS = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]


def make_corpus(folder="corpus", references=REFERENCES, **keys):
    """An article for each reference, whose photo stands between two paragraphs."""
    folder = Path(folder).absolute()
    (folder / "images").mkdir(parents=True)
    articles = []
    for number, reference in enumerate(references):
        Image.new("RGB", (64, 48), COLOURS[number % 3]).save(folder / f"images/{number}.png")
        body = [
            {"type": "paragraph", "text": f"Before photo {number}."},
            {"type": "image", "path": f"images/{number}.png", "caption": reference},
            {"type": "paragraph", "text": f"After photo {number}."},
        ]
        articles.append({"id": f"a{number}", "title": f"Title {number}", "body": body} | keys)
    write_lines(articles, folder / "articles.jsonl")
    return folder


def lines_for(texts, corpus="corpus", references=REFERENCES):
    """As `tell evaluate` writes them."""
    images = Path(corpus).absolute() / "images"
    return [
        line(reference, text, id=f"a{n}_1", article_id=f"a{n}", image_path=str(images / f"{n}.png"))
        | {"article": {"title": f"Title {n}"}}
        for n, (reference, text) in enumerate(zip(references, texts, strict=True))
    ]


def make_run(name, lines):
    return write_lines(lines, f"{name}/generations.jsonl").parent


class Report:
    def __init__(self, outcome):
        self.summary, self.err = outcome.json, outcome.err
        self.file = Path(self.summary["file"]).absolute()
        self.html = lxml.html.fromstring(self.file.read_text(encoding="utf-8"))
        data = json.loads(self.html.get_element_by_id("data").text)
        self.examples, self.articles = data["examples"], data["articles"]
        self.warnings = " ".join(self.texts("//*[@id='warnings']//li"))

    def texts(self, path):
        return [" ".join(each.text_content().split()) for each in self.html.xpath(path)]

    def captions(self):
        return [[each and each["text"] for each in example["captions"]] for example in self.examples]

    def paragraphs(self):
        return [self.articles[e["article"]]["paragraphs"] if "article" in e else None for e in self.examples]


def report(tell, *arguments):
    return Report(tell("report", *arguments, "-o", "report.html", "--json"))
