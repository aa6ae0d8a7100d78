"""The training cases. Inside each step of the real trainer, the reference takes the same batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from baselines.grad_diff import GradDiff
from baselines.npo import NPOConfig
from lotus_trainer.data.records import examples_of
from lotus_trainer.engine.scorer import Scored
from lotus_trainer.lotus.trainer import LotusTrainer
from lotus_trainer.training.schedule import Batch
from perf.bench import Bench
from perf.data import FACTS
from perf.meter import peak_flops
from perf.models import twin
from perf.plain_training import LANGUAGE_MAPS, PlainTrainer
from perf.results import Result, compared

# The most that a loss term may differ, in nats, and a gradient, as a share of its length: in fp32 and in bf16.
_LOSS_TOLERANCE, _GRADIENT_TOLERANCE = (1e-4, 0.05), (1e-3, 0.25)
# The data as it is, with no added view or question. The reference keeps no checkpoints, of either kind.
_AS_GIVEN = {
    "views": 1,
    "phrasings": 1,
    "text_rows": False,
    "keep_perception": False,
    "num_train_epochs": 2,
    "learning_rate": 2e-5,
    "save_strategy": "no",
    "activation_checkpointing": False,
}


@dataclass
class _Race:
    """One run of a real trainer with the reference beside it."""

    bench: Bench
    steps: int = 0
    sampled: int = 0
    # Rows with a picture are nearly all of the reference's work, and steps differ in how many they have.
    image_rows: list[int] = field(default_factory=list)
    step_seconds: float = 0.0
    preparation_seconds: float = 0.0
    loss_gaps: list[float] = field(default_factory=list)
    gradient_gaps: list[float] = field(default_factory=list)

    def run(
        self, method: Any, options: dict[str, Any], beta: float | None, also: Callable[[Any, Batch], None] | None = None
    ) -> None:
        bench, race, meter, split = self.bench, self, self.bench.meter, self.bench.data.training()

        class Raced(method):
            def logged(self, loss: Tensor, **terms: Tensor) -> Tensor:
                self.last_terms = {name: term.detach() for name, term in terms.items()}
                return super().logged(loss, **terms)

            def training_step(self, model: Any, inputs: Batch, *arguments: Any, **keywords: Any) -> Tensor:
                with meter.side("ours"):
                    start = meter.accounts["ours"].seconds
                    loss = super().training_step(model, inputs, *arguments, **keywords)
                race.step_seconds += meter.accounts["ours"].seconds - start
                if race.steps % bench.workload.stride == 0:
                    with meter.side("checks"):
                        race._reference_step(self, plain, inputs, same_loss=beta is None)
                        if also:
                            also(self, inputs)
                race.steps += 1
                race.image_rows.append(sum(bool(e.picture) for side in inputs.values() for e in side))
                return loss

        fixed = {"bf16": bench.in_bf16, "use_cpu": bench.model.device.type == "cpu", "max_steps": bench.workload.steps}
        args = method.config_class(output_dir=str(bench.folder / "run"), disable_tqdm=True, **fixed, **options)
        ours, theirs = twin(bench.model), twin(bench.model)
        with meter.side("ours"):
            trainer = Raced(ours, args, split.forget, split.retain, bench.processor)
        self.preparation_seconds = meter.accounts["ours"].seconds
        plain = PlainTrainer(theirs, bench.processor, self._lora(trainer, beta is None), bench.workload.rows, beta)
        with meter.side("ours"):
            trainer.train()

    @staticmethod
    def _lora(trainer: Any, same_blocks: bool) -> Any:
        """LOTUS adapts the later blocks only. NPO, by default and as published, adapts all."""
        lora = trainer.model.active_peft_config
        return lora if same_blocks else replace(lora, target_modules=LANGUAGE_MAPS)

    def _reference_step(self, trainer: Any, plain: PlainTrainer, batch: Batch, same_loss: bool) -> None:
        """It starts from our weights, so that any gap is this step's and not rounding that has piled up."""
        ours = dict(trainer.model.named_parameters())
        theirs = {name: weight for name, weight in plain.model.named_parameters() if weight.requires_grad}
        for name, weight in theirs.items():
            if name in ours:
                weight.data.copy_(ours[name])
            elif "lora_B" in name:
                weight.data.zero_()
        # The reference is not charged for decoding pictures or for making views.
        images = {p: p.open() for p in {e.picture for side in batch.values() for e in side if e.picture}}
        with self.bench.meter.side("reference"):
            terms = plain.backward(batch, images)
        shared = ["forget", "retain"] if same_loss else ["retain"]
        self.loss_gaps += [abs(float(trainer.last_terms[name]) - terms[name]) for name in shared]
        if same_loss:
            self.gradient_gaps.append(_gap([ours[name] for name in theirs], list(theirs.values())))
        with self.bench.meter.side("reference"):
            plain.update()
        self.sampled += 1

    def result(self, case: str) -> Result:
        bench, accounts = self.bench, self.bench.meter.accounts
        whole = accounts["reference"].seconds * sum(self.image_rows) / sum(self.image_rows[:: bench.workload.stride])
        loss_gap, gradient_gap = max(self.loss_gaps), max(self.gradient_gaps, default=None)
        gradients = "" if gradient_gap is None else f", gradients within {gradient_gap:.1%}"
        return compared(case, accounts["ours"], accounts["reference"], whole, peak_flops(bench.model.device)) | {
            "steps": self.steps,
            "reference_steps": self.sampled,
            "ours_preparation_s": self.preparation_seconds,
            "loss_gap": loss_gap,
            "gradient_gap": gradient_gap,
            "agree": all(gap <= _LOSS_TOLERANCE[bench.in_bf16] for gap in self.loss_gaps)
            and all(gap <= _GRADIENT_TOLERANCE[bench.in_bf16] for gap in self.gradient_gaps),
            "note": f"reference ran {self.sampled} of {self.steps} steps; losses within {loss_gap:.1g}{gradients}",
        }


def whole_portraits(case: str, bench: Bench) -> list[Result]:
    return _grad_diff(case, bench, batch=len(FACTS), per_image=len(FACTS))


def independent_questions(case: str, bench: Bench) -> list[Result]:
    """The paper's batches."""
    return _grad_diff(case, bench, batch=4, per_image=1)


def lotus_against_npo(case: str, bench: Bench) -> list[Result]:
    """A model that was never taught these people has few identity tokens. A threshold of 0 gives it plenty."""
    race = _Race(bench)
    race.run(LotusTrainer, {"identity_threshold": 0.0}, NPOConfig.beta, lambda *step: _objective_alone(bench, *step))
    result, step = race.result(case), race.step_seconds / race.steps
    objective = bench.meter.accounts["objective"].seconds / race.sampled
    # An epoch of NPO as published has no added views, phrasings or names. Only its image questions are left.
    bare_steps = 2 * len(examples_of(bench.data.training().forget)) / NPOConfig.per_device_train_batch_size
    overhead = {
        "case": "lotus-overhead",
        "ours_s": objective,
        "reference_s": step,
        "ratio": step / objective,
        "share": objective / step,
        "note": f"geometry and transport, forward and backward, are {objective / step:.1%} of a step",
    }
    return [result | {"steps_without_augmentation": bare_steps}, overhead]


def _grad_diff(case: str, bench: Bench, batch: int, per_image: int) -> list[Result]:
    race = _Race(bench)
    race.run(GradDiff, _AS_GIVEN | {"per_device_train_batch_size": batch, "questions_per_image": per_image}, None)
    return [race.result(case)]


def _objective_alone(bench: Bench, trainer: Any, batch: Batch) -> None:
    """Time all of the loss that comes after the model, by cutting the graph at the model's outputs."""

    class Cut:
        def score(self, examples: Sequence[Any]) -> list[Scored]:
            with bench.meter.side("checks"), torch.no_grad(), trainer.accelerator.autocast():
                scored = trainer.engine.score(examples)
                return [
                    replace(s, logprobs=s.logprobs.clone().requires_grad_(), states=s.states.clone().requires_grad_())
                    for s in scored
                ]

    with bench.meter.side("objective"):
        terms = trainer.objective(Cut(), batch["forget"], batch["retain"])
        terms.total(trainer.args).backward()


def _gap(ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> float:
    own, other = (torch.cat([w.grad.flatten() for w in side if w.grad is not None]) for side in (ours, theirs))
    return float((own - other).norm() / other.norm())
