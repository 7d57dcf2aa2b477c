"""The captioner that asks a model behind an OpenAI-compatible server, and the cleaning of its replies."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from PIL import Image

from tell.common.errors import ConfigurationError, DataError
from tell.config.schema import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from tell.data import Example, ImageFile
from tell.data.hints import Review
from tell.data.prompt import Prompt, labelled
from tell.models.captioner import Caption, Captioner
from tell.models.chat_server import ChatServer, Reply
from tell.text.words import one_paragraph

_JPEG_QUALITY = 90
_PHOTOS_A_THREAD = 4  # in a batch, so that few threads idle while its last reply comes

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


@Captioner.register("chat")
class ChatCaptioner(Captioner):
    """Asks a server for each caption. Its address is no key, so that no config can choose where photos go.

    Args:
        prompt: What it is asked.
        name: The model, as its server calls it. `chat:NAME` sets this.
        attempts: The most captions to ask for, while each has an unsupported name or lacks a hint.
        temperature: 0 takes the likeliest words.
        max_tokens: The longest reply, with any reasoning.
        image_size: A larger photo is scaled down until this is its longer side.
        concurrency: The most requests at once.
        retries: Of a request that timed out, or found the server busy or failing.
        timeout: In seconds, for each try.
        cache: Whether replies are kept, and used again for the same request.
        extra_body: Further fields of each request, such as `reasoning_effort`.
    """

    supplied_arguments = ("base_url",)
    default_sections = {"window": {"type": "nearby"}, "prompt": {}}  # noqa: RUF012
    reads_hints = True

    def __init__(
        self,
        prompt: Prompt,
        name: str = "",
        attempts: PositiveInt = 3,
        temperature: NonNegativeFloat = 0.0,
        max_tokens: PositiveInt = 1000,
        image_size: PositiveInt = 768,
        concurrency: PositiveInt = 4,
        retries: NonNegativeInt = 3,
        timeout: PositiveFloat = 300.0,
        cache: bool = True,
        extra_body: Mapping[str, Any] | None = None,
        base_url: str | None = None,
    ) -> None:
        if not name.strip():
            raise ConfigurationError("chat needs the model's name on its server. Write chat:NAME.")
        self.prompt, self.name, self.attempts, self.image_size = prompt, name, attempts, image_size
        # Stated, since each server has other defaults. One candidate is the default of all.
        self._fields = {"temperature": temperature, "max_tokens": max_tokens, **(extra_body or {})}
        self._server = ChatServer(base_url, name, concurrency, retries, timeout, cache)
        self.token_usage, self.photos_at_once = self._server.usage, concurrency * _PHOTOS_A_THREAD

    def caption(self, examples: Sequence[Example]) -> list[Caption]:
        found: list[list[str]] = [[] for _ in examples]
        errors: dict[int, str] = {}
        questions = {row: self._question(example) for row, example in enumerate(examples)}
        for _ in range(self.attempts):
            asked, questions = questions, {}
            requests = [partial(self._request, text, examples[row].image) for row, text in asked.items()]
            for row, reply in zip(asked, self._server.ask_all(requests), strict=True):
                try:
                    text = _caption_in(reply)
                except DataError as error:
                    errors[row] = str(error)
                    continue
                if text in found[row]:  # asking once more would only repeat the request
                    continue
                found[row].append(text)
                example = examples[row]
                review = self.reviewer.review(text, example.article, example.hints)
                if any(review.penalty) and not example.alt_text:  # which may quote a sign in the photo
                    questions[row] = f"{self._question(example)}\n{_correction(text, review)}"
            if not questions:
                break
        captions = []
        for row, example in enumerate(examples):
            texts = self.reviewer.ranked(found[row], example.article, example.hints)
            captions.append(Caption(texts[0], tuple(texts[1:])) if texts else Caption("", error=errors[row]))
        return captions

    def signature_fields(self) -> dict[str, str]:
        decoding = f"chat,temperature={self._fields['temperature']},attempts={self.attempts}"
        return {
            "decoding": decoding,
            "prompted_model": f"chat:{self.name}",
            "prompt_digest": self.prompt.digest(),
        }

    def resume_key(self) -> Any:
        return self._server.address

    def _question(self, example: Example) -> str:
        label = "The article does not mention these people, so give them no part in its events"
        return f"{self.prompt.text(example)}\n{labelled(label, '; '.join(example.strangers()))}".rstrip()

    def _request(self, text: str, image: ImageFile) -> dict[str, Any]:
        """The photo comes last, since Ollama drops the first parts of a prompt that is too long."""
        photo = {"type": "image_url", "image_url": {"url": _data_url(image, self.image_size)}}
        return self._fields | {
            "messages": [{"role": "user", "content": [{"type": "text", "text": text}, photo]}]
        }


def _correction(caption: str, review: Review) -> str:
    """Follows the prompt when a caption is asked for again."""
    lines = [
        labelled("An earlier caption was", caption),
        labelled("Leave out these names, which the article lacks", "; ".join(review.unsupported)),
        labelled("Include these, word for word", "; ".join(review.missing.listed())),
        "Name the people in the order of the editor's notes." if review.missing.names else "",
        "Write it again, and reply with the caption alone.",
    ]
    return "\n".join(filter(None, lines))


def _data_url(file: ImageFile, longest: int) -> str:
    """Only the pixels: `load` turns the photo upright, and drops its metadata."""
    image, buffer = file.load(), io.BytesIO()
    image.thumbnail((longest, longest), Image.Resampling.LANCZOS)
    image.save(buffer, "JPEG", quality=_JPEG_QUALITY)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _caption_in(reply: Reply | DataError) -> str:
    if isinstance(reply, DataError):
        raise reply
    text = clean_reply(reply.text)
    if reply.finish_reason == "length":
        raise DataError("""the reply was cut off. Allow a longer one, as with -o '{"max_tokens": 4000}'""")
    if reply.message.refusal or reply.finish_reason == "content_filter" or is_refusal(text):
        said = reply.message.refusal or text or "content filter"
        raise DataError(f"the model refused ({said:.200}). Try another model, or write this one yourself")
    if not text:
        raise DataError("the reply has no caption in it. Try again, or try another model")
    return text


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
