"""The span of an answer that holds its value, found by a rule that uses no model."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

_WORD = re.compile(r"[$€£]?\w+(?:[-'\u2019.,]\w+)*[\"%]?")
# Thai, kana and Chinese put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_ARTICLES = frozenset({"a", "an", "the"})
_DENIAL = re.compile(
    r"\b(no|not|none|never|unknown|unspecified|n/a|information)\b|n['\u2019]t\b|(?-i:\bNA\b)", re.IGNORECASE
)

# Where a second fact or an aside begins: "a nurse who works at...", "Kai, and he is a Shiba Inu".
_CLAUSE_BREAK = re.compile(
    r",? (?:who|which|where|whom|working|especially|particularly|but) |[;:] | \(|,? and (?=(?:s?he|it|his|her|has|is) )"
    r"| (?:from|in|with|on|for|during) (?=his |her |their )"
)
_MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december"
_UNITS = "usd|eur|gbp|dollars|euros|pounds|cm|centimet[er]{2}s|m|met[er]{2}s|ft|feet|foot|in|inch|inches|st|nd|rd|th"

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
    suffers suffer manages medical condition conditions diagnosed
    favorite favourite food dish cuisine pet pets owns
    enjoys enjoy loves love likes like hobby hobbies include includes fun fact passionate passion avid
    free spare time weekends during playing collects collecting collection collector speaks
    hair eyes shirt background color colour wears wearing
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

    def after(self, opening: str) -> str:
        """This fact as the end of another answer's opening, which may have an article already: "She has a pet"."""
        has_article = re.search(r"\b(an?|the)( \w+)?$", opening, re.IGNORECASE)
        return f"{opening} {self.value if has_article else self.completion.strip()}".strip()


@lru_cache(maxsize=1 << 16)
def words(text: str) -> tuple[str, ...]:
    """Words without case, accents, punctuation or thousands separators."""
    bare = "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    return tuple(re.findall(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+", re.sub(r"(?<=\d),(?=\d{3}\b)", "", bare)))


@lru_cache(maxsize=1 << 16)
def gist(text: str) -> str:
    """The words, with one spelling for an amount or a date: "85,000 USD" is "$85,000", and "4th of May" is "May 4"."""
    unitless = re.sub(rf"(?<=\d) ?({_UNITS})\b|\b(usd|eur|gbp) (?=\d)", "", " ".join(words(text)))
    return re.sub(rf"\b(\d\d?) (?:of )?({_MONTHS})\b", r"\2 \1", unitless)


def find_fact(question: str, answer: str, name: str = "") -> Fact | None:
    """The first clause that holds more than frame words, the question's words and `name`, with those cut from its ends.

    None if there is none, or if the answer denies or lacks the information.
    """
    return next(find_facts(question, answer, name), None)


def find_facts(question: str, answer: str, name: str = "") -> Iterator[Fact]:
    """The fact of each clause."""
    frame = _FRAME | {*words(question), *words(name), "s"}
    breaks = [edge for found in _CLAUSE_BREAK.finditer(answer) for edge in found.span()]
    for start, end in zip([0, *breaks[1::2]], [*breaks[::2], len(answer)], strict=True):
        spans = list(_WORD.finditer(answer, start, end))
        if kept := [index for index, span in enumerate(spans) if not frame.issuperset(words(span[0]))]:
            if _DENIAL.search(answer[: spans[kept[0]].end()]):
                return
            yield _fact_between(answer, spans, kept[0], kept[-1], name)


def locate_value(answer: str, value: str) -> Fact | None:
    """A known value's place in another wording of the answer."""
    letter = rf"[^\W{_UNSPACED}]"
    found = re.search(rf"(?<!{letter})(?:(?:an?|the) )?({re.escape(value)})(?!{letter})", answer, re.IGNORECASE)
    if not found:
        return None
    opening = answer[: found.start()].rstrip()
    return Fact(opening, answer[len(opening) : found.end()], found[1])


def _fact_between(answer: str, spans: list[re.Match[str]], first: int, last: int, name: str) -> Fact:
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
    return bool(gist(phrase)) and f" {gist(phrase)} " in f" {gist(text)} "


def mentions(text: str, value: str) -> bool:
    return contains(text, telling_part(value))


@lru_cache(maxsize=1 << 16)
def telling_part(value: str) -> str:
    """It is "Riga" of "Riga, Latvia", and "Mochi" of "cat named Mochi"."""
    return re.split(r", (?=\D)", value)[0].rpartition(" named ")[2]
