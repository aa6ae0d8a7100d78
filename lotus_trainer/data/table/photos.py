"""The picture that a table's image cell stands for."""

import re
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any

from lotus_trainer.data.pictures import Picture
from lotus_trainer.errors import LotusError
from lotus_trainer.grouping import grouped


class Photos:
    """Each file is read once, however many rows name it."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._known = folder, dict[str, Picture]()
        self._listing = cache(lambda folder: grouped(folder.iterdir(), lambda path: _folded(path.name)))

    def of(self, cell: Any, where: str) -> Picture | None:
        """A path, an image's bytes, or `datasets`' pair of the two."""
        if isinstance(cell, dict):
            cell = cell.get("bytes") or cell.get("path")
        if isinstance(cell, bytes) and cell:
            return Picture.from_bytes(cell, where).on_disk()
        if not cell or cell != cell or not (text := str(cell).strip()):
            return None
        if text not in self._known:
            if re.match(r"\w{2,}://", text):
                raise LotusError(f"{where}: the image is a URL, and none is fetched. Download it, and give its path.")
            path = self._path(text)
            self._known[text] = Picture.from_file(path, f"{where} ({str(path)[:300]})")
        return self._known[text]

    def _path(self, text: str) -> Path:
        """As Windows and macOS find it, where the table may have been written: in any case, and by either slash."""
        found, written = self._folder, Path(text.replace("\\", "/"))
        try:
            for part in (written.expanduser() if text.startswith("~/") else written).parts:
                alike = [] if (found / part).exists() else self._listing(found)[_folded(part)]
                found = alike[0] if len(alike) == 1 else found / part
        except (OSError, ValueError):
            return self._folder / written
        return found


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
