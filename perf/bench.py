"""What a case runs on: a model, its data, an empty cache and a meter."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch

from lotus_trainer.data.mllmu import Benchmark
from perf.data import write_profiles
from perf.meter import Meter


@dataclass(frozen=True)
class Workload:
    model: str
    forget: int
    retain: int
    # Rows in one of the reference's passes, or prompts in one batched `generate`.
    rows: int
    # The reference runs one step in this many, or one question in this many of each kind. Its time is scaled up.
    stride: int = 1
    pixels: int = 1024
    # Cuts a training short.
    steps: int = -1


@dataclass(frozen=True)
class Bench:
    workload: Workload
    model: Any
    processor: Any
    data: Benchmark
    folder: Path
    meter: Meter

    @property
    def in_bf16(self) -> bool:
        return self.model.dtype == torch.bfloat16


@contextmanager
def cold_bench(workload: Workload, model: Any, processor: Any) -> Iterator[Bench]:
    with TemporaryDirectory(prefix="lotus-perf-") as scratch, patch.dict(os.environ, LOTUS_CACHE=f"{scratch}/cache"):
        data = write_profiles(Path(scratch, "data"), workload.forget, workload.retain, workload.pixels)
        meter = Meter(model.device)
        with meter.watching(model):
            yield Bench(workload, model, processor, data, Path(scratch), meter)
