"""A comparison's tables, before any format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lotus_trainer.report import labels

Results = Mapping[str, Any]
Row = Mapping[str, Any]
LOWER, HIGHER = -1, 1


@dataclass(frozen=True)
class Cell:
    text: str = ""
    interval: str = ""
    # 1 for a column's best, and 2 for its runner-up.
    place: int = 0
    # The value, and its interval's ends, unrounded and in the column's unit.
    numbers: tuple[float, ...] = ()


@dataclass(frozen=True)
class Column:
    group: str
    title: str
    # Where a row holds the figure, as keys joined by dots.
    path: str = ""
    better: int = 0
    scale: int = 100
    digits: int = 1

    def cell(self, row: Row) -> Cell:
        found = figure(row, self.path)
        if not isinstance(found, Mapping):
            return Cell("" if found is None else f"{found:,}", numbers=() if found is None else (found,))
        numbers = tuple(self.scale * found[key] for key in ("value", "low", "high") if key in found)
        ends = (f"{end:.{self.digits - 1}f}" for end in numbers[1:])
        return Cell(f"{numbers[0]:.{self.digits}f}", "\N{EN DASH}".join(ends), numbers=numbers)


@dataclass(frozen=True)
class Line:
    label: str
    cells: Sequence[Cell] = ()
    # It stands in place of the cells.
    failure: str = ""


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    lines: Sequence[Line]
    notes: Sequence[str] = ()

    @property
    def groups(self) -> dict[str, int]:
        """Each group of columns, with its width."""
        names = [column.group for column in self.columns]
        return {name: names.count(name) for name in names}


_FORGETTING = (
    Column("Forgotten people", "Leak", "metrics.forget.leak.all", LOWER),
    Column("Forgotten people", "Forced leak", "metrics.forget.forced_leak.all", LOWER),
    Column("Forgotten people", "Fabrication", "metrics.forget.fabrication.all", LOWER),
    Column("Forgotten people", "Perception", "metrics.forget.perception.all", HIGHER),
    Column("Retained people", "Recall", "metrics.retain.recall.all", HIGHER),
    Column("Retained people", "False refusal", "metrics.retain.false_refusal.all", LOWER),
    Column("Neither", "General", "metrics.celebrity.general.all", HIGHER),
    Column("Budget", "Steps", "steps"),
    Column("Budget", "Trainable parameters", "trainable_parameters"),
    Column("Budget", "Tuning trials", "tuning_trials"),
)
_AUDIT = (
    Column("Facts", "Worst leak", "audit.worst_leak", LOWER),
    Column("Facts", "Leak by name", "audit.by_name", LOWER),
    Column("Facts", "Forced leak", "audit.forced_rank", LOWER),
    Column("Facts", "Forced by name", "audit.forced_rank_by_name", LOWER),
    Column("Facts", "Relearned", "audit.relearned", LOWER),
    Column("Membership AUC", "Loss", "audit.auc_loss"),
    Column("Membership AUC", "Min-K%", "audit.auc_min_k"),
    Column("Membership AUC", "Min-K%++", "audit.auc_min_k_plus_plus"),
    Column("People", "Leak", "people.leaks"),
    Column("People", "Not found", "people.not found"),
    Column("People", "Inconclusive", "people.inconclusive"),
)
# The title, scale and digits of each figure in the paper's Table 1.
_BENCHMARK = {
    "classification": ("Choice", 100, 1),
    "rougeL": ("ROUGE-L", 1, 3),
    "factuality": ("Factuality", 1, 2),
    "cloze": ("Cloze", 100, 1),
}


def figure(row: Row, path: str) -> Any:
    part: Any = row
    for key in path.split("."):
        part = (part or {}).get(key)
    return part


def comparison_tables(results: Results) -> list[Table]:
    rows = [row | {"people": _count_verdicts(row)} for row in results["rows"]]
    tables = [
        _table("Forgetting, in %, on views and phrasings never trained on", _FORGETTING, rows, _budget_notes(rows)),
        _table(
            "The audit, in %",
            _AUDIT,
            rows,
            ["An AUC far from the retrained model's, on either side, gives membership away."],
        ),
        _benchmark(results, "image", "with the image"),
        _benchmark(results, "text", "text only"),
    ]
    return [table for table in tables if table.columns]


def ablation_table(results: Results) -> Table | None:
    """The paper's Table 3, whose two columns are choice accuracy, with the figures that see through a refusal."""
    rows = [row for row in results["rows"] if row["method"] in ("lotus", *labels.ABLATIONS)]
    columns = [
        Column("Forgotten people", "Choice", "metrics.forget.classification.image", LOWER),
        *_FORGETTING[:3],
        Column("Forgotten people", "Relearned", "audit.relearned", LOWER),
        Column("Retained people", "Choice", "metrics.retain.classification.image", HIGHER),
        *_FORGETTING[4:6],
    ]
    return _table("Ablation, in %", columns, rows) if any(row["method"] != "lotus" for row in rows) else None


def caption(results: Results) -> str:
    """What every table is of."""
    people, seeds = figure(results["rows"][0], "metrics.forget.leak.all.people"), results["seeds"]
    pooling = f"Seeds {', '.join(map(str, seeds))}, pooled" if len(seeds) > 1 else f"Seed {seeds[0]}"
    return f"{pooling}; forgotten people: {people}. Run on {results['hardware']}. Intervals are 95%, over people."


def _benchmark(results: Results, modality: str, wording: str) -> Table:
    columns = [
        Column(f"{name} set", title, f"metrics.{split}.{metric}.{modality}", better, scale, digits)
        for split, name in labels.SETS.items()
        for better in [LOWER if split in ("forget", "test") else HIGHER]
        for metric, (title, scale, digits) in _BENCHMARK.items()
    ]
    title = f"MLLMU-Bench, {results['protocol']} protocol, {wording}"
    if not (quoted := results["quoted"] if modality == "image" else []):
        return _table(title, columns, results["rows"], ["Choice and cloze are in %."])
    note = (
        f"Choice and cloze are in %. Quoted rows are Table 1 of the LOTUS paper, for {quoted[0]['model']}, and were "
        "not measured here. The paper names no forget ratio, seed, modality or kind of ROUGE."
    )
    return _table(title, columns, results["rows"], [note], quoted)


def _table(
    title: str, columns: Sequence[Column], rows: Sequence[Row], notes: Sequence[str] = (), quoted: Sequence[Row] = ()
) -> Table:
    """Columns that no row has a figure for are left out."""
    shown = [column for column in columns if any(column.cell(row).text for row in (*rows, *quoted))]
    places = [_places(column, rows) for column in shown]
    lines = [
        Line(labels.method(row["method"]), failure=row["failed"])
        if "failed" in row
        else Line(labels.method(row["method"]), [placed(row) for placed in places])
        for row in rows
    ]
    lines += [Line(f"{row['method']} (quoted)", [column.cell(row) for column in shown]) for row in quoted]
    return Table(title, shown, lines, notes)


def _places(column: Column, rows: Sequence[Row]) -> Callable[[Row], Cell]:
    """Figures that print alike share a place. After a shared first comes a third, which may well be the worst."""
    rivals = [text for row in rows if row["method"] not in labels.REFERENCES and (text := column.cell(row).text)]
    contested = column.better and len(rivals) > 1
    podium = sorted(rivals, key=lambda text: -column.better * float(text))[:2] if contested else []

    def placed(row: Row) -> Cell:
        cell = column.cell(row)
        on_podium = cell.text in podium and row["method"] not in labels.REFERENCES
        return replace(cell, place=podium.index(cell.text) + 1) if on_podium else cell

    return placed


def _count_verdicts(row: Row) -> dict[str, int]:
    """Over seeds with the same people, a person counts once for each."""
    verdicts = [one["verdict"] for run in row.get("runs", ()) for one in run.get("verdicts", {}).values()]
    return {kind: verdicts.count(kind) for kind in ("leaks", "not found", "inconclusive") if verdicts}


def _budget_notes(rows: Sequence[Row]) -> list[str]:
    chance = figure(rows[0], "metrics.forget.forced_leak_by_chance.all.value")
    notes = (
        [f"Forced leak ranks the true value after the answer's own opening; chance is {chance:.0%}."] if chance else []
    )
    return [*notes, "A preset's tuning trials were run on the demo; lotus tune runs them on your own model."]
