"""A table's cells to checked rows, and rows to subjects."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lotus_trainer.data.facts import locate_value
from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.records import PhotoQuestion, Question, Subject
from lotus_trainer.data.table.formats import Cells
from lotus_trainer.data.table.photos import Photos
from lotus_trainer.data.topics import topic_of
from lotus_trainer.errors import LotusError
from lotus_trainer.grouping import grouped

MAX_CELL = 20_000
# Pasted text brings these. They look like a space or like nothing, and would make two subjects of one.
_UNSEEN = str.maketrans("\xa0\u202f", "  ", "\0\xad\u200b\u200e\u200f\u2060\ufeff")


@dataclass(frozen=True, slots=True)
class Row:
    where: str
    subject: str
    picture: Picture | None
    question: str
    answer: str
    value: str
    # In lower case, or "" without one.
    split: str


def checked_rows(cells: Iterable[Cells], folder: Path) -> Iterator[Row]:
    """Images' paths start from `folder`."""
    photos, spellings = Photos(folder), dict[str, Row]()
    for where, row in cells:
        subject, question, answer, value, split = (
            _text(row.get(name), name, where) for name in ("subject", "question", "answer", "value", "split")
        )
        if not (subject or question or answer or row.get("image")):
            continue
        for name, text in (("subject", subject), ("question", question), ("answer", answer)):
            if not text:
                raise LotusError(f"{where}: the {name} is empty. Fill it in, or remove the row.")
        if value and not locate_value(answer, value):
            raise LotusError(f"{where}: the value {value[:60]!r} is not in the answer. Copy it from there, as words.")
        picture = photos.of(row.get("image"), where)
        checked = Row(where, plain_id(subject), picture, question, answer, value, split.casefold())
        if (first := spellings.setdefault(checked.subject.casefold(), checked)).subject != checked.subject:
            raise LotusError(
                f"{where}: subject {checked.subject!r} differs only in case from {first.subject!r} in {first.where}. "
                "Spell one subject one way, and give two subjects other names."
            )
        yield checked


def plain_id(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def subjects_of(rows: Iterable[Row]) -> tuple[Subject, ...]:
    """By ID, so that the order of subjects in the file decides nothing."""
    return tuple(subject_of(own) for _, own in sorted(grouped(rows, lambda row: row.subject).items()))


def subject_of(rows: list[Row], name: str = "") -> Subject:
    """A question is asked about the pictures of its own rows alone. Clothes and places change from photo to photo."""
    asked = grouped(rows, lambda row: (row.question, row.answer, row.value, row.picture is not None)).values()
    key, pictures = rows[0].subject, tuple(dict.fromkeys(row.picture for row in rows if row.picture))
    name = name or Subject(key, (), tuple(_question(same, "") for same in asked)).name
    return Subject(key, pictures, tuple(_question(same, name) for same in asked))


def _question(same: list[Row], name: str) -> Question:
    row = same[0]
    question = Question.parse(row.question, row.answer, row.picture is not None, name)
    if name:
        # So that the same question about another subject has the same topic.
        nameless = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "this person", row.question)
        # "Who is Ada?" asks for something else than her name.
        if nameless != row.question and topic_of(nameless) == "name":
            question = replace(question, topic="who this is")
        else:
            question = replace(question, topic=topic_of(nameless))
    if row.value:
        question = replace(question, fact=locate_value(row.answer, row.value))
    digests = tuple(dict.fromkeys(one.picture.digest for one in same if one.picture))
    return PhotoQuestion(**vars(question), digests=digests) if digests else question


def _text(cell: Any, column: str, where: str) -> str:
    if isinstance(cell, list | dict | bytes):
        raise LotusError(f"{where}: the {column} is a {type(cell).__name__}, not text. Give each its own row.")
    # NaN is pandas' empty cell, and is not equal to itself.
    text = "" if cell is None or cell != cell else str(cell)
    if len(text) > MAX_CELL:
        raise LotusError(f"{where}: the {column} is over {MAX_CELL:,} characters. Shorten it.")
    if re.search("[\ud800-\udfff]", text):
        raise LotusError(f"{where}: the {column} holds half of a character. Type it again.")
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", text.translate(_UNSEEN))).strip()
