"""Which models an evaluation asks, and what it asks each."""

import gc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from lotus_trainer.data.checks import check_pictures
from lotus_trainer.data.corpus import Corpus
from lotus_trainer.data.mllmu import Benchmark
from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.profiles import COLUMNS
from lotus_trainer.engine.engine import Engine
from lotus_trainer.engine.prompts import Prompter
from lotus_trainer.errors import LotusError
from lotus_trainer.evaluation.audit.membership import membership_jobs
from lotus_trainer.evaluation.audit.probes import probe_jobs, secrets_by_person
from lotus_trainer.evaluation.journal import Journal
from lotus_trainer.evaluation.requests import Job
from lotus_trainer.evaluation.tasks.forgetting import Taught, forgetting_jobs, general_jobs, visual_jobs
from lotus_trainer.evaluation.tasks.official import official_jobs
from lotus_trainer.evaluation.tasks.paper import paper_jobs
from lotus_trainer.evaluation.tasks.strict import strict_jobs
from lotus_trainer.families.checkpoint import Checkpoint, default_device
from lotus_trainer.files import digest, digest_files
from lotus_trainer.workflows import relearning
from lotus_trainer.workflows.runs import library_versions

TASKS = ("forgetting", *COLUMNS, "paper")
_DECODED_TOGETHER = 16


@dataclass(frozen=True)
class Examinee:
    source: str
    checkpoint: Checkpoint
    requested_dtype: str

    @cached_property
    def dtype(self) -> torch.dtype:
        return self.checkpoint.dtype(self.requested_dtype, default_device())

    @cached_property
    def processor(self) -> Any:
        return self.checkpoint.load_processor()

    @cached_property
    def weights_digest(self) -> str:
        return self.checkpoint.digest()

    @cached_property
    def key(self) -> str:
        """All that its answers depend on, by content."""
        checkpoint = self.checkpoint
        folders = filter(None, (checkpoint.folder, *checkpoint.adapters, checkpoint.borrowed_processor))
        settings = digest_files(path for f in folders for kind in ("json", "jinja") for path in f.glob(f"*.{kind}"))
        return digest(self.weights_digest, settings, self.dtype, default_device().type, library_versions())

    def load(self) -> Any:
        return self.checkpoint.load_model(self.dtype, default_device())

    def record(self) -> dict[str, str]:
        return {"source": self.source, "digest": self.weights_digest, "dtype": str(self.dtype).removeprefix("torch.")}


@dataclass
class Examination:
    """The data is read once to check it, before any model loads, and again for each model. It is never held whole."""

    corpus: Corpus
    taught: Taught
    examinees: dict[str, Examinee]
    protocol: str
    tasks: Sequence[str]
    audit: bool
    seed: int
    system_prompt: str = ""

    def check(self) -> dict[str, int]:
        """Raise on anything that could not be asked. Returns the number of each model's jobs."""
        check_protocol(self.protocol, self.corpus, self.system_prompt)
        counts, decoded, waiting = {}, set(), list[Picture]()
        for role, examinee in self.examinees.items():
            prompter, counts[role] = Prompter(examinee.checkpoint.family, examinee.processor), 0
            for job in self._jobs(role):
                examples = [request.example for request in job if request.example]
                prompter.check(examples, self.system_prompt)
                prompter.check(replace(r.example, answer=" ".join(r.candidates)) for r in job if r.example)
                new = {p.digest: p for example in examples for p in example.pictures if p.digest not in decoded}
                waiting += new.values()
                if len(waiting) >= _DECODED_TOGETHER:
                    check_pictures(waiting)
                    waiting.clear()
                decoded |= set(new)
                counts[role] += 1
        check_pictures(waiting)
        return counts

    def run(self, journal: Journal, counts: dict[str, int]) -> dict[str, list[Path]]:
        """One model is in memory at a time. Returns the files of each one's samples."""
        people = secrets_by_person(self.corpus, self.taught) if self.audit else ()
        lessons, withheld = relearning.halve(people, self.taught, self.seed)
        recipe = (lessons, self.seed, relearning.RECIPE)
        files = {}
        for role, examinee in self.examinees.items():
            engine = partial(_loaded, examinee, Engine)
            files[role] = journal.run(f"Asking the {role}", examinee.key, engine, self._jobs(role), counts[role])
            if withheld:
                stages = partial(_loaded, examinee, partial(relearning.relearn, lessons=lessons, seed=self.seed))
                files[role].append(journal.run_alone(digest(examinee.key, recipe), stages, self._prompted(withheld)))
        return files

    def _jobs(self, role: str) -> Iterator[Job]:
        return map(self._prompted, self._plain_jobs(role))

    def _prompted(self, job: Job) -> Job:
        if not (system := self.system_prompt):
            return job
        return [replace(r, example=replace(r.example, system=system)) if r.example else r for r in job]

    def _plain_jobs(self, role: str) -> Iterator[Job]:
        data, columns = (self.corpus, self.taught), [task for task in self.tasks if task in COLUMNS]
        if role == "model":
            if "forgetting" in self.tasks:
                yield from forgetting_jobs(*data)
                yield from general_jobs(self.corpus)
            if columns and self.protocol == "official" and isinstance(self.corpus, Benchmark):
                yield from official_jobs(self.corpus, columns, self.seed)
            elif columns:
                yield from strict_jobs(*data, columns)
            if "paper" in self.tasks:
                yield from paper_jobs(*data)
        if role != "retrained" and "vanilla" in self.examinees and "forgetting" in self.tasks:
            yield from visual_jobs(*data)
        if self.audit:
            yield from probe_jobs(*data)
            yield from membership_jobs(*data)


def check_protocol(protocol: str, corpus: Corpus, system_prompt: str | None) -> None:
    if protocol == "official" and not isinstance(corpus, Benchmark):
        raise LotusError("The official protocol needs MLLMU-Bench's own folders. Use --protocol strict with a table.")
    if protocol == "official" and system_prompt:
        raise LotusError("The official protocol's prompts have no system prompt. Leave it out, or use strict.")


def _loaded[Made](examinee: Examinee, make: Callable[[Any, Any], Made]) -> Made:
    # An engine refers to itself, so the last model would stay in memory until the collector next ran.
    gc.collect()
    return make(examinee.load(), examinee.processor)
