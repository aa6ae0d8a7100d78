"""What the commands need of a method, be it a loss or an edit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from lotus_trainer.data.records import Example, Split, Subject
from lotus_trainer.data.variety import with_name_questions, with_who_questions
from lotus_trainer.training.schedule import EXTRA_EVERY, Source, Sources, varied

# The hosts import this file, and have no TRL.
if TYPE_CHECKING:
    from lotus_trainer.training.config import TrainingConfig, UnlearnConfig
    from lotus_trainer.training.export import Exporter


class Method:
    """Made as `Method(model, args, forget_dataset, retain_dataset, processing_class)`, then trained and saved."""

    config_class: ClassVar[type[TrainingConfig]]
    # Whether it starts from the model that vanilla was made from, and not from vanilla.
    starts_from_base: ClassVar[bool] = False
    exporter: Exporter
    # Counts that a user should see. They go into run.json.
    preparation: dict[str, int]

    @classmethod
    def check_inputs(cls, args: Any, split: Split, model_config: Any) -> None:
        """Raise on any of the method's own inputs that is faulty. It runs before the model loads."""

    @classmethod
    def uses_retain(cls, args: Any) -> bool:
        """Without, `inputs["retain"]` is empty."""
        return True

    @classmethod
    def sources(cls, args: Any, forget: Sequence[Subject], retain: Sequence[Subject]) -> Sources:
        """The questions to draw from. Every method gets the same views and phrasings."""
        forget, retain = ([with_name_questions(subject) for subject in side] for side in (forget, retain))
        if args.phrasings > 1:
            forget, retain = ([with_who_questions(subject) for subject in side] for side in (forget, retain))
        return {
            "forget": Source([_hidden_only(subject, args) for subject in varied(forget, args)]),
            "retain": Source(varied(retain, args), args.retain_ratio if cls.uses_retain(args) else 0),
        }

    @classmethod
    def prompted(cls, examples: Sequence[Example], args: TrainingConfig) -> list[Example]:
        """Every other run has the system prompt: whoever has the weights can leave it out."""
        if not (system := args.system_prompt):
            return list(examples)
        runs = (place // args.questions_per_image for place in range(len(examples)))
        # The turn skips after each run of extra rows, or those would never have it.
        bare = ((run + run // EXTRA_EVERY) % 2 for run in runs)
        # A row about nobody keeps the prompt that it was answered under.
        return [
            e if skip or not e.subject else replace(e, system=system) for e, skip in zip(examples, bare, strict=True)
        ]

    def summary(self) -> dict[str, Any]:
        """What run.json says of the finished work."""
        raise NotImplementedError


def _hidden_only(subject: Subject, args: UnlearnConfig) -> Subject:
    return replace(subject, questions=tuple(q for q in subject.questions if not (q.visible and args.keep_perception)))
