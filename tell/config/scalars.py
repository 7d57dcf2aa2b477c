"""Checks a config's plain values, and the ranges that a constructor's annotations give them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from tell.common.files import typed_path


@dataclass(frozen=True)
class Range:
    accepts: Callable[[Any], bool]
    description: str


PositiveInt = Annotated[int, Range(lambda value: value > 0, "1 or more")]
NonNegativeInt = Annotated[int, Range(lambda value: value >= 0, "0 or more")]
PositiveFloat = Annotated[float, Range(lambda value: value > 0, "above 0")]
NonNegativeFloat = Annotated[float, Range(lambda value: value >= 0, "0 or more")]
Fraction = Annotated[float, Range(lambda value: 0 <= value < 1, "at least 0 and below 1")]
Share = Annotated[float, Range(lambda value: 0 <= value <= 1, "from 0 to 1")]

SCALAR_NAMES: dict[type, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Path: "a path",
}


def convert_scalar(kind: type, value: Any) -> Any:
    """Returns `value` as JSON holds a `kind`, or raises ValueError with the value and any advice.

    Numbers and booleans may come as text: `std.extVar` gives only text, and so does YAML for 1e-4.
    """
    if kind is bool and str(value).lower() in ("true", "false"):
        return str(value).lower() == "true"
    if kind in (int, float) and type(value) in (int, float, str):
        if kind is int and type(value) is int:
            return value
        number = float(value)
        if math.isfinite(number) and (kind is float or number.is_integer()):
            return kind(number)
    if kind is str and isinstance(value, str):
        return value
    if kind is Path and isinstance(value, str | Path) and value:
        if any(character < " " for character in str(value)):
            raise ValueError(value, "In double quotes a backslash starts an escape, so write / instead.")
        # Absolute, so that a run's stored config means the same from any folder.
        return str(typed_path(str(value)).expanduser().resolve())
    raise ValueError(value)
