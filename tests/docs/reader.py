"""Goes through a page's blocks in order, as a reader would, and checks all that needs no data or model."""

import ast
import json
import re
import runpy
import sys
import textwrap
from contextlib import ExitStack, chdir, contextmanager
from functools import cache
from pathlib import Path

import pytest

from tell.api import Captioner
from tell.commands import build_parser
from tell.common import TellError
from tell.config import load_config, resolve
from tell.config.experiments import find_config, find_table
from tell.config.parsing import merge, override
from tell.config.plugins import import_plugins
from tell.reference.original_configs import load_any_config
from tell.training.experiment import Experiment
from tests.docs import not_run
from tests.docs.pages import SHELLS, Block, blocks
from tests.docs.shell import Call, Shell
from tests.original_files import write_config
from tests.release.python_names import internal_imports
from tests.support import ROOT

FILE_TOOLS = ("cat", "head", "ls", "mkdir", "tail", "tar")
_PROGRAMS = ("tell", "allennlp", "python", "python3", "curl", *FILE_TOOLS, *not_run.PROGRAMS)
_ONLY_SHOWN = ("text", "markdown", "csv", "toml", "mermaid", "bibtex")
_TABLE_SCRIPT = "scripts/run_table.py"
_TYPICAL = ("expt/nytimes/9_transformer_objects", "expt/corpus/best.jsonnet")


class Reader:
    def read(self, page: Path) -> None:
        Path(".venv/bin").mkdir(parents=True)
        Path(".venv/bin/activate").touch()
        with Shell(_PROGRAMS, self._answer) as shell:
            for block in blocks(page):
                try:
                    self._block(block, shell)
                except BaseException as error:
                    error.add_note(f"In the block at {block.where}. See the end of docs/architecture.md.")
                    raise

    def shell(self, shell: Shell, script: str) -> None:
        shell.run(script)

    def python(self, block: Block) -> None:
        """For a subclass that runs things."""

    def command(self, call: Call) -> str:
        """For a subclass that runs things. Returns the output."""
        return ""

    def _block(self, block: Block, shell: Shell) -> None:
        if block.file_name:
            Path(block.file_name).write_text(block.text, "utf-8")
        if block.language in _ONLY_SHOWN:
            return
        if block.language in SHELLS:
            self.shell(shell, block.script)
        elif block.language == "python":
            ast.parse(block.text)
            assert not internal_imports(block.text), "The docs use only the names in api.md."
            if not block.file_name and not _is_from_the_example(block.text):
                self.python(block)
        elif block.language in ("yaml", "jsonnet"):
            Path(f"fragment.{block.language}").write_text(block.text, "utf-8")
            given = load_config(f"fragment.{block.language}", allow_unset=True)
            places = [given, {"model": {"encoders": given}}]
            _any_resolves(
                [lambda each=each: resolve(Experiment, merge(_typical()[0], each)) for each in places]
            )
        else:
            assert block.language == "json", f"No check knows the language '{block.language}'."
            json.loads(block.text)

    def _answer(self, call: Call) -> str:
        if call.words == ["pip", "install", "./examples/plugin"]:  # tests/examples installs it for real
            sys.path.append(str(ROOT / "examples/plugin"))
            import_plugins(["tell_blog"])
        with _as_in(call):
            if (arguments := tell_arguments(call.words)) is not None:
                _check(arguments)
            elif call.words[1:2] == [_TABLE_SCRIPT]:
                _check_table(call.words[2:])
            return self.command(call) if not_run.is_run(call.words) else ""


def tell_arguments(words: list[str]) -> list[str] | None:
    """Also behind a launcher, as in `torchrun -m tell train`."""
    is_launched = words[0] not in ("pip", "git", "mkdir")
    starts = [index for index, word in enumerate(words) if word in ("tell", "allennlp")]
    return words[starts[0] + 1 :] if starts and is_launched else None


@contextmanager
def _as_in(call: Call):
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in call.variables.items():
            patch.setenv(name, value)
        stack.enter_context(chdir(call.folder))
        yield


def _check(words: list[str]) -> None:
    try:
        arguments = build_parser().parse_args(words)
    except SystemExit as stop:
        assert not stop.code, f"The parser refuses: tell {' '.join(words)}"
        return
    import_plugins(getattr(arguments, "include_package", []))
    overrides = getattr(arguments, "overrides", "")
    if words[0] in ("train", "prepare"):
        for config in getattr(arguments, "configs", None) or [arguments.config]:
            _check_config(config, overrides)
    elif overrides:  # on a saved model, which may be of any kind
        checks = [lambda each=each: resolve(Experiment, override(each, overrides)) for each in _typical()]
        _any_resolves([*checks, lambda: resolve(Captioner, override({"type": "extractive"}, overrides))])


def _check_table(words: list[str]) -> None:
    arguments = runpy.run_path(str(ROOT / _TABLE_SCRIPT))["parse"](words)
    for config in find_table(arguments.table).glob("*/config.*"):
        _check_config(config.parent, arguments.overrides)


def _check_config(path: Path, overrides: str) -> None:
    if path.parts[0] == "original" and not path.exists():
        write_config(path)
    if re.search(r"\brow\b", overrides):
        overrides = f"local row = {json.dumps(path.name)}; {overrides}"
    config = load_any_config(find_config(path), overrides, allow_unset=True)
    inherited = {"model": _typical()[0]["model"]} if config.get("start_from") else {}
    resolve(Experiment, merge(inherited, config))


@cache
def _typical() -> list[dict]:
    return [resolve(Experiment, load_config(ROOT / path, allow_unset=True)) for path in _TYPICAL]


def _any_resolves(checks) -> None:
    errors = []
    for check in checks:
        try:
            check()
            return
        except TellError as error:
            errors.append(str(error))
    pytest.fail("These settings fit no config:\n" + "\n".join(errors))


def _is_from_the_example(code: str) -> bool:
    """An excerpt, word for word, of the plugin that tests/examples runs."""
    sources = [file.read_text("utf-8") for file in (ROOT / "examples").rglob("*.py")]
    return any(each in source for source in sources for each in (code, textwrap.indent(code, "    ")))
