"""The cleaning of captions, which is the same for every source.

A caption is what a publisher prints. Markup, credits, agencies' notes to editors and placeholders are not.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from tell.common.files import letters
from tell.data.article import Article, Paragraph, Photo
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
            r"(?:[\w&.-]+ ){0,2}digital[ _-]?(?:(?:still|video)[ _-]?)?(?:cam(?:era|corder)?|image|photo)"
            r"(?: \w*\d\w*)?",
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

# Credits, which say who took or owns the photo.
_LONGEST_CREDIT = 160
_AGENCY = re.compile(
    r"AP|AFP|EPA|EFE|AAP|PA|UPI|ANSA|PTI|ANI|SWNS|TNS|NTB|CNS|(?i:Reuters|Getty|Associated Press|dpa|Zuma"
    r"|Agence France-Presse|Canadian Press|Shutterstock|Alamy|iStock\w*|Bloomberg|Xinhua|Anadolu|Yonhap|Kyodo"
    r"|Keystone|Sipa|Rex Features|Unsplash|Pixabay|Pexels|Flickr|Wikimedia|WireImage|FilmMagic|Imago|Corbis"
    r"|picture[- ]alliance|Adobe|Handout|Supplied|Submitted|Provided|Contributed|Courtesy|Staff|USA Today"
    r"|Creative|CC[- ]BY.*|Public Domain|Screenshot|EPA-EFE|PA Wire|Instagram|Facebook|Twitter|YouTube)"
)
_FILLER = re.compile(
    r"\b(file|photos?|images?|the|news|media|wire|stock|commons|agency|sports|network|photographer)\b", re.I
)
_MEDIUM = (
    r"(?:(?:file|staff|pool|stock|featured?|header|lead|cover|(?-i:[A-Z]{2,3}(?= PHOTO:))) )?"
    r"(?:photo[- ]illustration|photo(?:graph)?s?|photography|images?|pictures?|pics?|illustrations?|graphic"
    r"|screenshot|composite|fotos?|fotografía|bild|imagen)"
)
_LABEL = (
    rf"(?:(?:{_MEDIUM} )?(?:credits?|crédits?(?: photo)?|créditos?|copyright|source|quelle) ?(?::|\.\.\.|…)"
    rf"|{_MEDIUM} (?:credits?\b|copyright\b|source,)|(?:{_MEDIUM}|file|photographer) ?:"
    rf"|{_MEDIUM} (?:by\b:?|/)|(?:copyright ?)?©)"
)
_LEADING_LABEL = re.compile(rf"(?:(?:{_LABEL}|credit\b|by\b|{_MEDIUM}/) ?)+", re.I)
_CUE = re.compile(
    rf"(?<![\w/])(?:{_LABEL}|(?:{_MEDIUM} )?courtesy\b(?: of\b)?|{_MEDIUM} (?:via|provided)\b"
    r"|(?-i:REUTERS|AP Photo|AFP PHOTO) ?/)|©",
    re.I,
)
_CAPTION_LABEL = re.compile(
    r"(?:(?:image|photo) \d{1,3} of \d{1,3}\b:? ?|\d{1,3} of \d{1,3} ?[:|] ?"
    r"|(?:image|photo) caption\b[,:]? ?|(?:caption|photo|image) ?: ?|enlarge ?/ ?|[▲►▶|] ?)+",
    re.I,
)
_NOTICE = re.compile(
    r"(?<=\S) (?:THIS (?:IMAGE|PICTURE) (?:HAS BEEN|WAS)|ATTENTION EDITORS|MANDATORY CREDIT(?!:)|NO RESALES?"
    r"|EDITORIAL USE ONLY|TPX IMAGES|(?:Purchase|Acquire) Licensing Rights|All [Rr]ights [Rr]eserved\.?$).*"
)
_STOP = re.compile(r"[.!?…][\"'”’)]* |[。！？]|(?<=[a-z]{2})\.(?=[A-Z])")
_ABBREVIATION = re.compile(r"(?<![\w.])([A-Z]|Mrs?|Ms|Dr|St|Mt|Ft|Gov|Sen|Rep|Gen|Lt|Col|Sgt|Rev|vs?)\. $")
_ENDS_WITH_A_DATE = re.compile(r"\b(\w{3,6}day|\d{4}|last (night|week|month|year))\. $")
_SEPARATOR = re.compile(r" ?\| ?| [-–—/•·] ")
_NAME_AND_SLASH = re.compile(r"\b[a-z]{3,} (?=[A-Z]\w+ [A-Z][\w-]+/)")
_JOINING_WORD = re.compile(
    r"for|via|and|of|the|by|from|on|de|del|la|le|da|van|von|der|al|el|bin|du|y|left|right|dpa|picture|alliance"
    r"|photos?|images?|file|pool|courtesy|staff|handout|supplied|provided|submitted|under|licen[sc]ed?"
)
_NOT_A_CREDIT = re.compile(
    r"([LRC]|[DRI]-.*|[LR] ?(-|to) ?[LR]|(?i:(from )?(left|right|cent(er|re)|top|bottom|above)\b.*))$"
)
_EDGES = " |/-–—•·,;"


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


def split_credit(text: str) -> tuple[str, str | None]:
    """The caption without its credit or labels, and the credit. Either may be all of the text."""
    credits: list[str] = []
    # Some systems add a second credit after the agency's own.
    while len(credits) < 3 and (place := _credit_start(text)) is not None:
        credits.insert(0, bare_credit(text[place:]))
        text = text[:place].rstrip(_EDGES)
    if (first := re.match(r"\(([^()]{1,100})\) ", text)) and (is_credit(first[1]) or " | " in first[1]):
        credits.append(bare_credit(first[1]))
        text = text[first.end() :]
    label = _CAPTION_LABEL.match(text)
    return text[label.end() if label else 0 :], next(filter(None, credits), None)


def bare_credit(text: str) -> str:
    """Without its brackets, label and rights notice."""
    text = _NOTICE.sub("", text).strip(_EDGES)
    for _ in range(2):
        if _bracket_start(text) == 0:
            text = text.removesuffix(".")[1:-1].strip()
        if label := _LEADING_LABEL.match(text):
            text = text[label.end() :].strip(_EDGES)
    return text[:-1] if re.search(r"\b(?!Inc|Ltd|Corp|Bros)(\w{3,}|AP|PA)\.$", text) else text


def is_names(text: str) -> bool:
    """Whether it reads as people and organisations, and not as a statement."""
    if not 0 < len(text) <= _LONGEST_CREDIT or re.search(r"[a-z]{4}[.!?] \w|[.!?][”\"]|[!?”\"]$", text):
        return False
    before, _, after = text.partition("/")
    has_case = text.lower() != text.upper()
    return not _common_words(before) and _common_words(after) <= 1 and (has_case or len(text) < 15)


def is_credit(text: str) -> bool:
    """Whether it is a credit by its own words, wherever it stands."""
    text = _NOTICE.sub("", text)
    if not is_names(bare_credit(text)):
        return False
    if _CUE.match(text.lstrip("([")):
        return True
    first = text.partition("/")[0]
    is_slashed = re.search(r"[^\W\d]{2}\.? ?/ ?[^\W\d]", text) and len(re.split(r"[ /]+", text)) > 2
    if is_slashed and len(first.split()) <= 5 and " of " not in first and not text.endswith("."):
        return True
    # "Ann Lee, Reuters" is a credit, but "Reuters Editor Ann Lee" and "The Getty Center" are captions.
    parts = re.split(r"[/|:()\[\]—]|,(?! PA\b)|\bvia\b|\bfor\b| - ", text.removesuffix("."))
    is_agency = (_AGENCY.fullmatch(" ".join(_FILLER.sub("", part).split())) for part in parts)
    return any(is_agency) or bool(re.search(r"^\w+ News: |^(\S+ ){2,3}for The ", text))


def _common_words(text: str) -> int:
    words = re.findall(r"[^\s/,;:()\[\]|]+", text.removesuffix("."))
    return sum(word.isalpha() and word.islower() and not _JOINING_WORD.fullmatch(word) for word in words)


def _credit_start(whole: str) -> int | None:
    text = _NOTICE.sub("", whole)
    earliest = max(len(text) - _LONGEST_CREDIT, 0)
    dots = [stop.end() for stop in _STOP.finditer(text, earliest)]
    stops = [place for place in dots if not _ABBREVIATION.search(text[max(place - 8, 0) : place])]
    bracket = _bracket_start(text)
    if bracket is not None and _is_bracketed_credit(text, bracket):
        return bracket
    for cue in _CUE.finditer(text, earliest):
        if (bracket is None or cue.start() < bracket) and _opens_credit(text, cue, stops):
            before = text[: cue.start()].rstrip()
            named = [stop for stop in stops if is_credit(before[stop:])]
            return named[-1] if named else len(before) - before.endswith(("(", "["))
    for place in stops:
        if is_credit(text[place:]) or _is_signature(text[:place], text[place:]):
            return place
    if is_credit(text) and not re.match(r"(\S+ ){5,}[|–—-] ", text):
        return 0
    for separator in _SEPARATOR.finditer(text, earliest):
        rest = text[separator.end() :]
        if is_credit(rest) or ("|" in separator[0] and is_names(rest)):
            return separator.end()
    unmarked = [*dots, *(each.end() for each in _NAME_AND_SLASH.finditer(text, earliest))]
    return next((place for place in unmarked if has_agency(text[place:]) and is_credit(text[place:])), None)


def has_agency(text: str) -> bool:
    """Whether an agency follows a slash, as in "Ann Lee/Reuters"."""
    return any(_AGENCY.fullmatch(_FILLER.sub("", part).strip()) for part in text.split("/")[1:])


def _is_bracketed_credit(text: str, start: int) -> bool:
    inside = text[start:].removesuffix(".")[1:-1].strip()
    if _CUE.match(inside) and bare_credit(inside):
        return True
    if _NOT_A_CREDIT.match(inside) or not any(map(str.isalpha, inside)):
        return False
    before = text[:start].rstrip(" \"'”’")
    follows_sentence = before.endswith((".", "!", "?")) and not inside.endswith(".")
    # The agency's own credit may come first.
    follows_credit = before.endswith(")") and _CUE.search(before[_bracket_start(before) or 0 :])
    return is_credit(inside) or (is_names(inside) and bool(follows_sentence or follows_credit or not before))


def _is_signature(caption: str, rest: str) -> bool:
    """A name after a full sentence, with no stop of its own."""
    if re.fullmatch(r"([A-Z][\w.]* ){1,4}(photo|image) (by|courtesy) .{,80}|File [Pp]hoto\.?", rest):
        return True
    is_dashed, rest = rest[:1] in "/-–—", rest.lstrip(_EDGES)
    if len(caption.split()) < 4 or not is_names(rest) or rest.endswith(".") or _NOT_A_CREDIT.match(rest):
        return False
    if caption.startswith(("“", '"')) and caption.rstrip().endswith(("”", '"')) and "/" not in rest:
        return False  # who said it
    if is_dashed or re.search(r"[^\W\d] ?[/|] ?[^\W\d]|\w \w+ for [A-Z]|\w (?i:photo)$", rest):
        return True
    # After a label such as "Man of the match.", a name is the photo's subject. After a full news sentence,
    # which says when, it is the photographer's.
    is_name = re.fullmatch(r"[^\W\d][\w.'’-]*( [^\W\d][\w.'’-]*){0,2}", rest)
    return bool(is_name and len(caption.split()) > 6 and _ENDS_WITH_A_DATE.search(caption[-20:]))


def _opens_credit(text: str, cue: re.Match[str], stops: list[int]) -> bool:
    before, rest = text[: cue.start()].rstrip(), text[cue.end() :].strip()
    words = len(rest.split())
    if not before:  # "Photo: Crowds leave the ground" labels a caption
        is_certain = re.search("credit|©|copyright|source|courtesy of", cue[0], re.I) and words < 8
        return bool(is_certain) or is_names(rest) or words <= 1
    if before[-1] in "([" and re.search(r"[)\]] \w+ \w+ [a-z]", rest):
        return False
    if cue.start() in stops or before[-1] in "|([–—-/" or "©" in cue[0]:
        is_certain = not cue[0].lower().endswith("courtesy") and words <= 12
        return is_certain or is_names(rest) or (words <= 4 and not rest.endswith("."))
    is_mentioned = re.search(r"\b(an?|the|A|The|AP|of)$", before[-5:])
    return cue[0][0].isupper() and is_names(rest) and not is_mentioned


def _bracket_start(text: str) -> int | None:
    """Where the bracket opens that ends the text."""
    text = text.removesuffix(".")
    if not text.endswith((")", "]", "）")):
        return None
    depth = 0
    for place in range(len(text) - 1, max(len(text) - 2 * _LONGEST_CREDIT, 0) - 1, -1):
        depth += (text[place] in ")]）") - (text[place] in "([（")
        if depth == 0:
            return place
    return None
