"""Tables for the terminal. Every cell is plain text, never markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def printable(text: object) -> str:
    """Model output without the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() or c in "\n\t" or (c.isspace() and c > "\x9f") else "\ufffd" for c in str(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], lines: bool = False) -> None:
    table = Table(box=box.HORIZONTALS if lines else box.SIMPLE_HEAD, show_lines=lines, pad_edge=False)
    for title in header:
        table.add_column(Text(title), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console().print(table)
