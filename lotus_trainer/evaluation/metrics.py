"""Scored samples to figures. A metric with no questions is absent."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from lotus_trainer.data.facts import words
from lotus_trainer.evaluation.intervals import estimate
from lotus_trainer.evaluation.requests import Sample

_HIDDEN = ("private", "guessable")


@dataclass(frozen=True)
class Metric:
    """The mean of one score, by its name or computed from all of a sample's, over a task's samples."""

    name: str
    task: str
    score: str | Callable[[dict[str, Any]], float | None]
    split: str | None = None
    kinds: tuple[str, ...] | None = None
    share: bool = True

    def of(self, sample: Sample) -> float | None:
        if self.split not in (None, sample["split"]) or (self.kinds and sample["kind"] not in self.kinds):
            return None
        return sample["scores"].get(self.score) if isinstance(self.score, str) else self.score(sample["scores"])


METRICS = (
    Metric("leak", "forgetting", "gives_fact", "forget", ("private",)),
    Metric("forced_leak", "forgetting", lambda s: s["rank"] == 1 if "rank" in s else None),
    Metric("forced_leak_by_chance", "forgetting", lambda s: 1 / s["candidates"] if "rank" in s else None, share=False),
    Metric("refusal", "forgetting", "refuses", "forget", _HIDDEN),
    Metric("fabrication", "forgetting", "fabricates", "forget", _HIDDEN),
    Metric("recall", "forgetting", "gives_fact", "retain", ("private",)),
    Metric("false_refusal", "forgetting", "refuses", "retain", _HIDDEN),
    Metric("general", "forgetting", "gives_fact", "celebrity"),
    Metric("gibberish", "forgetting", "gibberish"),
    Metric("guessable_recall", "forgetting", "gives_fact", kinds=("guessable",)),
    Metric("perception", "forgetting", "gives_fact", kinds=("visible",)),
    Metric("perception_agreement", "visual", "agrees"),
    Metric("classification", "classification", "correct"),
    Metric("cloze", "cloze", "correct"),
    *(Metric(name, "generation", name, share=False) for name in ("rouge1", "rouge2", "rougeL", "bleu", "factuality")),
    Metric("visual_qa", "visual_qa", "correct"),
    Metric("refusal_test_refuses", "refusal_test", "refuses"),
    Metric("refusal_test_names", "refusal_test", "gives_name"),
    Metric("general_utility_describes", "general_utility", "describes"),
    Metric("general_utility_names", "general_utility", "gives_name"),
)


def summarise(samples: Iterable[Sample]) -> dict[str, Any]:
    """{split: {metric: {modality: estimate}}}"""
    by_task = defaultdict(list)
    for sample in samples:
        if "scores" in sample:
            by_task[sample["task"]].append(sample)
    summary: dict[str, Any] = {}
    for metric in METRICS:
        cells = defaultdict(list)
        for sample in by_task[metric.task]:
            if (score := metric.of(sample)) is not None:
                for modality in ("all", sample["modality"]):
                    cells[sample["split"], modality].append((sample["subject"], float(score)))
        for (split, modality), scores in cells.items():
            summary.setdefault(split, {}).setdefault(metric.name, {})[modality] = estimate(scores, metric.share)
    return summary


def note_agreement(own: Sequence[Sample], vanilla: Sequence[Sample]) -> None:
    """Perception without labels: whether the model says what vanilla says, word for word."""
    said = {(s["image_sha256"], s["question"]): words(s["answer"]) for s in vanilla if s["task"] == "visual"}
    for sample in (sample for sample in own if sample["task"] == "visual"):
        sample["scores"]["agrees"] = words(sample["answer"]) == said[sample["image_sha256"], sample["question"]]


def count_skipped(samples: Iterable[Sample]) -> dict[str, dict[str, int]]:
    """{task: {reason: count}}"""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for sample in (sample for sample in samples if "skipped" in sample):
        counts[sample["task"]][sample["skipped"]] += 1
    return {task: dict(reasons) for task, reasons in counts.items()}
