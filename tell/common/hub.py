"""Loading from the Hugging Face hub, or from a folder in its layout."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tell.common.errors import TellError, summary_of

logger = logging.getLogger(__name__)

_FILES_OF = {"AutoConfig": "config", "AutoTokenizer": "tokeniser"}
_FILES_OF |= dict.fromkeys(("AutoProcessor", "AutoImageProcessor"), "preprocessor")
_OWN_KERNELS = (None, "eager", "sdpa", "flex_attention", "grouped_mm", "batched_mm")
_FETCHING_MODELS = ("mra", "rwkv", "sam3_video", "yoso")  # their code asks for a kernel, whatever it is told


def from_pretrained(auto_class: str, name: str, **options: Any) -> Any:
    """Calls `transformers.<auto_class>.from_pretrained`. A cached copy is used without asking the hub."""
    import transformers
    from huggingface_hub import is_offline_mode

    def load(offline: bool) -> Any:
        factory = getattr(transformers, auto_class)
        place = str(Path(name).expanduser()) if name.startswith("~/") else name
        if offline and not Path(place).is_dir():
            place = _cached_folder(name)
        with _quiet(transformers.logging):
            loaded = factory.from_pretrained(
                place, local_files_only=offline, trust_remote_code=False, **options
            )
        # Given a model's config but not its vocabulary, transformers makes an empty tokeniser.
        tokenizer = getattr(loaded, "tokenizer", loaded)
        if hasattr(tokenizer, "all_special_tokens") and len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise OSError("it has no tokeniser files")
        return loaded

    if name.startswith(("/", "./", "../", "~/")) and not Path(name).expanduser().is_dir():
        raise TellError(f"{name}: there is no such folder of a pretrained model. Correct the config.")
    try:
        return load(offline=True)
    except Exception:  # what an incomplete cache raises depends on the file that it lacks
        if not is_offline_mode():
            logger.info("Downloading the %s of %s", _FILES_OF.get(auto_class, "weights"), name)
    try:
        return load(offline=False)
    except Exception as error:
        remedy = "Unset HF_HUB_OFFLINE" if is_offline_mode() else "Check the name and the network"
        raise TellError(
            f"Cannot load the pretrained model '{name}' ({summary_of(error)}). {remedy}, "
            f"or run `hf download {name} --local-dir DIR` elsewhere and give DIR as the name."
        ) from error


@contextmanager
def _quiet(logs: Any) -> Iterator[None]:
    """transformers reports every unused weight. Its settings are process-wide, so they are put back."""
    verbosity, has_bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        yield
    finally:
        logs.set_verbosity(verbosity)
        if has_bars:
            logs.enable_progress_bar()


def _cached_folder(name: str) -> str:
    """Given a name, transformers asks the hub about adapters even with `local_files_only`."""
    from huggingface_hub import try_to_load_from_cache

    for file in ("config.json", "tokenizer_config.json", "tokenizer.json"):
        if isinstance(cached := try_to_load_from_cache(name, file), str):
            return str(Path(cached).parent)
    raise FileNotFoundError(name)


def is_cached(name: str) -> bool:
    """Whether the weights of a model that has them in one file are on this machine."""
    from huggingface_hub import try_to_load_from_cache

    is_path = name.startswith(("/", ".", "~")) or Path(name).is_dir()
    return is_path or isinstance(try_to_load_from_cache(name, "model.safetensors"), str)


def hub_file(repository: str, name: str, revision: str | None = None) -> Path:
    """A cached copy is used without asking the hub."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        if isinstance(cached := try_to_load_from_cache(repository, name, revision=revision), str):
            return Path(cached)
        logger.info("Downloading %s of %s from the Hugging Face hub", name, repository)
        return Path(hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # the hub's client raises many kinds
        raise TellError(
            f"The Hugging Face hub gives no {name} for '{repository}' ({summary_of(error)}). Check the name "
            "and the network, and run `hf auth login` for a private model."
        ) from error


def pretrained_network(auto_class: str, name: str, unused: tuple[str, ...] = (), **options: Any) -> Any:
    """Loads a model in fp32, and refuses to fill gaps in its weights with random ones."""
    _refuse_kernels(name, from_pretrained("AutoConfig", name))
    with without_hub_kernels():
        network, report = from_pretrained(
            auto_class, name, dtype="float32", use_kernels=False, output_loading_info=True, **options
        )
    missing = sorted(key for key in report["missing_keys"] if not key.startswith(unused))
    if missing:
        raise TellError(f"'{name}' has no weights for {missing[0]}. Name a model trained for this task.")
    return network


@contextmanager
def without_hub_kernels() -> Iterator[None]:
    """For code that loads a model, a plugin's too. On a GPU, transformers would download kernels."""
    before, os.environ["USE_HUB_KERNELS"] = os.environ.get("USE_HUB_KERNELS"), "NO"
    try:
        yield
    finally:
        if before is None:
            os.environ.pop("USE_HUB_KERNELS", None)
        else:
            os.environ["USE_HUB_KERNELS"] = before


def _refuse_kernels(name: str, config: Any) -> None:
    """transformers would download and run these, whatever `trust_remote_code` and `use_kernels` say."""
    asked = [getattr(config, key, None) for key in ("_attn_implementation", "_experts_implementation")]
    if kernel := next((each for each in asked if each not in _OWN_KERNELS), None):
        raise TellError(f"'{name}' asks for code from the hub ({kernel}). Remove that from its config.json.")
    if config.model_type in _FETCHING_MODELS or getattr(config, "quantization_config", None):
        raise TellError(f"'{name}' needs code from the hub. Name a model of another kind, and not quantised.")
    for part in filter(None, (getattr(config, key, None) for key in config.sub_configs)):
        _refuse_kernels(name, part)
