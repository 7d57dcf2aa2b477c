"""Takes the caption out of a chat model's reply."""

import re

from tell.text.plain import one_paragraph

_THOUGHT = r"(?:think|thinking|thought|reasoning)"
# Some chat templates open the block themselves, so that the reply only closes it.
_THOUGHT_END = re.compile(rf"[<\[◁]/{_THOUGHT}[>\]▷]", re.IGNORECASE)
_THOUGHT_START = re.compile(rf"[<\[◁]{_THOUGHT}[>\]▷]", re.IGNORECASE)
_MARKUP = re.compile(r"```(?:\w+$)?|\*\*|</?(?:caption|answer)>|<\|\w+\|>", re.IGNORECASE | re.MULTILINE)
_BULLET = re.compile(r"^(?:[#>*•-]+ |1[.)] )")
_KIND = r"(?:(?:the|a|photo|image|news|final|suggested|revised|corrected|ap|ap[ -]style) )*"
_LABEL = re.compile(
    rf"^(?:{_KIND}(?:caption|cutline)|assistant|(?:final )?answer"
    r"|(?:(?:sure|okay|ok|certainly)[,.!] )?here(?: is|['’]s) [^:]{0,60}caption[^:]{0,60}) ?(?:[:：] ?|$)",
    re.IGNORECASE,
)
_QUOTES = ('""', "''", "“”", "‘’", "„“", "«»", "「」", "**", "``")
_APOSTROPHE = re.compile(r"(?<=\w)['’](?=\w)")
_REFUSAL = re.compile(
    r"(?:(?:I['’]m |I am )?sorry|I apologi[sz]e|unfortunately)[,.!]? (?:but )?I\b|as an AI[, ]"
    r"|I(?: can['’]?t| cannot| can not| won['’]t| will not| do not| don['’]t"
    r"|(?:['’]m| am) (?:unable|not able) to) "
    r"(?:help|assist|identify|provide|write|caption|describe|comply|create|generate|fulfil|do th|see|view)",
    re.IGNORECASE,
)


def clean_reply(reply: str) -> str:
    """One line, without reasoning, a preamble, a label, enclosing quotes or closing remarks. May be empty."""
    answer = _THOUGHT_START.split(_THOUGHT_END.split(reply)[-1])[0]
    lines = [_BULLET.sub("", one_paragraph(line)) for line in _MARKUP.sub("", answer).splitlines()]
    labelled = next((number for number, line in enumerate(lines) if _LABEL.match(line)), 0)
    paragraph: list[str] = []
    for line in lines[labelled:]:
        if paragraph and (not line or _LABEL.match(line)):
            break
        is_preamble = not paragraph and line.endswith(":")
        if not is_preamble and (text := _unwrapped(line)):
            paragraph.append(text)
    return _unwrapped(" ".join(paragraph))


def is_refusal(caption: str) -> bool:
    """By its opening, and only in English."""
    return bool(_REFUSAL.match(caption))


def _unwrapped(text: str) -> str:
    while (inner := _unquoted(_LABEL.sub("", text)).strip()) != text:
        text = inner
    return text


def _unquoted(text: str) -> str:
    """Leaves a caption that only begins and ends with quotations, as in `"Rent" star at "Cats"`."""
    if len(text) < 2 or (pair := text[0] + text[-1]) not in _QUOTES:
        return text
    inner = _APOSTROPHE.sub("x", text[1:-1])
    first = next((place for place, mark in enumerate(inner) if mark in pair), None)
    closes_early = first and inner[first] == pair[1] and inner[first - 1] not in " ("
    return text if closes_early else text[1:-1]
