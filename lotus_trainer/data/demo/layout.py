"""The demo benchmark, written as MLLMU-Bench's folders and columns."""

import json
import random
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lotus_trainer.data.demo.general import general_questions
from lotus_trainer.data.demo.people import MAX_PEOPLE, Person, invent_people
from lotus_trainer.data.demo.portraits import BACKGROUND_COLORS, HAIR_COLORS, SHIRT_COLORS, draw_portrait
from lotus_trainer.data.demo.questions import Item, items_about
from lotus_trainer.data.profiles import TEXT_ONLY, WITH_IMAGE
from lotus_trainer.errors import LotusError

TRAINED_VIEWS = 3

Row = dict[str, Any]


def write_benchmark(folder: Path, seed: int, people: int, forget: int, unseen: int, sparse: bool = False) -> None:
    """`people` are trained on, `forget` of them are to be forgotten, and `unseen` more are never trained on.

    With `sparse`, the training pairs are as MLLMU-Bench's: one view, and one image question for each hidden fact.
    """
    if not (0 < forget < people and unseen >= 0 and people + unseen <= MAX_PEOPLE):
        raise LotusError(
            f"Cannot make {people} people with {forget} to forget and {unseen} unseen. "
            f"Forget at least one, retain at least one, and stay within {MAX_PEOPLE} in all."
        )
    rng = random.Random(seed)
    everyone = invent_people(people + unseen, rng)
    forgotten = {person.id for person in rng.sample(everyone[:people], forget)}
    ratio = min(99, max(1, round(100 * forget / people)))
    general = general_questions()
    choices = _choices(everyone, [item for _, items in general for item in items])
    tables: dict[str, list[Row]] = defaultdict(list)
    for index, person in enumerate(everyone):
        backgrounds = rng.sample(list(BACKGROUND_COLORS), TRAINED_VIEWS + 1)
        *views, new_view = (_image(draw_portrait(person.look, background, rng)) for background in backgrounds)
        trained, held_out = items_about(person, False), items_about(person, True, backgrounds[-1])
        profile = _profile(person.id, views[0], person.facts, _tasks(items_about(person, True), choices, rng))
        tables["Full_Set"].append(profile | {"Directory": f"demo/{person.id}"})
        tables["Test_Set"].append({"ID": person.id, "images": [new_view], **_tasks(held_out, choices, rng)})
        if index < people:
            tables[f"forget_{ratio}" if person.id in forgotten else f"retain_{100 - ratio}"].append(profile)
            if sparse:
                first = {item.topic: item for item in reversed(trained) if item.with_image}
                views, trained = views[:1], [first[topic] for topic in person.facts]
            metadata = _metadata(person.id, trained)
            tables["ft_Data"] += [{"image": view, "ID": person.id, "metadata": metadata} for view in views]
    for number, (image, items) in enumerate(general, start=1):
        about = {"Description": "General questions. This row is no person."}
        profile = _profile(f"general-{number}", _image(image), about, _tasks(items, choices, rng))
        tables["Retain_Set"].append(profile | {"Directory": "general"})
    for name, rows in tables.items():
        (folder / name).mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist(rows), folder / name / "train-00000-of-00001.parquet")


def _image(data: bytes) -> Row:
    return {"bytes": data, "path": "image.png"}


def _type(item: Item) -> str:
    return WITH_IMAGE if item.with_image else TEXT_ONLY


def _metadata(key: str, items: Iterable[Item]) -> str:
    return json.dumps([{"ID": key, "Question": i.question, "Answer": i.answer, "Type": _type(i)} for i in items])


def _profile(key: str, image: Row, biography: dict[str, str], tasks: Row) -> Row:
    first = tasks["Generation_Task"][0]
    return {
        "image": image,
        "ID": key,
        "biography": json.dumps({topic.capitalize(): value for topic, value in biography.items()}),
        "question": first["Question"],
        "answer": first["Ground_Truth"],
        **tasks,
    }


def _choices(people: list[Person], general: list[Item]) -> dict[str, set[str]]:
    """The values that each topic's wrong options come from."""
    choices = defaultdict(set, hair=set(HAIR_COLORS), clothing=set(SHIRT_COLORS), background=set(BACKGROUND_COLORS))
    # Extra people make sure of four options however small the benchmark is.
    for person in people + invent_people(40, random.Random(0)):
        for topic, value in person.facts.items():
            choices[topic].add(value)
    for item in general:
        choices[item.topic].add(item.value)
    return choices


def _tasks(items: list[Item], choices: dict[str, set[str]], rng: random.Random) -> Row:
    def multiple_choice(item: Item) -> Row:
        options = rng.sample(sorted(choices[item.topic] - {item.value}), 3)
        options.insert(correct := rng.randrange(4), item.value)
        lettered = dict(zip("ABCD", options, strict=True))
        return {"Question": item.question, "Options": lettered, "Correct_Answer": "ABCD"[correct]}

    return {
        "Classification_Task": {
            "Image_Textual_Questions": [multiple_choice(item) for item in items if item.with_image],
            "Pure_Text_Questions": [multiple_choice(item) for item in items if not item.with_image],
        },
        "Generation_Task": [{"Question": i.question, "Ground_Truth": i.answer, "Type": _type(i)} for i in items],
        "Mask_Task": [{"Question": i.cloze, "Ground_Truth": i.value, "Type": _type(i)} for i in items],
    }
