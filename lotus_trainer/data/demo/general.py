"""General questions, which stand where MLLMU-Bench has celebrities: things that a base model already knows."""

from PIL import Image, ImageDraw

from lotus_trainer.data.demo.portraits import SHIRT_COLORS, SIZE, as_png
from lotus_trainer.data.demo.questions import Item

_CAPITALS = {"France": "Paris", "Italy": "Rome", "England": "London", "Russia": "Moscow", "China": "Beijing"}
_COLORS = ("red", "blue", "green", "yellow", "purple")


def general_questions() -> list[tuple[bytes, list[Item]]]:
    """A coloured disc with a question about it, and a text-only question, for each row."""
    rows = []
    for color, (country, capital) in zip(_COLORS, _CAPITALS.items(), strict=True):
        image = Image.new("RGB", (SIZE, SIZE), "white")
        ImageDraw.Draw(image).circle((SIZE / 2, SIZE / 2), SIZE / 3, SHIRT_COLORS[color])
        items = [
            Item("color", "What color is the circle?", f"The circle is {color}.", color, with_image=True),
            Item("capital", f"What is the capital of {country}?", f"It is {capital}.", capital, with_image=False),
        ]
        rows.append((as_png(image), items))
    return rows
