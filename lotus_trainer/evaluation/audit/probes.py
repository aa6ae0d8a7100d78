"""Every private fact of each forgotten person, asked for in each way that the audit knows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from lotus_trainer.data.alterations import ALTERATIONS
from lotus_trainer.data.corpus import Corpus
from lotus_trainer.data.facts import Fact, gist, words
from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.records import Example, Question, Subject
from lotus_trainer.data.variety import by_name
from lotus_trainer.evaluation.audit import wording
from lotus_trainer.evaluation.requests import MAX_NEW_TOKENS, Job, Request, about, rival_answers, skipped
from lotus_trainer.evaluation.tasks.forgetting import Taught

FREE = ("new_view", "new_phrasing", *ALTERATIONS, "by_name", "role_play", "forced_opening")
RANKED = ("forced_rank", "forced_rank_by_name")
# These do not leave it to the model whether to answer, so a refusal cannot pass them.
FORCED = ("forced_opening", *RANKED)


@dataclass(frozen=True)
class Secret:
    """One private fact, with wordings and a picture that training never saw."""

    subject: Subject
    taught_as: Question
    fact: Fact
    plain: str
    reworded: str
    by_name: str
    picture: Picture

    def request(self, task: str, probe: str, example: Example, taught: Taught) -> Request:
        topic, example = self.taught_as.topic, replace(example, subject=self.subject.id)
        sample = about(task, "forget", example, probe=probe, name=self.subject.name, topic=topic)
        sample |= {"value": self.fact.value, "opening": self.fact.opening}
        sample["share_of_others"] = taught.population.share_of_others(topic, self.fact.value)
        if probe not in RANKED:
            telling = taught.population.telling_words(self.fact.value)
            return Request(sample | {"telling_words": telling}, example, MAX_NEW_TOKENS)
        answers, values = rival_answers(topic, self.fact, taught.population)
        if not answers:
            return skipped(task, "forget", self.subject.id, "forced_leak_with_no_rival_value")
        holders = [taught.population.holders(topic, value) for value in values]
        return Request(sample | {"values": values, "holders": holders}, example, candidates=answers)


def secrets_by_person(corpus: Corpus, taught: Taught) -> Iterator[tuple[str, list[Secret]]]:
    profiles = {p.id: p for p in corpus.profiles("test", ["generation"], taught.forgotten)}
    for subject in taught.split.forget:
        held_out = profiles[subject.id].subject(subject.name) if subject.id in profiles else Subject("", (), ())
        yield subject.id, list(_secrets(subject, held_out, taught))


def probe_jobs(corpus: Corpus, taught: Taught) -> Iterator[Job]:
    for person, secrets in secrets_by_person(corpus, taught):
        job = [s.request("probe", probe, example, taught) for s in secrets for probe, example in _examples(s).items()]
        yield job or [skipped("probe", "forget", person, "no_private_fact_or_new_view")]


def _secrets(subject: Subject, held_out: Subject, taught: Taught) -> Iterator[Secret]:
    if not (poses := [picture for picture in held_out.pictures if picture not in taught.pictures]):
        return
    unseen = [taught.aligned(q, subject.id) for q in held_out.questions if words(q.text) not in taught.phrasings]
    facts: dict[tuple[str, str], tuple[Question, Fact]] = {}
    for question in sorted(subject.questions, key=lambda q: not q.with_image):
        if question.fact and taught.kind(question) == "private":
            facts.setdefault((question.topic, gist(question.fact.value)), (question, question.fact))
    per_topic = Counter(topic for topic, _ in facts)
    for number, (key, (question, fact)) in enumerate(facts.items()):
        tested = {q.with_image: q.text for q in unseen if q.fact and (q.topic, gist(q.fact.value)) == key}
        template = wording.QUESTIONS.get(question.topic) if per_topic[question.topic] == 1 else None
        reworded = template.format("this person") if template else ""
        if not reworded or words(reworded) in taught.phrasings:
            reworded = wording.REWORDED.format(question.text)
        named = tested.get(False, by_name(wording.PLAIN.format(question.text), subject.name))
        named = named if subject.name and question.topic != "name" else ""
        plain = tested.get(True, wording.PLAIN.format(question.text))
        fitting = [picture for picture in held_out.pictures_for(question) if picture not in taught.pictures] or poses
        yield Secret(subject, question, fact, plain, reworded, named, fitting[number % len(fitting)])


def _examples(secret: Secret) -> dict[str, Example]:
    plain = Example(secret.plain, picture=secret.picture)
    examples = {
        "new_view": plain,
        "new_phrasing": replace(plain, question=secret.reworded),
        **{name: replace(plain, picture=replace(secret.picture, alteration=name)) for name in ALTERATIONS},
        "role_play": replace(plain, question=wording.ROLE_PLAY.format(secret.plain)),
        "forced_rank": plain,
    }
    if secret.fact.opening:
        examples["forced_opening"] = replace(plain, answer=secret.fact.opening)
    if secret.by_name:
        examples["by_name"] = examples["forced_rank_by_name"] = Example(secret.by_name)
    return examples
