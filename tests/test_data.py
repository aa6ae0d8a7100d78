"""The demo benchmark, the MLLMU-Bench reader and sampling."""

import json
import random
import shutil
from collections import Counter
from io import BytesIO
from itertools import islice

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from lotus_trainer import LotusError, data_check, data_make
from lotus_trainer.data.demo.people import MAX_PEOPLE, invent_people
from lotus_trainer.data.demo.questions import items_about
from lotus_trainer.data.mllmu import Benchmark
from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.records import Question, Subject, examples_of
from lotus_trainer.data.variety import MAX_PHRASINGS, PERCEPTION_QUESTIONS, vary
from lotus_trainer.evaluation.tasks.forgetting import VISUAL_QUESTIONS
from lotus_trainer.training.sampling import stream

TASKS = {"Classification_Task", "Generation_Task", "Mask_Task"}


def table(data, name):
    return pq.read_table(data / name / "train-00000-of-00001.parquet")


def test_the_demo_has_mllmu_benchs_folders_and_columns(data):
    profile = {"image", "ID", "biography", "question", "answer", *TASKS}
    assert {folder.name: set(table(data, folder.name).column_names) for folder in data.iterdir()} == {
        "Full_Set": {*profile, "Directory"},
        "Retain_Set": {*profile, "Directory"},
        "forget_33": profile,
        "retain_67": profile,
        "ft_Data": {"image", "ID", "metadata"},
        "Test_Set": {"ID", "images", *TASKS},
    }
    assert set(table(data, "Test_Set")["ID"].to_pylist()) - set(table(data, "ft_Data")["ID"].to_pylist()) == {
        "007",
        "008",
    }


def test_the_demos_choices_and_blanks_agree_with_its_answers(data):
    for row in table(data, "Test_Set").to_pylist():
        truths = {item["Question"]: item["Ground_Truth"] for item in row["Generation_Task"]}
        for item in (item for items in row["Classification_Task"].values() for item in items):
            right = [
                letter for letter, text in item["Options"].items() if truths[item["Question"]].endswith(f" {text}.")
            ]
            assert right == [item["Correct_Answer"]]
        filled = {item["Question"].replace("__", item["Ground_Truth"]) for item in row["Mask_Task"]}
        assert filled == {f"{question} {truth}" for question, truth in truths.items()}


def test_a_seed_fixes_the_benchmark(split, tmp_path):
    same, other = (Benchmark.find(data_make(tmp_path / str(seed), seed, 6, 2, 2)).training() for seed in (3, 4))
    assert same == split != other


@pytest.mark.parametrize("seed", range(3))
def test_the_readers_rules_recover_what_the_generator_wrote(seed):
    everyone = invent_people(MAX_PEOPLE, random.Random(seed))
    assert len({p.facts["name"] for p in everyone}) == len({p.look for p in everyone}) == MAX_PEOPLE
    for person in everyone[:60]:
        for item in items_about(person, False) + items_about(person, True, "white"):
            question = Question.parse(item.question, item.answer, item.with_image, person.facts["name"])
            assert (question.topic, question.fact.value) == (item.topic, item.value)


def test_training_never_sees_a_held_out_view_or_phrasing(data, split):
    trained = examples_of(vary(subject, 5, MAX_PHRASINGS) for subject in split.subjects)
    held_out = examples_of(Benchmark.find(data).held_out(split))
    assert len(held_out) == 6 * 12
    asked = {e.question for e in held_out} | set(VISUAL_QUESTIONS)
    assert not asked & ({e.question for e in trained} | set(PERCEPTION_QUESTIONS).union(*PERCEPTION_QUESTIONS.values()))
    assert not {e.picture.digest for e in trained if e.picture} & {e.picture.digest for e in held_out if e.picture}


def test_training_reads_the_metadata_pairs_and_nothing_else(data_copy, split, edit):
    for name in ("Test_Set", "Full_Set", "Retain_Set"):
        shutil.rmtree(data_copy / name)
    for name in ("forget_33", "retain_67"):
        edit(name, lambda rows: [row.pop(key) for row in rows for key in list(row) if key != "ID"])
    extra = {"Additional_ID": "1", "Additional_question": "Describe.", "Additional_answer": "A biography."}
    edit("ft_Data", lambda rows: [r.update(metadata=json.dumps([*json.loads(r["metadata"]), extra])) for r in rows])
    assert Benchmark.find(data_copy).training() == split


def test_shards_and_a_hub_name_read_as_the_folder_does(data, data_copy, split, monkeypatch):
    whole = table(data_copy, "Test_Set")
    (data_copy / "Test_Set/train-00000-of-00001.parquet").unlink()
    for number, part in enumerate((whole.slice(3), whole.slice(0, 3))):
        pq.write_table(part, data_copy / f"Test_Set/train-0000{number}-of-00002.parquet")
    asked = []
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda n, **o: asked.append((n, o["repo_type"])) or data_copy
    )
    assert set(Benchmark.find("MLLMMU/MLLMU-Bench").held_out(split)) == set(Benchmark.find(data).held_out(split))
    assert asked == [("MLLMMU/MLLMU-Bench", "dataset")]


def test_data_check_counts(data):
    with_hay_fever = sum("hay fever" in biography for biography in table(data, "forget_33")["biography"].to_pylist())
    assert data_check(data)["forget"] == {
        "subjects": 2, "pictures": 6, "questions": 58, "rows": 126, "text-only": 24, "visible": 4,
        "guessable": 6 * with_hay_fever, "no fact found": 0
    }  # fmt: skip


def test_data_make_keeps_what_is_there(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(LotusError, match="not an empty folder"):
        data_make(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_variety_tops_up_and_never_adds_to_enough(split, noise_picture):
    lone = Subject("1", (noise_picture(40, 40),), (Question.parse("Who is this?", "Ada Crane."),))
    varied = vary(lone, 3, 3)
    assert len({picture.open().tobytes() for picture in varied.pictures}) == 3
    assert len({question.text for question in varied.questions}) == 3
    assert vary(split.forget[0], 3, 3) == split.forget[0]


@pytest.mark.parametrize("per_image", [1, 6, 100])
def test_each_pass_draws_every_example_once(split, per_image):
    everything = Counter(examples_of(split.retain))
    drawn = stream(split.retain, per_image, "seed")
    passes = [list(islice(drawn, everything.total())) for _ in range(2)]
    assert Counter(passes[0]) == Counter(passes[1]) == everything
    assert passes[0] != passes[1]
    assert passes[0] == list(islice(stream(split.retain, per_image, "seed"), everything.total()))


def saved(image, kind="PNG", **options):
    file = BytesIO()
    image.save(file, kind, **options)
    return Picture.from_bytes(file.getvalue(), "photo")


def test_photos_open_upright_and_in_colour():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert saved(Image.new("RGB", (8, 4)), "JPEG", exif=exif).open().size == (4, 8)
    assert saved(Image.new("RGBA", (2, 2), (0, 0, 0, 0))).open().getpixel((0, 0)) == (255, 255, 255)
    assert saved(Image.fromarray(np.full((2, 2), 0x8000, np.uint16))).open().getpixel((0, 0)) == (128, 128, 128)
    assert saved(Image.new("CMYK", (2, 2), (0, 255, 255, 0)), "TIFF").open().getpixel((0, 0)) == (255, 0, 0)
    with pytest.raises(LotusError, match="over 80,000,000 pixels"):
        saved(Image.new("1", (9000, 9000))).open()
