"""How the time to read a page grows with its size: python benchmarks/pages.py [SAVED_PAGE...]"""

import sys
import time
from pathlib import Path

from tell.ingest.pages import read_page

PARAGRAPH = "<p>Some words make a sentence here, and then it ends.</p>"
REPEATED = {
    "paragraphs": PARAGRAPH,
    "figures": '<figure><img src="/#.jpg"><figcaption>Caption # of many.</figcaption></figure>',
    "loose captions": f'<img src="/#.jpg"><p class="caption">Caption # of many.</p>{PARAGRAPH}',
    "nested": "<div>" * 5 + PARAGRAPH + "</div>" * 5,
}


def seconds(page: str | bytes) -> float:
    start = time.process_time()
    read_page(page)
    return time.process_time() - start


def synthetic(part: str, times: int) -> str:
    parts = "".join(part.replace("#", str(number)) for number in range(times))
    return f"<article><h1>A headline</h1>{PARAGRAPH}{parts}</article>"


if __name__ == "__main__":
    for name, part in REPEATED.items():
        few, many = (seconds(synthetic(part, times)) for times in (1_000, 10_000))
        print(f"{name}: {few:.2f} s of CPU for 1,000, {many:.2f} s for 10,000")
    if saved := [seconds(Path(name).read_bytes()) for name in sys.argv[1:]]:
        print(
            f"{len(saved)} saved pages: {sum(saved) / len(saved):.3f} s each, and at most {max(saved):.3f} s"
        )
