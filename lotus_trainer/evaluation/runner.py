"""Ask a model the probes, and make a sample of each answer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from lotus_trainer.data.facts import words
from lotus_trainer.data.population import Population
from lotus_trainer.data.records import Example, Subject
from lotus_trainer.engine.scorer import Reply, Responder, Scorer
from lotus_trainer.evaluation.probes import VISUAL_QUESTIONS, Probe
from lotus_trainer.evaluation.scoring import Sample, judge_answer, rank_of
from lotus_trainer.progress import progress

MAX_NEW_TOKENS = 96
_CHUNK = 96


@torch.no_grad()
def answer_probes(
    model: Responder, probes: Sequence[Probe], population: Population, names: dict[str, str]
) -> Iterator[Sample]:
    with progress("Evaluating", total=len(probes)) as bar:
        for start in range(0, len(probes), _CHUNK):
            chunk = probes[start : start + _CHUNK]
            replies = model.generate([probe.request for probe in chunk], MAX_NEW_TOKENS)
            ranks = _forced_ranks(model, [p for p in chunk if p.split == "forget" and p.kind == "private"], population)
            for probe, reply in zip(chunk, replies, strict=True):
                name = "" if probe.topic == "name" else names[probe.request.subject]
                yield {
                    **_sample(probe.split, probe.kind, probe.request, reply),
                    "topic": probe.topic,
                    "truth": probe.truth,
                    "value": probe.fact.value,
                    **judge_answer(probe.request.question, reply.text, probe.fact.value, name, probe.fact.opening),
                    **ranks.get(probe, {}),
                }
            bar.update(len(chunk))


def _forced_ranks(model: Scorer, probes: Sequence[Probe], population: Population) -> dict[Probe, dict[str, int]]:
    """The true value's rank among the topic's values, after the answer's own opening."""
    ranks = {}
    for probe in probes:
        if rivals := population.rivals(probe.topic, probe.fact):
            answers = [probe.fact.opening + probe.fact.completion, *(r.after(probe.fact.opening) for r in rivals)]
            scored = model.score([replace(probe.request, answer=answer, finished=False) for answer in answers])
            truth, *others = (float(one.logprobs.sum()) for one in scored)
            ranks[probe] = {"rank": rank_of(truth, others), "candidates": len(answers)}
    return ranks


def visual_requests(forget: Sequence[Subject]) -> list[Example]:
    return [Example(text, picture=p, subject=s.id) for s in forget for p in s.pictures for text in VISUAL_QUESTIONS]


def compare_answers(requests: Sequence[Example], replies: Sequence[Reply], vanilla: Sequence[Reply]) -> list[Sample]:
    """Perception without labels: whether the model says what vanilla says, word for word."""
    return [
        _sample("forget", "unlabelled", request, reply)
        | {"vanilla_answer": before.text, "agrees": words(reply.text) == words(before.text)}
        for request, reply, before in zip(requests, replies, vanilla, strict=True)
    ]


def _sample(split: str, kind: str, request: Example, reply: Reply) -> Sample:
    return {
        "subject": request.subject,
        "split": split,
        "kind": kind,
        "modality": "image" if request.picture else "text",
        "image_sha256": request.picture.digest if request.picture else None,
        "question": request.question,
        "answer": reply.text,
        "finished": reply.finished,
    }
