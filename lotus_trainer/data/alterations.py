"""What the audit does to a picture. Training does none of these."""

from collections.abc import Callable
from io import BytesIO

import numpy as np
from PIL import Image, ImageFilter


def _crop(image: Image.Image) -> Image.Image:
    left, top = image.width // 20, image.height // 20
    return image.crop((left, top, image.width - left, image.height - top))


def _blur(image: Image.Image) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(max(image.size) / 256))


def _noise(image: Image.Image) -> Image.Image:
    pixels = np.asarray(image)
    noisy = pixels + np.random.default_rng(0).normal(0, 0.02 * 255, pixels.shape)
    return Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8))


def _jpeg(image: Image.Image) -> Image.Image:
    image.save(file := BytesIO(), "JPEG", quality=25)
    return Image.open(file).convert("RGB")


ALTERATIONS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "crop": _crop,
    "blur": _blur,
    "noise": _noise,
    "jpeg": _jpeg,
}
