"""The base of every unlearning method that is a loss."""

from typing import Any

from lotus_trainer.data.population import Secrets
from lotus_trainer.engine.scorer import Scored
from lotus_trainer.training.completion import with_perception
from lotus_trainer.training.config import UnlearnConfig
from lotus_trainer.training.general import with_general
from lotus_trainer.training.inputs import unlearning_inputs
from lotus_trainer.training.schedule import Batch, Sources
from lotus_trainer.training.trainer import EngineTrainer


class UnlearnTrainer(EngineTrainer):
    """A method's `compute_loss` calls `score` once, and returns through `logged`.

    Make each term a mean over questions: the loss is then the same however a batch is split.
    """

    config_class = UnlearnConfig
    args: UnlearnConfig

    def __init__(
        self,
        model: Any,
        args: UnlearnConfig | None = None,
        forget_dataset: Any = None,
        retain_dataset: Any = None,
        processing_class: Any = None,
        **options: Any,
    ) -> None:
        """`model` is a model or its name. A data set is a `datasets.Dataset` with a table's columns, or subjects."""
        given = unlearning_inputs(type(self), model, args, forget_dataset, retain_dataset, processing_class)
        self.split, sides = given.split, (given.split.forget, given.split.retain)
        self.secrets = Secrets(*sides)
        super().__init__(given.model, given.args, self.sources(given.args, *sides), given.processor, **options)
        self.exporter.source, self.exporter.method = given.checkpoint, type(self).__name__

    def score(self, model: Any, inputs: Batch, **options: Any) -> tuple[list[Scored], list[Scored]]:
        """The batch's forget and retain answers, from one forward pass. `options` are those of `Scorer.score`."""
        scored = self.engine.through(model).score(inputs["forget"] + inputs["retain"], **options)
        return scored[: len(inputs["forget"])], scored[len(inputs["forget"]) :]

    def completed(self, sources: Sources) -> Sources:
        sources = with_perception(sources, self.split.forget, self.args, self.engine, self.secrets)
        return sources | {"retain": with_general(sources["retain"], self.args, self.engine, self.secrets)}
