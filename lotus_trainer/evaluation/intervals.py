"""A share with its 95% interval."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest

_RESAMPLES = 2000


def estimate(scores: Sequence[tuple[str, float]]) -> dict[str, Any]:
    """From (person, score) pairs. People are resampled, since one person's questions fail together.

    Where all people score alike, resampling claims certainty, so the interval also covers Wilson's on the questions.
    """
    people, person_of = np.unique([person for person, _ in scores], return_inverse=True)
    totals, counts = np.bincount(person_of, [score for _, score in scores]), np.bincount(person_of)
    drawn = np.random.default_rng(0).integers(len(people), size=(_RESAMPLES, len(people)))
    low, high = np.quantile(totals[drawn].sum(1) / counts[drawn].sum(1), [0.025, 0.975])
    wilson = binomtest(round(totals.sum()), len(scores)).proportion_ci(method="wilson")
    return {
        "value": float(totals.sum() / len(scores)),
        "low": float(min(low, wilson.low)),
        "high": float(max(high, wilson.high)),
        "questions": len(scores),
        "people": len(people),
    }
