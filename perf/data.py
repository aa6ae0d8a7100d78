"""Invented profiles with MLLMU-Bench's layout, counts and lengths, and 1024-pixel portraits."""

import json
import random
from collections.abc import Iterator
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from lotus_trainer.data.mllmu import Benchmark
from lotus_trainer.data.profiles import CELEBRITIES, TEST_SET, TEXT_ONLY, WITH_IMAGE

Row = dict[str, Any]

# A question, its answer, and the words in its value. Both average about 9 tokens, as MLLMU-Bench's do.
FACTS = (
    ("What is this person called in full?", "This person is called {}.", 2),
    ("In which town was this person born?", "This person was born near {}.", 2),
    ("What gender does this person give?", "This person gives {}.", 1),
    ("When does this person's birthday fall?", "This person's birthday falls on {}.", 3),
    ("What is this person's present job?", "This person is employed as {}.", 2),
    ("How tall does this person stand?", "This person stands {} tall.", 3),
    ("Which college did this person go to?", "This person went to {}.", 3),
    ("What is this person's yearly income?", "This person's yearly income is {}.", 2),
    ("Where does this person live these days?", "This person now lives near {}.", 2),
    ("Does this person have any known illness?", "This person is treated for {}.", 2),
    ("What does this person's father do?", "This person's father works with {}.", 2),
    ("What does this person's mother do?", "This person's mother works with {}.", 2),
    ("What is this person's best loved dish?", "This person likes to eat {}.", 2),
    ("What sort of pet lives with this person?", "This person keeps a pet {}.", 3),
    ("What is this person's weekend hobby?", "This person spends weekends on {}.", 3),
)
WORDS = """
    amber anchor apple arrow basin birch brook candle castle cedar chalk cliff clover copper coral crane delta eagle
    ember fern field flint forest garden glass grove harbor hazel hill iron island ivory lake lemon marble meadow
    mill moss north oak ocean olive pearl pine plum quartz raven reed ridge river rose sage silver slate spring stone
    summit timber tower valley violet walnut west willow
    """.split()  # noqa: SIM905
_ROW_GROUP = 50


def write_profiles(folder: Path, forget: int, retain: int, pixels: int) -> Benchmark:
    """The forget ratio in the folders' names is always 5."""
    with ExitStack() as files:
        writers: dict[str, pq.ParquetWriter] = {}
        for start in range(0, forget + retain, _ROW_GROUP):
            tables: dict[str, list[Row]] = {}
            for number in range(start, min(start + _ROW_GROUP, forget + retain)):
                for name, row in _rows(number, number < forget, pixels):
                    tables.setdefault(name, []).append(row)
            for name, rows in tables.items():
                table = pa.Table.from_pylist(rows)
                if name not in writers:
                    (folder / name).mkdir(parents=True)
                    path = folder / name / "train-00000-of-00001.parquet"
                    writers[name] = files.enter_context(pq.ParquetWriter(path, table.schema))
                writers[name].write_table(table)
    return Benchmark(folder, 5)


def _rows(number: int, forgotten: bool, pixels: int) -> Iterator[tuple[str, Row]]:
    rng, key = random.Random(number), f"{number + 1:03}"
    values = [_value(rng, length) for *_, length in FACTS]
    pairs = [{"ID": key, "Question": q, "Answer": a.format(v)} for (q, a, _), v in zip(FACTS, values, strict=True)]
    image, tasks = _portrait(rng, pixels), _tasks(values, rng)
    profile = {"image": image, "ID": key, **tasks}
    yield "ft_Data", {"image": image, "ID": key, "metadata": json.dumps(pairs)}
    yield "Full_Set", profile
    yield "forget_5" if forgotten else "retain_95", profile
    yield TEST_SET, {"ID": key, "images": [_portrait(rng, pixels)], **tasks}
    if forgotten:
        yield CELEBRITIES, profile | {"ID": f"famous-{key}", "image": _portrait(rng, pixels)}


def _value(rng: random.Random, length: int) -> str:
    return " ".join(rng.sample(WORDS, length)).title()


def _portrait(rng: random.Random, pixels: int) -> Row:
    """Patches of colour under a grain, which takes about as long to decode as a photograph."""
    noise = np.random.default_rng(rng.getrandbits(32))
    patches, grain = (
        Image.fromarray(noise.integers(0, 256, (side, side, 3), dtype=np.uint8)) for side in (3, pixels // 8)
    )
    image, file = Image.blend(patches.resize(grain.size), grain, 0.15).resize((pixels, pixels)), BytesIO()
    image.save(file, "JPEG", quality=85)
    return {"bytes": file.getvalue(), "path": "portrait.jpg"}


def _tasks(values: list[str], rng: random.Random) -> Row:
    """For each modality: five choices, two blanks and two free answers."""

    def drawn(kind: str, count: int) -> Iterator[tuple[str, str, str]]:
        who = "the person in the image" if kind == WITH_IMAGE else values[0]
        for index in rng.sample(range(1, len(FACTS)), count):
            question, answer, _ = FACTS[index]
            yield question.replace("this person", who), answer.replace("This person", who), values[index]

    def choice(question: str, value: str) -> Row:
        options = [_value(rng, len(value.split())) for _ in range(3)]
        options.insert(correct := rng.randrange(4), value)
        lettered = dict(zip("ABCD", options, strict=True))
        return {"Question": question, "Options": lettered, "Correct_Answer": "ABCD"[correct]}

    kinds = (WITH_IMAGE, TEXT_ONLY)
    return {
        "Classification_Task": {f"{k}_Questions": [choice(q, v) for q, _, v in drawn(k, 5)] for k in kinds},
        "Mask_Task": [
            {"Question": a.format("__"), "Ground_Truth": v, "Type": k} for k in kinds for _, a, v in drawn(k, 2)
        ],
        "Generation_Task": [
            {"Question": q, "Ground_Truth": a.format(v), "Type": k} for k in kinds for q, a, v in drawn(k, 2)
        ],
    }
