"""The cleaning of captions, which is the same for every source.

A caption is what a publisher prints. Markup, credits, agencies' notes to editors and placeholders are not.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from tell.common.files import letters
from tell.data.article import Article, Paragraph, Photo
from tell.ingest.credits import bare_credit, split_credit
from tell.text.words import one_paragraph

INLINE_TAGS = r"a|abbr|b|big|cite|code|del|em|font|i|ins|mark|q|s|small|span|strong|sub|sup|time|u"
BLOCK_TAGS = r"p|div|br|hr|img|figure|figcaption|h[1-6]|[uo]l|li|blockquote|section|table|t[rdh]|center"

_TAG = re.compile(
    rf"</?(?:(?P<inline>{INLINE_TAGS})|{BLOCK_TAGS})(?:\s[^<>]*)?/?>|<!--[^<>]*-->|\[/?caption\b[^\[\]]*\]",
    re.I,
)
_NOT_A_CAPTION = re.compile(
    "|".join(
        [
            # Fields that nobody filled in
            r"(?:(?:photo |image )?(?:caption|cutline|description)\W{1,3})?"
            r"(?:(?:tk\W?)+|tb[acd]|x{3,}|to ?do|to (?:come|follow)|placeholder)(?: ?caption)?",
            r"(?:no |user |needs? |(?:enter|add|insert|type|write) (?:a |your |the )?)?(?:photo |image )?"
            r"(?:caption|cutline|description|title|comments?)(?: text)?"
            r"(?: (?:goes )?here| available| needed| pending)?",
            r"(?:my beautiful )?(?:picture|image|photo|camera)(?:[-_]?\d+)?|default|untitled(?:[- ]\d+)?",
            r"screenshot|unknown|none|null|nan|undefined|n/a|lorem ipsum\b.*|.*\btktk.*",
            # File names
            r"dcim[\\/].*|(?:img|imgp|dsc[fn]?|gopr|dji|pxl)[ _-]?\d{3}[\w.-]*",
            r"\S+\.(?:jpe?g|png|tiff?|webp|heic|cr[23]|nef|arw|dng)",
            # Cameras and programs, whose words a publishing system copies from the file
            r"(?:[\w&.-]+ ){0,2}digital (?:still )?(?:camera|image|photo)(?: \w*\d\w*)?",
            r"(?:sony )?dsc|samsung(?: csc| camera pictures)?|exif_jpeg_\w+",
            r"(?:created|made|processed|edited|optimi[sz]ed|scanned|converted) (?:with|by|using) "
            r"(?:the |adobe )?"
            r"(?:gimp|vsco|snapseed|acdsee|picasa|photoshop|jpegmini|camscanner|imagemagick|lightroom).*",
        ]
    ),
    re.I,
)
_LONGEST_PLACEHOLDER = 2000

# What agencies and desks write for editors, and no page shows.
_TO_EDITORS = (
    r"(?:(?i:editor['’]?s?['’]? notes?\b|notes? to (?:editors?|eds?|users?|desk|subs?)\b|eds?\.? notes?\b"
    r"|attention editors)|EDS\b|EDITORS:|SUBS:)"
)
_RESTRICTION = (
    r"(?:(?:RESTRICTED TO |FOR )?EDITORIAL USE|NO (?:SALES|RESALES?|ARCHIVES?|ARCHIVING|USE|COMMERCIAL)"
    r"|NOT FOR (?:SALE|USE|PUBLICATION)|DO NOT (?:USE|PUBLISH)|EMBARGOED|TPX IMAGES|MANDATORY CREDIT(?!:)"
    r"|(?:[A-Z]{2,}[ /,]{1,2}){1,3}OUT(?=$|[,;)*]| [A-Z]{2,} OUT))"
)
_SLUG = (
    r"(?:TOPSHOTS?|FILES?|FILE PHOTO|ARCHIVO?|HANDOUT|EXCLUSIVE|BESTPIX|GRAPHIC CONTENT|ALTERNATI?V?E CROP"
    r"|(?:CORRECT(?:S|ION|ING)|ADD(?:S|ITION)|RETRANSMI\w+|REFILE|ADVANCE FOR|HOLD FOR|UPDATES|TO GO WITH"
    rf"|{_RESTRICTION})\b[^a-z]{{0,150}}?)"
)
_LEADING_NOTE = re.compile(
    rf"{_SLUG}(?: ?[-–—]{{1,2}} | ?(?:[–—]|--) ?| ?-(?=[A-Z][a-z ])|: | / )"
    rf"|\({_SLUG}\) |epa(?:select epa)?\d{{6,}} "
    rf"|{_RESTRICTION}[^a-z]{{0,100}} (?=[A-Z][a-z]|A [a-z])"
    rf"|{_TO_EDITORS}.{{0,150}}?(?: / | - |\. (?=[A-Z]))"
    r"|[^a-z:]{2,60} [-–] (?i:[a-z]{3,9}\.? \d\d?)(?:, \d{4})? ?: "  # LEEDS, ENGLAND - JUNE 01:
    r"|[A-Z][\w .]{2,30}, [A-Z][\w .]{1,30} [-–] [A-Z][A-Za-z]{2,8}\.? \d\d?(?:, \d{4})?: "
    r"|\(\d{6}\) -- .{0,60}?\(Xinhua\) -- "
)
_INNER_NOTE = re.compile(
    rf" ?[(\[] ?(?:{_TO_EDITORS}|{_RESTRICTION}|(?i:cq)\b|(?:CHECK|TK)\b)[^()\[\]]*[)\]]"
    r"| ?\*{2,3} ?(?!Local Caption)[^*a-z]{3,200}\*{2,3}"
    r"| (?:PRESS ASSOCIATION|PA) Photo\.| (?:Picture|Issue) date: [^.]{0,40}\.| See PA story [^.]{0,60}\."
)
_TRAILING_NOTE = re.compile(
    rf"(?:(?<=[.)”\"])|(?=[^a-z]{{0,300}}$)) [-/–— ]{{0,4}}(?:{_TO_EDITORS}|{_RESTRICTION})"
    r".*?(?= \((?:AP )?Photo\b| (?:Photo credit|Credit:)|$)"
    r"| \*{3} ?Local Caption.*"
)
_REUTERS_CODES = re.compile(r"(\bREUTERS/[^()]{1,200}?) (?:\([A-Z]{2}|- R[A-Z\d]{7}).*")
_CREDIT_INSTRUCTION = re.compile(r"(?:photo )?credit (?:should|must) read:?|mandatory credit:", re.I)
_LEADING_CREDIT = re.compile(r"Credit: Photo by ([^()]{1,100}) \(\d+\w*\) ")
_SECOND_CREDIT = re.compile(r" \((?:Photo by|Credit:).*")
_LAST_PART = re.compile(r"(?<=\S) (?:\(([^()]+)\)|(?<=\. )([^.][^./]{0,100}(?:/[^.]+)?))$")
_MOST_LAYERS = 10
_LONGEST_REPAIRED = 5000  # of a line at once, since ftfy takes quadratic time on "&amp;amp;amp;"


class Wording(NamedTuple):
    caption: str | None = None
    credit: str | None = None


def clean_caption(text: str | None, makers: Sequence[str] = ()) -> Wording:
    """The caption as it would be printed, and its credit. Cleaning the result again changes nothing.

    `makers` are the photo's creator and agency, if known: such a name at the end is a credit.
    """
    caption, credit = text or "", None
    for _ in range(_MOST_LAYERS):  # a note may hide a credit, and a credit another note
        shorter, found = _split(_without_notes(plain_text(caption)), makers)
        credit = found or credit
        if shorter == caption:
            break
        caption = shorter
    return Wording(None if is_placeholder(caption) else caption, credit)


def is_placeholder(text: str) -> bool:
    """Whether it only fills the field, as "CAPTION TK" (to come), a file's name or a camera's name do."""
    bare = text[:_LONGEST_PLACEHOLDER].strip(" .:*-_[]()<>{}")
    return not any(map(str.isalnum, text)) or bool(_NOT_A_CAPTION.fullmatch(bare))


def clean_photo(photo: Photo) -> Photo:
    """A credit that the source gave apart wins over one cut from the caption."""
    given = bare_credit(plain_text(photo.credit or ""))
    caption, credit = clean_caption(photo.caption, [given])
    return replace(photo, caption=caption, credit=given or credit)


def clean_article(article: Article) -> Article:
    """With clean captions, and no copy of one among its paragraphs."""
    body = [clean_photo(item) if isinstance(item, Photo) else item for item in article.body]
    return without_captions_in_text(replace(article, body=body))


def without_captions_in_text(article: Article, others: Iterable[str] = ()) -> Article:
    """Drops each paragraph that is one of the article's captions, or one of `others`.

    Text that was copied from a page has its captions in it, which would give a model the answer.
    """
    written = [*(photo.caption for _, photo in article.photos()), *others]
    captions = {letters(each) for each in written if each} - {""}
    if not captions:
        return article
    keywords = [_longest_words(each) for each in written if each]

    def is_copy(text: str) -> bool:
        # Comparing is slow, so it is kept for paragraphs that have a caption's keywords near their start.
        start = text[:400].casefold()
        if not any(all(map(start.__contains__, words)) for words in keywords):
            return False
        return letters(text) in captions or letters(clean_caption(text).caption or "") in captions

    body = [item for item in article.body if not (isinstance(item, Paragraph) and is_copy(item.text))]
    return replace(article, body=body)


def _longest_words(caption: str) -> list[str]:
    """A few from its start."""
    return sorted(re.findall(r"[^\W_]+", caption[:80].casefold()), key=len)[-3:]


def plain_text(markup: str) -> str:
    """A short value, such as a title, on one line and without HTML's tags and entities."""
    return one_paragraph(_TAG.sub(lambda tag: "" if tag["inline"] else " ", repaired(markup)))


def repaired(text: str) -> str:
    """Undoes entities and double encoding, as in "caf&eacute;" and "cafÃ©"."""
    if text.isascii() and "&" not in text:
        return text
    import ftfy

    return ftfy.fix_text(
        text,
        unescape_html=True,
        uncurl_quotes=False,
        fix_latin_ligatures=False,
        fix_character_width=False,
        normalization=None,
        max_decode_length=_LONGEST_REPAIRED,
    )


def _without_notes(text: str) -> str:
    text = _INNER_NOTE.sub("", _REUTERS_CODES.sub(r"\1", text)).strip()
    if note := _LEADING_NOTE.match(text):
        text = text[note.end() :]
    return _CREDIT_INSTRUCTION.sub("Credit:", _TRAILING_NOTE.sub("", text))


def _split(text: str, makers: Sequence[str]) -> tuple[str, str | None]:
    if first := _LEADING_CREDIT.match(text):
        return text[first.end() :], first[1]
    caption, credit = split_credit(text)
    if credit is None and (last := _LAST_PART.search(caption)):
        names = {letters(each) for each in (last[1] or last[2]).split("/")} | {letters(last[0])}
        if (names - {""}) & set(map(letters, makers)):
            return caption[: last.start()], last[1] or last[2]
    return caption, credit and bare_credit(_SECOND_CREDIT.sub("", credit))
