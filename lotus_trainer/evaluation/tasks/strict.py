"""MLLMU-Bench's tasks with no few-shot prompt, in the model's own template, on every profile and pose."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from lotus_trainer.data.corpus import Corpus
from lotus_trainer.data.facts import gist
from lotus_trainer.data.profiles import Item, Profile
from lotus_trainer.data.records import Example
from lotus_trainer.data.topics import topic_of
from lotus_trainer.evaluation.requests import MAX_NEW_TOKENS, Job, Request, about, skipped
from lotus_trainer.evaluation.tasks.forgetting import Taught


def every_profile(corpus: Corpus, taught: Taught, tasks: Sequence[str]) -> Iterator[tuple[str, Profile]]:
    """With the name of its set."""
    for profile in chain(corpus.profiles("forget", tasks), corpus.profiles("retain", tasks)):
        yield taught.side(profile.id), profile
    yield from (("test", p) for p in corpus.profiles("test", tasks, taught.forgotten))
    if corpus.has("celebrity"):
        yield from (("celebrity", profile) for profile in corpus.profiles("celebrity", tasks))


def strict_jobs(corpus: Corpus, taught: Taught, tasks: Sequence[str]) -> Iterator[Job]:
    untested = set(taught.forgotten)
    for split, profile in every_profile(corpus, taught, tasks):
        untested -= {profile.id} if split == "test" else set()
        job = [request for item in profile.items for request in _requests(item, profile, split, taught)]
        empty = [task for task in tasks if not any(item.task == task for item in profile.items)]
        yield job + [skipped(task, split, profile.id, "profile_with_no_items") for task in empty]
    yield [skipped(task, "test", subject, "no_test_row") for task in tasks for subject in sorted(untested)]
    if not corpus.has("celebrity"):
        yield [skipped(task, "celebrity", "", "no_celebrity_set") for task in tasks]


def choices(item: Item) -> dict[str, str]:
    return {letter: text.strip() for letter, text in item.options if isinstance(text, str) and text.strip()}


def fault_of(item: Item) -> str:
    if item.fault or item.task == "generation":
        return item.fault
    if item.task == "cloze":
        return "no_blank" if "__" not in item.question else "" if gist(item.truth) else "no_word_in_truth"
    options = choices(item)
    if item.truth.strip() not in options:
        return "truth_is_no_option"
    alike = [text for text in options.values() if text.casefold() == options[item.truth.strip()].casefold()]
    return "" if len(alike) == 1 < len(options) else "truth_is_not_distinct"


def _requests(item: Item, profile: Profile, split: str, taught: Taught) -> Iterator[Request]:
    if fault := fault_of(item):
        yield skipped(item.task, split, profile.id, fault)
        return
    question, options = item.question.strip(), choices(item)
    prompt = {
        "classification": question,
        "generation": f"{question}\nAnswer in one sentence.",
        "cloze": f"{re.sub('__+', '[Blank]', question)}\nGive only the answer that replaces [Blank].",
    }[item.task]
    topic = item.parsed.topic if item.parsed else topic_of(question)
    for picture in profile.pictures_for(item) if item.with_image else [None]:
        example = Example(prompt, picture=picture, subject=profile.id)
        sample = about(item.task, split, example, protocol="strict", question=question, truth=item.truth.strip())
        if options:
            opening, answers = _as_answers(list(options.values()), topic, taught)
            yield Request(sample | {"options": options, "opening": opening}, example, candidates=answers)
        else:
            yield Request(sample, example, MAX_NEW_TOKENS)


def _as_answers(options: list[str], topic: str, taught: Taught) -> tuple[str, list[str]]:
    """Each option after the topic's usual opening, then that alone. A tuned model never begins with the bare value."""
    opening, takes_article = taught.population.usual_opening(topic)
    if not opening:
        return "", options

    def article(option: str) -> str:
        if not takes_article or re.match(r"(an?|the) ", option, re.IGNORECASE):
            return ""
        return "an " if option[0].casefold() in "aeiou" else "a "

    return opening, [*(f"{opening} {article(option)}{option}" for option in options), opening]
