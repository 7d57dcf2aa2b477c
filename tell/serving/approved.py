"""Makes one file of the captions that an editor has approved: captioned photos, a sheet, or a corpus.

It also says how an upload is saved, shown and placed, so that a download agrees with what the editor saw.
"""

import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile, mkdtemp
from typing import IO

from starlette.datastructures import UploadFile
from starlette.responses import Response, StreamingResponse

from tell.api.embedding import CaptionedCopies
from tell.api.results import csv_line
from tell.common.errors import DataError, TellError
from tell.common.exiftool import require_exiftool
from tell.common.files import well_formed
from tell.data import Article, Photo
from tell.data.images import load_image
from tell.ingest import add_articles
from tell.ingest.captions import clean_caption
from tell.ingest.photos.metadata import Metadata, read_metadata
from tell.ingest.stories import read_story, with_photos
from tell.serving.guard import Refusal
from tell.serving.schemas import ApprovedPhoto, ApprovedStory, DownloadRequest

_NOT_IN_A_NAME = re.compile(r'[\x00-\x1f<>:"|?*]')  # Windows could not unpack such a name
_LONGEST_NAME = 200  # bytes, which leaves room for a sidecar's and a temporary file's endings
_CHUNK = 2**20


def make_download(fields: DownloadRequest) -> Response:
    """Makes one file of approved captions. Nothing of it stays on the server once it is sent.

    A photo that cannot be written is left out. The header `Photos-Left-Out` counts those, and
    `left-out.txt` in the zip gives the reasons. The request fails only if all of them are left out.
    """
    if fields.format == "sheet":
        content = _sheet(fields.stories).encode("utf-8-sig")  # Excel needs the mark to read UTF-8
        return Response(content, headers=_headers("captions.csv", 0), media_type="text/csv")
    with TemporaryDirectory(prefix="tell-") as scratch, ExitStack() as on_failure:
        uploads, folder = _Uploads(Path(scratch), fields.file), Path(scratch, fields.format)
        (_write_photos if fields.format == "photos" else _write_corpus)(fields.stories, uploads, folder)
        if len(uploads.left_out) == sum(len(story.photos) for story in fields.stories):
            raise Refusal(422, uploads.left_out[0])
        stream = on_failure.enter_context(TemporaryFile())
        with zipfile.ZipFile(stream, "w") as archive:  # not compressed, since photos already are
            for path in sorted(folder.rglob("*")):
                archive.write(path, path.relative_to(folder))
            if uploads.left_out:
                archive.writestr("left-out.txt", "\n".join([*uploads.left_out, ""]))
        on_failure.pop_all()
    headers = _headers(f"{fields.format}.zip", len(uploads.left_out)) | {"Content-Length": str(stream.tell())}
    return StreamingResponse(_chunks(stream), headers=headers, media_type="application/zip")


def file_name(given: str) -> str:
    """A name that a client gave, as one that leads nowhere but into the folder where it is put."""
    name = _NOT_IN_A_NAME.sub("_", re.split(r"[/\\]", well_formed(given))[-1])
    return name.encode()[-_LONGEST_NAME:].decode(errors="ignore").strip(". ") or "photo"


@contextmanager
def saved_photo(scratch: Path, name: str, files: Sequence[UploadFile]) -> Iterator[Path]:
    """Saves `files`, a photo and then its sidecars and raw twin, side by side in a new folder of `scratch`.

    A DataError in the block loses the folder's name, which is the server's own business.
    """
    path = Path(mkdtemp(dir=scratch), file_name(name))
    companions = {path.with_name(file_name(each.filename or f"{path.stem}.xmp")): each for each in files[1:]}
    for target, upload in (companions | {path: files[0]}).items():
        upload.file.seek(0)
        target.write_bytes(upload.file.read())
    try:
        yield path
    except DataError as error:
        raise type(error)(str(error).replace(f"{path.parent}{os.sep}", "")) from None


def numbered_places(story: Article, last: int) -> tuple[Article, list[int]]:
    """Places for a story's photos up to the number `last`, the same however few of them are sent."""
    return with_photos(story, [Photo()] * max(last, len(story.photos())))


def persons_caption(metadata: Metadata) -> str | None:
    """All that a new caption would replace: each different text, with its credit and notes, on a line."""
    texts = metadata.all_captions if metadata.is_protected else ()
    whole = [text for text in texts if not any(text != other and text in other for other in texts)]
    return "\n".join(dict.fromkeys(whole)) or None


class _Uploads:
    """The files of a request, and the reason for each photo that is left out of the download."""

    def __init__(self, scratch: Path, files: Sequence[UploadFile]) -> None:
        self._scratch, self._files = scratch, files
        self.left_out: list[str] = []

    @contextmanager
    def saved(self, photo: ApprovedPhoto) -> Iterator[Path]:
        """A DataError in the block leaves out this photo alone."""
        name = file_name(photo.name)
        if not photo.files or not all(index in range(len(self._files)) for index in photo.files):
            raise Refusal(422, f"`files` of {name} must be indices into `file`, from 0.")
        try:
            with saved_photo(self._scratch, name, [self._files[index] for index in photo.files]) as path:
                yield path
        except DataError as error:
            self.left_out.append(f"{name}: {str(error).removeprefix(f'{name}: ').rstrip('.')}.")


def _write_photos(stories: Sequence[ApprovedStory], uploads: _Uploads, folder: Path) -> None:
    try:
        require_exiftool()
    except TellError as error:
        raise Refusal(501, f"On this server: {error}") from None
    # No upload lies under the root that is given, so each copy goes to the top of the folder.
    with CaptionedCopies(folder, folder) as copies:
        for photo in (photo for story in stories for photo in story.photos):
            with uploads.saved(photo) as path:
                _write_copy(copies, photo, path)


def _write_copy(copies: CaptionedCopies, photo: ApprovedPhoto, path: Path) -> None:
    """Of what people have put in the file, it replaces only what the editor has seen."""
    metadata, names = read_metadata(path), photo.hints().names
    existing = persons_caption(metadata)
    is_kept = existing is not None and photo.caption.split() == existing.split()
    if metadata.is_protected and not existing:
        raise DataError(f"it may have a person's caption: {', and '.join(metadata.problems)}")
    if existing and not is_kept and photo.replaces != existing:
        raise DataError(f"it has a person's caption, which was not shown as the one to replace: {existing}")
    # A whole team's names are too many for hints, so the editor has not seen them.
    were_shown = metadata.hints.names or not metadata.people
    are_corrected = "names" in photo.model_fields_set and names != metadata.hints.names
    copies.write(
        path,
        None if is_kept else photo.caption,
        photo.alt_text,
        ours=not photo.edited,
        replace=not is_kept,
        replace_alt_text=photo.replaces_alt_text == metadata.alt_text,
        people=names if were_shown and are_corrected else None,
    )


def _write_corpus(stories: Sequence[ApprovedStory], uploads: _Uploads, folder: Path) -> None:
    articles = []
    for story in stories:
        numbers = [photo.number or number for number, photo in enumerate(story.photos, 1)]
        placed, positions = numbered_places(read_story(story.article or "", story.title), max(numbers))
        approved: dict[int, list[Photo]] = {}
        for number, photo in zip(numbers, story.photos, strict=True):
            with uploads.saved(photo) as path:
                load_image(path)
                caption, credit = clean_caption(photo.caption)
                if not caption:
                    raise DataError("its caption is only a placeholder or a credit")
                kept = Photo(path, caption, photo.id, credit=credit)
                approved.setdefault(positions[number - 1], []).append(kept)
        body = [
            each
            for position, item in enumerate(placed.body)
            for each in (approved.get(position, ()) if isinstance(item, Photo) else [item])
        ]
        # They began as a model's captions, so scoring a model against them would flatter it.
        articles.append(Article(body, placed.title, story.id, story.url, story.published, split="train"))
    if with_captions := [article for article in articles if article.photos()]:
        # Always one name, since `tell ingest` takes corrections only from a folder that it has read before.
        summary = add_articles(with_captions, folder / "approved")
        for reason, count in summary["rejected_by_reason"].items():
            uploads.left_out += [f"A photo was rejected ({reason}), and rejected.jsonl names it."] * count


def _sheet(stories: Sequence[ApprovedStory]) -> str:
    lines = ["image,caption,alt_text,names,place,date,headline"]
    for story in stories:
        for photo in story.photos:
            hints = ("; ".join(photo.hints().names), photo.place, photo.date)
            lines.append(csv_line((photo.name, photo.caption, photo.alt_text, *hints, story.title)))
    return "\n".join([*lines, ""])


def _headers(name: str, left_out: int) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"', "Photos-Left-Out": str(left_out)}


def _chunks(stream: IO[bytes]) -> Iterator[bytes]:
    with stream:
        stream.seek(0)
        while chunk := stream.read(_CHUNK):
            yield chunk
