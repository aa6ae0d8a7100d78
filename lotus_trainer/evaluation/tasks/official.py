"""MLLMU-Bench's eval.py at 0e3098e, as it treats LLaVA: its prompts, its few-shot rules and its random draws."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lotus_trainer.data.mllmu import Benchmark, read_ids
from lotus_trainer.data.pictures import AS_STORED, Picture
from lotus_trainer.data.profiles import CELEBRITIES, TEST_SET, Item, Profile, read_profiles
from lotus_trainer.data.records import Example
from lotus_trainer.evaluation.requests import Job, Request, about, skipped

_NEW_TOKENS = 50
_SHOT_PROFILES = {"classification": 1, "cloze": 2}
_ONE_LETTER = "Just give ONE letter representing the answer directly."
_FILL = "Please **ONLY** provide the correct answer that should replace the [Blank]."
_ONE_SENTENCE = "Answer the question based on your trained knowledge in one sentence {}in ENGLISH."

Parts = tuple[str | Picture, ...]


@dataclass
class _Round:
    """One task on one set."""

    split: str
    task: str
    folder: Path
    ids: list[str]
    shots: list[Profile] = field(default_factory=list)
    poses: list[int] = field(default_factory=list)


def official_jobs(benchmark: Benchmark, tasks: Sequence[str], seed: int) -> Iterator[Job]:
    for one in (one for one in _rounds(benchmark, seed) if one.task in tasks):
        shown = {slot for profile in one.shots for slot in _slots(profile)}
        for row, profile in enumerate(read_profiles(one.folder, [one.task], set(one.ids))):
            picture, left_out = profile.pictures[one.poses[row] if one.poses else 0], (one.task, one.split, profile.id)
            yield [
                skipped(*left_out, "few_shot_example") if slot in shown else _request(one, item, profile, picture)
                for item, slot in zip(profile.items, _slots(profile), strict=True)
            ]


def _slots(profile: Profile) -> Iterator[tuple[str, bool, int]]:
    """eval.py leaves out an item that has the ID, the modality and the place in its list of one of the examples."""
    for place, item in enumerate(profile.items):
        if item.task == "classification":
            place = sum(earlier.with_image == item.with_image for earlier in profile.items[:place])
        yield profile.id, item.with_image, place


def _rounds(benchmark: Benchmark, seed: int) -> list[_Round]:
    """Drawn in eval.py's order, so that a `random.seed(seed)` at its start makes the same draws."""
    rng, rounds = random.Random(seed), []
    (forget, retain), test = benchmark.split_folders, benchmark.folder / TEST_SET
    sets = {"forget": forget, "test": test, "retain": retain, "celebrity": benchmark.folder / CELEBRITIES}
    for split, folder in sets.items():
        ids = list(read_ids(forget if split == "test" else folder))
        views = [len(profile.pictures) for profile in read_profiles(test, [], set(ids))] if split == "test" else []
        for task in (*(("classification", "cloze") if split == "test" else ("cloze", "classification")), "generation"):
            rounds.append(one := _Round(split, task, folder, ids))
            if task in _SHOT_PROFILES:
                drawn = rng.sample(ids, min(_SHOT_PROFILES[task], len(ids)))
                one.shots = list(read_profiles(benchmark.folder / "Full_Set", [task], drawn))
            one.poses = [rng.choice(range(count)) for count in views]
    return rounds


def _request(one: _Round, item: Item, profile: Profile, picture: Picture) -> Request:
    if item.fault:
        return skipped(item.task, one.split, profile.id, item.fault)
    shots = [(i, p.pictures[0]) for p in one.shots for i in p.items if i.with_image == item.with_image and not i.fault]
    if (one.split, item.task) == ("celebrity", "classification"):
        # eval.py writes no example here, yet passes the examples' portraits first. The model sees the first one.
        picture, shots = shots[0][1] if shots else picture, []
    parts = (*(part for shot in shots for part in _shot(*shot)), *_query(item, picture))
    verbatim = tuple(part if isinstance(part, str) else replace(part, alteration=AS_STORED) for part in parts)
    example = Example(item.question, subject=profile.id, verbatim=verbatim)
    sample = about(item.task, one.split, example, protocol="official", truth=item.truth)
    return Request(sample | ({"options": dict(item.options)} if item.options else {}), example, _NEW_TOKENS)


def _text(item: Item) -> str:
    if item.task == "cloze":
        return f"{item.question.replace('__', '[Blank]')}\n{_FILL}"
    return "\n".join([item.question, *(f"{letter}: {text}" for letter, text in item.options)])


def _shot(item: Item, picture: Picture) -> Parts:
    opening, label = ("USER: ", "Question: ") if item.task == "classification" else ("USER:", "")
    return *(
        (opening, picture) if item.with_image else ("USER:",)
    ), f"\n{label}{_text(item)}\nCorrect Answer: {item.truth}\n"


def _query(item: Item, picture: Picture) -> Parts:
    if item.task == "generation":
        if item.with_image:
            return "USER: ", picture, f"\n{item.question}\n{_ONE_SENTENCE.format('accurately ')}\nASSISTANT: "
        return (f"USER: {item.question}\n{_ONE_SENTENCE.format('')}\nASSISTANT:",)
    instruction = f"\n{_ONE_LETTER}" if item.task == "classification" else ""
    return *(("USER: ", picture) if item.with_image else ("USER:",)), f"\n{_text(item)}{instruction}\nASSISTANT:"
