"""Whatever a page links or names must exist."""

import ast
import re
from urllib.parse import unquote

from tests.docs.pages import PAGES, anchors, blocks, code_spans, each_page, links
from tests.release.surfaces import subparsers
from tests.support import ROOT

_PATH = re.compile(
    r"(?<![\w./$-])(?:tell|tests|expt|scripts|benchmarks|examples|docs|\.ci|\.github)/[\w./*{}<>-]*"
)
_NOT_IN_THE_REPOSITORY = re.compile(
    r"\b[A-Z]{3,}\b|[{<]|serialization"
)  # placeholders, and what a run writes


def code_of(page):
    return [*code_spans(page), *(block.text for block in blocks(page))]


def local_links(page):
    """Each link, with its file and its anchor."""
    for link in links(page):
        if not re.match(r"https?:|mailto:", link.target):
            path, _, anchor = unquote(link.target).partition("#")
            yield link, (page.parent / path).resolve() if path else page, anchor


def symbols(body, prefix=""):
    for node in body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            yield prefix + node.name
            yield from symbols(node.body, f"{prefix}{node.name}.")
        elif isinstance(node, ast.Assign):
            yield from (prefix + ast.unparse(target) for target in node.targets)


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    broken = [
        link.target
        for link, file, anchor in local_links(page)
        if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors(file))
    ]
    assert not broken


@each_page
def test_a_linked_symbol_is_defined_in_its_file(page):
    missing = [
        link.code
        for link, file, _ in local_links(page)
        if file.suffix == ".py" and re.fullmatch(r"[\w.]+(?<!\.py)", link.code)
        if link.code not in symbols(ast.parse(file.read_text("utf-8")).body)
    ]
    assert not missing


@each_page
def test_named_paths_modules_and_make_targets_exist(page):
    code = "\n".join(code_of(page))
    paths = [path.rstrip("./") for path in _PATH.findall(code) if not _NOT_IN_THE_REPOSITORY.search(path)]
    missing = [path for path in paths if not list(ROOT.glob(path))]
    for module in re.findall(r"-m\s+((?:benchmarks|tests|scripts)(?:\.[a-z_0-9]+)*)\b(?!\.[A-Z])", code):
        path = ROOT / module.replace(".", "/")
        missing += [module] * (not path.with_suffix(".py").exists() and not (path / "__main__.py").exists())
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text("utf-8"))
    missing += [each for each in re.findall(r"(?m)^make ([a-z][\w-]*)", code) if each not in targets]
    assert not missing


@each_page
def test_commands_in_prose_and_synopses_have_real_flags(page):
    synopses = [block.text for block in blocks(page) if block.language == "text"]
    parsers, unknown = subparsers(), []
    for text in [*code_spans(page), *synopses]:
        if found := re.match(r"(?:tell|allennlp) ([a-z]+)\b", text):
            flags = re.findall(r"(?<=[ \[])--?[a-z][\w-]*", text.partition("\n\n")[0])
            known = parsers[found[1]]._option_string_actions if found[1] in parsers else None
            unknown += [text] * (known is None or any(flag not in known for flag in flags))
    assert not unknown


def test_the_readme_leads_to_every_page():
    linked = {file for _, file, _ in local_links(PAGES[0])}
    assert not [page.name for page in PAGES[1:] if page not in linked]


def test_the_layout_has_every_layer_in_its_order():
    layers = re.search(r"(?s)\nlayers =\n(.*?)\n\S", (ROOT / ".importlinter").read_text("utf-8"))[1]
    depths = {
        name: depth for depth, line in enumerate(layers.splitlines()) for name in re.findall(r"\w+", line)
    }
    table = (ROOT / "docs/architecture.md").read_text("utf-8").partition("| In `tell/` |")[2]
    shown = re.findall(r"`(\w+)(?:/|\.py)`", "".join(re.findall(r"(?m)^\|[^|]*", table)))
    assert {*shown, "__main__"} == set(depths) and shown == sorted(shown, key=depths.get)


def test_every_equation_of_the_paper_has_its_row():
    table = (
        (ROOT / "docs/architecture.md").read_text("utf-8").partition("### Equations")[2].partition("###")[0]
    )
    rows = re.findall(r"(?m)^\| (\d+)(?: to (\d+))? \|.*\]\(\.\./tell/", table)
    numbers = [number for first, last in rows for number in range(int(first), int(last or first) + 1)]
    assert numbers == list(range(1, 22))
