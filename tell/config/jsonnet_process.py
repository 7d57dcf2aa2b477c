"""The program that evaluates one piece of Jsonnet. It imports nothing of tell's, so that it starts at once.

Jsonnet can loop for ever, fill the memory or overflow its parser's stack, and only a process can be stopped.
Its first line in is the task. A line out has `imports`, which the next line in answers, or the outcome.
"""

import json
import sys
from contextlib import suppress
from typing import Any


def _cap(name: str, most: int) -> None:
    with suppress(ImportError, ValueError, OSError):  # the system lacks this cap, or has a lower one
        import resource

        kind = getattr(resource, name)
        resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))


def _say(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def main() -> None:
    task = json.loads(input())
    sys.path.append(task["library"])
    import rjsonnet

    for name, most in (("RLIMIT_CORE", 0), ("RLIMIT_CPU", task["seconds"]), ("RLIMIT_AS", task["bytes"])):
        _cap(name, most)
    source, text = task["source"], task["text"]

    def find(folder: str, name: str) -> tuple[str, str]:
        if name == source:
            return source, text
        _say(imports=[folder, name])
        return tuple(json.loads(input()))

    # A snippet's imports start from the current folder, and an imported file's from its own.
    snippet = f"import {json.dumps(source, ensure_ascii=False)}" if task["is_file"] else text
    try:
        rendered = rjsonnet.evaluate_snippet(
            source, snippet, ext_vars=task["variables"], import_callback=find, preserve_order=True
        )
    except BaseException as error:  # a panic in Rust is no Exception
        _say(error=str(error)[: task["characters"]])
    else:
        _say(rendered=rendered[: task["characters"] + 1])


if __name__ == "__main__":
    main()
