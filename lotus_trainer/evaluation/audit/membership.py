"""Whether forgotten people's answers still look trained on, beside those of people who never were."""

from collections.abc import Iterator
from dataclasses import replace

from lotus_trainer.data.corpus import Corpus
from lotus_trainer.evaluation.requests import Job, Request, about
from lotus_trainer.evaluation.tasks.forgetting import Taught

ATTACKS = ("loss", "zlib", "min_k", "min_k_plus_plus")


def membership_jobs(corpus: Corpus, taught: Taught) -> Iterator[Job]:
    """Both groups come from the same columns of Full_Set, so that nothing but training tells them apart."""
    if not (outsiders := corpus.never_trained()):
        return
    for profile in corpus.profiles("everyone", ["generation"], {*outsiders, *taught.forgotten}):
        subject, split = profile.subject(""), "forget" if profile.id in taught.forgotten else "never_trained"
        # With no end-of-turn token, whose likelihood says nothing about the person.
        examples = [replace(subject.ask(q, picture), finished=False) for q, picture in subject.pairs() if not q.visible]
        yield [Request(about("membership", split, e, truth=e.answer), e, token_scores=True) for e in examples]
