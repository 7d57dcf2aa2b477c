"""Tells a caption's words from its credit."""

import re

_AGENCY = re.compile(
    r"\b(AP|AFP|EPA|EFE|AAP|PA|UPI|ANSA|PTI|ANI|SWNS|TNS|NTB|KEYSTONE|dpa|ZUMA|Zuma|SIPA|Sipa|REX|Rex Features"
    r"|(?i:Reuters|Getty|Associated Press|Agence France-Presse|Canadian Press|Shutterstock|Alamy|iStock\w*"
    r"|Bloomberg|Xinhua|Anadolu|Unsplash|Pixabay|Pexels|Flickr|Wikimedia|WireImage|FilmMagic|Imago|Corbis"
    r"|picture[- ]alliance|Adobe Stock|Handout|Supplied|Submitted|Provided|Contributed|Courtesy|Staff"
    r"|USA Today|Creative Commons|CC[- ]BY|Public Domain|Screenshot|for The))\b"
)
_MEDIUM = (
    r"(?:(?:file|staff|pool|stock|featured?|header|lead|cover) )?"
    r"(?:photo[- ]illustration|photo(?:graph)?s?|photography|images?|pictures?|pics?|illustrations?|graphic"
    r"|screenshot|fotos?|fotografía|bild|imagen)"
)
_LABEL = (
    rf"(?:(?:{_MEDIUM} )?(?:credits?|crédits?(?: photo)?|créditos?|copyright|source|quelle) ?(?::|\.\.\.|…)"
    rf"|{_MEDIUM} (?:credits?\b|copyright\b|source,)|(?:{_MEDIUM}|file|photographer) ?:"
    rf"|{_MEDIUM} (?:by\b:?|/)|(?:copyright ?)?©)"
)
_LEADING_LABEL = re.compile(rf"(?:(?:{_LABEL}|credit\b|by\b|{_MEDIUM}/) ?)+", re.I)
_CUE = re.compile(rf"(?<!\w)(?:{_LABEL}|(?:{_MEDIUM} )?courtesy\b|{_MEDIUM} (?:via\b|provided\b))|©", re.I)
_CAPTION_LABEL = re.compile(
    r"(?:(?:image |photo )?\d{1,3} ?(?:of|/) ?\d{1,3}(?: ?[:|] ?| (?=(?-i:[A-Z])))"
    r"|(?:image|photo) caption\b[,:]? ?|(?:caption|photo|image) ?: ?|enlarge ?/ ?|[▲►▶|] ?)+",
    re.I,
)
_NOTICE = re.compile(
    r"(?<=\S) (?:THIS (?:IMAGE|PICTURE) (?:HAS BEEN|WAS)|ATTENTION EDITORS|MANDATORY CREDIT(?!:)|NO RESALES?"
    r"|EDITORIAL USE ONLY|TPX IMAGES|(?:Purchase|Acquire) Licensing Rights|All [Rr]ights [Rr]eserved\.?$).*"
)
_STOP = re.compile(r"(?:[.!?…][\"'”’)]* |[。！？]|(?<=[a-z]{2})\.(?=[A-Z]))")
_ABBREVIATION = re.compile(
    r"(?<![\w.])([A-Z]|Mrs?|Ms|Dr|St|Mt|Ft|Gov|Sen|Rep|Gen|Lt|Col|Sgt|Rev|Prof|vs?)\. $"
)
_SEPARATOR = re.compile(r" ?\| ?| [-–—/•·] ")
_JOINING_WORD = re.compile(
    r"for|via|and|of|the|by|from|de|del|la|le|da|van|von|der|al|el|bin|du|y|left|right|dpa|picture|alliance"
    r"|photos?|images?|file|pool|courtesy|staff|handout|supplied|provided|submitted|under|licen[sc]ed?"
)
_NOT_A_CREDIT = re.compile(
    r"([LRC]|[DRI]-.*|[LR] ?(-|to) ?[LR]|(?i:left|right|cent(er|re)|top|bottom|above))$"
)
_EDGES = " |/-–—•·,;"
_LONGEST_CREDIT = 160


def split_credit(text: str) -> tuple[str, str | None]:
    """The caption without its credit or labels, and the credit. Either may be all of the text."""
    credits = []
    # Some systems add a second credit after the agency's own.
    while len(credits) < 3 and (place := _credit_start(text)) is not None:
        credits.append(bare_credit(text[place:]))
        text = text[:place].rstrip(_EDGES)
    label = _CAPTION_LABEL.match(text)
    return text[label.end() if label else 0 :], next(filter(None, reversed(credits)), None)


def bare_credit(text: str) -> str:
    """Without its brackets, label and rights notice."""
    text = _NOTICE.sub("", text).strip(_EDGES)
    for _ in range(2):
        if _bracket_start(text) == 0:
            text = text.rstrip(".")[1:-1].strip()
        if label := _LEADING_LABEL.match(text):
            text = text[label.end() :].strip(_EDGES)
    return text


def is_names(text: str) -> bool:
    """Whether it reads as people and organisations, and not as a statement."""
    words = re.findall(r"[^\s/,;:()\[\]|]+", text)
    if not words or len(text) > _LONGEST_CREDIT or re.search(r"[a-z]{4}[.!?] \w|[!?”\"]$", text):
        return False
    common = [
        each for each in words if each.isalpha() and each.islower() and not _JOINING_WORD.fullmatch(each)
    ]
    has_case = text.lower() != text.upper()
    return len(common) <= (len(words) > 1 and "/" in text) and (has_case or len(text) < 15)


def is_credit(text: str) -> bool:
    """Whether it is a credit by its own words, wherever it stands."""
    text = _NOTICE.sub("", text)
    if not is_names(bare_credit(text)):
        return False
    if _CUE.match(text.lstrip("([")):
        return True
    slashed = re.search(r"[^\W\d]{2}\.? ?/ ?[^\W\d]", text) and len(re.split(r"[ /]+", text)) > 2
    if slashed and not text.endswith("."):
        return True
    # "Reuters" is a credit, but "Reuters Editor Ann Lee" and "The Getty Center" are captions.
    others = _AGENCY.sub(
        "", re.sub(r"(?i)\b(file|photos?|images?|the|news|media|wire|stock|commons)\b", "", text)
    )
    joined = re.search(r"[/,|] ?\w|\b(via|for)\b| - ", text) and not re.search(r", PA\b", text)
    return bool(_AGENCY.search(text)) and (bool(joined) or not any(map(str.isalpha, others)))


def _credit_start(whole: str) -> int | None:
    text = _NOTICE.sub("", whole)
    earliest = max(len(text) - _LONGEST_CREDIT, 0)
    bracket = _bracket_start(text)
    stops = [
        stop.end()
        for stop in _STOP.finditer(text, earliest)
        if not _ABBREVIATION.search(text[max(stop.end() - 8, 0) : stop.end()])
    ]
    for cue in _CUE.finditer(text, earliest):
        if (bracket is None or cue.start() < bracket) and _opens_credit(text, cue, stops):
            before = text[: cue.start()].rstrip()
            joined = [
                stop for stop in stops if stop < cue.start() and is_credit(text[stop : cue.start()].strip())
            ]
            return joined[-1] if joined else len(before) - before.endswith(("(", "["))
    if bracket is not None:
        inside = text[bracket:].rstrip(".")[1:-1].strip()
        stands_apart = bracket == 0 or text[:bracket].rstrip(" \"'”’").endswith((".", "!", "?"))
        is_labelled = _CUE.match(inside) and bare_credit(inside)
        is_named = is_names(inside) and not _NOT_A_CREDIT.match(inside) and any(map(str.isalpha, inside))
        has_agency = is_named and _AGENCY.search(inside) and inside != "PA"
        if is_labelled or has_agency or (is_named and (stands_apart or is_credit(inside))):
            return bracket
    separators = [each.end() for each in _SEPARATOR.finditer(text, earliest)]
    for place in [*stops, 0, *separators]:
        rest = text[place:]
        after_bar = text[:place].rstrip().endswith("|") and is_names(rest)
        if after_bar or is_credit(rest):
            return place
    return None


def _opens_credit(text: str, cue: re.Match[str], stops: list[int]) -> bool:
    before, rest = text[: cue.start()].rstrip(), text[cue.end() :].strip()
    if not before:  # "Photo: Crowds leave the ground" labels a caption
        is_certain = re.search("credit|©|copyright|source", cue[0], re.I) and len(rest.split()) < 8
        return bool(is_certain) or is_names(rest) or len(rest.split()) == 1
    if cue.start() in stops or before[-1] in "|([–—-/" or "©" in cue[0]:
        is_certain = not cue[0][-1].isalpha() and len(rest.split()) <= 12
        return is_certain or is_names(rest) or (len(rest.split()) <= 4 and not rest.endswith("."))
    return cue[0][0].isupper() and is_names(rest) and not re.search(r"\b(an?|the|A|The|AP|of)$", before)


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
