#!/usr/bin/env python
"""Prints pip constraints that hold each dependency, but torch, at the lowest version that tell declares."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text("utf-8"))["project"]
for requirement in [*project["dependencies"], *project["optional-dependencies"]["all"]]:
    name, lowest = re.split(">=|,", requirement)[:2]
    if name not in ("torch", "torchvision"):  # requirements.txt pins these
        print(f"{name}=={lowest}")
