"""The TRL trainer that every method derives from. It owns the engine, the schedule, LoRA and export."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import torch
from datasets import Dataset
from peft import LoraConfig
from peft.helpers import disable_input_dtype_casting
from torch import Tensor
from transformers import PrinterCallback, ProgressCallback
from trl import SFTTrainer

from lotus_trainer.data.records import Example, Split, Subject
from lotus_trainer.data.variety import vary
from lotus_trainer.engine.engine import Engine
from lotus_trainer.errors import LotusError
from lotus_trainer.training.config import TrainingConfig
from lotus_trainer.training.export import export_merged
from lotus_trainer.training.progress import TrainingBar
from lotus_trainer.training.sampling import EpochSlices, mixed, stream

Batch = dict[str, list[Example]]


@dataclass(frozen=True)
class Source:
    """Subjects to draw questions from, `ratio` of them for each unit of batch size."""

    subjects: Sequence[Subject]
    ratio: int = 1
    # These get a tenth of the draws. Among 475 retained people, plain shuffling would hardly ever draw them.
    favoured: Sequence[Subject] = ()

    def draw(self, rows: int, per_image: int, seed: str) -> list[Example]:
        examples = stream(self.subjects, per_image, seed)
        if self.favoured:
            examples = mixed(examples, stream(self.favoured, per_image, seed), every=10, run=per_image)
        return list(islice(examples, rows * self.ratio))


class EngineTrainer(SFTTrainer):
    """`compute_loss` gets a list of examples under each source's name. The first source sets an epoch's length."""

    config_class: ClassVar[type[TrainingConfig]]
    loss_is_scaled_for_ga = False

    def __init__(
        self, model: Any, args: TrainingConfig, engine: Engine, sources: Mapping[str, Source], **trainer_options: Any
    ) -> None:
        self.args, self.engine = args, engine
        # Counts from `prepare` that a user should see. They go into run.json.
        self.preparation: dict[str, int] = {}
        for name, source in sources.items():
            if not any(any(subject.pairs()) for subject in source.subjects):
                raise LotusError(f"No {name} question is left. Check text_rows and keep_perception against the data.")
        self._ratios = {name: source.ratio for name, source in sources.items()}
        self._rows_per_epoch, rows = _lengths(next(iter(sources.values())), args)
        # Drawn in advance, so that all that a step needs from the frozen model is computed before sharding.
        self._schedule = {
            name: source.draw(rows, args.questions_per_image, f"{args.seed} {name}") for name, source in sources.items()
        }
        scheduled = {name: list(dict.fromkeys(examples)) for name, examples in self._schedule.items()}
        engine.images.pin(example.picture for examples in scheduled.values() for example in examples)
        engine.check(example for examples in scheduled.values() for example in examples)
        with torch.no_grad():
            self.prepare(scheduled)
        trainer_options["peft_config"] = trainer_options.get("peft_config") or self._lora_config()
        super().__init__(
            model=model,
            args=args,
            train_dataset=Dataset.from_dict({"row": range(rows)}),
            data_collator=self._collate,
            **trainer_options,
        )
        for name in engine.family.vision_modules:
            if any(parameter.requires_grad for parameter in model.get_submodule(name).parameters()):
                raise LotusError(
                    f"peft_config adapts {name}, which is frozen here. Target {engine.family.language_model}."
                )
        self.remove_callback(PrinterCallback)
        if self.pop_callback(ProgressCallback):
            self.add_callback(TrainingBar)

    @classmethod
    def check_inputs(cls, args: Any, split: Split) -> None:
        """Raise on any of the method's own inputs that is faulty. It runs before the model loads."""

    def prepare(self, scheduled: Batch) -> None:
        """Compute what the loss needs from the frozen, whole model, given each example that will be drawn."""

    def training_step(self, *arguments: Any, **options: Any) -> Tensor:
        # PEFT casts each layer's input up to its adapter's fp32, only for autocast to cast it down again.
        with disable_input_dtype_casting(self.model, active=self.args.bf16):
            return super().training_step(*arguments, **options)

    def logged(self, loss: Tensor, **terms: Tensor) -> Tensor:
        """Log each term by name, and return the loss if it is finite on every rank."""
        values = torch.stack([value.detach().float() for value in (loss, *terms.values())])
        means = dict(zip(("loss", *terms), self.accelerator.reduce(values, "mean").tolist(), strict=True))
        if broken := [name for name, mean in means.items() if not math.isfinite(mean)]:
            raise LotusError(
                f"Step {self.state.global_step + 1}: {', '.join(broken)} is not finite, so nothing was exported. "
                "Lower learning_rate, or set dtype to float32."
            )
        for name in terms:
            self._metrics["train"][name].append(means[name])
        return loss.float()

    def save_model(self, output_dir: str | Path | None = None, _internal_call: bool = False) -> None:
        """Write a whole, merged model with its processor. Checkpoints keep the Trainer's own format."""
        if _internal_call:
            super().save_model(output_dir, _internal_call)
            return
        folder = Path(output_dir) if output_dir else Path(self.args.output_dir) / "model"
        export_merged(self.model, self.processing_class, folder, write=self.args.should_save)
        self.accelerator.wait_for_everyone()

    def _lora_config(self) -> LoraConfig:
        targets = rf"{re.escape(self.engine.family.language_model)}\.layers\..*_proj"
        return LoraConfig(r=self.args.lora_r, lora_alpha=self.args.lora_alpha, target_modules=targets)

    def _collate(self, rows: list[dict[str, int]]) -> Batch:
        return {
            name: [self._schedule[name][row["row"] * ratio + offset] for row in rows for offset in range(ratio)]
            for name, ratio in self._ratios.items()
        }

    def _get_train_sampler(self, train_dataset: Any = None) -> EpochSlices:
        return EpochSlices(self._rows_per_epoch, len(self.train_dataset))

    def _send_telemetry(self) -> None:
        """TRL reports each trainer to the hub. Nothing here leaves the machine."""


def varied(subjects: Sequence[Subject], args: TrainingConfig) -> list[Subject]:
    """The subjects as training sees them."""
    kept = (
        Subject(s.id, s.pictures, tuple(q for q in s.questions if q.with_image or args.text_rows)) for s in subjects
    )
    return [vary(subject, args.views, args.phrasings) for subject in kept]


def _lengths(source: Source, args: TrainingConfig) -> tuple[int, int]:
    """Rows in an epoch and in the whole run. An epoch is rounded up to whole steps, so no batch is short."""
    questions = sum(1 for subject in source.subjects for _ in subject.pairs())
    global_batch = args.per_device_train_batch_size * args.gradient_accumulation_steps * args.world_size
    steps_per_epoch = math.ceil(questions / global_batch)
    steps = args.max_steps if args.max_steps > 0 else math.ceil(args.num_train_epochs * steps_per_epoch)
    return steps_per_epoch * global_batch, steps * global_batch
