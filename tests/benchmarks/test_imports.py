import ast
import importlib

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("file", sorted(ROOT.glob("benchmarks/*.py")), ids=lambda file: file.stem)
def test_every_name_that_a_benchmark_imports_exists(file):
    """Most take minutes, so no test runs them, and some import inside functions."""
    imports = [node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom)]
    missing = [
        f"{node.module}.{each.name}"
        for node in imports
        if node.module.startswith(("tell", "tests", "benchmarks"))
        for each in node.names
        if not hasattr(module := importlib.import_module(node.module), each.name)
        and not (hasattr(module, "__path__") and importlib.util.find_spec(f"{node.module}.{each.name}"))
    ]
    assert not missing
