"""A picture as its file's bytes, and the variations that augmentation derives from it."""

import hashlib
import random
import struct
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from lotus_trainer.data.alterations import ALTERATIONS
from lotus_trainer.data.augmentation import another_shot, reframed
from lotus_trainer.data.spool import spooled
from lotus_trainer.errors import LotusError

MAX_PIXELS, MAX_BYTES = 80_000_000, 300_000_000
# No family's tower looks closer by default, but Qwen2-VL, which would make 16,000 tokens of a phone's photo.
MAX_SIDE = 2048
# Pillow hands some others to external programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF")
# As MLLMU-Bench opens a file: at its own size, with no regard to its EXIF orientation or its transparency.
AS_STORED = "as-stored"
# The variation that training never makes.
HELD_OUT = -1


@dataclass(frozen=True)
class Picture:
    """Two pictures are equal when their bytes and variation are. Variation 0 is the file itself."""

    digest: str
    read: Callable[[], bytes] = field(compare=False, repr=False)
    origin: str = field(compare=False, repr=False)
    variation: int = 0
    # One of `ALTERATIONS`, or `AS_STORED`.
    alteration: str = ""

    @classmethod
    def from_bytes(cls, data: bytes, origin: str) -> "Picture":
        _check_size(len(data), origin)
        return cls(hashlib.sha256(data).hexdigest(), partial(bytes, data), origin)

    @classmethod
    def from_file(cls, path: Path, origin: str = "") -> "Picture":
        """Its bytes stay on the disk."""
        origin = origin or str(path)
        digest = hashlib.sha256(_file_bytes(path, origin)).hexdigest()
        return cls(digest, partial(_unchanged, path, origin, digest), origin)

    @property
    def data(self) -> bytes:
        return self.read()

    @property
    def original(self) -> "Picture":
        return replace(self, variation=0)

    @property
    def suffix(self) -> str:
        return str(Image.open(BytesIO(self.data), formats=_FORMATS).format).lower()

    def unloaded(self) -> "Picture":
        """An equal picture that holds no bytes, and cannot be opened."""
        return replace(self, read=bytes)

    def on_disk(self) -> "Picture":
        """An equal picture whose bytes are out of memory."""
        return replace(self, read=spooled(self.data))

    def open(self) -> Image.Image:
        """The upright RGB image."""
        file = BytesIO(self.data)
        try:
            image: Image.Image = Image.open(file, formats=_FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if self.alteration == AS_STORED:
                return image.convert("RGB")
            if image.mode in ("I", "F"):
                raise LotusError(f"{self.origin}: the image has 32-bit values of no known range. Save it as PNG.")
            image = _upright(image)
        except Image.DecompressionBombError:
            raise LotusError(f"{self.origin}: the image is over {MAX_PIXELS:,} pixels. Scale it down.") from None
        except UnidentifiedImageError:
            raise LotusError(
                f"{self.origin}: the image is broken, or none of {', '.join(_FORMATS)}. Save it as PNG or JPEG."
            ) from None
        except (OSError, SyntaxError, ValueError, LookupError, RuntimeError, TypeError, struct.error):
            raise LotusError(f"{self.origin}: the image is broken. Replace it with a whole PNG or JPEG.") from None
        if self.variation == HELD_OUT:
            image = reframed(image)
        elif self.variation:
            image = another_shot(image, random.Random(f"{self.digest}{self.variation}"))
        return ALTERATIONS[self.alteration](image) if self.alteration else image


def _upright(image: Image.Image) -> Image.Image:
    if (scale := MAX_SIDE / max(image.size)) < 1:
        # A JPEG then decodes at a half or a quarter of its size.
        image.draft(None, (max(1, round(scale * image.width)), max(1, round(scale * image.height))))
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I;16"):
        # Pillow's own conversion clips 16-bit values, which leaves a white image.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    image = image if image.mode == mode else image.convert(mode)
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    if mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image.convert("RGB")


def _check_size(size: int, origin: str) -> None:
    if size > MAX_BYTES:
        raise LotusError(f"{origin}: the image is over {MAX_BYTES // 10**6} MB. Save it smaller.")


def _file_bytes(path: Path, origin: str) -> bytes:
    try:
        if not path.is_file():
            raise LotusError(f"{origin}: no such image file. Check the path.")
        _check_size(path.stat().st_size, origin)
        return path.read_bytes()
    except OSError as error:
        raise LotusError(f"{origin}: the image cannot be read ({error.strerror}). Check the path.") from None


def _unchanged(path: Path, origin: str, digest: str) -> bytes:
    if hashlib.sha256(data := _file_bytes(path, origin)).hexdigest() != digest:
        raise LotusError(f"{origin}: the image changed while it was in use. Run the command again.")
    return data
