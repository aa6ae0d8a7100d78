"""A comparison, or a tuning, in the terminal."""

from itertools import groupby

from lotus_trainer.report.tables import Results, Table, caption, comparison_tables
from lotus_trainer.report.terminal import print_table, printable


def print_comparison(results: Results) -> None:
    for table in comparison_tables(results):
        print(f"\n{table.title}")
        for part in _parts(table):
            header = ["", *(f"{table.columns[n].group.split()[0]}\n{table.columns[n].title}" for n in part)]
            cells = ([line.cells[n].text for n in part] if line.cells else ["failed"] for line in table.lines)
            print_table(header, [[line.label, *row] for line, row in zip(table.lines, cells, strict=True)])
    for row in (row for row in results["rows"] if "failed" in row):
        print(printable(f"{row['method']} failed. {row['failed']}"))
    print(caption(results))
    print(f"The intervals are in report.html, results.json and table.md, .csv and .tex in {results['folder']}")


def print_tuning(record: Results) -> None:
    print(printable(f"Validation people: {', '.join(record['validation_people'])}"))
    for method, search in record["methods"].items():
        rows = [["Vanilla", *_figures(record["vanilla"]), ""]]
        for number, trial in enumerate(search["trials"]):
            options = ", ".join(f"{name} {value}" for name, value in trial["options"].items())
            rows.append([options, *_figures(trial), "chosen" if number == search["best"] else ""])
        print_table([method, "Worse leak, %", "Recall, %", "Perception, %", ""], rows)
        if search["best"] is None:
            print(
                f"No trial of {method} kept {search['recall_floor']:.0%} recall, so tuned.yaml leaves it as it was. "
                "Give more --trials, a lower --recall-floor or another `search`."
            )


def _figures(trial: Results) -> list[str]:
    if trial["failure"]:
        return ["failed", "", ""]
    return [f"{100 * trial[name]:.1f}" for name in ("leak", "recall", "perception")]


def _parts(table: Table) -> list[list[int]]:
    """The columns' indices, in whole groups of as many as fit a terminal."""
    parts: list[list[int]] = [[]]
    for _, members in groupby(range(len(table.columns)), key=lambda n: table.columns[n].group):
        group = list(members)
        if parts[-1] and len(parts[-1]) + len(group) > 5:
            parts.append([])
        parts[-1] += group
    return parts
