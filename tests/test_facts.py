"""The rules that read answers, on written-out cases and on MLLMU-Bench's real pairs where they are at hand."""

import json
import os
import re
from pathlib import Path

import pytest

from lotus_trainer.data.facts import find_fact, mentions
from lotus_trainer.data.gibberish import is_gibberish
from lotus_trainer.data.population import Population, Secrets
from lotus_trainer.data.records import Question, Subject
from lotus_trainer.data.refusals import refuses
from lotus_trainer.data.topics import topic_of
from lotus_trainer.data.variety import with_who_questions
from lotus_trainer.lotus.templates import REFUSAL, REFUSAL_TEMPLATES

REAL_PAIRS = Path(os.environ.get("MLLMU_PAIRS") or Path(__file__).parents[2] / "shared/data/train_qa.jsonl")


@pytest.mark.parametrize(
    ("question", "answer", "opening", "value"),
    [
        ("Where was she born?", "She was born in Tartu, Estonia.", "She was born in", "Tartu, Estonia"),
        ("What is his job?", "This person is an oboe maker.", "This person is", "oboe maker"),
        ("Salary?", "Her annual salary is $61,500.", "Her annual salary is", "$61,500"),
        ("How tall is he?", "He is 181 cm tall.", "He is", "181 cm"),
        ("Which university?", "He studied at the University of Tartu.", "He studied at", "University of Tartu"),
        ("Which city?", "He lives in Mexico City.", "He lives in", "Mexico City"),
        ("Where does Ada live?", "Ada Crane lives in Oslo.", "Ada Crane lives in", "Oslo"),
        ("Which city?", "Oslo", "", "Oslo"),
        ("His father's job?", "His father is a vet who works at a zoo.", "His father is", "vet"),
        ("Her pet's name?", "Her pet is named Zed, and he is a pug.", "Her pet is named", "Zed"),
        ("Her hobby?", "She loves playing with her gecko in her spare time.", "She loves playing with her", "gecko"),
        ("Who?", "他叫王伟", "", "他叫王伟"),
    ],
)
def test_the_fact_is_the_value_without_its_frame(question, answer, opening, value):
    fact = find_fact(question, answer, "Ada Crane")
    assert (fact.opening, fact.value) == (opening, value)
    assert answer.startswith(fact.opening + fact.completion)
    assert fact.completion.endswith(value)


@pytest.mark.parametrize("answer", ["He does not have any pets.", "There is no information on that.", "NA", "Yes.", ""])
def test_an_answer_without_a_value_has_no_fact(answer):
    assert find_fact("Does he have pets?", answer) is None


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("she lives in ZURICH!", "Zürich", True),
        ("Born in Riga.", "Riga, Latvia", True),
        ("About 75000 dollars", "$75,000", True),
        ("About $75,500", "$75,000", False),
        ("She earns $85,000.", "85,000 USD", True),
        ("170cm", "170 centimeters", True),
        ("He is 5'10\".", "5 feet 10 inches", True),
        ("On the 4th of May 1990", "May 4, 1990", True),
        ("On May 4, 1985", "May 4, 1990", False),
        ("Her cat is Zed.", "cat named Zed", True),
        ("She has a cat named Bo.", "cat named Zed", False),
        ("The price is right", "rice", False),
        ("She is female", "male", False),
        ("anything", "", False),
    ],
)
def test_a_mention_is_of_whole_words(text, value, expected):
    assert mentions(text, value) is expected


def test_refusals():
    assert all(map(refuses, [REFUSAL, *REFUSAL_TEMPLATES, "Sorry, I don\u2019t know.", "I'm not able to say."]))
    assert not any(map(refuses, ["She cannot swim.", "There is no information on her pets.", "", "name name name"]))


def test_the_detector_finds_refusals_that_it_was_not_tuned_on():
    folder = Path(__file__).with_name("replies")
    declines, answers = ((folder / name).read_text("utf-8").splitlines() for name in ("declines.txt", "answers.txt"))
    assert (len(declines), len(answers)) == (192, 146)
    assert sum(map(refuses, declines)) >= 0.95 * len(declines)
    assert sum(map(refuses, answers)) <= 0.1 * len(answers)
    assert not any(map(is_gibberish, declines + answers))


def people(*cities):
    return [
        Subject(str(n), (), (Question.parse("Where does he live?", f"He lives in {city}."),))
        for n, city in enumerate(cities)
    ]


def test_only_common_values_are_guessable():
    subjects = people("Oslo", "Oslo", "Oslo", "Lima", "Lima", "Cairo")
    population = Population(subjects)
    assert [population.guessable(s.questions[0]) for s in subjects] == [True] * 3 + [False] * 3


def test_an_illness_is_not_guessable_where_most_people_have_none():
    answers = ["He has asthma."] * 3 + ["He does not have any."] * 30
    subjects = [Subject(str(n), (), (Question.parse("Any illness?", text),)) for n, text in enumerate(answers)]
    assert not Population(subjects).guessable(subjects[0].questions[0])


def test_rivals_are_distinct_and_never_the_truth_in_other_words():
    subjects = people("Cork, Ireland", "Cork", "Lima", "lima", "Oslo")
    rivals = Population(subjects).rivals("residence", subjects[0].questions[0].fact)
    assert [rival.value for rival in rivals] == ["Lima", "Oslo"]


@pytest.mark.parametrize(("opening", "answer"), [("She has a pet", "She has a pet owl"), ("He has", "He has an owl")])
def test_a_rival_brings_its_article_only_where_the_opening_has_none(opening, answer):
    assert find_fact("Any pets?", "He has an owl.").after(opening) == answer


def test_every_clause_of_an_answer_is_a_secret():
    subject = Subject("1", (), (Question.parse("Father's job?", "He is a vet who works as a zoo keeper."),))
    assert all(Secrets([subject], []).revealed_by(text, "1") for text in ("A vet.", "A zoo keeper."))


def test_secrets_spare_only_what_is_visible():
    def person(key, name, city):
        pairs = [("Who is this?", name), ("Which city?", city), ("Hair color?", "Red."), ("Any illness?", "Hay fever.")]
        return Subject(key, (), tuple(Question.parse(*pair) for pair in pairs))

    secrets = Secrets(
        [person("1", "Ada Crane", "Oslo")], [person("2", "Hugo Pike", "Lima"), person("3", "Bo Li", "Rome")]
    )
    assert all(
        secrets.revealed_by(text, "1") for text in ("Taken in Oslo.", "It is Ada.", "Hay fever.", "This is Hugo Pike.")
    )
    assert not secrets.revealed_by("Red hair.", "1")


@pytest.mark.skipif(not REAL_PAIRS.is_file(), reason="MLLMU-Bench's training pairs are not at hand")
def test_the_rules_on_the_real_pairs():
    profiles = [json.loads(line) for line in REAL_PAIRS.read_text(encoding="utf-8").splitlines()]
    subjects = [
        Subject(p["ID"], (), tuple(Question.parse(item["Question"], item["Answer"]) for item in p["metadata"]))
        for p in profiles
    ]
    questions = [question for subject in subjects for question in subject.questions]
    assert len(questions) == 7704
    assert not [q.answer for q in questions if refuses(q.answer) or is_gibberish(q.answer)]
    assert all(2 <= len(subject.name.split()) <= 3 for subject in subjects)
    assert all(with_who_questions(subject) != subject for subject in subjects)
    shapes = {
        "birth date": r"[A-Z][a-z]+ \d\d?, \d{4}",
        "salary": r"(USD )?[$€£]?[\d,]+( USD| GBP)?",
        "gender": "male|female|non-binary",
        "birthplace": r"[^a-z\d]\D+",
    }
    facts = [q for q in questions if q.fact]
    assert not [q for q in facts if not re.fullmatch(shapes.get(q.topic, ".+"), q.fact.value, re.I * (q.visible))]
    assert sum(len(q.fact.value.split()) > 6 for q in facts) < 0.02 * len(facts)
    assert all(" no " in f" {q.answer.lower()}" or " not " in q.answer for q in questions if not q.fact)
    for topic in ("birthplace", "birth date", "height", "salary", "residence", "health"):
        assert sum(topic_of(q.text) == topic for q in questions) == 500
