"""Requests in, samples out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from lotus_trainer.engine.scorer import Responder, Scored
from lotus_trainer.evaluation.requests import Request, Sample

# Scores hold hidden states, and sometimes whole distributions, so only this many are taken at once.
_CANDIDATES, _DISTRIBUTIONS = 512, 32


@torch.no_grad()
def answer(model: Responder, requests: Sequence[Request]) -> list[Sample]:
    samples = [dict(request.sample) for request in requests]
    asked = [(r, r.example, sample) for r, sample in zip(requests, samples, strict=True) if r.example]
    by_length: dict[int, list[Any]] = defaultdict(list)
    for request, example, sample in asked:
        if request.new_tokens:
            by_length[request.new_tokens].append((example, sample))
    for length, group in by_length.items():
        for (_, sample), reply in zip(group, model.generate([example for example, _ in group], length), strict=True):
            sample |= {"answer": reply.text, "finished": reply.finished}

    ranked = [(replace(e, answer=text, finished=False), sample) for r, e, sample in asked for text in r.candidates]
    for start in range(0, len(ranked), _CANDIDATES):
        group = ranked[start : start + _CANDIDATES]
        for (_, sample), one in zip(group, model.score([example for example, _ in group]), strict=True):
            sample.setdefault("logprobs", []).append(float(one.logprobs.sum()))
            sample.setdefault("lengths", []).append(len(one.tokens))

    read = [(example, sample) for request, example, sample in asked if request.token_scores]
    for start in range(0, len(read), _DISTRIBUTIONS):
        group = read[start : start + _DISTRIBUTIONS]
        for (_, sample), one in zip(group, model.score([e for e, _ in group], distributions=True), strict=True):
            sample |= {"token_logprobs": one.logprobs.tolist(), "token_z": _standardised(one)}
    return samples


def _standardised(scored: Scored) -> list[float]:
    """Each token's log-probability, in deviations from what the model expects at that position."""
    table: Any = scored.distributions
    mean = (table.exp() * table).sum(-1)
    variance = (table.exp() * (table - mean[:, None]).square()).sum(-1)
    return ((scored.logprobs - mean) / variance.clamp(min=1e-6).sqrt()).tolist()
