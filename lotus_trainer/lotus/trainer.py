"""LOTUS as a TRL trainer."""

from pathlib import Path
from typing import Any

from torch import Tensor

from lotus_trainer.data.records import Split
from lotus_trainer.files import UNFINISHED
from lotus_trainer.lotus.config import LotusConfig
from lotus_trainer.lotus.curvature import Curvature
from lotus_trainer.lotus.preparation import prepare
from lotus_trainer.lotus.teacher import read_targets
from lotus_trainer.ranks import whole_batch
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
        scorer = self.engine.through(model)
        terms = self.objective(scorer, inputs["forget"], inputs["retain"], self.model.lotus_curvature, whole_batch)
        return self.logged(terms.total(self.args), **terms._asdict())

    @classmethod
    def check_inputs(cls, args: LotusConfig, split: Split, model_config: Any) -> None:
        if args.teacher_file:
            read_targets(Path(args.teacher_file), split.forget)

    def prepare(self, scheduled: Batch) -> None:
        args, memo = self.args, Path(self.args.output_dir, UNFINISHED)
        self.objective, counts = prepare(self.engine, self.split, self.secrets, scheduled, args, args.seed, memo)
        self.preparation |= counts
