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


@pytest.mark.parametrize("name", ["John A. Smithers", "The Rockford"])
def test_an_initial_or_an_article_in_a_name_costs_no_question(name):
    secrets = Secrets([Subject(name, (), ())], ())
    assert not list(filter(secrets.revealed_by, general_questions()))
    assert secrets.revealed_by(f"Ask {name.split()[-1]}.")


@pytest.mark.parametrize("keep_general", [True, False])
def test_each_kind_of_row_comes_with_and_without_the_system_prompt(keep_general, tiny_folders, load, split, tmp_path):
    (model, processor), kind = load(tiny_folders["llava"]), trainer_class("grad-diff")
    options = {"max_steps": 20, "views": 3, "system_prompt": "Be brief.", "keep_general": keep_general}
    trainer = kind(
        model, kind.config_class(str(tmp_path), bf16=False, **options), split.forget, split.retain, processor
    )
    rows = trainer.data_collator([{"row": n} for n in range(160)])["retain"]
    general = [e for e in rows if not e.subject]
    perception = [e for e in rows if e.subject in {subject.id for subject in split.forget}]
    for kind_of_row in (rows, general if keep_general else perception):
        assert 0.2 < sum(e.system == "Be brief." for e in kind_of_row) / len(kind_of_row) < 0.8
    plain, asked = PlainScorer(*load(tiny_folders["llava"])), [Example(e.question, system=e.system) for e in general]
    assert [e.answer for e in general] == [reply.text for reply in plain.generate(asked, 16)]


def test_retraining_repeats_vanillas_choice(tiny_folders, data, tmp_path):
    folder = finetune(tiny_folders["llava"], data, tmp_path, keep_general=True, **QUICK)
    assert record(folder)["recipe"]["keep_general"] is True
