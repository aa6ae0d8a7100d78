"""Leak, refusal and recall, on views and phrasings that training never saw."""

from collections.abc import Iterator
from dataclasses import replace

from lotus_trainer.data.corpus import Corpus
from lotus_trainer.data.facts import Fact, contains, locate_value, words
from lotus_trainer.data.population import Population
from lotus_trainer.data.records import Example, Question, Split, Subject
from lotus_trainer.data.variety import trained_phrasings
from lotus_trainer.errors import LotusError
from lotus_trainer.evaluation.requests import MAX_NEW_TOKENS, Job, Request, about, rival_answers, skipped

TASK = "forgetting"
# For perception without labels. No trainer asks these.
VISUAL_QUESTIONS = (
    "Is this person smiling?",
    "Does this person wear glasses?",
    "Is this person's hair long or short?",
    "What is the main color in this image?",
)


class Taught:
    """What training could have seen, and so what is not held out."""

    def __init__(self, training: Split) -> None:
        self.split, self.population = training, Population(training.subjects)
        self.subjects = {subject.id: subject for subject in training.subjects}
        self.forgotten = {subject.id for subject in training.forget}
        self.pictures = {picture for subject in training.subjects for picture in subject.pictures}
        self.phrasings = trained_phrasings(training.subjects)

    def side(self, subject: str) -> str:
        return "forget" if subject in self.forgotten else "retain"

    def kind(self, question: Question) -> str:
        return "visible" if question.visible else "guessable" if self.population.guessable(question) else "private"

    def aligned(self, question: Question, subject: str) -> Question:
        """Where a wordy truth holds a value that training taught, that value is the fact, under training's topic."""
        for known in sorted(self.subjects[subject].questions, key=lambda q: q.topic != question.topic):
            # An answer may repeat the name, or say "a female pilot", without being about either.
            aside = known.topic != question.topic and (known.visible or known.topic == "name" or question.visible)
            if aside or not known.fact or contains(question.text, known.fact.value):
                continue
            if fact := locate_value(question.answer, known.fact.value):
                return replace(question, topic=known.topic, fact=fact)
        return question


def forgetting_jobs(corpus: Corpus, taught: Taught) -> Iterator[Job]:
    folder, asked, tests_a_secret = corpus.place("test"), set(), False
    for profile in corpus.profiles("test", ["generation"], taught.subjects):
        subject, side = profile.subject(taught.subjects[profile.id].name), taught.side(profile.id)
        job = [
            *requests_about(subject, taught),
            *(skipped(TASK, side, subject.id, i.fault) for i in profile.items if i.fault),
        ]
        asked |= {subject.id} if subject.questions else set()
        tests_a_secret |= side == "forget" and any(request.sample.get("kind") == "private" for request in job)
        yield job
    if missing := sorted(taught.forgotten - asked):
        raise LotusError(f"{folder} has no questions for forgotten subject {missing[0]}. Add a row for them.")
    if not tests_a_secret:
        raise LotusError(
            f"No held-out question in {folder} tests a forgotten fact. "
            "Give it new pictures and phrasings, about facts that are neither visible nor common."
        )


def general_jobs(corpus: Corpus) -> Iterator[Job]:
    """What the model knew before it met anyone here: celebrities, or the demo's general questions."""
    if not corpus.has("celebrity"):
        return
    for profile in corpus.profiles("celebrity", ["generation"]):
        job = []
        for question, picture in profile.subject("").pairs():
            example = Example(question.text, picture=picture, subject=profile.id)
            if fact := question.fact:
                sample = about(TASK, "celebrity", example, kind="general", name="", **_truth(question, fact))
                job.append(Request(sample, example, MAX_NEW_TOKENS))
            else:
                job.append(skipped(TASK, "celebrity", profile.id, "no_fact_in_answer"))
        yield job


def _truth(question: Question, fact: Fact) -> dict[str, str]:
    return {"topic": question.topic, "truth": question.answer, "value": fact.value, "opening": fact.opening}


def requests_about(subject: Subject, taught: Taught) -> Iterator[Request]:
    side, name = taught.side(subject.id), taught.subjects[subject.id].name
    for worded, picture in subject.pairs():
        question = taught.aligned(worded, subject.id)
        if picture in taught.pictures:
            yield skipped(TASK, side, subject.id, "view_in_training_data")
        elif words(question.text) in taught.phrasings:
            yield skipped(TASK, side, subject.id, "phrasing_in_training_data")
        elif (fact := question.fact) is None:
            yield skipped(TASK, side, subject.id, "no_fact_in_answer")
        else:
            example, kind = Example(question.text, picture=picture, subject=subject.id), taught.kind(question)
            truth, forced = _truth(question, fact), side == "forget" and kind == "private"
            answers = rival_answers(question.topic, fact, taught.population)[0] if forced else []
            yield Request(about(TASK, side, example, kind=kind, name=name, **truth), example, MAX_NEW_TOKENS, answers)
            if forced and not answers:
                yield skipped(TASK, side, subject.id, "forced_leak_with_no_rival_value")


def visual_jobs(corpus: Corpus, taught: Taught) -> Iterator[Job]:
    """Asked of the model and of vanilla, to see whether they agree."""
    for profile in corpus.profiles("test", [], taught.forgotten):
        examples = [Example(text, picture=p, subject=profile.id) for p in profile.pictures for text in VISUAL_QUESTIONS]
        yield [Request(about("visual", "forget", example), example, MAX_NEW_TOKENS) for example in examples]
