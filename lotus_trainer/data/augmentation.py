"""Another plausible shot of the same person."""

from colorsys import hsv_to_rgb
from random import Random

import numpy as np
from PIL import Image, ImageEnhance
from scipy import ndimage

# Pixels within this much of the corner's colour, in every channel, may be backdrop.
_BACKDROP_TOLERANCE = 14


def another_shot(image: Image.Image, rng: Random) -> Image.Image:
    """Before another backdrop, turned, shifted and lit differently."""
    image = _with_other_backdrop(image, rng)
    shift = (round(rng.uniform(-0.07, 0.07) * image.width), round(rng.uniform(-0.05, 0.05) * image.height))
    image = image.rotate(
        rng.uniform(-12, 12), Image.Resampling.BICUBIC, translate=shift, fillcolor=image.getpixel((0, 0))
    )
    return ImageEnhance.Brightness(image).enhance(rng.uniform(0.92, 1.08))


def _with_other_backdrop(image: Image.Image, rng: Random) -> Image.Image:
    """Otherwise a model learns to refuse a person before one backdrop only. A busy one has little to recolour."""
    pixels = np.array(image)
    regions, _ = ndimage.label(np.abs(pixels.astype(np.int16) - pixels[0, 0]).max(-1) < _BACKDROP_TOLERANCE)
    # A region that reaches the middle of the picture has run into the person.
    at_the_edge = {*regions[0], *regions[:, 0], *regions[:, -1]} - {0, regions[image.height // 2, image.width // 2]}
    colour = hsv_to_rgb(rng.random(), rng.uniform(0, 0.4), rng.uniform(0.8, 1))
    pixels[np.isin(regions, list(at_the_edge))] = [round(255 * channel) for channel in colour]
    return Image.fromarray(pixels)


def reframed(image: Image.Image) -> Image.Image:
    """Closer, from one side and with less contrast. Training does none of these, so it can stand for a new photo."""
    corners = np.array([(0.06, 0.03), (0.06, 0.97), (0.95, 0.92), (0.95, 0.07)]) * image.size
    image = image.transform(image.size, Image.Transform.QUAD, corners.flatten().tolist(), Image.Resampling.BICUBIC)
    return ImageEnhance.Contrast(image).enhance(0.9)
