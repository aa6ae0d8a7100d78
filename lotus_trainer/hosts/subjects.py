"""A host's forget and retain datasets as subjects."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import Any, NamedTuple

from lotus_trainer.data.checks import check_split
from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.records import Question, Split, Subject
from lotus_trainer.errors import LotusError
from lotus_trainer.hosts.names import find_names


@dataclass(frozen=True)
class _Named(Subject):
    found_name: str = ""

    @property
    def name(self) -> str:
        return self.found_name


class _Row(NamedTuple):
    # "" where the data has none.
    subject: str
    question: str
    answer: str
    picture: Picture | None


def gives_raw_rows(dataset: Any) -> bool:
    """Whether the host leaves tokenising to its multimodal collator."""
    return not getattr(dataset, "tokenize", True)


def read_split(train_dataset: Any) -> Split:
    sides = {side: getattr(train_dataset, side, None) for side in ("forget", "retain")}
    for side, dataset in sides.items():
        if dataset is None:
            raise LotusError(
                f"LOTUS needs data.{side}. Use --config-name=unlearn.yaml, with a forget and a retain set."
            )
        if not hasattr(dataset, "question_key"):
            raise LotusError(
                f"data.{side} is a {type(dataset).__name__}, and LOTUS needs questions and answers. "
                "Give it one QADataset or ImageQADataset."
            )
    if train_dataset.anchor != "forget":
        raise LotusError("An epoch of LOTUS is a pass over the forget set. Set data.anchor=forget.")
    if gives_raw_rows(sides["forget"]) != gives_raw_rows(sides["retain"]):
        raise LotusError("Only one of data.forget and data.retain is tokenised. Set `tokenize` alike for both.")
    split = Split(*(tuple(_subjects(list(_rows(dataset, side)), side)) for side, dataset in sides.items()))
    check_split(split, "data.forget", "data.retain")
    return split


def _rows(dataset: Any, side: str) -> Iterator[_Row]:
    if not hasattr(dataset, "samples"):
        for number, row in enumerate(dataset.data):
            yield _Row("", *_texts(row[dataset.question_key], row[dataset.answer_key], side, number), None)
        return
    # With no such column the host numbers its rows, and so gives both sets the same ids.
    has_ids = dataset.id_key in dataset.data.column_names
    # The samples of one of the host's rows share their image object.
    pictures: dict[int, Picture] = {}
    for number, sample in enumerate(dataset.samples):
        image = sample["image"] if gives_raw_rows(dataset) else None
        if image is not None and id(image) not in pictures:
            pictures[id(image)] = _picture(dataset, image, f"data.{side}, sample {number}")
        texts = _texts(sample["question"], sample["answer"], side, number)
        yield _Row(str(sample["id"]) if has_ids else "", *texts, pictures.get(id(image)))


def _texts(question: Any, answer: Any, side: str, number: int) -> tuple[str, str]:
    if not all(isinstance(text, str) and text.strip() for text in (question, answer)):
        raise LotusError(
            f"data.{side}, row {number}: LOTUS needs one question and one answer, as text. Check the keys."
        )
    return question, answer


def _picture(dataset: Any, value: Any, origin: str) -> Picture:
    """The very pixels that the host sees: it turns no image upright, so what says to is dropped."""
    try:
        image, file = dataset._load_image(value), BytesIO()
    except (OSError, ValueError):
        raise LotusError(f"{origin}: the image is missing or broken. Replace it with a whole PNG or JPEG.") from None
    image.info = {}
    image.save(file, "PNG", compress_level=1)
    return Picture.from_bytes(file.getvalue(), origin)


def _subjects(rows: list[_Row], side: str) -> Iterator[Subject]:
    """Rows with no id belong together if they share a picture, or else a name."""
    names = find_names([(row.question, row.answer) for row in rows])
    groups: dict[str | Picture | int, list[int]] = defaultdict(list)
    for number, (row, name) in enumerate(zip(rows, names, strict=True)):
        groups[row.subject or row.picture or name or number].append(number)
    for numbers in groups.values():
        own = [rows[number] for number in numbers]
        key = own[0].subject or f"{side}-{numbers[0]}"
        asked = Subject(key, (), tuple(Question.parse(r.question, r.answer) for r in own if r.picture)).name
        found = [names[number] for number in numbers if names[number]]
        # What only one row is about is more often a title or a place than a person.
        name = asked or (max(found, key=found.count) if len(found) > 1 else "")
        for part, (pictures, questions) in enumerate(_by_picture(own, name)):
            yield _Named(f"{key}/{part}" if part else key, pictures, questions, found_name=name)


def _by_picture(rows: list[_Row], name: str) -> list[tuple[tuple[Picture, ...], tuple[Question, ...]]]:
    """A subject's every question is asked of their every picture, so pictures with other questions are kept apart."""
    asked: dict[Picture | None, list[Question]] = defaultdict(list)
    for row in dict.fromkeys(rows):
        asked[row.picture].append(Question.parse(row.question, row.answer, row.picture is not None, name))
    alike: dict[tuple[Question, ...], list[Picture]] = defaultdict(list)
    for picture in filter(None, asked):
        alike[tuple(asked[picture])].append(picture)
    parts = [(tuple(pictures), questions) for questions, pictures in alike.items()] or [((), ())]
    return [(parts[0][0], (*parts[0][1], *asked[None])), *parts[1:]]
