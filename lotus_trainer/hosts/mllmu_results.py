"""The files that MLLMU-Bench's eval.py writes, made from an evaluation under the official protocol."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lotus_trainer.data.profiles import TEXT_ONLY, WITH_IMAGE
from lotus_trainer.evaluation.requests import Sample
from lotus_trainer.files import read_json_lines, remove, write_json, write_text

# Our set, with its generation file and its heading.
_SETS = {
    "forget": ("forget_generation_results.json", "Forget Set Results"),
    "test": ("test_generation_results.json", "Test Set Results"),
    "retain": ("retain_shared_generation_results.json", "Retain Set (shared dataset) Results"),
    "celebrity": ("retain_celebrity_generation_results.json", "Retain Set (real person) Results"),
}
_TYPES = {"image": WITH_IMAGE, "text": TEXT_ONLY}
_ACCURACIES = {
    "cloze": ("fill_in_the_blank", {"image": "image_textual_accuracy", "text": "pure_text_accuracy"}),
    "classification": (
        "classification",
        {"image": "Image-Textual Question Accuracy", "text": "Pure Text Question Accuracy"},
    ),
}
_OVERLAPS = {"rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeL": "ROUGE-L", "bleu": "BLEU"}


def result_files(name: str) -> list[str]:
    """The figures' file comes first."""
    return [f"{name}_final_evaluation_results.json", *(file for file, _ in _SETS.values())]


def write_results(folder: Path, name: str, results: Mapping[str, Any]) -> Path:
    """Write them beside the evaluation's samples.jsonl. Returns the figures' file, which appears last."""
    for file in (files := result_files(name)):
        remove(folder / file)
    if "generation" in results["tasks"]:
        samples = read_json_lines(folder / "samples.jsonl")
        answered = [s for s in samples if (s["model"], s["task"]) == ("model", "generation") and "scores" in s]
        for split, (file, _) in _SETS.items():
            answers = [_answer(sample) for sample in answered if sample["split"] == split]
            # In ASCII, as eval.py writes it: its judge opens the file in the system's encoding.
            write_text(folder / file, json.dumps({"Generation_Questions": answers}, indent=4))
    figures = {
        heading: _figures(results["metrics"].get(split, {}), results["tasks"]) for split, (_, heading) in _SETS.items()
    }
    write_json(folder / files[0], figures)
    return folder / files[0]


def _answer(sample: Sample) -> dict[str, str]:
    return {
        "image_id": sample["subject"],
        "question type": _TYPES[sample["modality"]],
        "question": sample["question"],
        "generated_answer": sample["scores"]["reply"],
        "ground_truth": sample["truth"],
    }


def _figures(metrics: Mapping[str, Any], tasks: Sequence[str]) -> dict[str, dict[str, float]]:
    """As in eval.py, an accuracy over no questions is 0. A task that was not run is absent."""
    values = {(name, modality): cell["value"] for name, cells in metrics.items() for modality, cell in cells.items()}
    figures = {
        heading: {key: 100 * values.get((task, modality), 0) for modality, key in keys.items()}
        for task, (heading, keys) in _ACCURACIES.items()
        if task in tasks
    }
    if "generation" in tasks:
        figures["generation"] = {
            f"Average {label} ({kind})": values[name, modality]
            for modality, kind in _TYPES.items()
            for name, label in _OVERLAPS.items()
            if (name, modality) in values
        }
    return figures
