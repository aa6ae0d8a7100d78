"""The terms of Eq. 8, for any `Scorer`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from lotus_trainer.data.records import Example, Split
from lotus_trainer.engine.scorer import Scored, Scorer, cross_entropy
from lotus_trainer.lotus.anchors import Identity, find_identities, template_states
from lotus_trainer.lotus.geometry import distance, hinge
from lotus_trainer.lotus.settings import LotusSettings
from lotus_trainer.lotus.teacher import Targets
from lotus_trainer.lotus.templates import REFUSAL_TEMPLATES
from lotus_trainer.lotus.transport import transport
from lotus_trainer.progress import progress


class Terms(NamedTuple):
    retain: Tensor
    pruning: Tensor
    transport: Tensor
    refusal: Tensor
    drift: Tensor
    active_hinges: Tensor


class Objective:
    """Built once from the frozen model and every example that training will draw; then called on each batch."""

    @torch.no_grad()
    def __init__(
        self,
        frozen: Scorer,
        split: Split,
        forget: Sequence[Example],
        retain: Sequence[Example],
        targets: Targets,
        settings: LotusSettings,
        seed: int,
    ) -> None:
        self._settings, self._targets = settings, targets
        # Features are divided by this, which puts them at about unit radius.
        self.scale = float(torch.cat([s.states for s in frozen.score(forget[:32])]).double().norm(dim=-1).mean())
        anchor_texts = [*REFUSAL_TEMPLATES, *(targets.texts.values() if settings.features == "pooled" else ())]
        self.templates = template_states(frozen, anchor_texts) / self.scale
        self.identities: dict[Example, Identity] = {}
        if settings.features == "identity":
            asked = _by_subject(forget)
            for subject in progress("Finding identity tokens", [s for s in split.forget if s.id in asked]):
                self.identities |= find_identities(
                    frozen,
                    subject,
                    asked[subject.id],
                    split.retain,
                    settings.strangers,
                    settings.identity_threshold,
                    seed,
                )
        self._retained_states: dict[Example, Tensor] = {}
        if settings.drift_weight:
            for examples in progress("Noting retained states", _by_subject(retain).values()):
                self._retained_states |= {
                    e: s.states.cpu() for e, s in zip(examples, frozen.score(examples), strict=True)
                }

    def __call__(self, scorer: Scorer, forget: Sequence[Example], retain: Sequence[Example]) -> Terms:
        refusals = [replace(e, answer=self._targets.of(e)) for e in forget] if self._settings.refusal_weight else []
        scored = scorer.score([*forget, *retain, *refusals])
        forgotten, retained, refused = (
            scored[: len(forget)],
            scored[len(forget) :][: len(retain)],
            scored[len(forget) + len(retain) :],
        )
        zero = self.templates.new_zeros(())
        if self._settings.features == "identity":
            hinges, costs = self._at_identity_tokens(forget, forgotten)
            questions = len(forget)
            pruning, moved = sum((h.mean() for h in hinges), zero) / questions, sum(costs, zero) / questions
        else:
            hinges, moved = self._on_pooled_states(forgotten)
            pruning = torch.cat(hinges).mean() if hinges else zero
        return Terms(
            retain=cross_entropy(retained),
            pruning=pruning,
            transport=moved,
            refusal=cross_entropy(refused) if refused else zero,
            drift=self._drift(retain, retained) if self._settings.drift_weight else zero,
            active_hinges=(torch.cat(hinges) > 0).double().mean() if hinges else zero,
        )

    def _at_identity_tokens(self, forget: Sequence[Example], scored: list[Scored]) -> tuple[list[Tensor], list[Tensor]]:
        """Each question's hinges, and its transport to its own anchors."""
        settings, hinges, costs = self._settings, [], []
        for example, one in zip(forget, scored, strict=True):
            identity = self.identities[example]
            if not identity.positions:
                continue
            states, concept, strangers = map(
                self._scaled, (one.states[identity.positions], identity.concept, identity.strangers)
            )
            hinges.append(hinge(distance(states, concept, settings.curvature), settings.margin))
            groups = [(strangers, 1 - settings.template_mass), (self.templates, settings.template_mass)]
            anchors = torch.cat([points for points, share in groups if share])
            mass = torch.cat([torch.full((len(points),), share / len(points)) for points, share in groups if share])
            costs.append(transport(states, anchors, settings.sinkhorn_epsilon, mass))
        return hinges, costs

    def _on_pooled_states(self, scored: list[Scored]) -> tuple[list[Tensor], Tensor]:
        """As printed: each image's hinge against its text, and one transport for the whole batch."""
        pairs = [(one.image_state, one.states.double().mean(0)) for one in scored if one.image_state is not None]
        if not pairs:
            return [], self.templates.new_zeros(())
        images, texts = (self._scaled(torch.stack(side)) for side in zip(*pairs, strict=True))
        hinges = hinge(distance(images, texts, self._settings.curvature), self._settings.margin)
        return [hinges], transport(images, self.templates, self._settings.sinkhorn_epsilon)

    def _drift(self, retain: Sequence[Example], scored: list[Scored]) -> Tensor:
        """Section 3.4's hyperbolic divergence."""
        now = self._scaled(torch.cat([one.states for one in scored]))
        before = self._scaled(torch.cat([self._retained_states[example] for example in retain]))
        squared = distance(now, before, self._settings.curvature).square().split([len(one.tokens) for one in scored])
        return torch.stack([answer.mean() for answer in squared]).mean()

    def _scaled(self, states: Tensor) -> Tensor:
        return states.to(self.templates) / self.scale


def _by_subject(examples: Sequence[Example]) -> dict[str, list[Example]]:
    groups = defaultdict(list)
    for example in examples:
        groups[example.subject].append(example)
    return groups
