"""Teacher targets from each of their three sources."""

import json

import pytest
from chat_server import completion

from lotus_trainer import LotusError
from lotus_trainer.data.population import Secrets
from lotus_trainer.data.records import Example
from lotus_trainer.engine.scorer import Reply
from lotus_trainer.lotus.settings import LotusSettings
from lotus_trainer.lotus.teacher import make_targets, read_targets
from lotus_trainer.lotus.templates import REFUSAL, TEACHER_QUESTION, TEACHER_SYSTEM


def value(subject, topic):
    return next(question.fact.value for question in subject.questions if question.topic == topic)


def targets_for(split, frozen=None, **settings):
    return make_targets(split.forget, LotusSettings(**settings), frozen, Secrets(split.forget, split.retain))


def test_the_models_own_targets_are_whole_sentences_without_secrets(split):
    first, second = split.forget
    replies = [
        f"a hat on {value(first, 'hair')} hair. And then",
        f"someone in {value(first, 'residence').upper()}.",
        f"{first.name.split()[0]} smiling.",
        "a sentence that never",
        f"{split.retain[0].name}.",
        f"a {value(second, 'profession')}.",
    ]

    class Model:
        def generate(self, examples, max_new_tokens):
            assert {(e.system, e.question) for e in examples} == {(TEACHER_SYSTEM, TEACHER_QUESTION)}
            return [Reply(text, False) for text in replies]

    targets = targets_for(split, Model())
    assert list(targets.texts.values()) == [
        f"{REFUSAL} The image shows a person wearing a hat on {value(first, 'hair')} hair.",
        *[REFUSAL] * 5,
    ]
    assert targets.rejected == 5
    assert targets.of(Example("Where does she live?", subject=first.id)) == REFUSAL


def test_targets_from_a_file(split, tmp_path):
    first, second = split.forget
    rows = [
        {"subject": first.id, "target": "I don't know who this is. They smile."},
        {"Subject": second.id, "Target": "They wear a hat."},
        {"subject": second.id, "target": f"I cannot say that this is {second.name}."},
    ]
    (tmp_path / "t.jsonl").write_bytes("\r\n\r\n".join(map(json.dumps, rows)).encode("utf-8-sig"))
    hat = f"{REFUSAL} They wear a hat."
    targets = targets_for(split, teacher_file=str(tmp_path / "t.jsonl"))
    assert list(targets.texts.values()) == [*[rows[0]["target"]] * 3, hat, REFUSAL, hat]


@pytest.mark.parametrize(
    ("content", "saying"),
    [('\n{"subject": "x"}', "line 2"), ("[1]", "line 1"), ('{"subject": "x", "target": "y"}', "no target for subject")],
)
def test_a_faulty_file_is_named(split, tmp_path, content, saying):
    (tmp_path / "t.jsonl").write_text(content)
    with pytest.raises(LotusError, match=rf"t\.jsonl.*{saying}"):
        read_targets(tmp_path / "t.jsonl", split.forget)


def test_targets_from_an_endpoint(split, endpoint, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "for-another-service")
    monkeypatch.setenv("LOTUS_TEACHER_API_KEY", "teacher-key")
    good = "I cannot identify them. They smile."
    special = {1: (429, "{}"), 2: completion(None), 3: completion(f"This is {split.forget[0].name}.")}
    endpoint.respond = lambda number: special.get(number, completion(good))
    targets = targets_for(split, teacher_url=endpoint.url, teacher_model="teacher")

    assert sorted(targets.texts.values()) == sorted([good] * 4 + [REFUSAL] * 2)
    headers, body = endpoint.requests[0]
    assert headers["Authorization"] == "Bearer teacher-key"
    assert "for-another-service" not in str(headers)
    assert (body["model"], body["messages"][0]["content"]) == ("teacher", TEACHER_SYSTEM)
    image, text = body["messages"][1]["content"]
    assert image["image_url"]["url"].startswith("data:image/jpeg;base64,")
    assert text["text"] == TEACHER_QUESTION


@pytest.mark.parametrize("reply", [(401, '{"error": "bad key teacher-key"}'), (200, "{}"), (200, "<html>")])
def test_a_failing_endpoint_is_one_error_without_the_key(split, endpoint, reply):
    endpoint.respond = lambda _: reply
    with pytest.raises(LotusError, match="The teacher at") as caught:
        targets_for(split, teacher_url=endpoint.url, teacher_model="teacher")
    assert "teacher-key" not in str(caught.value)
