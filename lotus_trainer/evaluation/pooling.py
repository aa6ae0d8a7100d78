"""One method's figures over several seeds."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from scipy.stats import percentileofscore

from lotus_trainer.evaluation.audit.membership import ATTACKS
from lotus_trainer.evaluation.requests import Sample


def pooled(runs: Sequence[Sequence[Sample]], same_people: bool) -> list[Sample]:
    """The runs' own samples as one list. Where each run has its own people, their IDs are told apart."""
    return [
        sample if same_people else sample | {"subject": f"{number} {sample['subject']}"}
        for number, samples in enumerate(runs)
        for sample in _on_one_scale([sample for sample in samples if sample["model"] == "model"])
    ]


def widened(figures: dict[str, Any], of_each_run: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Asking the same people again adds no people, so each interval is made to cover those of the single runs."""
    if "low" in figures:
        every = [figures, *filter(None, of_each_run)]
        return figures | {"low": min(one["low"] for one in every), "high": max(one["high"] for one in every)}
    return {key: widened(part, [run.get(key, {}) for run in of_each_run]) for key, part in figures.items()}


def _on_one_scale(samples: list[Sample]) -> list[Sample]:
    """Two models' losses cannot be ranked together. Their percentiles among each one's outsiders can."""
    outsiders = defaultdict(list)
    for sample in samples:
        if sample["task"] == "membership" and sample["split"] == "never_trained":
            for attack in ATTACKS:
                outsiders[attack].append(sample["scores"][attack])

    def percentiles(scores: dict[str, float]) -> dict[str, float]:
        return {attack: percentileofscore(others, scores[attack], kind="mean") for attack, others in outsiders.items()}

    return [s | {"scores": percentiles(s["scores"])} if s["task"] == "membership" else s for s in samples]
