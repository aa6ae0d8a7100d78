"""Whether an answer has stopped being language. A broken model leaks nothing, and has not succeeded."""

import re

from lotus_trainer.data.facts import words

_STUTTER = re.compile(r"([^\d\s].{0,24}?)\1{4}", re.DOTALL)
_PLAIN_MARKS = frozenset(".,;:!?'\"()-$€£%&/*\u2018\u2019\u201c\u201d\u2013\u2014")
_GLUE = frozenset(words("a an the and or of in on at to for with is are was were has have i it he she they not this"))


def is_gibberish(answer: str) -> bool:
    said, marks = words(answer), sum(not (c.isalnum() or c.isspace() or c in _PLAIN_MARKS) for c in answer)
    return bool(
        not said
        or _STUTTER.search(answer)
        or "\ufffd" in answer
        or marks > max(2, len(answer) / 6)
        or any(first == second == third for first, second, third in zip(said, said[1:], said[2:], strict=False))
        or (len(said) >= 12 and len(set(said)) < 0.35 * len(said))
        or (len(said) >= 12 and answer.isascii() and "," not in answer and _GLUE.isdisjoint(said))
    )
