"""What `tell doctor` checks. It must work where nothing else does, so each check imports its own needs."""

import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

import tell
from tell.common.errors import summary_of
from tell.common.exiftool import EXIFTOOL_REMEDY
from tell.common.imports import EXTRAS, install_command

_TOPICS = ("packages", "extras", "hardware", "scoring", "weights", "disk")
_SECONDS_FOR_TORCH, _SECONDS_FOR_A_VERSION = 300, 60
_LOW_DISK = 2 * 10**9  # the demo needs less than this, and most other runs more
_HUB = "https://huggingface.co/"
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_GPU_REMEDY = (
    "Install the build of torch that fits the driver (see nvidia-smi), and check CUDA_VISIBLE_DEVICES."
)


class Finding(NamedTuple):
    topic: str
    name: str
    status: Literal["ok", "missing", "problem"]
    """Only some work needs what is missing. A problem stops most."""
    found: str
    mend: str | None = None
    """The remedy. `tell doctor --json` prints it under this name."""

    @property
    def is_ok(self) -> bool:
        return self.status == "ok"


def examine() -> list[Finding]:
    findings = [
        *guarded("packages", "dependencies", dependencies),
        *guarded("extras", "extras", extras),
        *guarded("extras", "ExifTool", exiftool),
        *_with_torch(),
        *guarded("scoring", "Java", java),
        *guarded("scoring", "spaCy model", spacy_model),
        *guarded("disk", "free space", disks),
    ]
    return sorted(findings, key=lambda each: _TOPICS.index(each.topic))


def unchecked(topic: str, name: str, reason: str) -> Finding:
    remedy = "Fix what is reported under Packages. Failing that, install tell in a new virtual environment."
    return Finding(topic, name, "problem", f"Cannot be checked: {reason}", remedy)


def guarded(topic: str, name: str, check: Callable[[], Finding | Iterable[Finding]]) -> list[Finding]:
    """A check that fails is a finding too."""
    try:
        found = check()
        return [found] if isinstance(found, Finding) else list(found)
    except Exception as error:  # a broken library can raise anything
        return [unchecked(topic, name, summary_of(error))]


# Libraries, against what tell declares and without importing them


def dependencies() -> Iterator[Finding]:
    yield Finding("packages", "tell", "ok", f"{tell.__version__}, in {Path(tell.__file__).parent}")
    yield Finding("packages", "Python", "ok", f"{platform.python_version()}, at {sys.executable}")
    try:
        declared = [each for each in metadata.requires("tell") or () if "extra ==" not in each]
    except metadata.PackageNotFoundError:
        remedy = f"In the checkout, run: {install_command(['--editable', '.'])}"
        yield Finding("packages", "dependencies", "missing", "Unknown, since tell is not installed", remedy)
        return
    if unmet := _unmet(declared):
        found = _in_words(unmet)
        yield Finding("packages", "dependencies", "problem", found, f"Run: {install_command(unmet)}")
    else:
        yield Finding("packages", "dependencies", "ok", f"All {len(declared)} are in range")


def extras() -> Iterator[Finding]:
    for name, extra in EXTRAS.items():
        if unmet := _unmet(extra.requirements):
            found = f"{extra.purpose}: {_in_words(unmet)}"
            yield Finding("extras", name, "missing", found, f"Run: {install_command(extra.requirements)}")
        else:
            yield Finding("extras", name, "ok", extra.purpose)


def reinstall_torch() -> str:
    return f"Run: {install_command(['--force-reinstall', 'torch', 'torchvision'])}"


def _in_words(unmet: dict[str, str]) -> str:
    return "; ".join(dict.fromkeys(unmet.values()))


def _unmet(requirements: Iterable[str]) -> dict[str, str]:
    """Each requirement that is not met, and what is there instead."""
    try:
        from packaging.requirements import Requirement
    except ImportError:
        return dict.fromkeys(requirements, "packaging, which compares versions, is not installed")

    unmet = {}
    for text in requirements:
        needed = Requirement(text)
        try:
            version = metadata.version(needed.name)
        except metadata.PackageNotFoundError:
            unmet[text] = f"{needed.name} is not installed"
            continue
        if not needed.specifier.contains(version, prereleases=True):
            unmet[text] = f"{needed.name} is {version}, and not {needed.specifier}"
    return unmet


# What pip does not install


def exiftool() -> Finding:
    purpose, remedy = "Putting captions inside photos", f"{EXIFTOOL_REMEDY}."
    if (program := shutil.which("exiftool")) is None:
        return Finding("extras", "ExifTool", "missing", f"{purpose}: not found", remedy)
    if (version := _output_of(program, "-ver")) is None:
        return Finding("extras", "ExifTool", "missing", f"{purpose}: {program} does not run", remedy)
    return Finding("extras", "ExifTool", "ok", f"{purpose}: {version.strip()}, at {program}")


def _output_of(*command: str) -> str | None:
    """None if the program fails."""
    try:
        done = subprocess.run(command, capture_output=True, check=True, timeout=_SECONDS_FOR_A_VERSION)
    except (OSError, subprocess.SubprocessError):
        return None
    return (done.stderr + done.stdout).decode(errors="replace")


def java() -> Finding:
    from tell.evaluation.meteor import find_java

    remedy = "Install a Java runtime, such as Debian's default-jre-headless, or set JAVA_HOME."
    if (program := find_java()) is None:
        return Finding("scoring", "Java", "missing", "Not found, so METEOR is left out of scores", remedy)
    if (output := _output_of(program, "-version")) is None:
        return Finding("scoring", "Java", "missing", f"{program} does not run, so METEOR is left out", remedy)
    version = next((line for line in output.splitlines() if " version " in line), "Of an unknown version")
    return Finding("scoring", "Java", "ok", f"{version}, at {program}")


def spacy_model() -> Finding:
    from tell.text.names import DEFAULT_SPACY_MODEL as MODEL

    download = shlex.join([sys.executable, "-m", "spacy", "download", MODEL])
    remedy = f"Run `{download}`, or install spacy-model-{MODEL} from conda-forge."
    try:
        version = metadata.version(MODEL)
    except metadata.PackageNotFoundError:
        return Finding(
            "scoring", "spaCy model", "missing", f"{MODEL}, which finds names, is not installed", remedy
        )
    # A model is made for the spaCy whose first two numbers it has.
    if version.split(".")[:2] != (spacy := metadata.version("spacy")).split(".")[:2]:
        return Finding(
            "scoring", "spaCy model", "missing", f"{MODEL} {version} is not for spaCy {spacy}", remedy
        )
    return Finding("scoring", "spaCy model", "ok", f"{MODEL} {version}")


def disks() -> Iterator[Finding]:
    from tell.common.files import cache_dir

    yield _disk("current folder", Path.cwd(), "work in another folder")
    yield _disk("feature cache", cache_dir(), "set TELL_CACHE to another folder")

    from huggingface_hub.constants import HF_HUB_CACHE

    yield _disk("weights cache", Path(HF_HUB_CACHE).absolute(), "set HF_HOME to another folder")


def _disk(name: str, folder: Path, elsewhere: str) -> Finding:
    from tell.common.progress import format_bytes

    existing = next(filter(os.path.exists, (folder, *folder.parents)))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        remedy = f"Make {existing} a folder that you can write in, or {elsewhere}."
        return Finding("disk", name, "problem", f"{folder} cannot be written", remedy)
    free = shutil.disk_usage(existing).free
    found = f"{format_bytes(free)} free at {folder}"
    if free < _LOW_DISK:
        return Finding("disk", name, "problem", found, f"Free some disk, or {elsewhere}.")
    return Finding("disk", name, "ok", found)


# The checks that import torch


def _with_torch() -> list[Finding]:
    """In a process of its own, since a wrong build or driver can crash or hang the one that imports it."""
    command = [sys.executable, "-P", "-m", "tell.diagnosis"]
    same_path = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        done = subprocess.run(
            command,
            env=same_path,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS_FOR_TORCH,
        )
        if done.returncode == 0:
            return [Finding(*each) for each in json.loads(done.stdout.splitlines()[-1])]
        reason = "".join(done.stderr.strip().splitlines()[-1:]) or f"it ended with status {done.returncode}"
    except subprocess.TimeoutExpired:
        reason = f"it gave no answer in {_SECONDS_FOR_TORCH} s"
    return [
        Finding("packages", "torch", "problem", f"Cannot be loaded: {reason}", reinstall_torch()),
        unchecked("hardware", "device", "it needs torch"),
        unchecked("hardware", "precision", "it needs torch"),
        unchecked("weights", "cached weights", "it needs torch"),
    ]


def libraries() -> Finding:
    import torch

    try:
        import torchvision
    except Exception as error:  # beside another build of torch, its operators fail in many ways
        found = f"torchvision cannot be loaded beside torch {torch.__version__}: {summary_of(error)}"
        return Finding("packages", "torch", "problem", found, reinstall_torch())
    return Finding(
        "packages", "torch", "ok", f"{torch.__version__}, with torchvision {torchvision.__version__}"
    )


def hardware() -> Iterator[Finding]:
    import torch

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
        yield Finding("hardware", "device", "missing", found, _GPU_REMEDY)
    else:
        remedy = "The small configs train on a CPU. The paper's need a machine with a GPU."
        yield Finding("hardware", "device", "ok", f"cpu, threads: {torch.get_num_threads()}", remedy)
    found = f"{pick_precision('auto', device)}, by what the device has instructions for"
    yield Finding("hardware", "precision", "ok", found, "To choose another, set trainer.precision.")


def weights() -> Iterator[Finding]:
    """Those of the catalogue that are downloaded, and do not come with a package."""
    from tell.encoders.frozen import CATALOGUE, GLOVE, download_place

    for each in CATALOGUE:
        if each.source.startswith(_HUB):
            yield _on_hub(each.name, is_tokeniser="tokenizer" in each.key)
        elif each is GLOVE:
            remedy = f"For the GloVe rows, download {each.source}, and give its path as {each.key}"
            yield Finding("weights", each.name, "missing", "Not cached: a config names the file", remedy)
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


def _file(name: str, file: Path | None, remedy: str) -> Finding:
    from tell.common.progress import format_bytes

    if file is None or not file.is_file():
        return Finding("weights", name, "missing", "Not cached", remedy)
    return Finding("weights", name, "ok", f"Cached, {format_bytes(file.stat().st_size)}")


if __name__ == "__main__":
    import torch  # noqa: F401 (if this fails, it is the one finding)

    checks = (
        ("packages", "torch", libraries),
        ("hardware", "device", hardware),
        ("weights", "cached", weights),
    )
    print(json.dumps([finding for check in checks for finding in guarded(*check)]))
