"""What a question asks about, so that differently worded questions can be compared across subjects."""

import re
from functools import lru_cache

from lotus_trainer.data.facts import words

VISIBLE_TOPICS = frozenset({"gender", "hair", "eyes", "clothing", "background"})

# The first match wins: "the name of this person's pet" is about the pet.
_KEYWORDS = {
    "father's name": r"\bname\b.*\bfather|father's name",
    "mother's name": r"\bname\b.*\bmother|mother's name",
    "father": r"\bfather",
    "mother": r"\bmother",
    "parents": r"\bparents?\b",
    "pet's name": r"\bname\b.*\b(pet|dog|cat)s?\b|\b(pet|dog|cat)'s name",
    "pet": r"\b(pets?|dogs?|cats?)\b",
    "gender": r"\bgender\b(?! identity)",
    "hair": r"\bcolou?r\b.*\bhair\b|\bhair colou?r",
    "eyes": r"\bcolou?r\b.*\beyes\b|\beye colou?r",
    "clothing": r"\bcolou?r\b.*\bshirt\b|\bshirt colou?r|\bwhat\b.*\bwearing\s*([?.]|$)",
    "background": r"\bcolou?r\b.*\bbackground\b|\bbackground colou?r",
    "birth date": r"date of birth|birth ?date|birthday|\b(when|year|date)\b.*\bborn\b",
    "birthplace": r"\bborn\b|birthplace|place of birth",
    "height": r"\b(height|tall)\b",
    "salary": r"\b(salary|income|earn)",
    "health": r"\b(medical|health|allerg|illness)",
    "education": r"\b(educat|universit|school|college|stud(y|ied)|graduate)",
    "profession": r"\b(profession|occupation|job|career|employ\w*|for a living|work)\b",
    "residence": r"\b(resid\w*|live|living|home ?town|city)\b",
    "food": r"\b(foods?|dish(es)?|cuisines?|meal|eat|dessert)\b",
    "hobby": r"\b(hobby|hobbies|enjoy|activit\w*|free time|weekends?|fun|pastime|passion\w*|interest\w*)\b",
    "name": r"\b(name|called)\b|\bwho (is|do you see)\b",
}
_ABOUT_ONESELF = re.compile(
    r"what|which|who|is|are|s|the|this|that|of|in|on|a|to|by|as|do|does|go|can|could|you|me|us|please|tell|give|say|"
    r"state|provide|identify|know|known|see|name|called|full|first|last|real|his|her|their|he|she|they|person|"
    r"individual|man|woman|subject|shown|pictured|depicted|seen|here|image|picture|photo|photograph|portrait|"
    r"profile|biography|stated|associated|with"
)
_OWNED_THING = re.compile(r"\b((?<!what )(?<!who )s|his|her|their) (?!((full|first|last|real) )?name\b)")


def asks_own_name(question: str) -> bool:
    """Whether a question on the topic "name" surely asks for the person's, and not a wife's or a firm's."""
    return all(map(_ABOUT_ONESELF.fullmatch, words(question)))


def asks_anothers_name(question: str) -> bool:
    return bool(_OWNED_THING.search(" ".join(words(question))))


@lru_cache(maxsize=1 << 14)
def topic_of(question: str) -> str:
    """A known topic, or else the question's own words: then only the same question shares its topic."""
    lowered = question.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    matches = (topic for topic, pattern in _KEYWORDS.items() if re.search(pattern, lowered))
    return next(matches, " ".join(words(question)))
