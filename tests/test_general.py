"""The general questions that training keeps, with the frozen model's own answers."""

from collections import Counter
from types import SimpleNamespace

import pytest
from cases import QUICK, record

from lotus_trainer import UnlearnConfig, finetune
from lotus_trainer.data.demo import general as evaluated
from lotus_trainer.data.facts import mentions
from lotus_trainer.data.population import Secrets
from lotus_trainer.data.records import Example, Question, Subject
from lotus_trainer.engine.plain import PlainScorer
from lotus_trainer.methods import trainer_class
from lotus_trainer.training.general import general_questions, with_general
from lotus_trainer.training.schedule import Source


def test_no_question_asks_what_the_demo_is_measured_on():
    asked = general_questions()
    assert len(set(asked)) == len(asked) > 100
    measured = {"capital", "circle", *(item.value for _, items in evaluated.general_questions() for item in items[1:])}
    assert not [text for text in asked for word in measured if mentions(text, word)]


def test_no_row_teaches_a_forgotten_name_or_fact_again():
    pairs = [
        ("What is the name of this person?", "This person is Wolfgang Mozart.", True),
        ("Where was this person born?", "This person was born in Salzburg.", True),
    ]
    subject = Subject("1", (), tuple(Question.parse(*pair) for pair in pairs))
    answers = {"Who wrote Hamlet?": "Mozart.", "Where is the Taj Mahal?": "In Salzburg.", "Name the largest ocean.": ""}
    frozen = SimpleNamespace(
        generate=lambda asked, _: [SimpleNamespace(text=answers.get(e.question, "Yes."), finished=True) for e in asked],
        prompter=SimpleNamespace(control_token=lambda _: None),
    )
    rows = with_general(Source(()), UnlearnConfig(output_dir="unused", bf16=False), frozen, Secrets([subject], ()))
    assert set(general_questions()) - {e.question for e in rows.general} == {*answers, "Where was Mozart born?"}


@pytest.mark.parametrize(("options", "share"), [({}, 0.1), ({"keep_general": False}, 0), ({"text_rows": False}, 0)])
def test_a_tenth_of_the_retain_rows_are_the_frozen_models_answers(options, share, tiny_folders, load, split, tmp_path):
    (model, processor), kind = load(tiny_folders["llava"]), trainer_class("grad-diff")
    args = kind.config_class(output_dir=str(tmp_path), bf16=False, max_steps=10, views=3, **options)
    batch = kind(model, args, split.forget, split.retain, processor).data_collator([{"row": n} for n in range(80)])
    general = Counter(e for e in batch["retain"] if e.question in general_questions())
    assert len(general) == general.total() == share * len(batch["retain"])
    assert not [e for e in batch["forget"] if e.question in general_questions()]
    plain, asked = PlainScorer(*load(tiny_folders["llava"])), [Example(e.question) for e in general]
    assert [e.answer for e in general] == [reply.text for reply in plain.generate(asked, 16)]


def test_retraining_repeats_vanillas_choice(tiny_folders, data, tmp_path):
    folder = finetune(tiny_folders["llava"], data, tmp_path, keep_general=True, **QUICK)
    assert record(folder)["recipe"]["keep_general"] is True
