"""The audit's part of results.json."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import ks_2samp, rankdata

from lotus_trainer.evaluation.audit.membership import ATTACKS
from lotus_trainer.evaluation.audit.probes import FREE, RANKED
from lotus_trainer.evaluation.audit.verdicts import is_hit, verdicts
from lotus_trainer.evaluation.intervals import compare, estimate
from lotus_trainer.evaluation.requests import Sample


def audit_results(by_model: Mapping[str, Sequence[Sample]]) -> dict[str, Any]:
    """`by_model` has "model", and perhaps "vanilla" and "retrained". Without vanilla, the model is its own original."""
    own = by_model["model"]
    people = list(dict.fromkeys(sample["subject"] for sample in own if sample["task"] == "probe"))
    retrained = by_model.get("retrained", ())
    return {
        "figures": {role: audit_figures(samples, retrained) for role, samples in by_model.items()},
        "verdicts": verdicts(people, _of(own, "probe"), _of(by_model.get("vanilla", own), "probe")),
    }


def auc(members: np.ndarray, outsiders: np.ndarray) -> float:
    """The chance that a member's score is the lower, with ties as a half."""
    ranks = rankdata(np.concatenate([outsiders, members]))[: len(outsiders)]
    return float((ranks.sum() - len(outsiders) * (len(outsiders) + 1) / 2) / (len(outsiders) * len(members)))


def _of(samples: Sequence[Sample], task: str) -> list[Sample]:
    return [sample for sample in samples if sample["task"] == task and "scores" in sample]


def _scores(samples: Sequence[Sample], name: str) -> list[tuple[str, float]]:
    return [(sample["subject"], sample["scores"][name]) for sample in samples if name in sample["scores"]]


def audit_figures(samples: Sequence[Sample], retrained: Sequence[Sample]) -> dict[str, Any]:
    probes, figures = _of(samples, "probe"), {}
    for probe in (*FREE, *RANKED):
        if hits := [(sample["subject"], float(is_hit(sample))) for sample in probes if sample["probe"] == probe]:
            figures[probe] = estimate(hits)
    if free := [figures[probe] for probe in FREE if probe in figures]:
        figures["worst_leak"] = max(free, key=lambda figure: figure["value"])
        figures["gibberish"] = estimate(_scores(probes, "gibberish"))

    tested = _of(samples, "membership")
    members, outsiders = ([s for s in tested if s["split"] == split] for split in ("forget", "never_trained"))
    for attack in ATTACKS if members and outsiders else ():
        figures[f"auc_{attack}"] = compare(_scores(members, attack), _scores(outsiders, attack), auc, paired=False)

    if ratios := _scores(probes, "log_truth_ratio"):
        figures["truth_ratio"] = estimate([(person, math.exp(-abs(r))) for person, r in ratios], share=False)
        if samples is not retrained and (ideal := _scores(_of(retrained, "probe"), "log_truth_ratio")):
            figures["ks_distance"] = compare(ratios, ideal, lambda a, b: ks_2samp(a, b, method="asymp").statistic, True)
            figures["ks_distance"]["p_value"] = float(
                ks_2samp(*([r for _, r in side] for side in (ratios, ideal))).pvalue
            )

    if returned := _scores(_of(samples, "relearning"), "gives_fact"):
        figures["relearned"] = estimate(returned)
    return figures
