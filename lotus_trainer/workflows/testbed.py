"""One model and one data set, on which methods are trained and measured alike, each in a folder of its own."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from lotus_trainer.data.corpus import Corpus
from lotus_trainer.data.finding import DataName
from lotus_trainer.data.records import Split
from lotus_trainer.errors import LotusError
from lotus_trainer.evaluation.judge import Judge
from lotus_trainer.families.checkpoint import Checkpoint
from lotus_trainer.families.sharding import skeleton
from lotus_trainer.files import STATES, digest_files, free_bytes, read_json, remove, write_json
from lotus_trainer.ranks import on_first_rank
from lotus_trainer.training.launch import is_launched
from lotus_trainer.workflows.child import run_in_child
from lotus_trainer.workflows.contestant import Contestant
from lotus_trainer.workflows.evaluate import checked_tasks, data_record, evaluate
from lotus_trainer.workflows.examination import check_protocol
from lotus_trainer.workflows.exhibits import save_states
from lotus_trainer.workflows.lineage import Lineage, absolute, system_prompt_of
from lotus_trainer.workflows.migration import with_later_options
from lotus_trainer.workflows.relearning import CHECKS
from lotus_trainer.workflows.train import unlearn

VANILLA = "vanilla"
_REQUEST = "request.json"


@dataclass(frozen=True)
class Rules:
    """How every run is launched and measured."""

    tasks: Sequence[str]
    protocol: str = "strict"
    audit: bool = False
    judge_url: str | None = None
    judge_model: str | None = None
    judge_timeout: float = 60
    with_states: bool = False
    num_gpus: int | None = None
    discard_weights: bool = False
    overwrite: bool = False
    system_prompt: str | None = None

    def check(self) -> None:
        if is_launched():
            raise LotusError("This command starts its own ranks. Run it with no launcher, and give --num-gpus.")
        if self.num_gpus is not None and not 0 < self.num_gpus <= (torch.cuda.device_count() or self.num_gpus):
            raise LotusError(f"--num-gpus is {self.num_gpus}, and {torch.cuda.device_count()} GPUs are visible.")
        if judge := Judge.named(self.judge_url, self.judge_model, self.judge_timeout):
            checked_tasks(self.tasks, self.protocol, judge)
            judge.check()


@dataclass(frozen=True, eq=False)
class Testbed:
    model: str | Path
    processor: str | Path | None
    corpus: Corpus
    # Holds vanilla's evaluation, and the answers that all evaluations share.
    folder: Path
    rules: Rules

    @cached_property
    def lineage(self) -> Lineage | None:
        return Lineage.of(self.model)

    @cached_property
    def split(self) -> Split:
        split = self.corpus.training(with_pixels=lambda _: False)
        return self.lineage.applied_to(split) if self.lineage else split

    @cached_property
    def data(self) -> dict[str, Any]:
        return data_record(self.corpus.arguments()["data"], self.corpus, self.split)

    @cached_property
    def weights_digest(self) -> str:
        return Checkpoint.find(self.model, self.processor).digest()

    @property
    def _system_prompt(self) -> str:
        return system_prompt_of(self.lineage, self.rules.system_prompt, self.rules.protocol)

    def check(self, folder: Path, contestant: Contestant | None) -> bool:
        """Whether the run in this folder has yet to train. With no contestant, it is vanilla's evaluation."""
        check_protocol(self.rules.protocol, self.corpus, self._system_prompt)
        if contestant:
            self._options(contestant)
        if (difference := self._difference(folder, contestant)) and not self.rules.overwrite:
            raise LotusError(
                f"{folder} was made with {difference}, and cannot stand in one table with the rest. "
                "Choose another --output-dir, or add --overwrite to make it again."
            )
        return bool(contestant) and self._needs_training(folder, contestant)

    def run(self, folder: Path, contestant: Contestant | None) -> dict[str, Any]:
        """Do what is left to do, and return results.json's content."""
        rules, model = self.rules, folder if contestant else self.model
        if self._other_evaluation(folder, contestant):
            remove(folder / STATES)
            remove(folder / "results.json")
        if (folder / "run.json").is_file() and self._needs_training(folder, contestant):
            remove(folder)
        if not self._is_measured(folder):
            place = self.corpus.arguments() | {"output_dir": folder}
            if contestant and not (folder / "run.json").is_file():
                write_json(folder / _REQUEST, self._request(contestant))
                inputs = {"model": self.model, "processor": self.processor, "overwrite": rules.overwrite}
                training = {"method": contestant.method, **inputs, **self._options(contestant)}
                run_in_child(unlearn, rules.num_gpus, **training, **place)
            run_in_child(_measure, rules.num_gpus, model=model, **self._evaluation(contestant), **place)
        if contestant and rules.discard_weights:
            remove(folder / "model")
        return read_json(folder / "results.json")

    def trained_with(self, folder: Path) -> dict[str, Any]:
        """The settings of the run in this folder, if it has trained."""
        return read_json(folder / _REQUEST) if all((folder / name).is_file() for name in ("run.json", _REQUEST)) else {}

    def _is_measured(self, folder: Path) -> bool:
        return all((folder / product).is_file() for product in ["results.json", *[STATES] * self.rules.with_states])

    def _needs_training(self, folder: Path, contestant: Contestant | None) -> bool:
        if not (folder / "run.json").is_file() or self._other_training(folder, contestant):
            return True
        measured = self._is_measured(folder) and not self._other_evaluation(folder, contestant)
        return not (measured or (folder / "model").is_dir())

    def _options(self, contestant: Contestant) -> dict[str, Any]:
        return contestant.options_on(self.rules.num_gpus, self.lineage.recipe if self.lineage else {})

    def _request(self, contestant: Contestant) -> dict[str, Any]:
        inputs = {"method": contestant.method, "model": self.weights_digest, "data": self.data["digest"]}
        if teacher_file := contestant.settings.get("teacher_file"):
            inputs["teacher file"] = digest_files([Path(teacher_file)] if Path(teacher_file).is_file() else [])
        return json.loads(json.dumps(inputs | contestant.settings, default=str))

    def _evaluation(self, contestant: Contestant | None) -> dict[str, Any]:
        shared = ("tasks", "protocol", "audit", "judge_url", "judge_model", "judge_timeout", "with_states")
        return {name: getattr(self.rules, name) for name in shared} | {
            "processor": self.processor,
            "system_prompt": self._system_prompt,
            "vanilla": absolute(self.model) if contestant and self.rules.audit else None,
            "as_vanilla": not contestant,
            "keep_answers": self.folder / "answers",
        }

    def _difference(self, folder: Path, contestant: Contestant | None) -> str:
        return self._other_training(folder, contestant) or self._other_evaluation(folder, contestant)

    def _other_training(self, folder: Path, contestant: Contestant | None) -> str:
        if not (contestant and (folder / "run.json").is_file()):
            return ""
        if not (folder / _REQUEST).is_file():
            return "another command"
        wanted = self._request(contestant)
        return _first_difference(with_later_options(read_json(folder / _REQUEST), wanted), wanted)

    def _other_evaluation(self, folder: Path, contestant: Contestant | None) -> str:
        if not (folder / "results.json").is_file():
            return ""
        results, rules = read_json(folder / "results.json"), self.rules
        run = read_json(folder / "run.json") if contestant and (folder / "run.json").is_file() else None
        data, judge = results.get("data", {}), results.get("judge")
        pairs = {
            "data": ([data.get("digest"), data.get("tasks_digest")], [self.data["digest"], self.data["tasks_digest"]]),
            "model": (
                results.get("model", {}).get("digest"),
                run["exported"]["digest"] if run else self.weights_digest,
            ),
            "protocol": (results.get("protocol"), rules.protocol),
            "tasks": (results.get("tasks"), list(rules.tasks)),
            "system prompt": (results.get("system_prompt"), self._system_prompt or None),
            "evaluation seed": (results.get("seed"), 0),
            "audit": ("audit" in results, rules.audit),
            "relearning checks": (results.get("relearning_checks", 1), CHECKS) if rules.audit else (None, None),
            "judge": (judge["model"] if isinstance(judge, dict) else None, rules.judge_model),
        }
        return _first_difference(*({name: pair[side] for name, pair in pairs.items()} for side in (0, 1)))


def check_inputs_outside(folder: Path, inputs: Iterable[Any]) -> None:
    """Runs in the folder may be replaced, and an input among them would go too."""
    for path in (Path(source).expanduser() for source in inputs if isinstance(source, str | Path)):
        if path.exists() and path.resolve().is_relative_to(folder.resolve()):
            raise LotusError(f"{path} lies inside {folder}, where runs may be replaced. Choose another --output-dir.")


def check_disk(testbed: Testbed, runs: int) -> str:
    """Raise if the runs may not fit. Returns the estimate, which takes every export to be fp32, as any may be."""
    weights = 4 * sum(p.numel() for p in skeleton(Checkpoint.find(testbed.model).config()).parameters())
    # One more copy stands for the checkpoints of the run under way.
    needed = weights * (1 + (1 if testbed.rules.discard_weights else runs)) if runs else 0
    free = free_bytes(testbed.folder)
    estimate = f"{runs} runs to train need up to {needed / 1e9:,.1f} GB, and the disk has {free / 1e9:,.1f} GB free."
    if needed > free:
        advice = "" if testbed.rules.discard_weights else "Add --discard-weights. Or: "
        raise LotusError(f"{estimate} {advice}Put --output-dir on a larger disk.")
    return estimate


def _first_difference(found: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    name = next((name for name in wanted if found.get(name) != wanted[name]), "")
    if name in ("model", "data", "teacher file"):
        return f"other content in the {name}"
    return name and f"{name} {found.get(name)}, not {wanted[name]}"


def _measure(model: str, output_dir: str, with_states: bool, **options: Any) -> None:
    evaluate(model, output_dir=output_dir, overwrite=True, **options)
    if with_states:
        corpus = DataName(options["data"], options["forget_ratio"], options["forget"]).open()
        on_first_rank(lambda: save_states(model, options["processor"], corpus, Path(output_dir)))
