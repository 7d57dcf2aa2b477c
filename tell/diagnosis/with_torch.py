"""The checks that import torch: the device, its precision and cached weights. As a program, prints JSON."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import torch

from tell.common.errors import summary_of
from tell.diagnosis.findings import Finding, guarded
from tell.diagnosis.packages import reinstall_torch

_HUB = "https://huggingface.co/"
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_GPU_MEND = (
    "Install the build of torch that fits the driver (see nvidia-smi), and check CUDA_VISIBLE_DEVICES."
)


def libraries() -> Finding:
    try:
        import torchvision
    except Exception as error:  # beside another build of torch, its operators fail in many ways
        found = f"torchvision cannot be loaded beside torch {torch.__version__}: {summary_of(error)}"
        return Finding("packages", "torch", "problem", found, reinstall_torch())
    return Finding(
        "packages", "torch", "ok", f"{torch.__version__}, with torchvision {torchvision.__version__}"
    )


def hardware() -> Iterator[Finding]:
    from tell.common.progress import format_bytes
    from tell.common.runtime import pick_device, pick_precision

    device = pick_device()
    torch.ones(1, device=device).add(1).item()  # a build without this GPU's kernels fails only at use
    if device.type == "cuda":
        gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        names = ", ".join(f"{gpu.name} ({format_bytes(gpu.total_memory)})" for gpu in gpus)
        yield Finding("hardware", "device", "ok", f"cuda: {names}")
    elif device.type != "cpu":
        yield Finding("hardware", "device", "ok", device.type)
    elif shutil.which("nvidia-smi"):
        found = "cpu: there is an NVIDIA driver, but torch finds no GPU"
        yield Finding("hardware", "device", "missing", found, _GPU_MEND)
    else:
        mend = "The small configs train on a CPU. The paper's need a machine with a GPU."
        yield Finding("hardware", "device", "ok", f"cpu, threads: {torch.get_num_threads()}", mend)
    found = f"{pick_precision('auto', device)}, by what the device has instructions for"
    yield Finding("hardware", "precision", "ok", found, "To choose another, set trainer.precision.")


def weights() -> Iterator[Finding]:
    """Those of the catalogue that are downloaded, and do not come with a package."""
    from tell.encoders.catalogue import CATALOGUE, GLOVE, download_place

    for each in CATALOGUE:
        if each.source.startswith(_HUB):
            yield _on_hub(each.name, is_tokeniser="tokenizer" in each.key)
        elif each is GLOVE:
            mend = f"For the GloVe rows, download {each.source}, and give its path as {each.key}"
            yield Finding("weights", each.name, "missing", "Not cached: a config names the file", mend)
        elif each.source.startswith("https://"):
            place = download_place(each.source)
            yield _file(each.name, place, f"To fetch it now, save {each.source} as {place}")


def _on_hub(name: str, is_tokeniser: bool) -> Finding:
    from huggingface_hub import try_to_load_from_cache

    cached = (
        try_to_load_from_cache(name, file) for file in (["tokenizer.json"] if is_tokeniser else _WEIGHT_FILES)
    )
    file = next((Path(each) for each in cached if isinstance(each, str)), None)
    only = " --include '*.json' --include '*.txt'" * is_tokeniser
    return _file(name, file, f"It is fetched at first use. To do so now: hf download {name}{only}")


def _file(name: str, file: Path | None, mend: str) -> Finding:
    from tell.common.progress import format_bytes

    if file is None or not file.is_file():
        return Finding("weights", name, "missing", "Not cached", mend)
    return Finding("weights", name, "ok", f"Cached, {format_bytes(file.stat().st_size)}")


if __name__ == "__main__":
    checks = (
        ("packages", "torch", libraries),
        ("hardware", "device", hardware),
        ("weights", "cached", weights),
    )
    print(json.dumps([finding for check in checks for finding in guarded(*check)]))
