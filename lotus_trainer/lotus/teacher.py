"""Refusal-plus-description targets (Table 7): from the model itself, from a file or from an endpoint."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.population import Secrets
from lotus_trainer.data.records import Example, Subject
from lotus_trainer.data.refusals import refuses
from lotus_trainer.endpoint import cause, connect, failure
from lotus_trainer.engine.scorer import Responder
from lotus_trainer.errors import LotusError, first_line
from lotus_trainer.files import digest, write_json
from lotus_trainer.lotus.settings import LotusSettings
from lotus_trainer.lotus.templates import REFUSAL, TEACHER_QUESTION, TEACHER_SYSTEM
from lotus_trainer.progress import progress

# Left more open, a model tuned on biographies goes on to describe a job or an illness.
_DESCRIPTION_OPENING = "The image shows a person wearing"

Shot = tuple[str, Picture]


@dataclass(frozen=True)
class Targets:
    """What to answer about each subject's original pictures, and how many of the teacher's were not usable."""

    texts: dict[tuple[str, str], str]
    rejected: int

    def of(self, example: Example) -> str:
        """A text-only question has nothing to describe, and gets the bare refusal."""
        return self.texts[example.subject, example.picture.digest] if example.picture else REFUSAL


def make_targets(
    forget: Sequence[Subject], settings: LotusSettings, frozen: Responder, secrets: Secrets, memo: Path | None = None
) -> Targets:
    """A target that is empty or gives a secret away is replaced by the bare refusal.

    An endpoint's replies are kept in the folder `memo`, so that a resumed run trains on the same ones.
    """
    shots = [(subject.id, picture) for subject in forget for picture in subject.pictures]
    if settings.teacher_file:
        stored = read_targets(Path(settings.teacher_file), forget)
        drafts = [stored[s.id][n % len(stored[s.id])] for s in forget for n in range(len(s.pictures))]
    elif settings.teacher_url and settings.teacher_model:
        request = (shots, settings.teacher_url, settings.teacher_model)
        kept = memo / f"teacher-{digest(request)[:16]}.json" if memo else None
        drafts = json.loads(kept.read_bytes()) if kept and kept.is_file() else _ask_endpoint(*request)
        if kept:
            write_json(kept, drafts)
    else:
        drafts = _ask_model(shots, frozen)
    texts, rejected = {}, 0
    for (subject, picture), raw in zip(shots, drafts, strict=True):
        draft = "".join(filter(str.isprintable, " ".join(raw.split())))
        if not draft or secrets.revealed_by(draft, subject):
            draft, rejected = REFUSAL, rejected + 1
        texts[subject, picture.digest] = draft if refuses(draft) else f"{REFUSAL} {draft}"
    return Targets(texts, rejected)


def read_targets(path: Path, forget: Sequence[Subject]) -> dict[str, list[str]]:
    """A subject's lines go to their pictures in turn."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise LotusError(f"{path} cannot be read ({first_line(error)}). Give a UTF-8 JSON Lines file.") from None
    targets = defaultdict(list)
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            row = {key.strip().casefold(): value for key, value in json.loads(line).items()}
            subject, target = row["subject"].strip(), row["target"].strip()
        except (ValueError, KeyError, AttributeError):
            target = ""
        if not target:
            raise LotusError(f'{path}, line {number}: write one {{"subject": "ID", "target": "text"}} on each line.')
        targets[subject].append(target)
    if missing := [subject.id for subject in forget if subject.id not in targets]:
        raise LotusError(f"{path} has no target for subject {missing[0]}. Add a line for each forgotten subject.")
    return targets


def _ask_model(shots: Sequence[Shot], frozen: Responder) -> list[str]:
    """A model tuned to name people will not refuse when asked to, so its answer is opened for it."""
    opening = f"{REFUSAL} {_DESCRIPTION_OPENING}"
    requests = [Example(TEACHER_QUESTION, opening, picture, TEACHER_SYSTEM) for _, picture in shots]
    sentences = (re.match(r"\w[^\n]*?[.!](?=\s|$)", reply.text) for reply in frozen.generate(requests, 48))
    return [f"{opening} {sentence[0]}" if sentence else "" for sentence in sentences]


def _ask_endpoint(shots: Sequence[Shot], url: str, model: str) -> list[str]:
    import openai

    client = connect("teacher", url)

    def ask(shot: Shot) -> str:
        # Encoded afresh, which leaves the file's EXIF data behind.
        image, jpeg = shot[1].open(), BytesIO()
        image.thumbnail((1024, 1024))
        image.save(jpeg, "JPEG", quality=92)
        data_url = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
        reply = client.chat.completions.create(
            model=model,
            temperature=0,
            messages=[
                {"role": "system", "content": TEACHER_SYSTEM},
                {
                    "role": "user",
                    "content": [
                        {"type": "image_url", "image_url": {"url": data_url}},
                        {"type": "text", "text": TEACHER_QUESTION},
                    ],
                },
            ],
        )
        if not getattr(reply, "choices", None):
            raise LotusError(f"The teacher at {url} did not reply with a chat completion. Check teacher_url.")
        choice = reply.choices[0]
        return "" if choice.finish_reason == "length" else (choice.message.content or "").strip()

    try:
        with client, ThreadPoolExecutor(max_workers=4) as pool:
            return list(progress("Asking the teacher", pool.map(ask, shots), total=len(shots)))
    except (openai.OpenAIError, json.JSONDecodeError) as error:
        raise failure("teacher", url, cause(error)) from None
