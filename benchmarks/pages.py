"""The time to read saved pages: python -m benchmarks.pages PAGE..."""

import sys
import time
from pathlib import Path

from tell.ingest import read_page


def seconds(page: bytes) -> float:
    start = time.process_time()
    read_page(page)
    return time.process_time() - start


if __name__ == "__main__":
    if not (times := [seconds(Path(name).read_bytes()) for name in sys.argv[1:]]):
        sys.exit(__doc__)
    print(f"{len(times)} saved pages: {sum(times) / len(times):.3f} s each, and at most {max(times):.3f} s")
