"""Say what this machine has and lacks, and how to fix it. Downloads nothing."""

import argparse
import itertools

from tell.commands.options import CommandResult
from tell.common.logs import one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has only the flags of every command."""


def run(arguments: argparse.Namespace) -> CommandResult:
    from tell.diagnosis import examine

    findings = examine()
    problems = sum(each.status == "problem" for each in findings)
    width, lines = max(len(each.name) for each in findings), []
    for topic, group in itertools.groupby(findings, lambda each: each.topic):
        lines.append(topic.capitalize())
        for each in group:
            lines.append(f"  {each.status:8} {each.name:{width}}  {one_line(each.found)}")
            lines += [f"  {'':8} -> {one_line(each.mend)}"] if each.mend else []
    verdict = f"{problems} problem{'s' * (problems != 1)} to fix." if problems else "No problems."
    if any(each.status == "missing" for each in findings):
        verdict += " Only some work needs what is missing. Weights, bar GloVe, download at first use."
    value = {"ok": not problems, "checks": [each._asdict() for each in findings]}
    return CommandResult(value, "\n".join([*lines, "", verdict]))
