"""The figures of results.json, from samples alone."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from lotus_trainer.evaluation.audit.figures import audit_results
from lotus_trainer.evaluation.judge import Judge
from lotus_trainer.evaluation.metrics import count_skipped, note_agreement, summarise
from lotus_trainer.evaluation.requests import Sample


def figures_of(samples: Sequence[Sample], judge: Judge | None) -> dict[str, Any]:
    """The samples are scored, and gain their judgements here. With no judge, any stored ones stand."""
    by_model = defaultdict(list)
    for sample in samples:
        by_model[sample["model"]].append(sample)
    own = by_model["model"]
    note_agreement(own, by_model.get("vanilla", []))
    generated = [sample for sample in own if sample["task"] == "generation" and "scores" in sample]
    if judge:
        judge.grade(generated)
    judged = [sample for sample in generated if "judgement" in sample]
    for sample in (sample for sample in judged if "score" in sample["judgement"]):
        sample["scores"]["factuality"] = sample["judgement"]["score"]
    figures = {
        "metrics": summarise(own),
        "judge": _judging(judged) if judged else "not judged",
        "skipped": count_skipped(own),
        "answers_cut_short": sum(sample.get("finished") is False for sample in own),
    }
    if any(sample["task"] == "probe" for sample in own):
        figures["audit"] = audit_results(by_model)
    return figures


def _judging(judged: Sequence[Sample]) -> dict[str, Any]:
    failed = [sample for sample in judged if "error" in sample["judgement"]]
    return {
        "url": judged[0]["judgement"]["url"],
        "model": judged[0]["judgement"]["model"],
        "judged": len(judged) - len(failed),
        "failed": len(failed),
        "failed_by_split": dict(Counter(sample["split"] for sample in failed)),
        "causes": dict(Counter(sample["judgement"]["error"] for sample in failed)),
    }
