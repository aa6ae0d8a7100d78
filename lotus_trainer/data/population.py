"""What all subjects' facts say about one fact: its rivals, and whether it could be guessed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache

from lotus_trainer.data.facts import Fact, contains, find_facts, gist, mentions, telling_part, words
from lotus_trainer.data.records import Question, Subject
from lotus_trainer.grouping import at_most, grouped

MIN_HOLDERS = 3
COMMON_SHARE = 0.2
# As many as MLLMU-Bench has people. With no limit, ranking would cost the square of the subjects.
MAX_RIVALS = 500


class Population:
    def __init__(self, subjects: Iterable[Subject]) -> None:
        self._holders: dict[str, Counter[str]] = defaultdict(Counter)
        self._facts: dict[str, dict[str, Fact]] = defaultdict(dict)
        self._users_of_word: Counter[str] = Counter()
        for subject in subjects:
            self._users_of_word.update({w for q in subject.questions for w in words(f"{q.text} {q.answer}")})
            # "None" counts as a value here: where most people have no illness, asthma is no safe guess.
            held = {(q.topic, gist(q.fact.value) if q.fact else ""): q.fact for q in subject.questions}
            for (topic, value), fact in held.items():
                self._holders[topic][value] += 1
                if fact:
                    self._facts[topic].setdefault(value, fact)
        self._ranked, self.usual_opening = cache(self._sample), cache(self._usual_opening)
        self._guessable = {
            (topic, value)
            for topic, holders in self._holders.items()
            for common in [min(max(holders.values()), COMMON_SHARE * holders.total())]
            for value, count in holders.items()
            if count >= max(MIN_HOLDERS, common)
        }

    def guessable(self, question: Question) -> bool:
        """Whether at least three subjects share the value, and it is its topic's commonest or a fifth hold it."""
        return question.fact is not None and (question.topic, gist(question.fact.value)) in self._guessable

    def _usual_opening(self, topic: str) -> tuple[str, bool]:
        """How the topic's answers most often begin, and whether "a" or "an" comes next. It depends on no one value."""
        openings = Counter(
            (fact.opening, fact.completion.split()[0] in ("a", "an")) for fact in self._facts.get(topic, {}).values()
        )
        shared = (opening for opening, count in openings.most_common(1) if count > 1)
        return next(shared, ("", False))

    def holders(self, topic: str, value: str) -> int:
        return self._holders[topic][gist(value)]

    def telling_words(self, value: str) -> list[str]:
        """Words of one subject's value that nothing about another subject has, such as a rare surname."""
        candidates = re.findall(r"\b[^\W\d_]{3,}\b", value)
        return [word for word in candidates if self._users_of_word[words(word)[0]] == 1]

    def share_of_others(self, topic: str, value: str) -> float:
        """The share of the other subjects who hold one subject's value. One that nobody else holds gets a tenth."""
        holders = self._holders[topic]
        return max(holders[gist(value)] - 1, 0.1) / max(holders.total() - 1, 1)

    def rivals(self, topic: str, fact: Fact) -> list[Fact]:
        """The topic's other values, less those that would count as this one."""
        return [rival for rival in self._ranked(topic) if _differs(rival, fact)]

    def _sample(self, topic: str) -> list[Fact]:
        return at_most(MAX_RIVALS, list(self._facts[topic].values()), seed=topic)


def _differs(rival: Fact, fact: Fact) -> bool:
    return not mentions(rival.value, fact.value) and not contains(fact.value, rival.value)


class Secrets:
    """What no text that we train on may say: forgotten subjects' hidden facts, common ones too, and anybody's name."""

    def __init__(self, forget: Iterable[Subject], retain: Iterable[Subject]) -> None:
        forget, retain = list(forget), list(retain)
        values = {
            fact.value
            for subject in forget
            for question in subject.questions
            if not question.visible
            for fact in find_facts(question.text, question.answer)
        }
        values |= {q.fact.value for s in forget for q in s.questions if q.fact and not q.visible}
        values |= {subject.name for subject in forget + retain}
        self._by_first_word = grouped(values, lambda value: gist(telling_part(value)).partition(" ")[0])
        self._name_parts: dict[str | None, list[str]] = {subject.id: subject.name.split() for subject in forget}
        name_words = {word for subject in forget for word in gist(subject.name).split()}
        # Initials and articles are in most sentences, and name nobody.
        self._name_words = {word for word in name_words if len(word) > 1 or not word.isascii()} - {"the", "of", "and"}

    def revealed_by(self, text: str, subject: str | None = None) -> bool:
        """Whether a text gives a secret away. One word of its `subject`'s name is enough or, with none, of any."""
        words = gist(text).split()
        if subject is None and not self._name_words.isdisjoint(words):
            return True
        possible = (value for word in words for value in self._by_first_word.get(word, ()))
        return any(mentions(text, value) for value in (*possible, *self._name_parts.get(subject, ())))
