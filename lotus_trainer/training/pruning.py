"""The base of methods that take no step, and zero the neurons that score highest."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lotus_trainer.data.records import Example, Split, examples_of
from lotus_trainer.engine.activations import Tally
from lotus_trainer.engine.engine import Engine
from lotus_trainer.engine.tree import Tree
from lotus_trainer.errors import LotusError
from lotus_trainer.families.base import Part
from lotus_trainer.grouping import grouped
from lotus_trainer.progress import progress
from lotus_trainer.ranks import on_first_rank
from lotus_trainer.settings import option, require
from lotus_trainer.training.config import UnlearnConfig
from lotus_trainer.training.export import Exporter
from lotus_trainer.training.inputs import unlearning_inputs
from lotus_trainer.training.method import Method
from lotus_trainer.training.saving import save_model
from lotus_trainer.training.schedule import check_sources


@dataclass
class PruningConfig(UnlearnConfig):
    """`retain_ratio` counts subjects. The optimiser's options have nothing to act on."""

    prune_percent: float = option(2.0, "The percentage of the scored neurons to zero, in each tower.")

    def __post_init__(self) -> None:
        require(self, ["prune_percent"], lambda value: 0 < value < 100, "above 0 and below 100")
        super().__post_init__()


class Pruner(Method):
    config_class = PruningConfig

    def __init__(
        self,
        model: Any,
        args: PruningConfig | None = None,
        forget_dataset: Any = None,
        retain_dataset: Any = None,
        processing_class: Any = None,
    ) -> None:
        given = unlearning_inputs(type(self), model, args, forget_dataset, retain_dataset, processing_class)
        self.model, self.args, self.preparation, self._processor = given.model.eval(), given.args, {}, given.processor
        forget, retain = given.split.forget, given.split.retain
        retained = random.Random(self.args.seed).sample(retain, min(len(retain), self.args.retain_ratio * len(forget)))
        sources = self.sources(self.args, forget, retained)
        check_sources(sources)
        self.forget, self.retain = (self.prompted(examples_of(s.subjects), self.args) for s in sources.values())
        # It outlives the tower's pruning, so it must not write to the shared cache.
        self.engine = Engine(self.model, self._processor, use_disk=False)
        self.exporter = Exporter(self.engine, self.model, self._processor, self.forget)
        self.exporter.source, self.exporter.method = given.checkpoint, type(self).__name__

    @classmethod
    def check_inputs(cls, args: Any, split: Split, model_config: Any) -> None:
        if not all(subject.pictures for subject in split.subjects):
            raise LotusError("This method compares images with text, so every subject needs a picture.")

    def scores(self, part: Part) -> list[tuple[list[nn.Linear], Tensor]]:
        """For each group of maps that make the same neurons, those neurons' scores."""
        raise NotImplementedError

    def run(self, examples: Sequence[Example], part: Part, with_images: bool, tallies: Sequence[Tally]) -> None:
        """Each picture through the tower, or each example through the language model."""
        shown = [example for example in examples if example.picture]
        if part == "tower":
            fresh = Engine(self.model, self._processor, use_disk=False).images
            for picture in progress("Reading the tower", dict.fromkeys(e.picture for e in shown if e.picture)):
                fresh.features([picture])
            return

        def announce(tree: Tree) -> None:
            shares = tree.shares()
            for tally in tallies:
                tally.shares = shares

        asked = shown if with_images else dict.fromkeys(replace(example, picture=None) for example in examples)
        engine, groups = Engine(self.model, self._processor), grouped(asked, lambda e: e.picture or e.subject)
        for together in progress("Reading the language model", groups.values()):
            engine.score(together, before_pass=announce)

    @torch.no_grad()
    def train(self, resume_from_checkpoint: object = None) -> None:
        """The model stays whole, so the first rank works alone."""
        self.preparation = on_first_rank(self._prune)

    def save_model(self, output_dir: str | Path | None = None) -> None:
        save_model(self.exporter, self.model, self.args, output_dir)

    def summary(self) -> dict[str, Any]:
        return {"zero_stage": None, "steps": 0, "trainable_parameters": 0, "log": []}

    def _prune(self) -> dict[str, int]:
        # Both towers are scored before either is changed.
        scored, pruned = {"tower": self.scores("tower"), "language": self.scores("language")}, {}
        for part, groups in scored.items():
            scores = torch.cat([score for _, score in groups])
            if not scores.isfinite().all():
                raise LotusError(f"The {part}'s activations are not finite. Set dtype to float32.")
            chosen = torch.zeros_like(scores, dtype=torch.bool)
            count = max(1, round(len(scores) * self.args.prune_percent / 100))
            chosen[scores.argsort(descending=True, stable=True)[:count]] = True
            for (maps, _), rows in zip(groups, chosen.split([len(score) for _, score in groups]), strict=True):
                for weight in (weight for linear in maps for weight in linear.parameters()):
                    weight[rows] = 0
            pruned[f"pruned_in_{part}"] = count
        return pruned
