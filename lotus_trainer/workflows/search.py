"""Which values of a method's options to try next, and which trial won."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from random import Random
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from lotus_trainer.workflows.tuning_notes import Range, Space

_RANDOM_TRIALS = 3


@dataclass(frozen=True)
class Trial:
    """`leak` is the worse of leak and forced leak. One that failed has neither figure."""

    options: dict[str, Any]
    leak: float | None = None
    recall: float | None = None
    # Of forgotten people, or 0 where the data has no visible questions.
    perception: float = 0.0
    failure: str = ""


def best_trial(trials: Sequence[Trial], floor: float) -> Trial | None:
    """The least leak with recall at the floor or above, and of those the most recall and perception together."""
    measured = ((t.leak, t.recall, t.perception, n) for n, t in enumerate(trials) if t.recall is not None)
    kept = [(leak, -recall - perception, n) for leak, recall, perception, n in measured if recall >= floor]
    return trials[min(kept)[2]] if kept else None


def next_options(
    space: Space, own: Mapping[str, Any], trials: Sequence[Trial], floor: float, seed: int
) -> dict[str, Any] | None:
    """The method's `own` values come first, if the space holds them. None when a grid has no point left."""
    tried, start = [trial.options for trial in trials], {name: own[name] for name in space}
    if start not in tried and lies_in(space, start):
        return start
    if len(lists := [values for values in space.values() if isinstance(values, list)]) == len(space):
        grid = [dict(zip(space, point, strict=True)) for point in product(*lists)]
        Random(seed).shuffle(grid)
        return next((point for point in grid if point not in tried), None)
    distributions = {name: _distribution(values) for name, values in space.items()}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.GPSampler(seed=(1000 * seed + len(trials)) % 2**32, n_startup_trials=_RANDOM_TRIALS)
    study = optuna.create_study(sampler=sampler)
    for trial in trials:
        leak, recall = (1.0, 0.0) if trial.leak is None or trial.recall is None else (trial.leak, trial.recall)
        # Recall counts a little, so that trials with no leak still differ.
        outcome: dict[str, Any] = {"value": leak - recall / 4, "constraints": {"recall": floor - recall}}
        study.add_trial(optuna.create_trial(params=trial.options, distributions=distributions, **outcome))
    return {name: _rounded(value, space[name]) for name, value in study.ask(distributions).params.items()}


def lies_in(space: Space, options: Mapping[str, Any]) -> bool:
    return all(
        options[name] in values if isinstance(values, list) else values.low <= options[name] <= values.high
        for name, values in space.items()
    )


def _distribution(values: Range | list[Any]) -> BaseDistribution:
    if isinstance(values, list):
        return CategoricalDistribution(values)
    return FloatDistribution(values.low, values.high, log=True)


def _rounded(value: Any, values: Range | list[Any]) -> Any:
    return value if isinstance(values, list) else min(max(float(f"{value:.2g}"), values.low), values.high)
