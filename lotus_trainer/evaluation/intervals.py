"""Figures with 95% intervals. People are resampled, since one person's questions fail together."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest

_RESAMPLES, _AT_ONCE = 2000, 100
_COMPARISONS = 500

Estimate = dict[str, Any]
# Each is a person, and the score of one question about them.
Scores = Sequence[tuple[str, float]]


def estimate(scores: Scores, share: bool = True) -> Estimate:
    """The mean. Where all people score alike, resampling claims certainty, so a share also covers Wilson's interval."""
    groups = _groups(scores)
    totals, counts = np.array([group.sum() for group in groups]), np.array([len(group) for group in groups])
    generator = np.random.default_rng(0)
    draws = (generator.integers(len(groups), size=(_AT_ONCE, len(groups))) for _ in range(_RESAMPLES // _AT_ONCE))
    low, high = np.quantile([totals[drawn].sum(1) / counts[drawn].sum(1) for drawn in draws], [0.025, 0.975])
    if share:
        wilson = binomtest(round(totals.sum()), len(scores)).proportion_ci(method="wilson")
        low, high = min(low, wilson.low), max(high, wilson.high)
    return _estimate(totals.sum() / len(scores), low, high, scores)


def compare(
    first: Scores, second: Scores, statistic: Callable[[np.ndarray, np.ndarray], float], paired: bool
) -> Estimate:
    """A statistic of two sets of scores. `paired` sets are of the same people, who are then drawn together."""
    draws = zip(_resampled(first, 0), _resampled(second, 0 if paired else 1), strict=True)
    low, high = np.quantile([statistic(*pair) for pair in draws], [0.025, 0.975])
    value = statistic(*(np.array([score for _, score in side]) for side in (first, second)))
    return _estimate(value, min(low, value), max(high, value), first if paired else [*first, *second])


def _groups(scores: Scores) -> list[np.ndarray]:
    """Each person's scores. With one person there is nobody else to draw, so their questions are drawn."""
    by_person: dict[str, list[float]] = {}
    for person, score in scores:
        by_person.setdefault(person, []).append(score)
    groups = [np.array(by_person[person], dtype=float) for person in sorted(by_person)]
    return groups if len(groups) > 1 else list(groups[0][:, None])


def _resampled(scores: Scores, seed: int) -> Iterator[np.ndarray]:
    groups = _groups(scores)
    for drawn in np.random.default_rng(seed).integers(len(groups), size=(_COMPARISONS, len(groups))):
        yield np.concatenate([groups[index] for index in drawn])


def _estimate(value: float, low: float, high: float, scores: Scores) -> Estimate:
    people = len({person for person, _ in scores})
    return {"value": float(value), "low": float(low), "high": float(high), "questions": len(scores), "people": people}
