"""Sinkhorn against exact solvers and closed forms."""

import math

import ot
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from torch.testing import assert_close

from lotus_trainer.lotus.geometry import exp_map, log_map
from lotus_trainer.lotus.transport import ground_cost, transport


def clouds(seed, n, m, scale=0.5):
    generator = torch.Generator().manual_seed(seed)
    return (scale * torch.randn(size, 6, dtype=torch.float64, generator=generator) for size in (n, m))


def test_the_cost_is_equation_6():
    x, y = clouds(0, 4, 5)
    tangents = (log_map(exp_map(side, 2.0), 2.0).numpy() for side in (x, y))
    assert ground_cost(x, y).numpy() == pytest.approx(cdist(*tangents, "sqeuclidean"))


@pytest.mark.parametrize("seed", range(5))
def test_tends_to_the_exact_cost_as_epsilon_shrinks(seed):
    x, y = clouds(seed, 5, 8)
    mass = torch.arange(1.0, 9.0, dtype=torch.float64) / 36
    exact = ot.emd2(ot.unif(5), mass.numpy(), cdist(x, y, "sqeuclidean"))
    errors = [abs(transport(x, y, epsilon, mass).item() - exact) for epsilon in (1, 0.1, 0.01, 0.001)]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.001 * math.log(5 * 8)


@pytest.mark.parametrize("scale", [3, 30, 1000])
@pytest.mark.parametrize("seed", range(5))
def test_value_and_gradient_are_right_at_large_costs(seed, scale):
    x, y = clouds(seed, 6, 6, scale)
    x.requires_grad_()
    _, partner = linear_sum_assignment(cdist(x.detach(), y, "sqeuclidean"))
    exact = (x - y[partner]).square().sum(-1).mean() - 0.01 * math.log(6)
    ours = transport(x, y, 0.01)
    assert_close(ours, exact, rtol=1e-3, atol=0)
    assert_close(*(torch.autograd.grad(value, x) for value in (ours, exact)), rtol=0, atol=5e-3 * scale)


def test_one_point_is_pulled_to_the_anchors_weighted_mean():
    x, y = clouds(1, 1, 4)
    mass = torch.tensor([0.1, 0.2, 0.3, 0.4], dtype=torch.float64)
    value = transport(x.requires_grad_(), y, 0.1, mass)
    assert_close(value, (mass * ((x - y).square().sum(-1) + 0.1 * mass.log())).sum())
    assert_close(torch.autograd.grad(value, x)[0], 2 * (x - mass @ y))


def test_the_gradient_matches_finite_differences():
    x, y = clouds(2, 3, 4)
    assert torch.autograd.gradcheck(lambda points: transport(points, y, 0.5), x.requires_grad_(), eps=1e-3, atol=5e-3)


def test_a_broken_state_gives_a_broken_loss():
    x, y = clouds(3, 2, 2)
    assert transport(x * torch.nan, y, 0.1).isnan()
