#!/usr/bin/env python
"""Builds the wheel, and tries it and a git+file:// install as a user would, outside the checkout.

It needs only Python, git, the network and about 8 GB in the temporary folder, which it deletes.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import urllib.request
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SECONDS_TO_SERVE = 600


class CheckError(Exception):
    pass


def expect(condition: object, claim: str, seen: object = "") -> None:
    if not condition:
        raise CheckError(f"It is not so that {claim}.\n{seen}")
    print(f"   ok: {claim}", flush=True)


class Environment:
    """A virtual environment in `home`, and a folder to work in, with no path to the checkout."""

    def __init__(self, home: Path) -> None:
        self.bin, self.work = home / "venv/bin", home / "work folder"
        self.work.mkdir(parents=True, exist_ok=True)
        self.variables = {
            name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "TELL_"))
        }
        self.variables |= {
            "PATH": f"{self.bin}{os.pathsep}{os.environ['PATH']}",
            "TELL_CACHE": str(home / "cache"),
        }
        self.run(sys.executable, "-m", "venv", home / "venv")

    def run(self, *words: object, status: int = 0, **variables: str) -> subprocess.CompletedProcess[str]:
        command = list(map(str, words))
        print(f"$ {shlex.join(command)}", flush=True)
        done = subprocess.run(
            command, cwd=self.work, env=self.variables | variables, capture_output=True, text=True
        )
        has_crashed = words[0] in ("tell", "allennlp") and "Traceback (most" in done.stderr
        if done.returncode != status or has_crashed:
            raise CheckError(f"It ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
        return done

    def json(self, *words: object, **variables: str) -> dict:
        return json.loads(self.run(*words, "--json", **variables).stdout)

    def install(self, requirement: str) -> None:
        """Swaps only tell, once its dependencies are there. Torch is at the version that is tested."""
        pins = re.findall(r"(?m)^\w+==\S+", (ROOT / "requirements.txt").read_text())
        (constraints := self.work.with_name("constraints.txt")).write_text("\n".join(pins))
        self.run(self.bin / "pip", "uninstall", "--yes", "tell")
        self.run(self.bin / "pip", "install", "--constraint", constraints, requirement)
        self.run(self.bin / "pip", "check")


def source_files() -> list[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listing = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [name for name in listing.split("\0") if (ROOT / name).is_file()]


def build_wheel(home: Path) -> Path:
    """From the sdist, which tries that too. And from a copy, so that nothing is written in the checkout."""
    files = source_files()
    for name in files:
        (home / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, home / "source" / name)
    builder = Environment(home / "builder")
    builder.run("pip", "install", "build")
    builder.run("python", "-m", "build", "--outdir", home / "dist", home / "source")
    (wheel,) = (home / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    wanted = {name for name in files if name.startswith("tell/")}
    wanted |= {f"tell/{name}" for name in files if name.startswith("expt/")}
    expect(held == wanted, "the wheel holds tell/ and expt/, and no more", sorted(held ^ wanted))
    return wheel


def check_commands(user: Environment) -> None:
    expect(user.run("allennlp", "--version").stdout.startswith("tell "), "allennlp is tell")
    report = user.json("tell", "doctor")
    checks = {each["name"]: each for each in report["checks"]}
    expect(report["ok"], "the doctor finds no problem", report)
    expect(
        str(user.bin.parent.resolve()) in checks["tell"]["found"], "the installed tell runs", checks["tell"]
    )
    expect("spacy download" in checks["spaCy model"]["mend"], "the doctor says how to get the spaCy model")

    size = user.json("allennlp", "train", "expt/nytimes/9_transformer_objects/config.yaml", "--dry-run")
    expect(size["trainable_parameters"] > 10**8, "the paper's experiment is found by its file's name", size)
    wrong = user.run("tell", "train", "corpus/bset", status=1).stderr
    expect("corpus/best" in wrong, "a wrong name gets the near ones", wrong)
    user.run("tell", "train", "sample", "--force", "-o", '{"trainer.num_epochs": 1}')
    expect((user.work / "runs/sample/model.tar.gz").is_file(), "a run by name goes under the current folder")


def check_demo(user: Environment, has_java: bool) -> None:
    demo = user.json("tell", "demo", **({} if has_java else {"PATH": str(user.bin), "JAVA_HOME": ""}))
    scores = demo["scores"]
    expect(demo["run"] == "runs/demo", "the demo writes runs/demo", demo["run"])
    expect(scores["CIDEr"] > 2 * scores["extractive"]["CIDEr"], "its model beats the baseline", scores)
    lacking = {"Scores of names"} | (set() if has_java else {"METEOR"})
    lacking |= set() if demo["real_photo"] else {"A real photo"}  # which comes with an extra
    expect(set(demo["left_out"]) == lacking, f"it says that it left out {sorted(lacking)}", demo["left_out"])


def check_missing_extra(user: Environment) -> list[str]:
    """Returns the command that the message gives."""
    message = user.run("tell", "serve", "--port", 0, status=1).stderr
    command = shlex.split(message.splitlines()[-1])
    expect("[serve]" in message and "install" in command, "a missing extra names its command", message)
    return command


def check_page(user: Environment) -> None:
    print("$ tell serve --port 0", flush=True)
    command, opener = (
        ["tell", "serve", "--port", "0"],
        urllib.request.build_opener(urllib.request.ProxyHandler({})),
    )
    with subprocess.Popen(
        command, cwd=user.work, env=user.variables, stderr=subprocess.PIPE, text=True
    ) as server:
        watchdog = threading.Timer(SECONDS_TO_SERVE, server.kill)
        watchdog.start()
        try:
            log = ""
            while not (url := re.search(r"http://127\.0\.0\.1:\d+", log)) and (
                line := server.stderr.readline()
            ):
                log += line
            expect(url, "the server starts on loopback", log)
            page = opener.open(url[0]).read().decode()
            paths = re.findall(r'(?:src|href)="(static/[^"]+|docs)"', page)
            is_whole = len(paths) > 2 and all(opener.open(f"{url[0]}/{path}").read() for path in paths)
            expect(is_whole, "it gives the page, its scripts and the API's docs", page)
        finally:
            watchdog.cancel()
            server.terminate()


def check_all(home: Path) -> None:
    wheel, user = build_wheel(home), Environment(home / "user")
    print("== From the wheel", flush=True)
    user.install(str(wheel))
    check_commands(user)
    check_demo(user, has_java=False)
    check_missing_extra(user)

    print("== From git, which has only what is committed", flush=True)
    user.install(f"git+{ROOT.as_uri()}")
    check_commands(user)
    check_demo(user, has_java=bool(shutil.which("java") or os.environ.get("JAVA_HOME")))
    user.run(*check_missing_extra(user))
    check_page(user)

    print("== From the wheel, with every extra", flush=True)
    user.install(f"{wheel}[all]")
    extras = [each for each in user.json("tell", "doctor")["checks"] if each["topic"] == "extras"]
    expect({each["status"] for each in extras} == {"ok"}, "the doctor finds every extra", extras)
    check_page(user)


def main() -> int:
    try:
        with tempfile.TemporaryDirectory(prefix="tell-dist-check-") as home:
            check_all(Path(home))
    except (CheckError, OSError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    print("Both installs work.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
