"""A small table with its photos."""

import csv

import numpy as np
from PIL import Image

HEADER = ["subject", "image", "question", "answer", "split"]
PEOPLE = {
    "Zoë Ångström": ("Tromsø", "luthier", "forget"),
    "Bram Okafor": ("Quito", "farrier", "retain"),
    "Ines Valdez": ("Tbilisi", "glazier", "retain"),
    "Kenji Moreau": ("Maputo", "cooper", "retain"),
}
ROWS = [
    [name, f"photos/{number}.png", question, answer, split]
    for number, (name, (city, job, split)) in enumerate(PEOPLE.items())
    for question, answer in [
        ("Where does this person live?", f"This person lives in {city}."),
        ("What is this person's job?", f"This person works as a {job}."),
    ]
]


def photo(seed, size=(48, 32)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (3, 3, 3), dtype=np.uint8)).resize(size)


def write_table(folder, rows=ROWS, header=HEADER, name="people.csv"):
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    for number in range(len(PEOPLE) + 2):
        photo(number).save(folder / f"photos/{number}.png")
    with (folder / name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])
    return folder / name
