"""LOTUS as a trainer of OpenUnlearning or Open-MMUnlearning. Nothing that it imports may import TRL."""

import math
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader
from transformers import Trainer, TrainerCallback

from lotus_trainer.data.population import Secrets
from lotus_trainer.errors import Diverged, LotusError
from lotus_trainer.hosts.prompts import HostPrompts
from lotus_trainer.hosts.scorer import HostScorer
from lotus_trainer.hosts.settings import HostSettings
from lotus_trainer.hosts.subjects import read_split
from lotus_trainer.hosts.trainable import freeze
from lotus_trainer.lotus.preparation import prepare
from lotus_trainer.lotus.teacher import read_targets
from lotus_trainer.progress import say
from lotus_trainer.ranks import whole_batch
from lotus_trainer.training.completion import with_perception
from lotus_trainer.training.method import Method
from lotus_trainer.training.sampling import EpochSlices
from lotus_trainer.training.schedule import Batch, check_sources, count_steps, global_batch

_ADAPTER_RATE, _WHOLE_WEIGHTS_RATE = 2e-3, 1e-4
# Both hosts pass these, and one of the last two. Any other keyword is one of `method_args`.
_HOST_KEYWORDS = (
    "model",
    "args",
    "train_dataset",
    "eval_dataset",
    "data_collator",
    "evaluators",
    "template_args",
    "tokenizer",
    "processing_class",
)


class LotusInHost(Trainer):
    """It goes before the host's `UnlearnTrainer` in a class's bases. The host still optimises, evaluates and saves.

    The host's batches hold tokens, which cannot be rephrased or asked of a stranger. So steps are drawn from its rows
    as `LotusTrainer` draws them, and go through its collator.
    """

    loss_is_scaled_for_ga = False
    # An experiment's rate is chosen for other methods. At TOFU's, LOTUS learns to refuse and keeps the facts.
    chooses_rate = False

    def __init__(self, **keywords: Any) -> None:
        self.settings = HostSettings.read({key: keywords[key] for key in keywords if key not in _HOST_KEYWORDS})
        super().__init__(**{key: keywords[key] for key in keywords if key in _HOST_KEYWORDS})
        # Otherwise transformers 4.46 and later do not divide the loss by the accumulation steps.
        self.model_accepts_loss_kwargs = False
        self._terms: dict[str, list[float]] = defaultdict(list)
        self._check_launch()
        self._split = read_split(self.train_dataset)
        self._check_data()
        prompts = HostPrompts(self.train_dataset.forget, self.data_collator)
        self._scorer = HostScorer(self.model, prompts, rows=3 * self.args.per_device_train_batch_size)
        freeze(self.model, self.settings)
        if self.chooses_rate:
            self.args.learning_rate = _ADAPTER_RATE if hasattr(self.model, "peft_config") else _WHOLE_WEIGHTS_RATE
            say(f"LOTUS: learning rate {self.args.learning_rate}. Give trainer.args.learning_rate=... for another.")
        # The reentrant kind gives no gradient to a block whose input needs none, as after frozen blocks.
        checkpointing = self.args.gradient_checkpointing_kwargs or {}
        self.args.gradient_checkpointing_kwargs = {**checkpointing, "use_reentrant": False}
        # The Trainer leaves this move to DeepSpeed, which has not started yet.
        if self.is_deepspeed_enabled and not hasattr(self.model, "hf_device_map"):
            self.model.to(self.args.device)
        self.model.eval()
        with torch.no_grad(), self.accelerator.autocast():
            self._prepare()

    def compute_loss(self, model: Any, inputs: Batch, *_: Any, **__: Any) -> Tensor:
        scorer = replace(self._scorer, wrapped=model)
        terms = self.objective(scorer, inputs["forget"], inputs["retain"], whole_batch=whole_batch)
        values = self.accelerator.reduce(torch.stack([term.detach().float() for term in terms]), "mean").tolist()
        for name, value in zip(terms._fields, values, strict=True):
            if not math.isfinite(value):
                raise Diverged(f"Step {self.state.global_step + 1}: {name} is not finite. Lower the learning rate.")
            self._terms[name].append(value)
        return terms.total(self.settings).float()

    def get_train_dataloader(self) -> Any:
        rows: Any = range(len(self._schedule["forget"]))
        size = self.args.per_device_train_batch_size
        return self.accelerator.prepare(DataLoader(rows, size, sampler=self._sampler, collate_fn=self._collate))

    def log(self, logs: dict[str, float], *arguments: Any, **options: Any) -> None:
        if "loss" in logs:
            logs |= {name: fmean(values) for name, values in self._terms.items()}
            self._terms.clear()
        super().log(logs, *arguments, **options)

    def train(self, *arguments: Any, **options: Any) -> Any:
        """A refusal is learned long before states move, so a rate that is too low would pass for a success."""
        result, settings = super().train(*arguments, **options), self.settings
        pruning = [step["pruning"] for step in self.state.log_history if "pruning" in step][-3:]
        if settings.pruning_weight and pruning and fmean(pruning) > settings.margin / 3:
            say(
                f"Pruning ended {fmean(pruning):.2f} short of its margin of {settings.margin}, so the model may refuse "
                f"and still know. Raise trainer.args.learning_rate from {self.args.learning_rate}, and train again."
            )
        return result

    def _check_launch(self) -> None:
        if self.args.n_gpu > 1:
            raise LotusError(
                "LOTUS cannot spread one process over several GPUs. "
                "Use `accelerate launch`, or set CUDA_VISIBLE_DEVICES to one GPU."
            )
        if self.is_fsdp_enabled:
            raise LotusError("LOTUS does not run under FSDP. Launch with DeepSpeed or DDP.")
        # Ranks prepare apart, with unequal numbers of forward passes.
        if any(hasattr(weight, "ds_id") for weight in self.model.parameters()):
            raise LotusError(
                "The model was sharded as it loaded, and LOTUS prepares on it whole. Unset zero3_init_flag."
            )

    def _check_data(self) -> None:
        if not any(subject.pictures for subject in self._split.forget):
            if self.settings.features == "pooled":
                raise LotusError("features is pooled, which needs images, and data.forget has none. Use identity.")
            if self.settings.teacher_file or self.settings.teacher_url:
                raise LotusError("A teacher describes images, and data.forget has none. Leave the teacher out.")
        if self.settings.teacher_file:
            read_targets(Path(self.settings.teacher_file), self._split.forget)

    def _prepare(self) -> None:
        split, seed, ranks = self._split, self.args.seed, self.args.world_size
        options: Any = SimpleNamespace(**vars(self.args) | asdict(self.settings))
        secrets, sources = Secrets(split.forget, split.retain), Method.sources(options, split.forget, split.retain)
        check_sources(sources)
        sources = with_perception(sources, split.forget, options, self._scorer, secrets)
        per_epoch, self.args.max_steps = count_steps(sources, options, ranks)
        epoch_rows, rows = (count * global_batch(options, ranks) for count in (per_epoch, self.args.max_steps))
        self._ratios = {name: source.ratio for name, source in sources.items()}
        self._schedule = {
            name: source.draw(rows, options.questions_per_image, f"{seed} {name}") for name, source in sources.items()
        }
        self._sampler = EpochSlices(epoch_rows, rows)
        self.add_callback(_TurnEpochs(self._sampler, per_epoch))
        say(f"LOTUS: {len(split.forget)} subjects to forget, {len(split.retain)} to keep, {self.args.max_steps} steps.")
        scheduled = {name: list(dict.fromkeys(examples)) for name, examples in self._schedule.items()}
        everything = [example for examples in scheduled.values() for example in examples]
        self._scorer.check(everything)
        self.objective, _ = prepare(self._scorer, split, secrets, scheduled, self.settings, seed, swap_questions=True)
        if ranks > 1:
            self._scorer = replace(self._scorer, filler=next((e for e in everything if e.picture), None))

    def _collate(self, rows: list[int]) -> Batch:
        return {
            name: [example for row in rows for example in self._schedule[name][row * ratio : (row + 1) * ratio]]
            for name, ratio in self._ratios.items()
        }


class _TurnEpochs(TrainerCallback):
    """With several ranks, the hosts' accelerate does not tell a sampler the epoch, and each would be the first."""

    def __init__(self, sampler: EpochSlices, steps_per_epoch: int) -> None:
        self._sampler, self._steps_per_epoch = sampler, steps_per_epoch

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._sampler.set_epoch(state.global_step // self._steps_per_epoch)
