"""News image captioning, after Transform and Tell (Tran, Mathews and Xie, CVPR 2020).

import tell
print(tell.load("runs/best").caption("story.txt", "photo.jpg"))
"""

from typing import TYPE_CHECKING

from tell.common.imports import on_first_use

if TYPE_CHECKING:
    from tell.api import load
    from tell.evaluation.evaluate import evaluate
    from tell.evaluation.scoring import score
    from tell.training.workflow import train

__all__ = ["__version__", "evaluate", "load", "score", "train"]
__version__ = "0.1.0"

__getattr__ = on_first_use(
    __name__,
    {
        "evaluate": ".evaluation.evaluate",
        "load": ".api",
        "score": ".evaluation.scoring",
        "train": ".training.workflow",
    },
)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
