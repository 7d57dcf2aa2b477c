"""The time to caption copies of 100 and of 1,000 synthetic photos, beside one ExifTool call a photo.

    python -m benchmarks.embedding [--json]

CPU seconds count this process and ExifTool. No model runs.
"""

import os
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.measuring import main
from benchmarks.stories import write_photo
from tell.api.embedding import CaptionedCopies
from tell.common.exiftool import require_exiftool

CAPTION = "Zoë Quill opens the new bridge in Leeds on June 1, 2019."
FEW, MANY = 100, 1000


def measure(few: int = FEW, many: int = MANY) -> dict[str, Any]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        (desk := folder / "desk").mkdir()
        sample = write_photo(0, folder)
        photos = [Path(shutil.copy(sample, desk / f"{number}{sample.suffix}")) for number in range(many)]
        small = _seconds(_one_process, photos[:few], folder / "few")
        large = _seconds(_one_process, photos, folder / "many")
        apart = _seconds(_one_call_each, photos[:few], folder / "apart")
        return {
            "photo_bytes": sample.stat().st_size,
            f"{few} photos": small,
            f"{many} photos": large,
            f"{few} photos, one call each": apart,
            "growth": large["cpu_seconds"] / small["cpu_seconds"],
            "speed_up": apart["cpu_seconds"] / small["cpu_seconds"],
        }


def _one_process(photos: list[Path], output: Path) -> None:
    with CaptionedCopies(photos[0].parent, output) as writer:
        for photo in photos:
            writer.write(photo, CAPTION)


def _one_call_each(photos: list[Path], output: Path) -> None:
    tags = [f"-XMP-dc:Description={CAPTION}", f"-IPTC:Caption-Abstract={CAPTION}", "-CodedCharacterSet=UTF8"]
    for photo in photos:
        subprocess.run([require_exiftool(), "-q", *tags, "-o", output / photo.name, photo], check=True)


def _seconds(work: Callable[[list[Path], Path], None], photos: list[Path], output: Path) -> dict[str, float]:
    wall, cpu = time.monotonic(), sum(os.times()[:4])
    work(photos, output)
    return {"cpu_seconds": sum(os.times()[:4]) - cpu, "wall_seconds": time.monotonic() - wall}


if __name__ == "__main__":
    main(measure)
