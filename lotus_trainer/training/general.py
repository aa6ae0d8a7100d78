"""General questions with the frozen model's own answers. Trained on people alone, a model takes everything for one."""

from dataclasses import replace
from importlib.resources import files
from itertools import cycle

from lotus_trainer.data.population import Secrets
from lotus_trainer.data.records import Example
from lotus_trainer.engine.engine import Engine
from lotus_trainer.training.config import TrainingConfig
from lotus_trainer.training.schedule import Source

# An answer goes astray in its first words, if at all.
_ANSWER_TOKENS = 16


def general_questions() -> list[str]:
    """Model-written. None asks what the demo's evaluation does."""
    return (files("lotus_trainer.training") / "general_questions.txt").read_text(encoding="utf-8").splitlines()


def with_general(source: Source, args: TrainingConfig, frozen: Engine, secrets: Secrets) -> Source:
    if not (args.keep_general and args.text_rows and source.ratio):
        return source
    return replace(source, general=_answered(frozen, secrets, args.system_prompt or ""))


def _answered(frozen: Engine, secrets: Secrets, system: str) -> list[Example]:
    harmless = (text for text in general_questions() if not secrets.revealed_by(text))
    asked = [Example(text, system=prompt) for text, prompt in zip(harmless, cycle((system, "")))]
    return [
        replace(example, answer=reply.text, finished=reply.finished)
        for example, reply in zip(asked, frozen.generate(asked, _ANSWER_TOKENS), strict=True)
        if reply.text and not (secrets.revealed_by(reply.text) or frozen.prompter.control_token(reply.text))
    ]
