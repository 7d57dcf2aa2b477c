from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field

from tell.config import Configurable, ConfigurationError, Lazy, Registrable, build, resolve
from tell.config.schema import Fraction, PositiveInt


class Lens(Registrable):
    default_implementation = "prime"
    supplied_arguments = ("mount",)
    built: ClassVar[list] = []


@Lens.register("prime")
class Prime(Lens):
    def __init__(self, length: PositiveInt = 50, mount: str = "none"):
        if length == 13:
            raise ConfigurationError("13 is unlucky.")
        self.length, self.mount = length, mount
        Lens.built.append(self)


@Lens.register("zoom")
class Zoom(Prime):
    def __init__(self, reach: tuple[int, float], **kwargs):
        super().__init__(**kwargs)
        self.reach = reach


@dataclass
class Camera(Configurable):
    lens: Lens
    spares: Mapping[str, Lazy[Lens]] | None = None
    mode: Literal["auto", "manual"] = "auto"
    flash: bool = False
    noise: Fraction = 0.1
    card: Path | None = None
    tags: str | list[str] = "none"


def test_defaults_and_types_are_written_out():
    assert resolve(Camera, {}) == {
        "lens": {"type": "prime", "length": 50},
        "spares": None,
        "mode": "auto",
        "flash": False,
        "noise": 0.1,
        "card": None,
        "tags": "none",
    }


def test_builds_nested_parts_from_text_values():
    config = {"lens": {"type": "zoom", "reach": ["24", "7e1"], "length": "35"}, "flash": "true", "card": "a"}
    camera = build(Camera, config)
    assert (camera.lens.reach, camera.lens.length, camera.flash) == ((24, 70.0), 35, True)
    assert camera.card == Path.cwd() / "a"


def test_a_whole_number_may_be_written_as_yaml_reads_it():
    assert resolve(Lens, {"length": "1e3"})["length"] == 1000


def test_a_plugin_may_use_pydantics_constraints_and_classes_of_its_own():
    @dataclass
    class Tripod(Configurable):
        legs: Annotated[int, Field(le=3)] = 3
        head: Hashable = None

    assert build(Tripod, {"legs": "2", "head": ["ball"]}) == Tripod(2, ["ball"])
    with pytest.raises(ConfigurationError, match="legs: Input should be less than or equal to 3"):
        build(Tripod, {"legs": 4})


def test_a_string_or_a_class_path_stands_for_a_type():
    assert type(build(Lens, "prime")) is Prime
    assert type(build(Lens, {"type": f"{__name__}.Prime"})) is Prime


def test_a_lazy_part_gets_what_the_program_supplies():
    camera = build(Camera, {"spares": {"wide": {"length": 20}}})
    lens = camera.spares["wide"].construct(mount="M", unwanted=1)
    assert (lens.length, lens.mount) == (20, "M")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"lense": {}}, "lense: unknown key. Did you mean 'lens'?"),
        ({"spares": {"a": {"lenght": 1}}}, "spares.a.lenght: unknown key. Did you mean 'length'?"),
        ({"lens": {"typ": "zoom"}}, "lens.typ: unknown key. Did you mean 'type'?"),
        ({"lens": "zom"}, "lens.type: no Lens is called 'zom'. Did you mean 'zoom'?"),
        ({"lens": "zoom"}, "lens.reach: this key is missing"),
        ({"lens": "pathlib.Path"}, "lens.type: 'pathlib.Path' is not a Lens"),
        ({"lens": "no.such.Class"}, "lens.type: cannot import"),
        ({"lens": {"mount": "M"}}, "lens.mount: unknown key"),
        ({"lens": {"length": 1.5}}, "lens.length: expected a whole number, but got 1.5"),
        ({"lens": {"length": True}}, "lens.length: expected a whole number"),
        ({"lens": {"length": 0}}, "lens.length: expected 1 or more"),
        ({"lens": {"length": 13}}, "lens: 13 is unlucky."),
        ({"lens": {"type": "zoom", "reach": [1]}}, "lens.reach: this list is too short"),
        ({"lens": {"type": "zoom", "reach": [1, 2, 3]}}, "lens.reach: Tuple should have at most 2 items"),
        ({"spares": {"a": {"length": "x"}}}, "spares.a.length: expected a whole number"),
        ({"spares": ["a"]}, "spares: expected a section"),
        ({"flash": "perhaps"}, "flash: expected true or false"),
        ({"card": ""}, "card: expected a path"),
        ({"noise": 1}, "noise: expected at least 0 and below 1"),
        ({"mode": "manuel"}, "mode: 'manuel' is not a choice. Did you mean 'manual'?"),
        ({"noise": "nan"}, "noise: expected a number"),
        ({"tags": ["a", 1]}, "tags.1: expected text"),
    ],
)
def test_errors_give_the_path_and_the_mend(config, message):
    with pytest.raises(ConfigurationError) as error:
        build(Camera, config)
    assert str(error.value).startswith(message)


def test_nothing_is_built_before_everything_is_checked():
    Lens.built.clear()
    with pytest.raises(ConfigurationError):
        build(Camera, {"lens": "prime", "tags": 3})
    assert not Lens.built


def test_a_name_is_registered_once():
    with pytest.raises(ConfigurationError, match="already registered"):
        Lens.register("prime")(Zoom)
    assert Lens.register("prime", exist_ok=True)(Prime) is Lens.by_name("prime")


def test_a_class_that_is_defined_again_replaces_itself():
    def cell():
        return Lens.register("macro")(type("Macro", (Prime,), {}))

    assert cell() is not cell() is Lens.by_name("macro")


words = st.sampled_from(
    ["type", "lens", "spares", "length", "reach", "zoom", "prime", "tags", "card", "", "\0"]
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=3),
)


@given(
    st.dictionaries(st.sampled_from(["lens", "spares", "tags", "card", "noise", "mode"]), values, max_size=2)
)
def test_any_config_is_refused_cleanly_or_resolves_to_a_fixed_point(config):
    try:
        resolved = resolve(Camera, config)
    except ConfigurationError:
        return
    assert resolve(Camera, resolved) == resolved
