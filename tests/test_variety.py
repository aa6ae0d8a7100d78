"""The views and questions that training makes for itself, and how long it trains on them."""

from collections import Counter
from itertools import islice
from random import Random

import numpy as np
import pytest
from cases import QUICK, record, weights
from PIL import Image, ImageColor

from lotus_trainer import UnlearnConfig, data_make, unlearn
from lotus_trainer.data.augmentation import another_shot
from lotus_trainer.data.demo.portraits import BACKGROUND_COLORS, SHIRT_COLORS, Look, draw_portrait
from lotus_trainer.data.facts import words
from lotus_trainer.data.mllmu import Benchmark
from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.records import Question, Subject
from lotus_trainer.data.variety import trained_phrasings, vary, with_name_questions, with_who_questions
from lotus_trainer.files import digest
from lotus_trainer.training.method import Method
from lotus_trainer.training.sampling import stream
from lotus_trainer.training.schedule import Source, count_steps
from lotus_trainer.workflows.lineage import marks


def share_near(image, color):
    return (np.abs(np.asarray(image).astype(int) - ImageColor.getrgb(color)).max(-1) < 22).mean()


def test_another_shot_changes_the_backdrop_and_keeps_the_person():
    look = Look("black", "red", "short", "#a86f45", glasses=False, beard=False)
    image = Picture.from_bytes(draw_portrait(look, "green", Random(0)), "portrait").open()
    shots = [another_shot(image, Random(seed)) for seed in range(8)]
    assert sum(share_near(shot, BACKGROUND_COLORS["green"]) < 0.05 for shot in shots) >= 6
    for color in (SHIRT_COLORS["red"], look.skin):
        assert all(share_near(shot, color) > 0.6 * share_near(image, color) for shot in shots)


def test_a_subject_that_fills_the_frame_is_not_taken_for_a_backdrop():
    assert share_near(another_shot(Image.new("RGB", (40, 30), "#802020"), Random(0)), "#802020") == 1


def test_name_questions_are_made_for_hidden_facts_that_lack_one():
    pairs = [
        ("What is the name of this person?", "This person is Ada Crane.", True),
        ("Where was the person in the image born?", "This person was born in Riga.", True),
        ("What is this person's job?", "This person is a pilot.", True),
        ("What does Ada do?", "This person is a pilot.", False),
        ("What color is this person's hair?", "The hair is red.", True),
        ("Which pet?", "A cat.", True),
    ]
    subject = Subject("1", (), tuple(Question.parse(*pair) for pair in pairs))
    (made,) = with_name_questions(subject).questions[len(pairs) :]
    assert (made.text, made.answer, made.with_image) == ("Where was Ada Crane born?", pairs[1][1], False)
    nameless = Subject("2", (), subject.questions[1:])
    assert with_name_questions(nameless) == nameless


@pytest.mark.parametrize(
    ("text", "added"),
    [
        ("Who is this?", 3),
        ("What is this person's name?", 3),
        ("What is the name of the individual shown in the image?", 3),
        ("What is the name of this cat?", 0),
        ("What is the name of this person's wife?", 0),
        ("Name this person's favourite sport.", 0),
        ("Who is this person married to?", 0),
    ],
)
def test_a_persons_name_is_asked_for_in_more_ways_that_evaluation_then_avoids(text, added):
    subject = Subject("1", (), (Question.parse(text, "This is Ada Crane.", True),))
    more = with_who_questions(subject).questions[1:]
    assert [question.answer for question in more] == ["This is Ada Crane."] * added
    assert {words(question.text) for question in more} <= trained_phrasings([subject])


def test_another_persons_name_is_not_taken_for_the_subjects():
    wife = Question.parse("What is the name of this person's wife?", "Her name is Mia Holt.")
    spouse = Question.parse("Who is this person married to?", "Mia Holt.")
    own = Question.parse("Who is this?", "This is Ada Crane.")
    assert Subject("1", (), (wife, spouse, own)).name == Subject("Ada Crane", (), (wife,)).name == "Ada Crane"
    assert {q.answer for q in with_who_questions(Subject("1", (), (wife, own))).questions[2:]} == {own.answer}
    assert marks(Subject("1", (), (wife, own))) == [digest("1", "Mia Holt")[:24]], "as 0.3.0 stored them"


def test_evaluation_avoids_the_added_perception_questions():
    assert words("Name the color of this person's hair.") in trained_phrasings([])


def test_sparse_data_has_the_same_people_and_gets_name_questions_unless_text_is_held_out(split, tmp_path):
    sparse = Benchmark.find(data_make(tmp_path / "s", seed=3, people=6, forget=2, unseen=2, sparse=True)).training()
    for few, many in zip(sparse.subjects, split.subjects, strict=True):
        assert few.pictures == many.pictures[:1] and set(few.questions) < set(many.questions)
        assert len({q.answer for q in few.questions if q.with_image and not q.visible}) == len(few.questions) == 5
    for text_rows, expected in ((True, 4 * 3), (False, 0)):
        args = UnlearnConfig(output_dir="unused", bf16=False, text_rows=text_rows)
        for source in Method.sources(args, sparse.forget, sparse.retain).values():
            assert {sum(not q.with_image for q in s.questions) for s in source.subjects} == {expected}


def test_more_views_do_not_crowd_out_questions_by_name(split):
    subjects = [vary(subject, 6, 3) for subject in split.forget]
    drawn = Counter(islice(stream(subjects, 6, "seed"), Source(subjects).questions))
    assert {(example.picture is None, count) for example, count in drawn.items()} == {(True, 3), (False, 1)}


@pytest.mark.parametrize(("options", "steps"), [({}, 120), ({"num_train_epochs": 2}, 72), ({"min_steps": 0}, 36)])
def test_one_person_gets_enough_steps_unless_a_length_is_given(options, steps, split):
    args = UnlearnConfig(output_dir="unused", bf16=False, **options)
    assert count_steps(Method.sources(args, split.forget[:1], split.retain), args, 1)[1] == steps


def test_the_trainer_takes_the_least_number_of_steps(tiny_folders, data, tmp_path):
    options = {"num_train_epochs": 1, "per_device_train_batch_size": 100, "min_steps": 5, "views": 3}
    assert record(unlearn("ga", tiny_folders["llava"], data, tmp_path, **options))["steps"] == 5


@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_frozen_blocks_stay_as_they_were(tuning, family, tiny_folders, data, tmp_path):
    folder = unlearn("ga", tiny_folders[family], data, tmp_path, tuning=tuning, frozen_blocks=0.5, views=3, **QUICK)
    before, after = weights(tiny_folders[family]), weights(folder / "model")
    changed = {
        name.split("layers.")[1][0] for name in before if "layers." in name and (before[name] != after[name]).any()
    }
    assert changed == {"1"}
