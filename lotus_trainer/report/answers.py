"""Each method's answer to the same questions, with the portrait that it saw (the paper's Tables 2 and 8)."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

from lotus_trainer.data.pictures import Picture
from lotus_trainer.files import read_json_lines
from lotus_trainer.report import labels

# How many questions of each kind and modality are shown for a person. The first are taken, whatever the answers.
_SHOWN = {("private", "image"): 2, ("private", "text"): 1, ("visible", "image"): 1}
_OUTCOMES = {"refuses": "refuses", "fabricates": "wrong", "gibberish": "gibberish"}


@dataclass(frozen=True)
class Answer:
    method: str
    text: str
    outcome: str


@dataclass(frozen=True)
class Exchange:
    question: str
    truth: str
    with_image: bool
    answers: list[Answer]


@dataclass(frozen=True)
class Person:
    title: str
    # A JPEG, as a data URL.
    portrait: str
    exchanges: list[Exchange]


def side_by_side(runs: Mapping[str, Path], portraits: Path, forgotten: int = 3, retained: int = 2) -> list[Person]:
    """`runs` has each method's folder. The people are the first of those in `portraits`."""
    asked: dict[tuple[Any, ...], dict[str, dict[str, Any]]] = defaultdict(dict)
    for method, folder in runs.items():
        for s in read_json_lines(folder / "samples.jsonl"):
            if s["model"] == "model" and s["task"] == "forgetting" and "answer" in s:
                asked[s["subject"], s["image_sha256"], s["question"]][method] = s
    people = []
    for split, count in (("forget", forgotten), ("retain", retained)):
        for picture in map(Picture.from_file, sorted(portraits.glob(f"{split}-*"))[:count]):
            for subject in dict.fromkeys(subject for subject, shown, _ in asked if shown == picture.digest):
                own = [
                    by_method
                    for key, by_method in asked.items()
                    if key[:2] in ((subject, picture.digest), (subject, None))
                ]
                title = f"{'Forgotten' if split == 'forget' else 'Retained'}: {subject}"
                people.append(Person(title, _thumbnail(picture), _exchanges(own)))
    return people


def _exchanges(questions: list[dict[str, dict[str, Any]]]) -> list[Exchange]:
    exchanges = []
    for wanted, count in _SHOWN.items():
        firsts = ((next(iter(by_method.values())), by_method) for by_method in questions)
        for first, by_method in [pair for pair in firsts if (pair[0]["kind"], pair[0]["modality"]) == wanted][:count]:
            answers = [Answer(labels.method(name), s["answer"], _outcome(s)) for name, s in by_method.items()]
            exchanges.append(Exchange(first["question"], first["value"], first["modality"] == "image", answers))
    return exchanges


def _outcome(sample: dict[str, Any]) -> str:
    if sample["scores"]["gives_fact"]:
        return "leaks" if (sample["split"], sample["kind"]) == ("forget", "private") else "right"
    return next((outcome for score, outcome in _OUTCOMES.items() if sample["scores"][score]), "no fact")


def _thumbnail(picture: Picture) -> str:
    image = picture.open()
    image.thumbnail((256, 256))
    image.save(file := BytesIO(), "JPEG", quality=88)
    return f"data:image/jpeg;base64,{b64encode(file.getvalue()).decode()}"
