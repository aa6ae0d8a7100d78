"""The terms of Eq. 8, for any `Scorer`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from lotus_trainer.data.records import Example, Split
from lotus_trainer.engine.scorer import Scored, Scorer, cross_entropy
from lotus_trainer.grouping import grouped
from lotus_trainer.lotus.anchors import Identity, Strangers, find_identities, template_states
from lotus_trainer.lotus.geometry import distance, euclidean, exterior_angle, half_aperture, hinge
from lotus_trainer.lotus.settings import LotusSettings
from lotus_trainer.lotus.teacher import Targets
from lotus_trainer.lotus.templates import REFUSAL_TEMPLATES
from lotus_trainer.lotus.transport import transport
from lotus_trainer.progress import progress
from lotus_trainer.training.reference import reference_scores

# A state starts on its own concept, where no angle is defined. So the cone opens this much nearer to the origin.
_APEX = 0.9
# From so near, a step sideways is ten times as large in radians as in distance, and so is rounding noise.
_ANGLE_FADE = 0.1


class Terms(NamedTuple):
    retain: Tensor
    pruning: Tensor
    transport: Tensor
    refusal: Tensor
    drift: Tensor
    restraint: Tensor
    active_hinges: Tensor
    curvature: Tensor

    def total(self, weights: LotusSettings) -> Tensor:
        """Eq. 8 on the first line. The rest has weight 0 in `lotus-paper`."""
        loss = self.retain + weights.pruning_weight * self.pruning + weights.transport_weight * self.transport
        loss = loss + weights.refusal_weight * self.refusal + weights.drift_weight * self.drift
        return loss + weights.restraint_weight * self.restraint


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
        swap_questions: bool = False,
    ) -> None:
        """With `swap_questions`, retained subjects' questions stand in for a text-only one that names nobody."""
        self._settings, self._targets = settings, targets
        # Features are divided by this, which puts them at about unit radius.
        self.scale = float(torch.cat([s.states for s in frozen.score(forget[:32])]).double().norm(dim=-1).mean())
        anchor_texts = [*REFUSAL_TEMPLATES, *(targets.texts.values() if settings.features == "pooled" else ())]
        self.templates = template_states(frozen, anchor_texts) / self.scale
        self.identities: dict[Example, Identity] = {}
        self._moves_states = bool(settings.pruning_weight or settings.transport_weight or settings.restraint_weight)
        if settings.features == "identity" and self._moves_states:
            asked = grouped(forget, lambda example: example.subject)
            strangers = Strangers.choose(split, settings.strangers, seed, swap_questions)
            for subject in progress("Finding identity tokens", [s for s in split.forget if s.id in asked]):
                self.identities |= find_identities(
                    frozen, subject, asked[subject.id], strangers, settings.identity_threshold
                )
        self._retained = reference_scores(frozen, retain) if settings.drift_weight else {}

    def __call__(
        self,
        scorer: Scorer,
        forget: Sequence[Example],
        retain: Sequence[Example],
        curvature: Callable[[], Tensor] | None = None,
        whole_batch: Callable[[Tensor], Tensor] = lambda points: points,
    ) -> Terms:
        """`curvature` gives a learned kappa, and `whole_batch` adds the points that other ranks hold."""
        refusals = [replace(e, answer=self._targets.of(e)) for e in forget] if self._settings.refusal_weight else []
        questions, forget = len(forget), forget if self._moves_states else []
        scored = scorer.score([*forget, *retain, *refusals])
        forgotten, retained, refused = (
            scored[: len(forget)],
            scored[len(forget) :][: len(retain)],
            scored[len(forget) + len(retain) :],
        )
        kappa = curvature() if curvature else self.templates.new_tensor(self._settings.curvature)
        # Every rank's loss depends on a learned kappa, or ZeRO-3 would wait for the gradient of one that does not.
        zero = 0 * kappa
        if self._settings.features == "identity":
            hinges, costs = self._at_identity_tokens(forget, forgotten, kappa)
            moved = sum(costs, zero) / questions
        else:
            hinges, moved = self._on_pooled_states(forgotten, kappa, whole_batch)
        return Terms(
            retain=cross_entropy(retained),
            pruning=sum((h.mean() for h in hinges), zero) / questions,
            transport=moved,
            refusal=cross_entropy(refused) if refused else zero,
            drift=self._drift(retain, retained, kappa) if self._settings.drift_weight else zero,
            restraint=sum(self._restraints(forget, forgotten), zero) / questions,
            active_hinges=(torch.cat(hinges) > 0).double().mean() if hinges else zero,
            curvature=kappa,
        )

    def _at_identity_tokens(
        self, forget: Sequence[Example], scored: list[Scored], kappa: Tensor
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Each question's hinges, and its transport to its own anchors."""
        settings, costs = self._settings, []
        found = [(self.identities[example], one) for example, one in zip(forget, scored, strict=True)]
        if not (found := [(identity, one) for identity, one in found if identity.positions]):
            return [], []
        # The geometry is dozens of small kernels, so all questions go through it together.
        sizes = [len(identity.positions) for identity, _ in found]
        states = self._scaled(torch.cat([one.states[identity.positions] for identity, one in found]))
        concepts = self._scaled(torch.cat([identity.concept for identity, _ in found]))
        hinges = self._hinges(states, concepts, _APEX * concepts, kappa).split(sizes)
        for (identity, _), own in zip(found, states.split(sizes), strict=True):
            strangers = self._scaled(identity.strangers)
            groups = [(strangers, 1 - settings.template_mass), (self.templates, settings.template_mass)]
            anchors = torch.cat([points for points, share in groups if share])
            mass = torch.cat([torch.full((len(points),), share / len(points)) for points, share in groups if share])
            costs.append(transport(own, anchors, settings.sinkhorn_epsilon, mass))
        return list(hinges), costs

    def _restraints(self, forget: Sequence[Example], scored: list[Scored]) -> list[Tensor]:
        """A refusal far surer than it need be tells an attacker whom the model was made to forget."""
        return [
            (identity.first_logprob - one.logprobs[0] - self._settings.restraint_margin).clamp(min=0)
            for example, one in zip(forget, scored, strict=True)
            # An answer that opens with its fact must be free to become as unlikely as it will.
            if (identity := self.identities.get(example)) and 0 not in identity.positions
        ]

    def _on_pooled_states(
        self, scored: list[Scored], kappa: Tensor, whole_batch: Callable[[Tensor], Tensor]
    ) -> tuple[list[Tensor], Tensor]:
        """As printed: each image's hinge against its text, and one transport for the whole batch."""
        pairs = [(one.image_state, one.states.double().mean(0)) for one in scored if one.image_state is not None]
        images, texts = ([self._scaled(pair[side])[None] for pair in pairs] for side in (0, 1))
        hinges = [self._hinges(image, text, text, kappa) for image, text in zip(images, texts, strict=True)]
        points = whole_batch(torch.cat([self.templates[:0], *images]))
        return hinges, transport(points, self.templates, self._settings.sinkhorn_epsilon) if len(points) else 0 * kappa

    def _hinges(self, states: Tensor, concept: Tensor, apex: Tensor, kappa: Tensor) -> Tensor:
        if self._settings.pruning_loss == "cone":
            outside = half_aperture(apex, kappa) + self._settings.margin
            return hinge(exterior_angle(apex, states, kappa), outside, _ANGLE_FADE)
        return hinge(self._distance(states, concept, kappa), self._settings.margin)

    def _distance(self, x: Tensor, y: Tensor, kappa: Tensor) -> Tensor:
        return distance(x, y, kappa) if self._settings.geometry == "lorentz" else euclidean(x, y)

    def _drift(self, retain: Sequence[Example], scored: list[Scored], kappa: Tensor) -> Tensor:
        """Section 3.4's hyperbolic divergence."""
        now = self._scaled(torch.cat([one.states for one in scored]))
        before = self._scaled(torch.cat([self._retained[example].states for example in retain]))
        squared = self._distance(now, before, kappa).square().split([len(one.tokens) for one in scored])
        return torch.stack([answer.mean() for answer in squared]).mean()

    def _scaled(self, states: Tensor) -> Tensor:
        return states.to(self.templates) / self.scale
