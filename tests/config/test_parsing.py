import json
from pathlib import Path

import pytest

from tell.common import TellError
from tell.config import Configurable, build, files_read, load_config, paths_in
from tell.config.parsing import read_config

BASE = {"a": {"type": "x", "b": 1, "c": [1, 2]}, "d": "text"}


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize("base", ["base.yaml", "base.jsonnet"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("child.yaml", "extends: ../BASE\na: {b: 2}"),
        ("child.jsonnet", "{extends: '../BASE', a: {b: 1 + 1}}"),
        ("child.jsonnet", "(import '../BASE') + {a+: {b: 2}}"),
    ],
)
def test_either_language_extends_the_other(base, name, text):
    write(base, json.dumps(BASE))
    assert load_config(write(f"sub/{name}", text.replace("BASE", base))) == BASE | {"a": BASE["a"] | {"b": 2}}


def test_an_imported_config_finds_its_own_parent():
    write("sub/base.yaml", "a: 1")
    write("sub/middle.jsonnet", "{extends: 'base.yaml', b: 2}")
    assert load_config(write("top.jsonnet", "(import 'sub/middle.jsonnet') + {c: 3}")) == {
        "a": 1,
        "b": 2,
        "c": 3,
    }


def test_a_new_type_drops_the_old_types_keys():
    write("base.yaml", json.dumps(BASE))
    assert load_config(write("c.yaml", "extends: base.yaml\na: {type: y}"))["a"] == {"type": "y"}


@pytest.mark.parametrize(
    ("name", "text"), [("c.yaml", "a: ${PLACE}/x"), ("c.jsonnet", "{a: std.extVar('PLACE') + '/x'}")]
)
def test_environment_variables(name, text, monkeypatch):
    write(name, text)
    with pytest.raises(TellError, match=r"\$PLACE, which is not set"):
        load_config(name)
    assert load_config(name, allow_unset=True) == {"a": "$PLACE/x"}
    monkeypatch.setenv("PLACE", "here")
    assert load_config(name, "{b: std.extVar('PLACE')}") == {"a": "here/x", "b": "here"}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ('{"a.b": 5}', {"type": "x", "b": 5, "c": [1, 2]}),
        ('{"a.c.1": 5, "a.new": null}', {"type": "x", "b": 1, "c": [1, 5], "new": None}),
        ("{a: {b: 2 * 3}}", {"b": 6}),
        ('{"a.z": 1, "a": {"b": 2}}', {"b": 2, "z": 1}),
    ],
)
def test_overrides_follow_allennlp(overrides, expected):
    assert load_config(write("c.json", json.dumps(BASE)), overrides) == {"a": expected, "d": "text"}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ('{"aa.b": 1}', "no section 'aa'. Did you mean 'a'"),
        ('{"a.c.2": 1}', "no index of a list of 2"),
        ('{"a.b.c": 1}', "not a section"),
        ("[1]", "must be an object"),
        ("a.b=1", "(?s)--overrides: not valid Jsonnet.*must be an object, such as"),
    ],
)
def test_bad_overrides(overrides, message):
    with pytest.raises(TellError, match=message):
        load_config(write("c.json", json.dumps(BASE)), overrides)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.yaml", "a: 1\nb: [\n", "c.yaml:3: not valid YAML"),
        ("c.yaml", "a: 1\na: 2\n", "c.yaml:2: .*'a' is set twice"),
        ("c.yaml", "a: !!python/object/apply:os.getcwd []", "c.yaml:1: not valid YAML"),
        ("c.yaml", "", "must be a section"),
        ("c.yaml", "extends: c.yaml", "in a circle"),
        ("c.yaml", "extends: gone.yaml", "no file 'gone.yaml'"),
        ("c.yaml", "a: &a [*a]", "c.yaml: not valid YAML: Circular"),
        ("c.yaml", "a: !!binary aGk=", "c.yaml: not valid YAML"),
        pytest.param("c.yaml", "a: " + "[" * 2000, "c.yaml: it is nested too deeply", id="nested"),
        pytest.param("c.yaml", "#" * (10**6 + 1), "the limit is 1,000,000", id="large"),
        ("c.jsonnet", "local f(n) = 1 + f(n); {a: f(1)}", "recurses without end"),
        ("c.jsonnet", "import 'c.jsonnet'", "in a circle"),
        ("c.jsonnet", "{a: 1e999}", "too large"),
        ("c.jsonnet", "{\na: }", r"c\.jsonnet:2"),
        ("c.jsonnet", "import 'gone.yaml'", "gone.yaml: cannot be read"),
    ],
)
def test_bad_files_are_named(name, text, message):
    with pytest.raises(TellError, match=message):
        load_config(write(name, text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"), [("c.YAML", "# é\r\na: café\r\n"), ("c.jsonnet", "// é\r\n{a: 'café'}\r\n")]
)
def test_a_config_reads_the_same_however_it_was_saved(name, text, encoding):
    Path(name).write_bytes(text.encode(encoding))
    assert load_config(name) == {"a": "café"}


@pytest.mark.parametrize(
    ("name", "text"), [("c.yaml", "a:\n\xa0\xa0b:\xa0one\xa0two"), ("c.jsonnet", "{a:\xa0{b: 'one\xa0two'}}")]
)
def test_a_config_copied_from_a_web_page_reads_the_same(name, text):
    assert load_config(write(name, text)) == {"a": {"b": "one two"}}


@pytest.mark.parametrize(
    ("name", "text"), [("c.yaml", r"extends: sub\café.yaml"), ("c.jsonnet", r"import @'sub\café.yaml'")]
)
def test_a_parent_is_found_by_another_systems_spelling(name, text):
    write("sub/cafe\u0301.yaml", "a: 1")
    assert load_config(write(name, text)) == {"a": 1}


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("c.yaml", "a:\n\tb: 1", "Indent with spaces"),
        ("c.yaml", "```yaml\na: 1\n```", "Remove the code fence"),
        ("c.json", '```json\n{"a": 1}\n```', "Remove the code fence"),
        ("c.yaml", r'path: "data\corpus"', "write a path with /"),
        ("c.json", r'{"path": "data\corpus"}', "write a path with /"),
        ("c.json", "\n", "it is empty"),
    ],
)
def test_a_slip_in_saving_is_named(name, text, advice):
    with pytest.raises(TellError, match=advice):
        load_config(write(name, text))


class Place(Configurable):
    def __init__(self, path: Path) -> None:
        self.path = path


def test_a_path_may_have_backslashes():
    def path_of(text):
        return build(Place, load_config(write("c.yaml", f"path: {text}"))).path

    assert path_of(r"data\new") == Path("data/new").resolve()
    assert path_of(r"~\new") == Path("~/new").expanduser().resolve()
    with pytest.raises(TellError, match=r"path: expected a path.*write / instead"):
        path_of(r'"data\new"')


def test_aliases_dates_and_imports_in_overrides():
    write("c.yaml", "a: &a {x: 1, day: 2019-06-01}\nb: {<<: *a, x: 2}")
    assert load_config("c.yaml", "{c: (import 'c.yaml').b.x}") == {
        "a": {"x": 1, "day": "2019-06-01"},
        "b": {"x": 2, "day": "2019-06-01"},
        "c": 2,
    }


def test_a_variable_stays_text_whatever_it_holds(monkeypatch):
    monkeypatch.setenv("PLACE", 'a", "b": "\\n')
    assert load_config(write("c.yaml", "a: ${PLACE}")) == {"a": 'a", "b": "\\n'}


def test_jsonnet_in_a_folder_with_an_accent_imports_from_there():
    write("café😀/base.libsonnet", "{a: 1}")
    assert load_config(write("café😀/c.jsonnet", "import 'base.libsonnet'")) == {"a": 1}


@pytest.mark.parametrize("weights", ["meta.json", "best.safetensors", "weights.safetensors", "best.th"])
@pytest.mark.parametrize(
    ("name", "text", "given"),
    [
        ("config.json", "{a: importstr '../secret.txt'}", "theirs/config.json"),
        ("config.json", "{a: importstr '../secret.txt'}", "theirs"),
        ("config.jsonnet", "{a: importstr '../secret.txt'}", "theirs"),
        ("config.json", '{"extends": "other.jsonnet"}', "theirs/config.json"),
        ("config.yaml", "extends: other.jsonnet", "theirs"),
    ],
)
def test_jsonnet_that_comes_with_a_saved_model_is_never_run(weights, name, text, given):
    write("secret.txt", "secret")
    write("theirs/other.jsonnet", "{a: importstr '../secret.txt'}")
    write(f"theirs/{name}", text)
    assert load_config(given) == {"a": "secret"}
    with pytest.raises(TellError, match="never run"):
        read_config(Path(given), "", allow_unset=False, trusted=False)
    write(f"theirs/{weights}", "")
    with pytest.raises(TellError, match="never run"):
        load_config(given)
    assert load_config("theirs/other.jsonnet") == {"a": "secret"}


def test_the_inputs_of_a_config_are_listed():
    write("base.yaml", "a: 1")
    write("numbers.libsonnet", "{b: 2}")
    write("mine.jsonnet", "(import 'numbers.libsonnet') + {extends: 'base.yaml'}")
    with files_read() as outer, files_read() as inner:
        load_config("mine.jsonnet")
    assert {each.name for each in inner} == {"mine.jsonnet", "numbers.libsonnet", "base.yaml"}
    assert outer == inner

    write("image/config.json", "")
    config = {"type": "base.yaml", "contexts": ["image"], "marker": ".", "gone": "/no/such/file"}
    assert paths_in(config) == []
    config |= {"parts": [{"name": "image"}], "words": "base.yaml", "path": str(Path("image").absolute())}
    assert paths_in(config) == [Path("image"), Path("base.yaml"), Path("image").absolute()]
