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
_REINSTALL_TORCH = ("--force-reinstall", "torch", "torchvision")
_FIX_PACKAGES = (
    "Fix what is reported under Packages. Failing that, install tell in a new virtual environment."
)


class Finding(NamedTuple):
    name: str
    status: Literal["ok", "missing", "problem"]
    """Only some work needs what is missing. A problem stops most."""
    found: str
    mend: str | None = None
    """The remedy. `tell doctor --json` prints it under this name."""
    topic: str = ""

    @property
    def is_ok(self) -> bool:
        return self.status == "ok"


def examine() -> list[Finding]:
    findings = [
        *_guarded("packages", "dependencies", dependencies),
        *_guarded("extras", "extras", extras),
        *_guarded("extras", "ExifTool", exiftool),
        *_with_torch(),
        *_guarded("scoring", "Java", java),
        *_guarded("scoring", "spaCy model", spacy_model),
        *_guarded("disk", "free space", disks),
    ]
    return sorted(findings, key=lambda each: _TOPICS.index(each.topic))


def _guarded(topic: str, name: str, check: Callable[[], Finding | Iterable[Finding]]) -> list[Finding]:
    """A check that fails is a finding too."""
    try:
        found = check()
        return [each._replace(topic=topic) for each in ([found] if isinstance(found, Finding) else found)]
    except Exception as error:  # a broken library can raise anything
        return [Finding(name, "problem", f"Cannot be checked: {summary_of(error)}", _FIX_PACKAGES, topic)]


def dependencies() -> Iterator[Finding]:
    """Against what tell declares, and without importing them."""
    yield Finding("tell", "ok", f"{tell.__version__}, in {Path(tell.__file__).parent}")
    yield Finding("Python", "ok", f"{platform.python_version()}, at {sys.executable}")
    try:
        declared = [each for each in metadata.requires("tell") or () if "extra ==" not in each]
    except metadata.PackageNotFoundError:
        remedy = f"In the checkout, run: {install_command(['--editable', '.'])}"
        yield Finding("dependencies", "missing", "Unknown, since tell is not installed", remedy)
        return
    if unmet := _unmet(declared):
        yield Finding("dependencies", "problem", "; ".join(unmet.values()), _install(unmet))
    else:
        yield Finding("dependencies", "ok", f"All {len(declared)} are in range")


def extras() -> Iterator[Finding]:
    for name, (purpose, requirements, *_) in EXTRAS.items():
        if unmet := _unmet(requirements):
            yield Finding(name, "missing", f"{purpose}: {'; '.join(unmet.values())}", _install(requirements))
        else:
            yield Finding(name, "ok", purpose)


def _install(requirements: Iterable[str]) -> str:
    return f"Run: {install_command(requirements)}"


def _unmet(requirements: Iterable[str]) -> dict[str, str]:
    """Each requirement that is not met, and what is there instead."""
    try:
        from packaging.requirements import Requirement
    except ImportError:
        return {"packaging": "packaging, which compares versions, is not installed"}

    unmet = {}
    for text in requirements:
        needed = Requirement(text)
        if (version := _version(needed.name)) is None:
            unmet[text] = f"{needed.name} is not installed"
        elif not needed.specifier.contains(version, prereleases=True):
            unmet[text] = f"{needed.name} is {version}, and not {needed.specifier}"
    return unmet


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def exiftool() -> Finding:
    purpose = "Putting captions inside photos"
    return _program("ExifTool", shutil.which("exiftool"), "-ver", purpose, f"{EXIFTOOL_REMEDY}.")


def java() -> Finding:
    from tell.evaluation.meteor import find_java

    remedy = "Install a Java runtime, such as Debian's default-jre-headless, or set JAVA_HOME."
    return _program("Java", find_java(), "-version", "Scoring METEOR", remedy)


def _program(name: str, path: str | None, version_flag: str, purpose: str, remedy: str) -> Finding:
    if path is None:
        return Finding(name, "missing", f"{purpose}: not found", remedy)
    try:
        done = subprocess.run(
            [path, version_flag], capture_output=True, check=True, timeout=_SECONDS_FOR_A_VERSION
        )
    except (OSError, subprocess.SubprocessError):
        return Finding(name, "missing", f"{purpose}: {path} does not run", remedy)
    lines = (done.stdout or done.stderr).decode(errors="replace").splitlines()
    version = next((line for line in lines if " version " in line), "".join(lines[:1]))
    return Finding(name, "ok", f"{purpose}: {version}, at {path}")


def spacy_model() -> Finding:
    from tell.text.names import DEFAULT_SPACY_MODEL as MODEL

    download = shlex.join([sys.executable, "-m", "spacy", "download", MODEL])
    remedy = f"Run `{download}`, or install spacy-model-{MODEL} from conda-forge."
    if (version := _version(MODEL)) is None:
        return Finding("spaCy model", "missing", f"{MODEL}, which finds names, is not installed", remedy)
    # A model is made for the spaCy whose first two numbers it has.
    if version.split(".")[:2] != (spacy := metadata.version("spacy")).split(".")[:2]:
        return Finding("spaCy model", "missing", f"{MODEL} {version} is not for spaCy {spacy}", remedy)
    return Finding("spaCy model", "ok", f"{MODEL} {version}")


def disks() -> Iterator[Finding]:
    from huggingface_hub.constants import HF_HUB_CACHE

    from tell.common.files import cache_dir
    from tell.common.progress import format_bytes

    for name, folder, elsewhere in (
        ("current folder", Path.cwd(), "work in another folder"),
        ("feature cache", cache_dir(), "set TELL_CACHE to another folder"),
        ("weights cache", Path(HF_HUB_CACHE).absolute(), "set HF_HOME to another folder"),
    ):
        existing = next(filter(os.path.exists, (folder, *folder.parents)))
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            remedy = f"Make {existing} a folder that you can write in, or {elsewhere}."
            yield Finding(name, "problem", f"{folder} cannot be written", remedy)
        elif (free := shutil.disk_usage(existing).free) < _LOW_DISK:
            remedy = f"Free some disk, or {elsewhere}."
            yield Finding(name, "problem", f"Only {format_bytes(free)} free at {folder}", remedy)
        else:
            yield Finding(name, "ok", f"{format_bytes(free)} free at {folder}")


def _with_torch() -> list[Finding]:
    """The checks below run in a process of their own, since a wrong build or driver can crash or hang it."""
    command = [sys.executable, "-P", "-m", "tell.diagnosis"]
    same_path = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        done = subprocess.run(command, env=same_path, capture_output=True, timeout=_SECONDS_FOR_TORCH)
        if done.returncode == 0:
            return [Finding(*each) for each in json.loads(done.stdout.splitlines()[-1])]
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        reason = said or f"it ended with status {done.returncode}"
    except subprocess.TimeoutExpired:
        reason = f"it gave no answer in {_SECONDS_FOR_TORCH} s"
    unchecked = (("hardware", "device"), ("hardware", "precision"), ("weights", "cached weights"))
    return [
        Finding("torch", "problem", f"Cannot be loaded: {reason}", _install(_REINSTALL_TORCH), "packages"),
        *(
            Finding(name, "problem", "Cannot be checked without torch", _FIX_PACKAGES, topic)
            for topic, name in unchecked
        ),
    ]


def libraries() -> Finding:
    import torch

    try:
        import torchvision
    except Exception as error:  # beside another build of torch, its operators fail in many ways
        found = f"torchvision cannot be loaded beside torch {torch.__version__}: {summary_of(error)}"
        return Finding("torch", "problem", found, _install(_REINSTALL_TORCH))
    return Finding("torch", "ok", f"{torch.__version__}, with torchvision {torchvision.__version__}")


def hardware() -> Iterator[Finding]:
    import torch

    from tell.common.progress import format_bytes
    from tell.common.runtime import pick_device, pick_precision

    device = pick_device()
    torch.ones(1, device=device).add(1).item()  # a build without this GPU's kernels fails only at use
    if device.type == "cuda":
        gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        names = ", ".join(f"{gpu.name} ({format_bytes(gpu.total_memory)})" for gpu in gpus)
        yield Finding("device", "ok", f"cuda: {names}")
    elif device.type != "cpu":
        yield Finding("device", "ok", device.type)
    elif shutil.which("nvidia-smi"):
        remedy = "Install the torch that fits the driver (see nvidia-smi), and check CUDA_VISIBLE_DEVICES."
        yield Finding("device", "missing", "cpu: there is an NVIDIA driver, but torch finds no GPU", remedy)
    else:
        remedy = "The small configs train on a CPU. The paper's need a machine with a GPU."
        yield Finding("device", "ok", f"cpu, threads: {torch.get_num_threads()}", remedy)
    found = f"{pick_precision('auto', device)}, by what the device has instructions for"
    yield Finding("precision", "ok", found, "To choose another, set trainer.precision.")


def weights() -> Iterator[Finding]:
    """A finding for each pretrained file of `CATALOGUE` that is a download, and is in no package."""
    from huggingface_hub import try_to_load_from_cache

    from tell.encoders.frozen import CATALOGUE, GLOVE, download_place

    for each in CATALOGUE:
        if each.source.startswith(_HUB):
            is_tokeniser = "tokenizer" in each.key
            files = ["tokenizer.json"] if is_tokeniser else _WEIGHT_FILES
            cached = [try_to_load_from_cache(each.name, file) for file in files]
            only = " --include '*.json' --include '*.txt'" if is_tokeniser else ""
            remedy = f"It is fetched at first use. To do so now: hf download {each.name}{only}"
            yield _cached(each.name, [Path(file) for file in cached if isinstance(file, str)], remedy)
        elif each is GLOVE:
            remedy = f"For the GloVe rows, download {each.source}, and give its path as {each.key}"
            yield Finding(each.name, "missing", "Not cached: a config names the file", remedy)
        elif each.source.startswith("https://"):
            place = download_place(each.source)
            yield _cached(each.name, [place], f"To fetch it now, save {each.source} as {place}")


def _cached(name: str, places: list[Path], remedy: str) -> Finding:
    from tell.common.progress import format_bytes

    if file := next(filter(Path.is_file, places), None):
        return Finding(name, "ok", f"Cached, {format_bytes(file.stat().st_size)}")
    return Finding(name, "missing", "Not cached", remedy)


if __name__ == "__main__":
    import torch  # noqa: F401 (if this fails, it is the one finding)

    findings = _guarded("packages", "torch", libraries) + _guarded("hardware", "device", hardware)
    print(json.dumps(findings + _guarded("weights", "cached weights", weights)))
