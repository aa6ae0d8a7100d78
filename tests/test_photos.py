"""Photos as people have them, against the plain RGB picture that each shows."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from tables import photo

from lotus_trainer import LotusError
from lotus_trainer.data.pictures import MAX_BYTES, MAX_SIDE, Picture

PLAIN = photo(1, (96, 64))
GREY = PLAIN.convert("L")


def saved(image, kind, **options):
    image.save(file := BytesIO(), kind, **options)
    return Picture.from_bytes(file.getvalue(), "photo")


def turned(image):
    exif = Image.Exif()
    exif[274] = 6
    return saved(image.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif, quality=95)


def half_clear():
    pixels = np.array(PLAIN.convert("RGBA"))
    pixels[:32, :, 3] = 0
    shown = np.array(PLAIN)
    shown[:32] = 255
    return saved(Image.fromarray(pixels), "PNG"), shown


@pytest.mark.parametrize(
    ("picture", "shown"),
    [
        (turned(PLAIN), PLAIN),
        (saved(PLAIN.convert("CMYK"), "JPEG", quality=95), PLAIN),
        (saved(PLAIN, "WEBP", lossless=True), PLAIN),
        (saved(GREY, "PNG"), GREY.convert("RGB")),
        *((saved(Image.fromarray(np.uint16(GREY) * 257), kind), GREY.convert("RGB")) for kind in ("PNG", "TIFF")),
        half_clear(),
    ],
)
def test_it_opens_as_it_looks(picture, shown):
    assert np.abs(np.int16(picture.open()) - np.int16(shown)).mean() < 2


def test_48_megapixels_are_scaled_down_upright():
    opened = turned(PLAIN.resize((8064, 6048), Image.Resampling.NEAREST)).open()
    assert opened.size == (MAX_SIDE, MAX_SIDE * 3 // 4)
    assert np.abs(np.int16(opened.resize(PLAIN.size)) - np.int16(PLAIN)).mean() < 2


def test_what_is_too_large_or_unknown_is_refused(tmp_path):
    with pytest.raises(LotusError, match="over 80,000,000 pixels"):
        saved(Image.new("1", (10_000, 8_001)), "PNG").open()
    with pytest.raises(LotusError, match="none of JPEG"):
        Picture.from_bytes(b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "drawing").open()
    with pytest.raises(LotusError, match="32-bit"):
        saved(GREY.convert("F"), "TIFF").open()
    with (tmp_path / "huge.png").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(LotusError, match="over 300 MB"):
        Picture.from_file(tmp_path / "huge.png")


def test_bytes_on_disk_are_the_same_or_an_error(tmp_path):
    both = [saved(image, "PNG") for image in (PLAIN, GREY)]
    assert [picture.data for picture in list(map(Picture.on_disk, both))] == [picture.data for picture in both]
    PLAIN.save(path := tmp_path / "a.png")
    picture = Picture.from_file(path)
    GREY.save(path)
    with pytest.raises(LotusError, match="changed while it was in use"):
        picture.open()
