"""Each term of the loss against its formula, written out on the plain path with geoopt and POT."""

from dataclasses import replace

import hyperbolic
import ot
import pytest
import torch
from torch.testing import assert_close

from lotus_trainer.data.records import Example, Question, Split, Subject, examples_of
from lotus_trainer.engine.engine import Engine
from lotus_trainer.engine.plain import PlainScorer
from lotus_trainer.engine.scorer import Scored
from lotus_trainer.lotus.anchors import Strangers, find_identities, rename
from lotus_trainer.lotus.geometry import exterior_angle, half_aperture
from lotus_trainer.lotus.objective import Objective
from lotus_trainer.lotus.settings import LotusSettings
from lotus_trainer.lotus.teacher import Targets
from lotus_trainer.lotus.templates import REFUSAL, REFUSAL_TEMPLATES, TEMPLATE_QUESTION

TARGET = f"{REFUSAL} The image shows a hat."


def lorentz(x, y, kappa):
    manifold = hyperbolic.Lorentz(k=torch.tensor(1 / kappa, dtype=torch.float64))
    return manifold.dist(*(manifold.expmap0(torch.nn.functional.pad(side, (1, 0))) for side in (x, y)))


def sinkhorn(x, y, mass, epsilon):
    cost = torch.cdist(x, y).square()
    uniform = torch.full((len(x),), 1 / len(x), dtype=torch.float64)
    plan = ot.sinkhorn(uniform, mass, cost, epsilon, method="sinkhorn_log", numItermax=20000, stopThr=1e-7)
    return (plan * (cost + epsilon * plan.log())).sum()


def mean(values):
    return torch.stack(list(values)).double().mean()


@pytest.fixture
def scene(tiny_folders, load, split):
    """An objective prepared on the frozen model, and a model that has since moved."""

    def scene(family, **options):
        frozen, (moved, processor) = load(tiny_folders[family]), load(tiny_folders[family])
        torch.manual_seed(1)
        for name, parameter in moved.named_parameters():
            if "down_proj" in name:
                parameter.data += 0.03 * torch.randn_like(parameter)
        forget, retain = examples_of(split.forget)[::19][:6], examples_of(split.retain)[::41][:6]
        assert {example.picture is None for example in forget} == {True, False}
        targets = Targets({(s.id, p.digest): TARGET for s in split.forget for p in s.pictures}, 0)
        settings = LotusSettings(**{"identity_threshold": 0.2, "curvature": 0.7, "template_mass": 0.2, **options})
        objective = Objective(Engine(*frozen), split, forget, retain, targets, settings, seed=0)
        return objective, PlainScorer(*frozen), moved, processor, forget, retain

    return scene


@torch.no_grad()
def test_the_default_terms(scene, family):
    # A tiny random model hardly moves a token, so the restraint would never act.
    objective, frozen, model, processor, forget, retain = scene(family, margin=0.5, restraint_margin=-0.5)
    terms, plain, scale = (
        objective(Engine(model, processor), forget, retain),
        PlainScorer(model, processor),
        objective.scale,
    )
    assert scale == pytest.approx(
        torch.cat([s.states for s in frozen.score(forget)]).norm(dim=-1).mean().item(), rel=1e-4
    )
    templates = [s.states.mean(0) for s in frozen.score([Example(TEMPLATE_QUESTION, t) for t in REFUSAL_TEMPLATES])]
    hinges, costs, restraints = [], [], []
    for example, now, before in zip(forget, plain.score(forget), frozen.score(forget), strict=True):
        if 0 not in objective.identities[example].positions:
            restraints.append(max(0, before.logprobs[0] - now.logprobs[0] + 0.5))
        if at := objective.identities[example].positions:
            states, strangers = now.states[at].double() / scale, objective.identities[example].strangers
            apart = lorentz(states, before.states[at].double() / scale, 0.7)
            hinges.append((0.5 - (apart**2 + 1e-4).sqrt()).clamp(min=0))
            mass = torch.tensor([0.8 / len(strangers)] * len(strangers) + [0.2 / 5] * 5, dtype=torch.float64)
            costs.append(sinkhorn(states, torch.cat([strangers, torch.stack(templates)]).double() / scale, mass, 0.1))
    refusals = plain.score([replace(e, answer=TARGET if e.picture else REFUSAL) for e in forget])
    expected = {
        "retain": mean(-one.logprobs.mean() for one in plain.score(retain)),
        "pruning": sum(hinge.mean() for hinge in hinges) / len(forget),
        "transport": sum(costs) / len(forget),
        "refusal": mean(-one.logprobs.mean() for one in refusals),
        "drift": mean(
            lorentz(now.states.double() / scale, before.states.double() / scale, 0.7).square().mean()
            for now, before in zip(plain.score(retain), frozen.score(retain), strict=True)
        ),
        "restraint": sum(restraints) / len(forget),
        "active_hinges": (torch.cat(hinges) > 0).double().mean(),
        "curvature": torch.tensor(0.7),
    }
    assert all(value > 0 for value in expected.values())
    assert_close(terms._asdict(), expected, atol=2e-4, rtol=0, check_dtype=False)


@torch.no_grad()
def test_the_papers_terms(scene, family):
    objective, frozen, model, processor, forget, retain = scene(
        family, features="pooled", margin=3.0, refusal_weight=0, drift_weight=0
    )
    terms = objective(Engine(model, processor), forget, retain)
    scored = PlainScorer(model, processor).score([example for example in forget if example.picture])
    anchored = frozen.score([Example(TEMPLATE_QUESTION, text) for text in (*REFUSAL_TEMPLATES, TARGET)])
    images, texts, anchors = (
        torch.stack(states).double() / objective.scale
        for states in (
            [s.image_state for s in scored],
            [s.states.mean(0) for s in scored],
            [s.states.mean(0) for s in anchored],
        )
    )
    assert_close(
        terms.pruning, (3 - lorentz(images, texts, 0.7)).sum() / len(forget), atol=2e-4, rtol=0, check_dtype=False
    )
    assert_close(
        terms.transport,
        sinkhorn(images, anchors, torch.ones(6).double() / 6, 0.1),
        atol=2e-4,
        rtol=0,
        check_dtype=False,
    )
    assert (terms.refusal, terms.drift, terms.active_hinges) == (0, 0, 1)


@torch.no_grad()
def test_the_loss_is_the_same_however_a_batch_is_split_and_on_either_scorer(scene):
    objective, _, model, processor, forget, retain = scene("llava")
    whole = objective(PlainScorer(model, processor), forget, retain)
    parts = [objective(Engine(model, processor), forget[at::3], retain[at::3]) for at in range(3)]
    for name in ("retain", "pruning", "transport", "refusal", "drift", "restraint"):
        assert_close(
            mean(getattr(part, name) for part in parts), getattr(whole, name), atol=1e-4, rtol=0, check_dtype=False
        )


@pytest.mark.parametrize("variant", [{"geometry": "euclidean"}, {"pruning_loss": "cone"}])
@torch.no_grad()
def test_the_other_pruning_terms(scene, variant):
    objective, frozen, model, processor, forget, retain = scene("llava", margin=1.5, **variant)
    terms, plain = objective(Engine(model, processor), forget, retain), PlainScorer(model, processor)
    hinges = []
    for example, *pair in zip(forget, plain.score(forget), frozen.score(forget), strict=True):
        if at := objective.identities[example].positions:
            now, before = (one.states[at].double() / objective.scale for one in pair)
            gap, margin = (now - before).norm(dim=1), 1.5
            if "pruning_loss" in variant:
                gap, margin = exterior_angle(0.9 * before, now, 0.7), 1.5 + half_aperture(0.9 * before, 0.7)
            fade = 1e-2 if "pruning_loss" in variant else 1e-4
            hinges.append((margin - (gap**2 + fade).sqrt()).clamp(min=0).mean())
    assert terms.pruning > 0
    assert_close(terms.pruning, sum(hinges) / len(forget), atol=2e-4, rtol=0)
    if "geometry" in variant:
        moves = (a.states - b.states for a, b in zip(plain.score(retain), frozen.score(retain), strict=True))
        assert_close(terms.drift, mean(m.square().sum(1).mean() for m in moves) / objective.scale**2, atol=2e-4, rtol=0)


def test_rows_with_no_identity_token_are_only_refused(scene):
    objective, _, model, processor, forget, retain = scene("llava", identity_threshold=1e9)
    terms = objective(Engine(model, processor), forget, retain)
    assert (terms.pruning, terms.transport, terms.active_hinges) == (0, 0, 0)
    assert terms.refusal > 0


class KnowsOnePerson:
    """Finds "Oslo" likely for one picture or name alone. A word's state is (its position, whether it is them)."""

    def __init__(self, subject):
        self.subject = subject

    def score(self, examples):
        return [self._score(example) for example in examples]

    def _score(self, example):
        them = example.picture in self.subject.pictures or self.subject.name.split()[0] in example.question
        words = example.answer.split()
        logprobs = torch.tensor([-5.0 if word == "Oslo" and not them else -0.1 for word in words])
        states = torch.tensor([[float(position), them] for position in range(len(words))])
        return Scored(tuple(map(hash, words)), logprobs, states, None)


def test_identity_tokens_are_those_that_strangers_make_unlikely(split):
    subject = split.forget[0]
    # The second stranger lives in Oslo too, and anchors nothing.
    strangers = Strangers([split.retain[0].pictures[0], subject.pictures[1]], ["Ana de Sá"])
    by_image = Example("Where?", "Lives in Oslo now", subject.pictures[0])
    by_name = Example(f"Where is {subject.name}?", f"{subject.name} lives in Oslo")
    nameless = Example("Where?", "In Oslo")
    found = find_identities(KnowsOnePerson(subject), subject, [by_image, by_name, nameless], strangers, 1.0)
    assert [(i.positions, i.concept.tolist(), i.strangers.tolist()) for i in found.values()] == [
        ([2], [[2, 1]], [[2, 0]]),
        ([4], [[4, 1]], [[5, 0]]),
        ([], [], []),
    ]


@pytest.mark.parametrize("seed", range(5))
def test_strangers_are_those_with_least_in_common_with_any_forgotten_person(seed):
    def person(name, city):
        pairs = [("Who is this?", f"This is {name}."), ("Where do they live?", f"They live in {city}.")]
        return Subject(name, (), tuple(Question.parse(*pair) for pair in pairs))

    retain = [person(*pair) for pair in [("Cy", "Oslo"), ("Di", "Rome"), ("Ed", "Lima"), ("Fay", "Bern")]]
    split = Split((person("Al", "Oslo"), person("Bo", "Lima")), tuple(retain))
    assert sorted(Strangers.choose(split, 2, seed).names) == ["Di", "Fay"]


def test_a_name_is_swapped_whole_or_in_part():
    swapped = rename(Example("Is Ada Crane in Adana?", "Ada is. Dr Crane likes it."), "Ada Crane", "Hugo Pike")
    assert (swapped.question, swapped.answer) == ("Is Hugo Pike in Adana?", "Hugo is. Dr Pike likes it.")
