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
    VARIANT = auto()
    """For some screen sizes only."""
    BODY = auto()
    STANDFIRST = auto()
    HEADLINE = auto()
    DATE = auto()


_WORDS = {
    Role.CAPTION: r"\w*captions?|captiontext|cutline|legende?|leyenda|didascalia|bildunterschrift|bildtext"
    r"|(image|img|photo|pic|picture|media|figure) ?(desc|description|cap|cptn|legend)|pie ?(de )?foto",
    Role.CREDIT: r"(photo|image|img|media)?credits?(?! cards?)|creditos?|copyright|photographer",
    Role.SOURCE: r"attribution|source|byline|author|owner|provider|agency|courtesy|rights|cred",
    Role.FRAME: r"images?|img|photos?|foto|pictures?|pic|figure|media|slide|thumb|thumbinner",
    Role.PLAYER: r"videos?|youtube|vimeo|brightcove|jw|vjs|play (button|icon|btn)"
    r"|(?<!audio )\w*player(?! (photo|image|headshot|card|name))",
    Role.FOREIGN: r"related(?! (media|image|photo)$)\w*|recirc\w*|recommend\w*|promos?|promotion"
    r"|teasers?(?! content)|tease|trending|popular|audio|podcast|cloned|slide duplicate|columnist"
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
    Role.VARIANT: r"mobile|desktop|tablet|(hidden|visible|hide|show) (xs|sm|md|lg|for)|d (\w\w )?none",
    Role.STANDFIRST: r"sub ?(head|heading|title|hed)|description|chapo|strap(line)?|blurb",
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
    "time": Role.DATE | Role.FURNITURE,
    "nav": Role.FOREIGN,
    "footer": Role.FOREIGN,
    **dict.fromkeys(("aside", "address", "dialog", "form", "label"), Role.FURNITURE),
    **dict.fromkeys(("video", "iframe"), Role.PLAYER),
}
NAMING_ATTRIBUTES = ("class", "id", "itemprop", "role", "data-testid", "data-component", "data-qa", "slot")
# "has-video" and "layout-with-sidebar" tell of a neighbour, and "tag-video" of the story's subject.
_STATE = re.compile(r"\b(has|hasnt|with|without|no|non|not|and)\b.*|^(tag|category|format|topic) .*")
_WORD = re.compile(r"[A-Z]?[a-z][a-z0-9]*|[A-Z]+(?![a-z])")
_HASH = re.compile(r"(?=[a-z]+[A-Z][a-z]*[A-Z])[a-zA-Z]{5,7}")
_UNSEEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)


def role_of(tag: str, attributes: Mapping[str, str]) -> Role:
    role = _TAGS.get(tag, Role.NONE)
    if not attributes and "-" not in tag:
        return role
    names = [name for key in NAMING_ATTRIBUTES for name in attributes.get(key, "").split()]
    if sum(len(name) <= 2 for name in names) > 2:  # generated in order: "ab", "ac", "ad"
        names = [name for name in names if len(name) > 2]
    for name in [*names, tag] if "-" in tag else names:
        role |= _role_of_name(name[:100])
    hidden_at_every_width = "hidden" in names and not any(":" in name for name in names)
    if hidden_at_every_width or "hidden" in attributes or _UNSEEN_STYLE.search(attributes.get("style", "")):
        role |= Role.HIDDEN
    if attributes.get("role") == "tooltip":
        role |= Role.HIDDEN | Role.FOREIGN
    is_play_button = attributes.get("aria-label", "").lower() in ("play", "play video")
    if is_play_button or "VideoObject" in attributes.get("itemtype", ""):
        role |= Role.PLAYER
    return role


@lru_cache(maxsize=8192)
def _role_of_name(name: str) -> Role:
    if ":" in name or "[" in name:  # a utility class, which names a style
        return Role.VARIANT if name.endswith((":hidden", ":block")) else Role.NONE
    if _HASH.fullmatch(name):
        return Role.NONE
    words = " ".join(_STATE.sub("", " ".join(_WORD.findall(part)).lower()) for part in name.split("__"))
    return Role(sum(role for role, pattern in _PATTERNS.items() if pattern.search(words)))
