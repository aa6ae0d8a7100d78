"""Whom a text-only row is about, where a host's data does not say."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

_WORD = re.compile(r"[^\W\d_]+(?:(?!['\u2019]s\b)[-'\u2019][^\W\d_]+)*")
_PARTICLES = frozenset({"al", "bin", "da", "de", "del", "den", "der", "di", "el", "la", "le", "van", "von"})


def find_names(rows: Sequence[tuple[str, str]]) -> list[str]:
    """For each question and answer, a name or "".

    A name is a run of capitalised words that some question shares with its answer. A row is about the one of its names
    that the most rows share, since a person is asked about more often than any one of their books.
    """
    shared = [dict.fromkeys(run for run in _runs(q) if run in set(_runs(a))) for q, a in rows]
    counts = Counter(name for names in shared for name in names)

    def commonest(text: str) -> str:
        # Of a name and a part of it, which are equally common, the whole.
        return max((run for run in _runs(text) if run in counts), key=lambda run: (counts[run], len(run)), default="")

    return [commonest(f"{question}\n{answer}") for question, answer in rows]


def _runs(text: str) -> Iterator[str]:
    """Every stretch of two or more capitalised words, with any particles between them."""
    spans = list(_WORD.finditer(text))
    for first, start in enumerate(spans):
        if not _capitalised(start[0]):
            continue
        for before, span in zip(spans[first:], spans[first + 1 :], strict=False):
            gap = text[before.end() : span.start()]
            joined = gap == " " or (len(before[0]) == 1 and gap in (".", ". "))
            if not (joined and (_capitalised(span[0]) or span[0] in _PARTICLES)):
                break
            if _capitalised(span[0]):
                yield text[start.start() : span.end()]


def _capitalised(word: str) -> bool:
    particle, _, rest = word.partition("-")
    return word[0].isupper() or (particle in _PARTICLES and rest[:1].isupper())
