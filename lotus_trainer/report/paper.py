"""Table 1 of the LOTUS paper, to quote beside what was measured."""

import csv
from pathlib import Path
from typing import Any

from lotus_trainer.errors import LotusError

MODELS = {"llava": "LLaVA-1.5-7B", "qwen": "Qwen2-VL-7B"}
_PERCENTAGES = ("classification", "cloze")


def quoted_rows(model: str, protocol: str) -> list[dict[str, Any]]:
    """Shaped as a comparison's rows, with no intervals: the paper gives none."""
    if model not in MODELS:
        raise LotusError(f"--quote-paper is {model!r}. The paper has {' and '.join(MODELS)}.")
    if protocol != "official":
        raise LotusError("The paper's figures are from MLLMU-Bench's own protocol. Add --protocol official.")
    rows = []
    for printed in csv.DictReader(Path(__file__).with_name("paper_table_1.csv").read_text().splitlines()):
        if printed.pop("model") == model:
            row: dict[str, Any] = {"method": printed.pop("method"), "model": MODELS[model], "metrics": {}}
            for column, text in printed.items():
                split, metric = column.split()
                value = round(float(text) / (100 if metric in _PERCENTAGES else 1), 6)
                row["metrics"].setdefault(split, {})[metric] = {"image": {"value": value}}
            rows.append(row)
    return rows
