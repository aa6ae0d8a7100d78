"""The evaluation cases: the official protocol on the retain set, a task at a time on each side."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache
from inspect import signature
from typing import Any

from lotus_trainer.engine.engine import Engine
from lotus_trainer.evaluation.journal import Journal, read
from lotus_trainer.evaluation.requests import Job, Request
from lotus_trainer.evaluation.tasks.official import official_jobs
from lotus_trainer.workflows.evaluate import evaluate
from perf.bench import Bench
from perf.meter import peak_flops
from perf.models import twin
from perf.plain_evaluation import PlainGenerator
from perf.results import Result, compared

# Random weights never stop, so on both sides they write as much as a tuned model does: a letter, a value, a sentence.
_ANSWER_TOKENS = {"classification": 2, "cloze": 6, "generation": 16}
# How far below the best a token may be and still count as a tie, in deviations of the logits: in fp32 and in bf16.
_TIE = (1e-3, 0.25)
_BATCH_SIZE = signature(evaluate).parameters["batch_size"].default

Answered = list[tuple[Request, str]]


@dataclass
class _Reference:
    bench: Bench
    plain: PlainGenerator
    case: str
    rows: int
    seconds: float = 0.0
    questions: int = 0
    shortfalls: list[float] = field(default_factory=list)

    def repeat(self, answered: Answered) -> None:
        """Answer whole batches from an even sample of these, which are of one kind and so of about one length."""
        batches = math.ceil(len(answered) / self.bench.workload.stride / self.rows)
        count = min(len(answered), batches * self.rows)
        sample = [answered[number * len(answered) // count] for number in range(count)]
        account = self.bench.meter.accounts[self.case]
        before = account.seconds
        for start in range(0, count, self.rows):
            self._answer(sample[start : start + self.rows])
        self.seconds += (account.seconds - before) * len(answered) / count
        self.questions += len(answered)

    def _answer(self, batch: Answered) -> None:
        examples = [request.example for request, _ in batch if request.example]
        # The reference is not charged for decoding pictures.
        images = [[picture.open() for picture in example.pictures] for example in examples]
        with self.bench.meter.side(self.case):
            written = self.plain.generate(examples, images, batch[0][0].new_tokens)
        self.shortfalls += [self.plain.shortfall(one, ours) for one, (_, ours) in zip(written, batch, strict=True)]

    def result(self) -> Result:
        accounts, peak = self.bench.meter.accounts, peak_flops(self.bench.model.device)
        asked, worst = len(self.shortfalls), max(self.shortfalls)
        return compared(self.case, accounts["ours"], accounts[self.case], self.seconds, peak) | {
            "questions": self.questions,
            "reference_questions": asked,
            "worst_shortfall": worst if math.isfinite(worst) else None,
            "agree": worst <= _TIE[self.bench.in_bf16],
            "note": f"reference asked {asked} of {self.questions}; {sum(map(bool, self.shortfalls))} answers part, "
            f"at most {worst:.2g} deviations from a tie",
        }


def official_protocol(case: str, bench: Bench) -> list[Result]:
    ours, plain = twin(bench.model), PlainGenerator(twin(bench.model), bench.processor)
    batched = case.replace("eval", "eval-batched")
    references = [_Reference(bench, plain, case, 1), _Reference(bench, plain, batched, bench.workload.rows)]
    journal, engine = Journal(bench.folder / "answers", _BATCH_SIZE), cache(lambda: Engine(ours, bench.processor))
    for task in _ANSWER_TOKENS:
        jobs = _jobs(bench, task)
        with bench.meter.side("ours"):
            samples = read(journal.run(task, "model", engine, jobs, len(jobs)))
        kinds: dict[Any, Answered] = defaultdict(list)
        for request, sample in zip((request for job in jobs for request in job), samples, strict=True):
            if request.example:
                kinds[sample["modality"]].append((request, sample["answer"]))
        for answered in kinds.values():
            for reference in references:
                reference.repeat(answered)
    return [reference.result() for reference in references]


def _jobs(bench: Bench, task: str) -> list[Job]:
    jobs = [job for job in official_jobs(bench.data, [task], seed=0) if job[0].sample["split"] == "retain"]
    if bench.workload.model == "smolvlm":
        return jobs
    return [[replace(request, new_tokens=_ANSWER_TOKENS[task]) for request in job] for job in jobs]
