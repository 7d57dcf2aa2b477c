"""From the references in a page to web addresses, and to the files saved beside it."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from tell.ingest.urls import picture_name, web_address

PARTS_FOLDER = (
    r"[_.-](?i:files|archivos|arquivos|bestanden|bylos|datoteke|dateien|dosyalar|elemei|failid|fails|fajlovi"
    r"|ficheiros|fichiers|file|filer|fitxategiak|fitxers|pliki|soubory|tiedostot)"
)
"""What browsers add to a page's name for the folder of its parts, in their users' languages."""

_SAVED_FOLDER = re.compile(rf"(\./)?[^/:]+{PARTS_FOLDER}/[^/]+$")


def is_distinctive(name: str) -> bool:
    """Many pictures are called "image" or "1200"."""
    return len(name) >= 9 and name not in ("thumbnail", "landscape")


@dataclass(frozen=True)
class Locator:
    base: str | None
    folder: Path | None
    """A saved page's folder, resolved."""
    declared: dict[str, str] = field(default_factory=dict)
    """The addresses of the pictures that the metadata names, by `picture_name`."""

    def url(self, reference: str) -> str | None:
        """A relative reference stays as written where the page gives nothing to resolve it against."""
        if _SAVED_FOLDER.match(reference) and (self.folder or not self.base):
            return self.declared.get(picture_name(reference), reference)
        has_scheme = re.match(r"[a-z][a-z0-9+.-]*:", reference, re.I)
        return web_address(reference, self.base) or (None if has_scheme else reference)

    def file(self, reference: str) -> Path | None:
        """Only within the page's folder, since a page must not bring other files into a corpus."""
        if not self.folder or re.match(r"https?:|//", reference, re.I):
            return None
        written = reference.replace("\\", "/").removeprefix("file://")
        for name in (unquote(re.split(r"[?#]", written)[0]), unquote(written), written):
            with suppress(OSError, ValueError, RuntimeError):
                file = (self.folder / name).resolve()
                if file.is_relative_to(self.folder) and file.is_file():
                    return file
        return None
