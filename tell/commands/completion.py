"""Print the script that completes commands, flags and experiments' names in a shell."""

import argparse
import os
from typing import Any

from tell.commands.options import CommandResult

_PROGRAMS = ["tell", "allennlp"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell to write it for")
    parser.epilog = (
        'In ~/.bashrc: eval "$(tell completion bash)". In ~/.zshrc, after compinit: '
        'eval "$(tell completion zsh)". In config.fish: tell completion fish | source.'
    )


def run(arguments: argparse.Namespace) -> CommandResult:
    from argcomplete.shell_integration import shellcode

    script = shellcode(_PROGRAMS, shell=arguments.shell)
    return CommandResult({"shell": arguments.shell, "script": script}, script)


def answer_shell(parser: argparse.ArgumentParser) -> None:
    """If that script has started this process, gives it the choices, and exits."""
    if "_ARGCOMPLETE" in os.environ:
        import argcomplete

        completer: Any = _files_and_names  # argcomplete takes any callable, though its types ask for a class
        argcomplete.autocomplete(parser, always_complete_options=False, default_completer=completer)


def _files_and_names(prefix: str, action: argparse.Action, **others: Any) -> list[str]:
    from argcomplete.completers import FilesCompleter

    if action.dest == "split":
        return ["train", "valid", "test", "all"]
    choices = FilesCompleter()(prefix, action=action, **others)
    if action.metavar == "CONFIG":
        from tell.config.experiments import experiments

        choices += experiments()
    elif action.metavar == "MODEL":
        choices += ["default", "extractive"]
    return choices
