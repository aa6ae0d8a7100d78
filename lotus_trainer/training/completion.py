"""The rows that the frozen model adds to an unlearning run's sources."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lotus_trainer.data.population import Secrets
from lotus_trainer.data.records import Subject
from lotus_trainer.data.variety import rephrasings
from lotus_trainer.engine.scorer import Responder
from lotus_trainer.training.perception import perception_subjects
from lotus_trainer.training.schedule import Sources, varied


def with_perception(
    sources: Sources, forget: Sequence[Subject], args: Any, frozen: Responder, secrets: Secrets
) -> Sources:
    if not (args.keep_perception and sources["retain"].ratio):
        return sources
    # With fewer phrasings than the forgotten facts have, a new wording of these would be refused.
    perception = [
        replace(s, questions=(*s.questions, *rephrasings(s.questions, args.phrasings)))
        for s in perception_subjects(varied(forget, args), frozen, secrets)
    ]
    return sources | {"retain": replace(sources["retain"], favoured=perception)}
