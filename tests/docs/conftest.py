import sys

import pytest

from tell.config.registry import _registry


@pytest.fixture(autouse=True)
def without_the_pages_plugins():
    """Forgets what a page registered, so that the next may use the same names."""
    before = {kind: set(parts) for kind, parts in _registry.items()}
    yield
    for kind, parts in _registry.items():
        for name in parts.keys() - before.get(kind, set()):
            if not parts[name].__module__.startswith("tell."):
                package = parts.pop(name).__module__.partition(".")[0]
                for module in [each for each in sys.modules if each.partition(".")[0] == package]:
                    del sys.modules[module]
