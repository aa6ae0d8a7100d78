"""The cases at each size, in the order in which they run."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from perf.bench import Bench, Workload, cold_bench
from perf.evaluation import official_protocol
from perf.results import Result
from perf.training import independent_questions, lotus_against_npo, whole_portraits

Run = Callable[[str, Bench], list[Result]]

# A training's retain set is large enough that, as with MLLMU-Bench's 19 to 1, no whole portrait in it comes twice.
_CPU: dict[str, tuple[Run, Workload]] = {
    "train": (whole_portraits, Workload("smolvlm", forget=4, retain=8, rows=5)),
    "train-small": (whole_portraits, Workload("smolvlm", forget=2, retain=4, rows=5)),
    "eval": (official_protocol, Workload("smolvlm", forget=2, retain=25, rows=4, stride=40)),
    "lotus-vs-npo": (lotus_against_npo, Workload("smolvlm", forget=1, retain=19, rows=4, stride=40)),
    "train-llava": (whole_portraits, Workload("llava-narrow", forget=4, retain=8, rows=5)),
    "train-paper": (independent_questions, Workload("llava-narrow", forget=4, retain=76, rows=4, stride=4)),
    "train-qwen": (whole_portraits, Workload("qwen-narrow", forget=2, retain=4, rows=3)),
}
_7B: dict[str, tuple[Run, Workload]] = {
    "train-llava": (whole_portraits, Workload("llava-7b", forget=15, retain=30, rows=5, stride=8)),
    "eval-llava": (official_protocol, Workload("llava-7b", forget=2, retain=50, rows=16, stride=25)),
    "train-qwen": (whole_portraits, Workload("qwen-7b", forget=10, retain=20, rows=2, stride=7)),
    "eval-qwen": (official_protocol, Workload("qwen-7b", forget=2, retain=50, rows=8, stride=32)),
    "lotus-vs-npo": (lotus_against_npo, Workload("llava-7b", forget=1, retain=19, rows=4, stride=30)),
    "train-paper": (independent_questions, Workload("llava-7b", forget=4, retain=76, rows=4, stride=6)),
}


def measure(case: str, run: Run, workload: Workload, model: Any, processor: Any) -> list[Result]:
    weights = sum(weight.nbytes for weight in model.parameters())
    setting = {"model": workload.model, "dtype": str(model.dtype), "weights_gb": weights / 1e9}
    with cold_bench(workload, model, processor) as bench:
        return [result | setting for result in run(case, bench)]


def smallest(workload: Workload) -> Workload:
    """Enough to run every line of a case."""
    return replace(workload, forget=1, retain=3, rows=min(2, workload.rows), steps=2)


SIZES = {
    "cpu": _CPU,
    "7b": _7B,
    "tiny": {
        case: (run, replace(smallest(load), model=load.model.replace("7b", "tiny"), stride=1, pixels=128))
        for case, (run, load) in _7B.items()
    },
}
