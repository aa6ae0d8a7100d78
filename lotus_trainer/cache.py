"""The user's private cache: image features, a judge's scores, and the demo benchmark with its vanilla model."""

import os
import shutil
from pathlib import Path
from typing import Literal, get_args

from platformdirs import user_cache_path

Section = Literal["features", "judge", "demo"]


def cache_root() -> Path:
    return Path(os.environ.get("LOTUS_CACHE") or user_cache_path("lotus-trainer"))


def cache_folder(section: Section) -> Path:
    folder = cache_root() / section
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def cache_show() -> dict[Path, int]:
    """The bytes held in each of the cache's folders."""
    folders = (cache_root() / section for section in get_args(Section))
    return {folder: sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) for folder in folders}


def cache_clear() -> dict[Path, int]:
    """Delete the cache's folders, and nothing else under its root. Returns the bytes that each held."""
    held = cache_show()
    for folder in filter(Path.exists, held):
        shutil.rmtree(folder)
    return held
