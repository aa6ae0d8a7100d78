"""Drawn portraits. A look stays the same from view to view; pose, expression and background do not."""

import random
from dataclasses import dataclass
from io import BytesIO

from PIL import Image, ImageDraw

HAIR_COLORS = {
    "black": "#18161a", "brown": "#6b3f1d", "blond": "#ecc94b", "red": "#c2330f", "gray": "#9b9ba1",
    "blue": "#2457d6", "green": "#1f9a48", "pink": "#f472b6",
}  # fmt: skip
SHIRT_COLORS = {
    "red": "#d42525", "blue": "#1f4fd1", "green": "#1b8f3c", "yellow": "#f5d416", "purple": "#7a2bb8",
    "orange": "#f57c14", "black": "#1a1a1a", "pink": "#f77fbe",
}  # fmt: skip
BACKGROUND_COLORS = {"white": "#fbfbfb", "blue": "#bfdcf7", "green": "#c5ebc4", "yellow": "#faf2b4"}
HAIR_STYLES = ("short", "long", "curly", "bun", "spiky", "bob", "pigtails")
SKIN_TONES = ("#fbdcc4", "#efbf98", "#d39b6c", "#a86f45", "#7b4c2e")

SIZE = 384
_CANVAS = 768
_INK = "#2a2024"


@dataclass(frozen=True)
class Look:
    hair: str
    shirt: str
    style: str
    skin: str
    glasses: bool
    beard: bool


def draw_portrait(look: Look, background: str, rng: random.Random) -> bytes:
    # The figure extends past the frame, so that no turn or shift uncovers its edge.
    figure = Image.new("RGB", (_CANVAS, _CANVAS + 200), BACKGROUND_COLORS[background])
    pen = ImageDraw.Draw(figure)
    _draw_back_hair(pen, look)
    pen.rounded_rectangle((134, 560, 634, 1200), 150, SHIRT_COLORS[look.shirt])
    pen.rounded_rectangle((334, 470, 434, 610), 48, look.skin)
    _draw_face(pen, look, rng)
    _draw_front_hair(pen, look)
    turned = figure.rotate(
        rng.uniform(-10, 10),
        Image.Resampling.BICUBIC,
        center=(384, 400),
        translate=(rng.randint(-40, 40), rng.randint(-20, 20)),
        fillcolor=BACKGROUND_COLORS[background],
    )
    margin = rng.randint(0, 36)
    return as_png(turned.crop((margin, margin, _CANVAS - margin, _CANVAS - margin)))


def as_png(image: Image.Image) -> bytes:
    buffer = BytesIO()
    image.resize((SIZE, SIZE), Image.Resampling.LANCZOS).save(buffer, "PNG")
    return buffer.getvalue()


def _draw_back_hair(pen: ImageDraw.ImageDraw, look: Look) -> None:
    color = HAIR_COLORS[look.hair]
    pen.ellipse((228, 138, 540, 420), color)
    if look.style in ("long", "bob"):
        pen.rounded_rectangle((206, 140, 562, 660 if look.style == "long" else 490), 140, color)
    elif look.style == "curly":
        for centre in ((232, 330), (228, 245), (275, 170), (345, 132), (423, 132), (493, 170), (540, 245), (536, 330)):
            pen.circle(centre, 58, color)
    elif look.style == "bun":
        pen.circle((384, 112), 62, color)
    elif look.style == "spiky":
        for x in range(244, 500, 56):
            pen.polygon([(x - 8, 230), (x + 28 + (x - 356) // 4, 74 + abs(x - 356) // 3), (x + 64, 230)], color)
    elif look.style == "pigtails":
        for x in (196, 572):
            pen.ellipse((x - 46, 230, x + 46, 470), color)


def _draw_front_hair(pen: ImageDraw.ImageDraw, look: Look) -> None:
    pen.chord((240, 150, 528, 380), 180, 360, HAIR_COLORS[look.hair])


def _draw_face(pen: ImageDraw.ImageDraw, look: Look, rng: random.Random) -> None:
    pen.ellipse((248, 180, 520, 530), look.skin)
    if look.beard:
        pen.chord((248, 190, 520, 548), 14, 166, HAIR_COLORS[look.hair])
    gaze = rng.randint(-9, 9)
    for x in (328, 440):
        pen.ellipse((x - 26, 312, x + 26, 346), "white")
        pen.circle((x + gaze, 329), 12, _INK)
        pen.line((x - 26, 286, x + 26, 286), _INK, 7)
        if look.glasses:
            pen.circle((x, 329), 46, outline=_INK, width=9)
    if look.glasses:
        pen.line((370, 325, 398, 325), _INK, 9)
    pen.line([(384, 350), (370, 396), (392, 398)], _INK, 5)
    smile = rng.randint(10, 34)
    pen.chord((338, 446 - smile, 430, 446 + smile), 0, 180, "white", "#a3323a", 7)
