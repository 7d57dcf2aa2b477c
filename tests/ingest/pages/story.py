"""One invented story, to be set in many kinds of markup."""

from string import Template

from tell.data.article import Paragraph

WORDS = {
    "title": "River Town Counts the Cost of a Second Flood",
    "dek": "Residents say that the new wall was finished too late, and want to know why.",
    "p1": "ALDERTON — The river rose through the night on Monday, and by dawn it had covered the square.",
    "p2": "“We had only just finished the repairs,” said Mara Lindqvist, who runs the bakery.",
    "p3": "Engineers from the county will inspect the wall this week, and a report is due in May.",
    "p4": "The council meets on Thursday to decide whether the spring fair can go ahead as planned.",
    "sub": "What comes next",
    "cap1": "Mara Lindqvist outside her bakery in Alderton on Tuesday.",
    "cap2": "Volunteers filled sandbags near the old bridge",
    "cap3": "The square in 1962, after the last great flood.",
    "by1": "Ines Okafor/Getty Images",
    "by2": "Tom Reyes/AP",
    "by3": "Alderton Museum",
    "img1": "https://img.example.com/2024/alderton-photo1.jpg",
    "img2": "https://img.example.com/2024/alderton-photo2.jpg",
    "img3": "https://img.example.com/2024/alderton-photo3.jpg",
    "other": "https://img.example.com/2024/something-else.jpg",
    "blank": "data:image/gif;base64,R0lGODlhAQABAAAAACw=",
    "tease": "Ferry fares will rise again in the autumn, operator says",
    "blurb": "The company blames the price of fuel, and says that season tickets will not be affected.",
}
PAGE = """<!doctype html><html lang="en"><head><title>$title | The Courier</title>{head}</head><body>
<div><a href="/"><img src="/masthead.png" alt="The Courier"></a>
<ul><li><a href="/news">News</a><li><a href="/sport">Sport</a></ul></div>
{body}
<div><h2>Elsewhere</h2><div><a href="/ferry"><img src="$other"></a>
<h3><a href="/ferry">$tease</a></h3><p>$blurb</p></div></div>
<div><p>The Courier is published by Courier Newspapers Ltd, and is bound by the editors' code.</p></div>
</body></html>"""
TEXT = "<p>$p1</p><p>$p2</p><p>$p3</p><p>$p4</p>"


def page(body, head=""):
    """`body` among a masthead, another story and a footer, none of which is named as such."""
    return Template(PAGE.format(body=body, head=head)).safe_substitute(WORDS)


def story(inside="", head=""):
    return page(f"<article><h1>$title</h1>{inside}{TEXT}</article>", head)


def figure(image='<img src="$img1">', caption="$cap1"):
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"


def outline(article):
    """The body in the names of WORDS, such as "img1+cap1+by1 p1 p2". Other text stands as it is."""
    names = {text: name for name, text in WORDS.items()}

    def parts(item):
        if isinstance(item, Paragraph):
            return [item.text]
        return filter(None, [item.url.partition("?")[0], item.caption, item.credit])

    return " ".join("+".join(names.get(part, repr(part)) for part in parts(item)) for item in article.body)
