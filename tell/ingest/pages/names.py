"""What publishers call the parts of a page. Names are matched as words, so no site needs a rule."""

import re
from collections.abc import Mapping
from enum import IntFlag, auto
from functools import lru_cache


class Role(IntFlag):
    NONE = 0
    CAPTION = auto()
    CREDIT = auto()
    SOURCE = auto()
    """A credit if it stands with a photo."""
    FRAME = auto()
    """May hold a photo with its caption."""
    PLAYER = auto()
    FOREIGN = auto()
    """Neither its text nor its photos are the article's."""
    FURNITURE = auto()
    """Its text is not the article's, but its photos may be."""
    COMMENTS = auto()
    HIDDEN = auto()
    SPOKEN = auto()
    """For screen readers only."""
    BODY = auto()
    HEADLINE = auto()
    DATE = auto()


_WORDS = {
    Role.CAPTION: r"\w*captions?|captiontext|cutline|legende?|leyenda|didascalia|bildunterschrift|bildtext"
    r"|(image|img|photo|pic|picture|media|figure) ?(desc|description|cap|legend)|pie ?(de )?foto",
    Role.CREDIT: r"(photo|image|img|media)?credits?(?! cards?)|creditos?|copyright|photographer",
    Role.SOURCE: r"attribution|source|byline|author|owner|provider|agency|courtesy|rights|cred",
    Role.FRAME: r"images?|img|photos?|foto|pictures?|pic|figure|media|slide|thumb|thumbinner",
    Role.PLAYER: r"videos?|\w*player|youtube|vimeo|brightcove|jw|vjs|audio|podcast|play (button|icon|btn)",
    Role.FOREIGN: r"related\w*|recirc\w*|recommend\w*|promos?|promotion|teasers?|tease|trending|popular"
    r"|most (read|viewed)|more (stories|news|from|on|articles|coverage)|(read|see) (also|next)|also read"
    r"|(next|prev|previous) (article|story|post)|up next|ads?|advert\w*|dfp|sponsor(ed)?|outbrain|taboola"
    r"|newsletters?|sign ?up|subscribe|sidebar|rail|nav|navbar|navigation|menu|footer|contentinfo"
    r"|authors?|byline|bio|avatar|contributors?|logo|cookies?|consent|complementary|donate|donation"
    r"|rich link|bookmark card|twitter tweet|instagram media|tiktok embed",
    Role.FURNITURE: r"share|sharing|sharedaddy|social|tags|topics|breadcrumbs?|toolbar|tools|meta|metadata"
    r"|timestamp|date|pull ?quote|standfirst|dek|deck|subtitle|sub ?headline|kicker|summary|excerpt"
    r"|key ?points|highlights|disclaimer|disclosure|correction|tagline|trust|pagination|modal|popup|dialog"
    r"|cta|counter|controls?|buttons?|btn|toc|feedback|callout|fact ?box|info ?box|notice",
    Role.COMMENTS: r"comments?|commentlist|disqus|replies|respond",
    Role.SPOKEN: r"sr only|visually ?hidden|screen ?reader\w*|off ?screen|element invisible|show for sr"
    r"|assistive|a11y hidden",
    Role.BODY: r"(article|story|entry|post) ?(body|content|text)",
    Role.HEADLINE: r"headline|title|hed",
    Role.DATE: r"(pub|post)?date|dateline|timestamp|published|posted|time",
}
_PATTERNS = {role: re.compile(rf"\b({words})\b") for role, words in _WORDS.items()}
_TAGS = {
    "figcaption": Role.CAPTION,
    "caption": Role.CAPTION,
    "figure": Role.FRAME,
    "cite": Role.SOURCE,
    "time": Role.DATE,
    "nav": Role.FOREIGN,
    "footer": Role.FOREIGN,
    **dict.fromkeys(("aside", "address", "dialog", "form", "label"), Role.FURNITURE),
    **dict.fromkeys(("video", "audio", "iframe"), Role.PLAYER),
}
_NAMING_ATTRIBUTES = ("class", "id", "itemprop", "role", "data-testid", "data-component", "data-qa", "slot")
# "has-video" and "layout-with-sidebar" tell of a neighbour, and "tag-video" of the story's subject.
_STATE = re.compile(r"\b(has|hasnt|with|without|no|non|not|and)\b.*|^(tag|category|format|topic) .*")
_WORD = re.compile(r"[A-Z]?[a-z][a-z0-9]*|[A-Z]+(?![a-z])")
_UNSEEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)


def role_of(tag: str, attributes: Mapping[str, str]) -> Role:
    role = _TAGS.get(tag, Role.NONE)
    if not attributes and "-" not in tag:
        return role
    names = [name for key in _NAMING_ATTRIBUTES for name in attributes.get(key, "").split()]
    for name in [*names, tag] if "-" in tag else names:
        role |= _role_of_name(name[:100])
    hidden_at_every_width = "hidden" in names and not any(":" in name for name in names)
    if hidden_at_every_width or "hidden" in attributes or _UNSEEN_STYLE.search(attributes.get("style", "")):
        role |= Role.HIDDEN
    if "VideoObject" in attributes.get("itemtype", ""):
        role |= Role.PLAYER
    return role


@lru_cache(maxsize=8192)
def _role_of_name(name: str) -> Role:
    if ":" in name or "[" in name:  # a utility class, which names a style
        return Role.NONE
    words = _STATE.sub("", " ".join(_WORD.findall(name)).lower())
    return Role(sum(role for role, pattern in _PATTERNS.items() if pattern.search(words)))
