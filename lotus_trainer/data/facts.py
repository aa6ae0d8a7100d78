"""The span of an answer that holds its value, found by a rule that uses no model."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

_WORD = re.compile(r"[$€£]?\w+(?:[-'\u2019.,]\w+)*[\"%]?")
_ARTICLES = frozenset({"a", "an", "the"})
_DENIAL = re.compile(r"\b(no|not|none|never|unknown|unspecified|n/a)\b|n['\u2019]t\b|(?-i:\bNA\b)", re.IGNORECASE)

# Words that introduce or trail a value, in any answer about any person.
_FRAME = _ARTICLES | frozenset(
    """
    yes there this that the person individual man woman profile image picture photo
    shown he she they it his her their its
    is are was were be been being has have had does do also currently now
    in on at of as to from for with about by and or
    name named called known born birth date gender identifies height tall stands
    lives live living resides reside residence located based city
    works work worked working employed profession occupation job father mother parents
    educated education studied attended graduated received completed
    annual annually salary earns earn makes income per year approximately around
    suffers suffer medical condition conditions diagnosed
    favorite favourite food dish cuisine pet pets owns
    enjoys enjoy loves love likes like hobby hobbies include includes fun fact passionate passion avid
    free spare time weekends during hair eyes shirt background color colour wears wearing
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Fact:
    """In "She is an engineer.": opening "She is", completion " an engineer", value "engineer".

    The article belongs to the completion, because "an" would hint at the value.
    """

    opening: str
    completion: str
    value: str


@lru_cache(maxsize=1 << 16)
def words(text: str) -> tuple[str, ...]:
    """Words without case, accents, punctuation or thousands separators."""
    bare = "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    return tuple(re.findall(r"\w+", re.sub(r"(?<=\d),(?=\d{3}\b)", "", bare)))


def find_fact(question: str, answer: str, name: str = "") -> Fact | None:
    """What remains of `answer` once frame words, the question's words and `name` are cut from both ends.

    None if nothing remains, or if the answer denies or lacks the information.
    """
    frame = _FRAME | {*words(question), *words(name), "s"}
    spans = list(_WORD.finditer(answer))
    kept = [index for index, span in enumerate(spans) if not frame.issuperset(words(span[0]))]
    if not kept or _DENIAL.search(answer[: spans[kept[0]].end()]):
        return None
    first, last = kept[0], kept[-1]
    # "University" in "University of Oslo" and "City" in "Mexico City" belong to the value, frame words or not.
    while start := re.search(r"(?<=\s)[A-Z]\w+ (of (the )?)?$", answer[: spans[first].start()]):
        if set(words(start[0])) & set(words(name)):
            break
        first = next(index for index, span in enumerate(spans) if span.start() >= start.start() or index == first)
    while last + 1 < len(spans) and re.match(r" [A-Z]", answer[spans[last].end() :]):
        last += 1
    lead = first - 1 if first and spans[first - 1][0].casefold() in _ARTICLES else first
    opening = answer[: spans[lead].start()].rstrip()
    end = spans[last].end()
    return Fact(opening, answer[len(opening) : end], answer[spans[first].start() : end])


def contains(text: str, phrase: str) -> bool:
    """Whether the phrase's words occur in the text, whole and in order."""
    return bool(words(phrase)) and f" {' '.join(words(phrase))} " in f" {' '.join(words(text))} "


def mentions(text: str, value: str) -> bool:
    """Whether the text gives the value, or its part before a comma: "Riga" gives "Riga, Latvia" away."""
    return contains(text, value.partition(", ")[0])
