"""The TRL trainer that every loss derives from. It owns the engine, the schedule, what trains and the export."""

import math
from copy import copy
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft.helpers import disable_input_dtype_casting
from torch import Tensor
from transformers import PrinterCallback, ProgressCallback, set_seed

from lotus_trainer.engine.engine import Engine
from lotus_trainer.errors import Diverged, LotusError
from lotus_trainer.training.checkpoints import ResumableTrainer
from lotus_trainer.training.config import TrainingConfig
from lotus_trainer.training.export import Exporter
from lotus_trainer.training.method import Method
from lotus_trainer.training.progress import TrainingBar
from lotus_trainer.training.sampling import EpochSlices
from lotus_trainer.training.saving import save_model
from lotus_trainer.training.schedule import Batch, Sources, check_sources, count_steps, global_batch
from lotus_trainer.training.trainable import make_trainable

_TRAINER_OPTIONS = ("peft_config", "callbacks", "optimizers", "optimizer_cls_and_kwargs")


class EngineTrainer(Method, ResumableTrainer):
    """`compute_loss` gets a list of examples under each source's name."""

    loss_is_scaled_for_ga = False

    def __init__(
        self, model: Any, args: TrainingConfig, sources: Sources, processing_class: Any, **options: Any
    ) -> None:
        check_sources(sources)
        if unused := sorted(options.keys() - _TRAINER_OPTIONS):
            raise LotusError(f"{unused[0]} is not supported. Beside the data, give {', '.join(_TRAINER_OPTIONS)}.")
        self.args, self.model, self.preparation = args, model.eval(), {}
        self.engine = Engine(model, processing_class, keep_tower_output=args.train_projector and not args.train_tower)
        sources = self.completed(sources)
        self._ratios = {name: source.ratio for name, source in sources.items()}
        per_epoch, steps = count_steps(sources, args, args.world_size)
        self._rows_per_epoch, rows = (count * global_batch(args, args.world_size) for count in (per_epoch, steps))
        if steps == args.min_steps:
            # The Trainer knows no minimum. The caller's config stays as it is, for other data.
            self.args = args = copy(args)
            args.max_steps = steps
        # Drawn in advance, so that all that a step needs from the frozen model is computed before sharding.
        self._schedule = {
            name: self.prompted(source.draw(rows, args.questions_per_image, f"{args.seed} {name}"), args)
            for name, source in sources.items()
        }
        self._prepare_frozen(processing_class)
        set_seed(args.seed)
        trainable = make_trainable(model, args, options.pop("peft_config", None))
        self._trainable_parameters = sum(weight.numel() for weight in trainable.parameters() if weight.requires_grad)
        rows_dataset = Dataset.from_dict({"row": range(rows)})
        super().__init__(trainable, args, self._collate, rows_dataset, processing_class=processing_class, **options)
        self.remove_callback(PrinterCallback)
        if self.pop_callback(ProgressCallback):
            self.add_callback(TrainingBar)

    def completed(self, sources: Sources) -> Sources:
        """The sources, with any rows that the frozen model has to write."""
        return sources

    def prepare(self, scheduled: Batch) -> None:
        """Compute what the loss needs from the frozen, whole model, given each example that will be drawn."""

    def _inner_training_loop(self, *arguments: Any, **options: Any) -> Any:
        # Checkpointing has made the embeddings ask for gradients, which would run the backward pass through every
        # frozen block. Only its reentrant kind needs that.
        kind = self.args.activation_checkpointing_kwargs or self.args.gradient_checkpointing_kwargs or {}
        if not kind.get("use_reentrant"):
            self.model.disable_input_require_grads()
        return super()._inner_training_loop(*arguments, **options)

    def training_step(self, *arguments: Any, **options: Any) -> Tensor:
        # PEFT casts each layer's input up to its adapter's fp32, only for autocast to cast it down again.
        with disable_input_dtype_casting(self.model, active=self.args.bf16):
            return super().training_step(*arguments, **options)

    def logged(self, loss: Tensor, **terms: Tensor) -> Tensor:
        """Log each term by name, and return the loss if it is finite on every rank."""
        values = torch.stack([value.detach().to(loss.device, torch.float32) for value in (loss, *terms.values())])
        means = dict(zip(("loss", *terms), self.accelerator.reduce(values, "mean").tolist(), strict=True))
        if broken := [name for name, mean in means.items() if not math.isfinite(mean)]:
            raise Diverged(
                f"Step {self.state.global_step + 1}: {', '.join(broken)} is not finite, so nothing was exported. "
                "Lower learning_rate, or set dtype to float32."
            )
        for name in terms:
            self._metrics["train"][name].append(means[name])
        return loss.float()

    def save_model(self, output_dir: str | Path | None = None, _internal_call: bool = False) -> None:
        """Write a whole, merged model with its processor."""
        if _internal_call:
            self.save_trained_weights(Path(output_dir or self.args.output_dir))
        else:
            save_model(self.exporter, self.model, self.args, output_dir)

    def summary(self) -> dict[str, Any]:
        return {
            "zero_stage": self.deepspeed.zero_optimization_stage() if self.is_deepspeed_enabled else None,
            "steps": self.state.global_step,
            "trainable_parameters": self._trainable_parameters,
            "log": self.state.log_history,
        }

    @torch.no_grad()
    def _prepare_frozen(self, processor: Any) -> None:
        scheduled = {name: list(dict.fromkeys(examples)) for name, examples in self._schedule.items()}
        everything = [example for examples in scheduled.values() for example in examples]
        pictures = [example.picture for example in everything if example.picture]
        self.engine.images.pin(pictures)
        self.engine.check(everything)
        self.exporter = Exporter(self.engine, self.model, processor, everything)
        self.prepare(scheduled)
        if self.args.train_projector or self.args.train_tower:
            if not pictures:
                raise LotusError("No question has an image, so train_projector and train_tower must be off.")
            self.engine.run_vision_live(pictures[0])

    def _collate(self, rows: list[dict[str, int]]) -> Batch:
        return {
            name: [self._schedule[name][row["row"] * ratio + offset] for row in rows for offset in range(ratio)]
            for name, ratio in self._ratios.items()
        }

    def _get_train_sampler(self, train_dataset: Any = None) -> EpochSlices:
        return EpochSlices(self._rows_per_epoch, len(self.train_dataset))

    def _send_telemetry(self) -> None:
        """TRL reports each trainer to the hub. Nothing here leaves the machine."""
