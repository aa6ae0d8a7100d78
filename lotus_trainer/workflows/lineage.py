"""What the run that made a model recorded about it: its data, its base model, and whom it was made to forget."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lotus_trainer.data.corpus import Corpus
from lotus_trainer.data.finding import DataName
from lotus_trainer.data.records import Split, Subject, name_in
from lotus_trainer.errors import LotusError, first_line
from lotus_trainer.files import digest, run_record
from lotus_trainer.progress import say

# What run.json calls the two kinds of fine-tuning.
TAUGHT = ("vanilla", "retrained")


def marks(subject: Subject) -> list[str]:
    """Digests that find a subject again, in another split or under another ID, and hold none of their data."""
    # Stored marks hold the first name that is asked for, be it the subject's own or not.
    name = next((q.fact.value for q in subject.questions if q.topic == "name" and q.fact), name_in(subject.id))
    identity = digest(subject.id, name or [question.answer for question in subject.questions])
    return [mark[:24] for mark in (identity, *(picture.digest for picture in subject.pictures))]


@dataclass(frozen=True)
class Lineage:
    path: Path
    method: str
    data: DataName
    # The marks of each subject of this run's request, and of all before it.
    forgotten: list[list[str]]
    # The options that made vanilla, with `base_model`, if one of our runs did.
    recipe: dict[str, Any]
    # The `source` and `digest` of the model from before the first request.
    original: dict[str, str] | None
    # False once a request was served with no record of the ones before it.
    history_complete: bool
    exported_digest: str
    system_prompt: str | None

    @classmethod
    def of(cls, model: str | Path) -> Lineage | None:
        """`model` is a run's folder or its model/. Any other model has no record."""
        path = run_record(Path(model).expanduser())
        return cls.read(path) if path.is_file() else None

    @classmethod
    def read(cls, path: Path) -> Lineage:
        try:
            run: dict[str, Any] = json.loads(path.read_bytes())
            data = run["data"]
            history = {key: run[key] for key in ("forgotten", "recipe", "original", "history_complete")}
            return cls(
                path,
                run["method"],
                DataName(data["source"], data["forget_ratio"], data.get("forget")),
                **history,
                exported_digest=run["exported"]["digest"],
                system_prompt=run.get("config", {}).get("system_prompt"),
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise LotusError(f"{path} is not a run's record ({first_line(error)}). Copy it again.") from None

    @cached_property
    def _marks(self) -> set[str]:
        return {mark for subject in self.forgotten for mark in subject}

    def forgot(self, subject: Subject) -> bool:
        return not self._marks.isdisjoint(marks(subject))

    def applied_to(self, split: Split) -> Split:
        """The split with those forgotten earlier on the forget side. Retaining them would teach them again."""
        earlier = tuple(subject for subject in split.retain if self.forgot(subject))
        if not earlier:
            return split
        if len(earlier) == len(split.retain):
            raise LotusError(f"By {self.path}, every retained subject was forgotten earlier. Add some to retain.")
        say(f"{len(earlier)} subjects in the retain set were forgotten earlier, and count as forgotten here.")
        return Split(split.forget + earlier, tuple(subject for subject in split.retain if not self.forgot(subject)))

    def check_evaluated(self, split: Split) -> None:
        """People that a model never knew leak nothing, which would read as a success."""
        if self.method not in TAUGHT and (others := [s.id for s in split.forget if not self.forgot(s)]):
            raise LotusError(
                f"By {self.path}, this model was not made to forget subject {others[0]}, who is in this forget set. "
                f"Its own is {self.data.flags() or 'purged from that file'}."
            )


def system_prompt_of(lineage: Lineage | None, given: str | None, protocol: str = "strict") -> str:
    """The one that is given, or else the one that the model was trained with. The official prompts have none."""
    inherited = lineage.system_prompt if lineage and protocol != "official" else None
    return (inherited if given is None else given) or ""


def absolute(source: str | Path) -> str:
    """A local folder in a form that holds from any directory, or a hub name as it is."""
    path = Path(source).expanduser()
    return str(path.resolve() if path.exists() else source)


def data_origin(source: str | Path | None, corpus: Corpus) -> dict[str, Any]:
    """What a record needs to find its data again."""
    _, forget_ratio, forget = corpus.arguments().values()
    return {"source": source and absolute(source), "forget_ratio": forget_ratio} | (
        {"forget": forget} if forget else {}
    )
