"""The Lorentz maps against geoopt, whose k is 1 / kappa."""

import math

import hyperbolic
import pytest
import torch
from torch.testing import assert_close

from lotus_trainer.lotus.geometry import distance, exp_map, exterior_angle, half_aperture, hinge, inner, log_map

CURVATURES = [0.1, 0.5, 1.0, 2.0, 5.0]


def vectors(seed, scale=0.4):
    return scale * torch.randn(50, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("kappa", CURVATURES)
def test_agrees_with_geoopt(kappa):
    manifold = hyperbolic.Lorentz(k=torch.tensor(1 / kappa, dtype=torch.float64))
    x, y = vectors(0).requires_grad_(), vectors(1)
    u, v = (manifold.expmap0(torch.nn.functional.pad(tangent, (1, 0))) for tangent in (x, y))
    assert_close(exp_map(x, kappa), u)
    assert_close(log_map(u, kappa), manifold.logmap0(u)[:, 1:])
    assert_close(distance(x, y, kappa), manifold.dist(u, v))
    assert_close(*(torch.autograd.grad(d.sum(), x) for d in (distance(x, y, kappa), manifold.dist(u, v))))


@pytest.mark.parametrize("kappa", CURVATURES)
def test_points_lie_on_the_manifold_and_map_back(kappa):
    x = torch.cat([vectors(2), vectors(3, 1e-9), torch.zeros(1, 8)])
    points = exp_map(x, kappa)
    assert_close(inner(points, points), torch.full((len(x),), -1 / kappa, dtype=torch.float64))
    assert_close(log_map(points, kappa), x, rtol=1e-9, atol=0)


@pytest.mark.parametrize("scale", [1e-6, 1, 30, 1e4])
def test_is_a_metric_at_every_scale(scale):
    x, y, z = (vectors(seed, scale) for seed in range(3))
    assert distance(x, x).max() < 1e-15
    assert_close(distance(x, y), distance(y, x))
    assert (distance(x, z) <= distance(x, y) + distance(y, z)).all()
    assert_close(distance(x, 2 * x), x.norm(dim=-1), rtol=1e-9, atol=0)
    assert_close(distance(x, -x), 2 * x.norm(dim=-1), rtol=1e-9, atol=0)


def test_far_points_at_a_right_angle():
    # cosh d = cosh a · cosh b, so d tends to a + b - log 2.
    assert distance(torch.tensor([900.0, 0]), torch.tensor([0, 800.0])).item() == pytest.approx(1700 - math.log(2))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("scale", [0, 1e-3, 1, 12, 1e4])
@pytest.mark.parametrize("same", [True, False])
def test_gradients_are_finite_at_zero_distance_and_large_norms(dtype, scale, same):
    x = vectors(4, scale).to(dtype).requires_grad_()
    y = x.detach() if same else vectors(5).to(dtype)
    with torch.autocast("cpu", torch.bfloat16):
        apart = distance(x, y)
        for value in (apart, hinge(apart, 1.0), apart.square() / max(1, scale)):
            assert value.isfinite().all()
            assert torch.autograd.grad(value.sum(), x, retain_graph=True)[0].isfinite().all()


def test_the_gradient_at_the_origin_points_away_from_the_other_point():
    x, y = torch.zeros(2, dtype=torch.float64, requires_grad=True), torch.tensor([3.0, 4.0])
    assert torch.autograd.grad(distance(x, y), x)[0].tolist() == pytest.approx([-0.6, -0.8])


def test_hinge_is_equation_5_and_does_not_push_on_noise():
    apart = torch.tensor([1e-6, 0.3, 0.7], dtype=torch.float64, requires_grad=True)
    values = hinge(apart, 0.5)
    assert values.tolist() == pytest.approx([0.49, 0.2, 0], abs=1e-3)
    assert torch.autograd.grad(values.sum(), apart)[0].tolist() == pytest.approx([0, -1, 0], abs=1e-3)


@pytest.mark.parametrize("kappa", CURVATURES)
def test_the_cone_agrees_with_geoopts_tangent_vectors(kappa):
    manifold = hyperbolic.Lorentz(k=torch.tensor(1 / kappa, dtype=torch.float64))
    apex, y = vectors(2), vectors(3)
    u, v = (manifold.expmap0(torch.nn.functional.pad(tangent, (1, 0))) for tangent in (apex, y))
    outwards, towards = -manifold.logmap(u, manifold.origin(u.shape, dtype=u.dtype)), manifold.logmap(u, v)
    cosine = inner(outwards, towards) / (inner(outwards, outwards) * inner(towards, towards)).sqrt()
    assert_close(exterior_angle(apex, y, kappa), cosine.acos())
    assert_close(half_aperture(apex, kappa), (0.2 / (math.sqrt(kappa) * u[:, 1:].norm(dim=1))).clamp(max=1).asin())


@pytest.mark.parametrize("scale", [1e-6, 1, 1e3])
def test_the_cone_has_finite_gradients_on_its_axis_and_at_any_radius(scale):
    apex, kappa = vectors(4, scale).requires_grad_(), torch.tensor(1.0, requires_grad=True)
    loss = hinge(exterior_angle(apex, 2 * apex.detach(), kappa), half_aperture(apex, kappa) + 1).sum()
    assert loss > 0
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(loss, (apex, kappa)))
