"""News image captioning, after Transform and Tell (Tran, Mathews and Xie, CVPR 2020).

import tell
print(tell.load("runs/best").caption("story.txt", "photo.jpg"))
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tell.api import load

__all__ = ["load"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """Torch takes seconds to import, so it waits until `load` is asked for."""
    if name != "load":
        raise AttributeError(f"module 'tell' has no attribute '{name}'")
    from tell.api import load

    return load


def __dir__() -> list[str]:
    return [*globals(), "load"]
