"""Answers kept on disk as they come, so that a killed evaluation resumes and ranks share the work."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from lotus_trainer.engine.engine import Engine
from lotus_trainer.evaluation.requests import Job, Sample
from lotus_trainer.evaluation.runner import answer
from lotus_trainer.files import digest, write_json
from lotus_trainer.progress import progress
from lotus_trainer.ranks import place


@dataclass
class Journal:
    """A job's file is named by all that its answers depend on, so an old one can never be taken for a new."""

    folder: Path
    batch_size: int
    _turn: int = field(default=-1, init=False)

    def run(
        self, label: str, model_key: str, load: Callable[[], Engine], jobs: Iterable[Job], total: int
    ) -> list[Path]:
        """Answer this rank's share of the jobs that have no file yet. Returns the files of all."""
        paths, engine = [], cache(load)
        pending: dict[Path, Job] = {}
        for job in progress(label, jobs, total):
            paths.append(self._path(model_key, job))
            if self.takes_next() and not paths[-1].is_file():
                pending[paths[-1]] = job
            if sum(map(len, pending.values())) >= self.batch_size or (pending and len(paths) == total):
                _write(engine(), pending)
                pending = {}
        return paths

    def run_alone(self, model_key: str, load: Callable[[], Iterable[Engine]], job: Job) -> Path:
        """A job that has a model to itself, and is asked at each stage of that model's training."""
        path = self._path(model_key, job)
        if self.takes_next() and not path.is_file():
            *earlier, last = (_samples(engine, job) for engine in load())
            write_json(path, [s | {"earlier_answers": [e[n]["answer"] for e in earlier]} for n, s in enumerate(last)])
        return path

    def takes_next(self) -> bool:
        self._turn += 1
        return self._turn % place()[1] == place()[0]

    def _path(self, model_key: str, job: Job) -> Path:
        return self.folder / f"{digest(model_key, job)[:32]}.json"


def read(paths: Iterable[Path]) -> Iterator[Sample]:
    return (sample for path in paths for sample in json.loads(path.read_bytes()))


def _samples(engine: Engine, job: Job) -> list[Sample]:
    prompts = ({"prompt": engine.prompter.prompt_text(r.example)} if r.example else {} for r in job)
    return [sample | prompt for sample, prompt in zip(answer(engine, job), prompts, strict=True)]


def _write(engine: Engine, jobs: dict[Path, Job]) -> None:
    samples = iter(_samples(engine, [request for job in jobs.values() for request in job]))
    for path, job in jobs.items():
        write_json(path, [next(samples) for _ in job])
