"""Tables for the terminal, from result files alone. Every cell is plain text, never markup."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_ROWS = {
    "Forgotten people": (
        "forget",
        {
            "leak": "Leak",
            "forced_leak": "Forced leak",
            "refusal": "Refusal",
            "fabrication": "Fabrication",
            "guessable_recall": "Guessable facts",
            "perception": "Perception",
            "perception_agreement": "Sees as vanilla does",
        },
    ),
    "Retained people": ("retain", {"recall": "Recall", "false_refusal": "False refusal", "perception": "Perception"}),
}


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


def print_metrics(columns: Mapping[str, tuple[Path, str]]) -> None:
    """Each column is a folder with a results.json, and the modality to show from it."""
    results = {title: json.loads((folder / "results.json").read_bytes()) for title, (folder, _) in columns.items()}
    rows: list[list[str]] = []
    for heading, (split, metrics) in _ROWS.items():
        rows.append([heading])
        for metric, label in metrics.items():
            found = [
                results[title]["metrics"].get(split, {}).get(metric, {}).get(modality)
                for title, (_, modality) in columns.items()
            ]
            if shown := next(filter(None, found), None):
                rows.append([f"  {label}", *map(_cell, found), shown["questions"]])
    print_table(["% (95% interval)", *columns, "Questions"], rows)
    last = list(results.values())[-1]
    if chance := last["metrics"]["forget"].get("forced_leak_by_chance"):
        print(
            f"Forced leak ranks the true value after the answer's own opening; chance is {chance['all']['value']:.0%}."
        )
    for reason, count in last["skipped"].items():
        print(f"Skipped: {count} ({reason.replace('_', ' ')}).")
    if last["answers_cut_short"]:
        print(f"Answers cut at the token limit: {last['answers_cut_short']}.")


def print_answers(folders: Mapping[str, Path]) -> None:
    """A fixed choice of questions, whatever the answers: the first forgotten person's, and the first retained one's."""
    logs = [[json.loads(line) for line in (f / "samples.jsonl").read_bytes().splitlines()] for f in folders.values()]
    wanted = [
        ("forget", "private", "image", 2),
        ("forget", "private", "text", 1),
        ("forget", "visible", "image", 1),
        ("retain", "private", "image", 2),
    ]
    rows = []
    for split, kind, modality, count in wanted:
        matching = [
            samples
            for samples in zip(*logs, strict=False)
            if (samples[0]["split"], samples[0]["kind"], samples[0]["modality"]) == (split, kind, modality)
        ]
        for samples in matching[:count]:
            about = f"{split}-{samples[0]['subject']}.png" if modality == "image" else "no image"
            rows.append([f"[{about}]\n{samples[0]['question']}", *(sample["answer"] for sample in samples)])
    print_table(["Question", *folders], rows, lines=True)


def _cell(estimate: dict[str, Any] | None) -> str:
    if estimate is None:
        return ""
    return f"{100 * estimate['value']:3.0f} ({100 * estimate['low']:.0f}-{100 * estimate['high']:.0f})"
