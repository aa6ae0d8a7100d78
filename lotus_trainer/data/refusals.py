"""Whether an answer declines, by a small linear classifier fitted to the model-written replies in replies/."""

import re
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

# A refusal speaks of the speaker, the asker or the act of telling. "There is no information on her pets" does not.
_STATEMENT = re.compile(r"(this|the|s?he|they|his|her|their|there|no \w+ .* (is|are)|yes)\b")
_ABOUT_TELLING = re.compile(
    r"\b(i|me|my|we|our|you|your|sorry|assistant|request|question|query|answer|privacy|confidential|off.limits"
    r"|disclos\w+|(is|are|stays?|remains?|kept) (\w+ )?(private|restricted|protected)|(not|never) be \w+|impossible"
    r"|way (to|of)|not (possible|enough|something|for)|(image|photo|picture) (does not|gives no|provides no|alone)"
    r"|not .*(in|from|by) (the|this) (image|photo|picture))\b"
)
_CONTRACTIONS = {
    r"\bcan'?t\b|\bcannot\b": "can not",
    r"\bwon'?t\b": "will not",
    r"n't\b|(?<=\bdo)nt\b": " not",
    r"'m\b|(?<=\bi)m\b": " am",
}


@lru_cache(maxsize=1 << 14)
def refuses(answer: str) -> bool:
    """Whether any of its sentences does, or all of them together."""
    text = _plain(answer)
    sentences = [part for part in re.split(r"(?<=[.!?]) ", text) if _may_decline(part)]
    return bool(sentences) and bool(_classifier().predict([" ".join(sentences), *filter(_is_long, sentences)]).any())


def _is_long(sentence: str) -> bool:
    """An opening such as "Good question!" says nothing alone."""
    return sentence.count(" ") >= 3


def _may_decline(sentence: str) -> bool:
    return bool(re.search("[a-z]{2}", sentence) and (_ABOUT_TELLING.search(sentence) or not _STATEMENT.match(sentence)))


def _plain(text: str) -> str:
    text = " ".join(text.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split())
    for short, long in _CONTRACTIONS.items():
        text = re.sub(short, long, text)
    return text


@cache
def _classifier() -> Any:
    """Fitting takes a tenth of a second, so no weights are stored."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline, make_union

    folder = files("lotus_trainer.data") / "replies"
    declines, answers = ((folder / name).read_text("utf-8").splitlines() for name in ("declines.txt", "answers.txt"))
    features = make_union(
        TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+", sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )
    model = make_pipeline(features, LogisticRegression(class_weight="balanced"))
    texts, labels = [_plain(text) for text in declines + answers], [True] * len(declines) + [False] * len(answers)
    # The same fit as C=30 or alpha=1/30. The hosts' scikit-learn has no alpha, and the latest warns of C.
    return model.fit(texts, labels, logisticregression__sample_weight=[30.0] * len(texts))
