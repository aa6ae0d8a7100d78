"""A picture as its file's bytes, and the variations that augmentation derives from it."""

import hashlib
import random
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from lotus_trainer.data.alterations import ALTERATIONS
from lotus_trainer.data.augmentation import another_shot
from lotus_trainer.errors import LotusError

MAX_PIXELS = 80_000_000
# As MLLMU-Bench opens a file: with no regard to its EXIF orientation or its transparency.
AS_STORED = "as-stored"


@dataclass(frozen=True)
class Picture:
    """Two pictures are equal when their bytes and variation are. Variation 0 is the file itself."""

    digest: str
    data: bytes = field(compare=False, repr=False)
    origin: str = field(compare=False, repr=False)
    variation: int = 0
    # One of `ALTERATIONS`, or `AS_STORED`.
    alteration: str = ""

    @classmethod
    def from_bytes(cls, data: bytes, origin: str) -> "Picture":
        return cls(hashlib.sha256(data).hexdigest(), data, origin)

    @classmethod
    def from_file(cls, path: Path) -> "Picture":
        if not path.is_file():
            raise LotusError(f"{path}: no such image file. Check the path.")
        return cls.from_bytes(path.read_bytes(), str(path))

    @property
    def original(self) -> "Picture":
        return replace(self, variation=0)

    @property
    def suffix(self) -> str:
        return str(Image.open(BytesIO(self.data)).format).lower()

    def unloaded(self) -> "Picture":
        """An equal picture that holds no bytes, and cannot be opened."""
        return replace(self, data=b"")

    def open(self) -> Image.Image:
        """The upright RGB image."""
        try:
            image = Image.open(BytesIO(self.data))
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if self.alteration == AS_STORED:
                return image.convert("RGB")
            upright = _on_white(ImageOps.exif_transpose(image))
        except Image.DecompressionBombError:
            raise LotusError(f"{self.origin}: the image is over {MAX_PIXELS:,} pixels. Scale it down.") from None
        except (OSError, SyntaxError, ValueError):
            raise LotusError(f"{self.origin}: the image is broken. Replace it with a whole PNG or JPEG.") from None
        if self.alteration:
            return ALTERATIONS[self.alteration](upright)
        return another_shot(upright, random.Random(f"{self.digest}{self.variation}")) if self.variation else upright


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):
        # Pillow's own conversion clips 16-bit values, which leaves a white image.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
