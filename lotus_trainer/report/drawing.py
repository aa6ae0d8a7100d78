"""What all figures share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

# Colours that people with any common colour blindness can tell apart (Okabe and Ito).
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
BLUE, ORANGE, GREEN, PINK = PALETTE[:4]
GREY = "#8a8f98"
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}


@dataclass(frozen=True)
class Drawing:
    """`name` is its files' stem."""

    name: str
    title: str
    caption: str
    figure: Figure


def panels(count: int, height: float, across: int = 3) -> tuple[Figure, Sequence[Any]]:
    columns = min(count, across)
    rows = -(-count // columns)
    figure = Figure((max(6.0, 9.6 * columns / across), rows * height + 0.4), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
