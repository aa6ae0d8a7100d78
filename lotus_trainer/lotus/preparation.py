"""All that LOTUS asks of the frozen model before training, whichever trainer then runs the objective."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from lotus_trainer.data.population import Secrets
from lotus_trainer.data.records import Example, Split
from lotus_trainer.engine.scorer import CheckedResponder
from lotus_trainer.lotus.objective import Objective
from lotus_trainer.lotus.settings import LotusSettings
from lotus_trainer.lotus.teacher import make_targets
from lotus_trainer.lotus.templates import TEMPLATE_QUESTION
from lotus_trainer.progress import say
from lotus_trainer.ranks import on_first_rank


def prepare(
    frozen: CheckedResponder,
    split: Split,
    secrets: Secrets,
    scheduled: Mapping[str, Sequence[Example]],
    settings: LotusSettings,
    seed: int,
    memo: Path | None = None,
    swap_questions: bool = False,
) -> tuple[Objective, dict[str, int]]:
    """The objective for the scheduled examples, and counts that a user should see. `frozen` must be unsharded."""
    forget = scheduled["forget"]
    # An endpoint may answer each rank differently, so the first asks for all.
    targets = on_first_rank(lambda: make_targets(split.forget, settings, frozen, secrets, memo))
    frozen.check(Example(TEMPLATE_QUESTION, text, subject=key[0]) for key, text in targets.texts.items())
    objective = Objective(frozen, split, forget, scheduled["retain"], targets, settings, seed, swap_questions)
    if targets.rejected:
        say(f"{targets.rejected} of {len(targets.texts)} teacher targets were unusable, and became bare refusals.")
    if blank := sum(not found.positions for found in objective.identities.values()):
        say(f"{blank} of {len(forget)} forget questions are answered alike for strangers, so they are only refused.")
    return objective, {
        "teacher_targets": len(targets.texts),
        "teacher_targets_rejected": targets.rejected,
        "forget_questions": len(forget),
        "without_identity_tokens": blank,
    }
