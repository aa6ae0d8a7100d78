"""Tables as Markdown, CSV and LaTeX. Every text stays text in each."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from io import StringIO

from lotus_trainer.report.tables import Cell, Column, Line, Table
from lotus_trainer.report.terminal import printable

MARKS = "Bold is a column's best method, and underlined its runner-up."
ARROWS = {-1: " \N{DOWNWARDS ARROW}", 0: "", 1: " \N{UPWARDS ARROW}"}
_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    # The braces keep two of these from becoming a dash or a guillemet.
    **{character: f"{character}{{}}" for character in "-<>,"},
    "\N{DOWNWARDS ARROW}": r"$\downarrow$",
    "\N{UPWARDS ARROW}": r"$\uparrow$",
}
# What pdfLaTeX can set with no further package, beside accented Latin letters.
_TYPESET = re.compile("[ -~\xa1-\xac\xae-\xff\u0131\u0141\u0142\u0152\u0153\u2013\u2014\u2018\u2019\u201c\u201d\u2026]")


def as_markdown(tables: Sequence[Table], caption: str) -> str:
    blocks = [f"{_markdown(caption)} {MARKS}"]
    for table in tables:
        header = ["Method", *(_markdown(f"{c.group}: {c.title}{ARROWS[c.better]}") for c in table.columns)]
        lines = [[_markdown(line.label), *map(_markdown_cell, _cells(line, table))] for line in table.lines]
        grid = "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *lines))
        blocks += [f"## {_markdown(table.title)}", grid, *map(_markdown, (*table.notes, *_failures(table)))]
    return "\n\n".join(blocks) + "\n"


def as_csv(tables: Sequence[Table]) -> str:
    """A row for each cell, so that the tables share one header."""
    rows: list[list[object]] = [["table", "method", "group", "figure", "value", "low", "high", "place", "failure"]]
    for table in tables:
        for line in table.lines:
            rows += [[table.title, line.label, *[""] * 6, line.failure]] if line.failure else []
            for column, cell in zip(table.columns, line.cells, strict=False):
                numbers = [*(round(number, 6) for number in cell.numbers), "", ""][:3]
                where = [table.title, line.label, column.group, column.title]
                rows += [[*where, *numbers, cell.place or "", ""]] if cell.numbers else []
    return csv_text(rows)


def csv_text(rows: Sequence[Sequence[object]]) -> str:
    """With the byte-order mark by which Excel knows UTF-8. An apostrophe keeps a text from running as a formula."""

    def inert(cell: object) -> object:
        return re.sub(r"^(?=\s*[=+\-@])", "'", printable(cell)) if isinstance(cell, str) else cell

    csv.writer(text := StringIO()).writerows(map(inert, row) for row in rows)
    return f"\ufeff{text.getvalue()}"


def as_latex(tables: Sequence[Table], caption: str) -> str:
    return _document("\n".join(line for table in tables for line in _latex_table(table, caption)))


def latex_answers(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""
    header, *body = (" & ".join(f"{{{_latex(cell)}}}" for cell in row) + r" \\" for row in rows)
    widths = "".join(rf">{{\raggedright\arraybackslash}}p{{{share}\textwidth}}" for share in (0.12, 0.25, 0.15, 0.38))
    start = [rf"\begin{{longtable}}{{{widths}}}", r"\toprule", header, r"\midrule\endhead"]
    return _document("\n".join([*start, *body, r"\bottomrule", r"\end{longtable}"]))


def _document(body: str) -> str:
    packages = [r"\usepackage[T1]{fontenc}", r"\usepackage[margin=2cm]{geometry}"]
    packages.append(r"\usepackage{array,booktabs,graphicx,longtable}")
    return "\n".join([r"\documentclass{article}", *packages, r"\begin{document}", body, r"\end{document}", ""])


def _latex_table(table: Table, caption: str) -> Iterator[str]:
    yield from (
        r"\begin{table}[!htbp]",
        r"\centering",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
    )
    yield rf"\begin{{tabular}}{{l{'c' * len(table.columns)}}}\toprule"
    yield "".join(rf" & \multicolumn{{{n}}}{{c}}{{{_latex(group)}}}" for group, n in table.groups.items()) + r" \\"
    first = 2
    for width in table.groups.values():
        yield rf"\cmidrule(lr){{{first}-{first + width - 1}}}"
        first += width
    yield " & ".join(["Method", *map(_latex_title, table.columns)]) + r" \\ \midrule"
    for line in table.lines:
        yield " & ".join([f"{{{_latex(line.label)}}}", *map(_latex_cell, _cells(line, table))]) + r" \\"
    yield r"\bottomrule\end{tabular}}"
    yield rf"\caption[]{{{_latex(' '.join([f'{table.title}.', caption, MARKS, *table.notes, *_failures(table)]))}}}"
    yield r"\end{table}"


def _cells(line: Line, table: Table) -> Sequence[Cell]:
    return line.cells or [Cell("failed"), *[Cell()] * (len(table.columns) - 1)]


def _failures(table: Table) -> list[str]:
    return [f"{line.label} failed. {line.failure}" for line in table.lines if line.failure]


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~#])", r"\\\1", " ".join(printable(text).split()))


def _markdown_cell(cell: Cell) -> str:
    text = ("{}", "**{}**", "<u>{}</u>")[cell.place].format(_markdown(cell.text))
    return f"{text} ({cell.interval})" if cell.interval else text


def _latex(text: str) -> str:
    return "".join(map(_latex_character, unicodedata.normalize("NFC", " ".join(text.split()))))


def _latex_character(character: str) -> str:
    if character in _LATEX:
        return _LATEX[character]
    accented = character < "\u0180" and unicodedata.normalize("NFD", character)[0].isascii() and character.isalpha()
    return character if accented or _TYPESET.match(character) else f"[U+{ord(character):04X}]"


def _latex_title(column: Column) -> str:
    return _latex(column.title + ARROWS[column.better])


def _latex_cell(cell: Cell) -> str:
    text = ("{}", r"\textbf{{{}}}", r"\underline{{{}}}")[cell.place].format(_latex(cell.text).replace(",{}", ","))
    return rf"{text} {{\scriptsize({cell.interval.replace(chr(0x2013), '--')})}}" if cell.interval else text
