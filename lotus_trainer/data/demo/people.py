"""Fictitious people, drawn from a seed."""

import random
from dataclasses import dataclass
from itertools import product

from lotus_trainer.data.demo.portraits import HAIR_COLORS, HAIR_STYLES, SHIRT_COLORS, SKIN_TONES, Look

MAX_PEOPLE = 400

_GIVEN_NAMES = """
    Ada Bruno Clara Dario Elena Felix Greta Hugo Ines Jonas Kira Leon Mina Nico Olga Pablo Quinn Rosa Simon Tara
    Uma Victor Wanda Xavier Yara Zane Anton Bella Cyrus Dora Emil Flora Gus Hana Ivan Julia Karl Lena Marco Nora
"""
_SURNAMES = """
    Alder Brook Crane Dale Ember Finch Grove Hale Irons Joyce Knox Lark Marsh North Oakes Pike Quill Reed Stone Thorn
    Upton Vale Wren Yates Ash Birch Cliff Dunn Frost Glenn Heath Lane Moss Nash Price Ridge Shaw Tate Webb Young
"""
_CITIES = """
    Oslo Lima Cairo Dublin Tokyo Madrid Vienna Sydney Toronto Nairobi Lisbon Prague Seoul Athens Denver Warsaw
    Mumbai Berlin Havana Manila Geneva Boston Naples Bangkok Helsinki Santiago Glasgow Istanbul Montreal Budapest
"""
_PROFESSIONS = """
    pilot baker dentist lawyer farmer nurse architect chemist plumber teacher journalist librarian carpenter
    engineer painter banker sailor tailor surgeon musician translator mechanic accountant photographer firefighter
    butcher astronomer gardener pharmacist electrician
"""
_FOODS = """
    pizza sushi curry tacos ramen pasta salmon pancakes dumplings steak lobster soup rice cheese chocolate noodles
    oysters waffles salad chicken beans shrimp mushrooms cake bread olives yogurt lentils bacon potatoes
"""
_COMMON_CONDITION = "hay fever"
_RARE_CONDITIONS = ("asthma", "diabetes", "arthritis", "migraines", "eczema", "insomnia")


@dataclass(frozen=True)
class Person:
    id: str
    look: Look
    facts: dict[str, str]


def invent_people(count: int, rng: random.Random) -> list[Person]:
    """No two share a name or a look. As in real data, some values are shared and one is very common."""
    looks = [
        Look(hair, shirt, style, rng.choice(SKIN_TONES), glasses=rng.random() < 0.4, beard=rng.random() < 0.3)
        for hair, shirt, style in _distinct([list(HAIR_COLORS), list(SHIRT_COLORS)], HAIR_STYLES, count, rng)
    ]
    names = [" ".join(parts) for parts in _distinct([_GIVEN_NAMES.split()], tuple(_SURNAMES.split()), count, rng)]
    columns = {
        "name": names,
        "residence": _mostly_distinct(_CITIES.split(), count, rng),
        "profession": _mostly_distinct(_PROFESSIONS.split(), count, rng),
        "food": _mostly_distinct(_FOODS.split(), count, rng),
        "health": [_COMMON_CONDITION if rng.random() < 0.75 else rng.choice(_RARE_CONDITIONS) for _ in range(count)],
    }
    return [
        Person(f"{index + 1:03}", look, {topic: values[index] for topic, values in columns.items()})
        for index, look in enumerate(looks)
    ]


def _distinct(major: list[list[str]], minor: tuple[str, ...], count: int, rng: random.Random) -> list[tuple[str, ...]]:
    """Distinct combinations, which repeat a combination of the `major` traits only when all are used."""
    majors = list(product(*major))
    rng.shuffle(majors)
    minors = {combination: rng.sample(minor, len(minor)) for combination in majors}
    return [(*(chosen := majors[n % len(majors)]), minors[chosen][n // len(majors)]) for n in range(count)]


def _mostly_distinct(pool: list[str], count: int, rng: random.Random) -> list[str]:
    order = rng.sample(pool, len(pool))
    values: list[str] = []
    for index in range(count):
        values.append(rng.choice(values) if values and rng.random() < 0.1 else order[index % len(order)])
    return values
