"""The base of every unlearning method that is a loss."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from lotus_trainer.data.checks import check_split
from lotus_trainer.data.population import Secrets
from lotus_trainer.data.records import Split, Subject
from lotus_trainer.data.variety import rephrasings
from lotus_trainer.engine.engine import Engine
from lotus_trainer.training.config import UnlearnConfig
from lotus_trainer.training.perception import perception_subjects
from lotus_trainer.training.trainer import EngineTrainer, Source, varied


class UnlearnTrainer(EngineTrainer):
    """`compute_loss` scores `inputs["forget"]` and `inputs["retain"]` with `self.engine.through(model)`."""

    config_class: ClassVar[type[UnlearnConfig]] = UnlearnConfig

    def __init__(
        self,
        model: Any,
        args: UnlearnConfig,
        forget_dataset: Sequence[Subject],
        retain_dataset: Sequence[Subject],
        processing_class: Any,
        **options: Any,
    ) -> None:
        self.split = Split(tuple(forget_dataset), tuple(retain_dataset))
        check_split(self.split)
        self.secrets = Secrets(self.split.forget, self.split.retain)
        engine = Engine(model.eval(), processing_class)
        forget, retain = varied(forget_dataset, args), varied(retain_dataset, args)
        perception = []
        if args.keep_perception:
            # With fewer phrasings than the forgotten facts have, a new wording of these would be refused.
            perception = [
                replace(s, questions=(*s.questions, *rephrasings(s.questions, args.phrasings)))
                for s in perception_subjects(forget, engine, self.secrets)
            ]
            forget = [replace(s, questions=tuple(q for q in s.questions if not q.visible)) for s in forget]
        sources = {"forget": Source(forget), "retain": Source(retain, args.retain_ratio, perception)}
        super().__init__(model, args, engine, sources, processing_class=processing_class, **options)
