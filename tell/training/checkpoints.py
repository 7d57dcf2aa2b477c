"""A checkpoint is one file with all that training needs to go on. The last two are kept."""

import logging
import pickle
from pathlib import Path
from typing import Any

import torch

from tell.common.errors import TellError, summary_of
from tell.common.files import atomic

logger = logging.getLogger(__name__)

_KEPT = 2


def save_checkpoint(folder: Path, step: int, state: dict[str, Any]) -> None:
    path = folder / f"step_{step:09d}.pt"
    try:
        with atomic(path) as temporary:
            torch.save(state, temporary)
    except RuntimeError as error:  # torch's word for a failed write
        raise TellError(
            f"{path}: cannot be written ({summary_of(error)}). Free some disk, then use -r."
        ) from error
    for old in [each for each in _newest_first(folder) if each <= path][_KEPT:]:
        old.unlink()


def load_checkpoint(folder: Path) -> dict[str, Any] | None:
    """The newest one that can be read."""
    paths = _newest_first(folder)
    for path in paths:
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except (OSError, RuntimeError, EOFError, LookupError, pickle.UnpicklingError):
            logger.warning("%s is damaged, so the checkpoint before it is tried.", path)
    if paths:
        raise TellError(f"{folder}: no checkpoint can be read. Restore one, or start again with -f.")
    return None


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("step_*.pt"), reverse=True)
