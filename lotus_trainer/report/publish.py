"""A comparison's files: tables, figures and the page."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined

from lotus_trainer.files import FIGURES, remove, staged, write_text
from lotus_trainer.report import charts, formats, labels
from lotus_trainer.report.answers import side_by_side
from lotus_trainer.report.drawing import STYLE
from lotus_trainer.report.evaluation import why
from lotus_trainer.report.states import state_drawings
from lotus_trainer.report.tables import Results, ablation_table, caption, comparison_tables
from lotus_trainer.report.terminal import printable


def write_tables(results: Results, folder: Path) -> None:
    tables = comparison_tables(results)
    write_text(folder / "table.md", formats.as_markdown(tables, caption(results)))
    write_text(folder / "table.csv", formats.as_csv(tables))
    write_text(folder / "table.tex", formats.as_latex(tables, caption(results)))
    answers = [("Person", "Question", "Method", "Answer")] + [
        (person.title, exchange.question, answer.method, answer.text)
        for person in side_by_side(_first_runs(results, folder), folder / "portraits")
        for exchange in person.exchanges
        for answer in exchange.answers
    ]
    write_text(folder / "answers.csv", formats.csv_text(answers))
    write_text(folder / "answers.tex", formats.latex_answers(answers))


def write_report(results: Results, folder: Path) -> None:
    """report.html, which needs no other file, and its figures in figures/."""
    runs = _first_runs(results, folder)
    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    pages.filters |= {"why": why, "label": labels.method, "printable": printable}
    page = pages.get_template("page.html").render(
        results=results,
        caption=caption(results),
        marks=formats.MARKS,
        arrows=formats.ARROWS,
        tables=comparison_tables(results),
        ablation=ablation_table(results),
        people=side_by_side(runs, folder / "portraits"),
        figures=_save_figures(results, runs, folder / "figures"),
    )
    write_text(folder / "report.html", page)


def _first_runs(results: Results, folder: Path) -> dict[str, Path]:
    return {row["method"]: folder / row["runs"][0]["folder"] for row in results["rows"] if "runs" in row}


def _save_figures(results: Results, runs: dict[str, Path], folder: Path) -> dict[str, dict[str, Any]]:
    figures = {}
    # Only these are replaced: people keep their own figures beside them.
    for name in FIGURES:
        for kind in ("pdf", "png"):
            remove(folder / f"{name}.{kind}")
    with matplotlib.rc_context(STYLE):
        for one in filter(None, [charts.tradeoff(results["rows"]), charts.losses(runs), *state_drawings(runs)]):
            with staged(folder / f"{one.name}.pdf") as draft:
                one.figure.savefig(draft, format="pdf", metadata={"CreationDate": None})
            with staged(png := folder / f"{one.name}.png") as draft:
                one.figure.savefig(draft, format="png", dpi=150)
            source = f"data:image/png;base64,{b64encode(png.read_bytes()).decode()}"
            width = round(110 * one.figure.get_figwidth())
            figures[one.name] = {"title": one.title, "caption": one.caption, "source": source, "width": width}
    return figures
