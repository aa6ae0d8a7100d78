"""LOTUS as a TRL trainer."""

from pathlib import Path
from typing import Any

from torch import Tensor

from lotus_trainer.data.records import Example, Split
from lotus_trainer.files import UNFINISHED
from lotus_trainer.lotus.config import LotusConfig
from lotus_trainer.lotus.curvature import Curvature
from lotus_trainer.lotus.objective import Objective
from lotus_trainer.lotus.teacher import make_targets, read_targets
from lotus_trainer.lotus.templates import TEMPLATE_QUESTION
from lotus_trainer.progress import say
from lotus_trainer.ranks import on_first_rank, whole_batch
from lotus_trainer.training.schedule import Batch
from lotus_trainer.training.unlearn import UnlearnTrainer


class LotusTrainer(UnlearnTrainer):
    config_class = LotusConfig
    args: LotusConfig

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # As a part of the model, it is optimised, sharded and checkpointed with the rest. It is not exported.
        self.model.lotus_curvature = None
        if self.args.learn_curvature:
            self.model.lotus_curvature = Curvature(self.args.curvature).to(self.args.device)

    def compute_loss(self, model: Any, inputs: Batch, *_: Any, **__: Any) -> Tensor:
        """Eq. 8 on the first line. The rest has weight 0 in `lotus-paper`."""
        args, scorer = self.args, self.engine.through(model)
        terms = self.objective(scorer, inputs["forget"], inputs["retain"], self.model.lotus_curvature, whole_batch)
        loss = terms.retain + args.pruning_weight * terms.pruning + args.transport_weight * terms.transport
        loss = loss + args.refusal_weight * terms.refusal + args.drift_weight * terms.drift
        return self.logged(loss + args.restraint_weight * terms.restraint, **terms._asdict())

    @classmethod
    def check_inputs(cls, args: LotusConfig, split: Split, model_config: Any) -> None:
        if args.teacher_file:
            read_targets(Path(args.teacher_file), split.forget)

    def prepare(self, scheduled: Batch) -> None:
        args = self.args
        # An endpoint may answer each rank differently, so the first asks for all.
        memo = Path(args.output_dir, UNFINISHED)
        targets = on_first_rank(lambda: make_targets(self.split.forget, args, self.engine, self.secrets, memo))
        self.engine.check(Example(TEMPLATE_QUESTION, text, subject=key[0]) for key, text in targets.texts.items())
        self.objective = Objective(
            self.engine, self.split, scheduled["forget"], scheduled["retain"], targets, args, args.seed
        )
        self.preparation |= {
            "teacher_targets": len(targets.texts),
            "teacher_targets_rejected": targets.rejected,
            "forget_questions": len(scheduled["forget"]),
            "without_identity_tokens": sum(not found.positions for found in self.objective.identities.values()),
        }
        if targets.rejected:
            say(f"{targets.rejected} of {len(targets.texts)} teacher targets were unusable, and became bare refusals.")
        if blank := self.preparation["without_identity_tokens"]:
            say(
                f"{blank} of {len(scheduled['forget'])} forget questions are answered alike for strangers, "
                "so they are only refused."
            )
