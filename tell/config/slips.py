"""The mistakes that are made alike in YAML and in Jsonnet."""

import re

from tell.common.errors import ConfigurationError

_LONGEST_QUOTED = 2000
_ADVICE = {
    r"character '\\t'": "Indent with spaces, and not with tabs.",
    r"character '`'|got \"`\"": "Remove the code fence.",
    r"escape": "In double quotes a backslash starts an escape, so write a path with / instead.",
}


class UnsetVariableError(ConfigurationError):
    def __init__(self, source: str, name: str) -> None:
        super().__init__(f"{source} reads ${name}, which is not set. Put {name}=... before the command.")
        self.name = name


class InvalidTextError(ConfigurationError):
    def __init__(self, place: str, language: str, problem: str) -> None:
        advice = next((f"\n{advice}" for sign, advice in _ADVICE.items() if re.search(sign, problem)), "")
        super().__init__(f"{place}: not valid {language}: {problem[:_LONGEST_QUOTED]}{advice}")
