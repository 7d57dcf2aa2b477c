"""Small, synthetic files under the names that the docs use. Each is made when a block first reads it."""

import json
import re
import shutil
from functools import cached_property
from pathlib import Path

import openpyxl
import pytest
import torch
import yaml
from torchvision import models
from transformers import AutoTokenizer, RobertaConfig, RobertaModel

from tell.commands import main
from tell.config.parsing import merge
from tests import original_files
from tests.docs.pages import blocks
from tests.docs.tiny_configs import write_tiny_configs
from tests.ingest.photos import desk
from tests.ingest.support import photo
from tests.original_data import write_release
from tests.stories import MAYOR, STORY, story
from tests.support import ROBERTA, ROOT
from tests.vlms import IMAGE_SIZE, tiny_vlm
from tests.web import news_page

_NAMES = {
    r"(path/to/|my-)?corpus|CORPUS": "corpus",
    r"runs/(best|demo)": "run",
    r"model\.tar\.gz": "archive",
    r"OUT": "table_of_runs",
    r"(other/)?generations\.jsonl": "generations",
    r"input\.jsonl": "requests",
    r"links\.txt": "links",
    r"\w+\.txt": "story",
    r"\w+\.jpg": "photo",
    r"(saved/)?\w+\.html|saved": "page",
    r"stories\.csv": "spreadsheet",
    r"archiv\.xlsx": "workbook",
    r"new-photos|archive": "photo_folder",
    r"path/to/posts": "posts",
    r"goodnews": "goodnews",
    r"origin/data\.json": "visualnews",
    r"(data/)?(nytimes|goodnews)-2020-04-21\.gz": "dump",
    r"images_processed": "dump_images",
    r"config\.yaml|original/expt/\w+/\w+": "original",
}
"""A name in a block, and the method that makes it. A path inside a folder that is named here counts too."""

_OUTPUT = re.compile(r"(?:-s|-o|--output(?:-\w+)?) ([\w./-]+)")
_ROWS = ("4_no_image", "9_transformer_objects")


class StandIns:
    def __init__(self, folder: Path, bart: str, address: str) -> None:
        """What is dear is made once, in `folder`. `address` is that of a site with a story at every path."""
        self._folder, self._address, self._roberta = folder, address, str(folder / "roberta")
        sizes = {"intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
        config = RobertaConfig(hidden_size=original_files.WIDTH, max_position_embeddings=514, **sizes)
        RobertaModel(config).save_pretrained(self._roberta)
        AutoTokenizer.from_pretrained(ROBERTA).save_pretrained(self._roberta)
        (folder / "glove.txt").write_text("the 1 0\nfair 0 1\n")
        self._readers = {}
        for name in ("nytimes", "goodnews"):
            dump, images = write_release(folder, name, articles=3)
            self._readers[name] = {"path": str(dump), "image_dir": str(images)}
        glove = {"vectors": str(folder / "glove.txt"), "spacy_model": None, "width": 2}
        parts = {"seq2seq": {"name": bart}, "roberta": {"name": self._roberta}, "glove": glove}
        parts["vlm"] = {"name": tiny_vlm("smolvlm"), "image_size": IMAGE_SIZE}
        write_tiny_configs(folder / "checkout", parts | self._readers)

    def check_out(self, page: Path) -> None:
        """The configs, in the current folder. A table keeps two rows, and those that the page names."""
        shutil.copytree(self._folder / "checkout", ".", dirs_exist_ok=True)
        code = "".join(block.text for block in blocks(page))
        for row in list(Path("expt").glob("**/[0-9]_*")):
            if row.name not in _ROWS and row.name not in code:
                shutil.rmtree(row)

    def provide(self, code: str) -> None:
        """All that the code names and does not write itself."""
        code = re.sub(r"(?m)(^|\s)#.*", "", code)
        outputs = {Path(each) for each in _OUTPUT.findall(code)}
        for word in re.findall(r"(?<![\w./$-])\w[\w./-]*", code):
            for path in (Path(word), *Path(word).parents[:-1]):
                maker = next((each for name, each in _NAMES.items() if re.fullmatch(name, str(path))), None)
                if maker and not path.exists() and path not in outputs:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    getattr(self, maker)(path)

    def corpus(self, path: Path) -> None:
        lines = []
        for number, split in enumerate(["train"] * 4 + ["valid"] * 2 + ["test"] * 2):
            photo(path / f"{number}.jpg", number)
            image = {"path": f"{number}.jpg", "caption": f"Ann Lee at gate {number}."}
            lines.append(json.dumps(story(image, id=f"a{number}", split=split, source="desk")))
        (path / "articles.jsonl").write_text("\n".join(lines))

    @cached_property
    def _run(self) -> Path:
        self.corpus(self._folder / "corpus")
        run, config = self._folder / "run", self._folder / "checkout/expt/corpus/best.jsonnet"
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TELL_CORPUS", str(self._folder / "corpus"))
            assert main(["train", str(config), "-s", str(run)]) == main(["evaluate", str(run)]) == 0
        return run

    @cached_property
    def default_archive(self) -> Path:
        """In place of the model that comes with tell, which takes seconds for each caption."""
        self.corpus(self._folder / "open")
        run, config = self._folder / "default", self._folder / "checkout/expt/default/config.jsonnet"
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TELL_CORPUS", str(self._folder / "open"))
            assert main(["train", str(config), "-s", str(run)]) == 0
        return run / "model.tar.gz"

    def run(self, path: Path) -> None:
        shutil.copytree(self._run, path)

    def archive(self, path: Path) -> None:
        shutil.copy(self._run / "model.tar.gz", path)

    def table_of_runs(self, path: Path) -> None:
        for row in (*_ROWS, "extractive"):
            self.run(path / row)

    def generations(self, path: Path) -> None:
        shutil.copy(self._run / "generations.jsonl", path)

    def requests(self, path: Path) -> None:
        self.photo(path.with_name("a.jpg"))
        path.write_text(json.dumps({"article": STORY, "image": "a.jpg"}))

    def links(self, path: Path) -> None:
        path.write_text(f"{self._address}/listed\n")

    def story(self, path: Path) -> None:
        path.write_text(STORY)

    def photo(self, path: Path) -> None:
        photo(path)

    def page(self, path: Path) -> None:
        file = path if path.suffix else path / "story.html"
        photo(file.with_name("saved.jpg"), size=(320, 240))
        file.write_text(news_page(photos=["saved.jpg"]))

    def spreadsheet(self, path: Path) -> None:
        """The one that ingest.md shows."""
        table = next(block.text for block in blocks(ROOT / "docs/ingest.md") if block.language == "csv")
        path.write_text(table)
        for seed, name in enumerate(re.findall(r"\w+\.jpg", table)):
            photo(Path("photos", name), seed)

    def workbook(self, path: Path) -> None:
        book = openpyxl.Workbook()
        for row in (["Fließtext", "Datei", "Bildtext"], [MAYOR, "brücke.jpg", "Ann Lee."]):
            book.active.append(row)
        book.save(path)
        photo("brücke.jpg")

    def photo_folder(self, path: Path) -> None:
        caption = None if path.name == "new-photos" else "Ann Lee cuts the ribbon."
        desk.save(path / "bridge.jpg", xmp=desk.xmp(caption, "Bridge opens"))
        self.story(path / "bridge.txt")

    def posts(self, path: Path) -> None:
        """Copies of the one that plugins.md shows, enough for every split."""
        post = next(block.text for block in blocks(ROOT / "docs/plugins.md") if block.language == "markdown")
        photo(path / "cup.jpg")
        for number in range(20):
            (path / f"{number}.md").write_text(post)

    def goodnews(self, path: Path) -> None:
        photo(path / "images" / f"{'a' * 24}_0.jpg", 5)
        articles = {"a" * 24: {"images": {"0": "Ann Lee."}, "article": MAYOR, "headline": {}}}
        (path / "captioning_dataset.json").write_text(json.dumps(articles))

    def visualnews(self, path: Path) -> None:
        photo(path.with_name("1.jpg"), 6)
        self.story(path.with_name("1.txt"))
        record = {"id": 1, "caption": "Ann Lee.", "image_path": "./1.jpg", "article_path": "./1.txt"}
        path.write_text(json.dumps([record]))

    def dump(self, path: Path) -> None:
        shutil.copy(self._readers[path.name.partition("-")[0]]["path"], path)

    def dump_images(self, path: Path) -> None:
        shutil.copytree(self._readers["nytimes"]["image_dir"], path)

    def original(self, path: Path) -> None:
        """One of the original's configs, with its checkpoint."""
        config = original_files.write_config(path if path.suffix else path / "config.yaml")
        encoders = {"article": {"name": self._roberta}, "image": {"backbone": {"name": "resnet18"}}}
        small = {"model": {"encoders": encoders}, "search": {"max_tokens": 3}}
        small["dataset_reader"] = self._readers["nytimes"]
        config.write_text(yaml.safe_dump(merge(yaml.safe_load(config.read_text()), small)))
        weights = original_files.checkpoint({"image": 512, "article": original_files.WIDTH})
        weights |= {f"resnet.{key}": each for key, each in models.resnet18().state_dict().items()}
        (config.parent / "serialization").mkdir()
        torch.save(weights, config.parent / "serialization/best.th")
