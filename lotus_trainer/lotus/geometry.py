"""The Lorentz model at curvature -kappa, as pure functions in float64.

A tangent vector at the origin has shape (..., n). A point has shape (..., n + 1), time first.
"""

import math

import torch
from torch import Tensor

# Keeps a square root differentiable at 0, and is far below any distance that float64 can show.
_TINY = 1e-40
# K: it sets how wide cones are.
_CONE_CONSTANT = 0.1


def inner(u: Tensor, v: Tensor) -> Tensor:
    """Eq. 2."""
    return (u[..., 1:] * v[..., 1:]).sum(-1) - u[..., 0] * v[..., 0]


def exp_map(x: Tensor, kappa: float = 1.0) -> Tensor:
    """Eq. 4. Float64 holds the result up to a radius of about 700 / sqrt(kappa)."""
    x = x.double()
    radius = math.sqrt(kappa) * _norm(x)[..., None]
    return torch.cat([radius.cosh() / math.sqrt(kappa), radius.sinh() / radius * x], dim=-1)


def log_map(u: Tensor, kappa: float = 1.0) -> Tensor:
    """The inverse of `exp_map`. It reads the radius from the space part, where arccosh would lose small ones."""
    space = u.double()[..., 1:]
    sinh_radius = math.sqrt(kappa) * _norm(space)[..., None]
    return sinh_radius.asinh() / sinh_radius * space


def distance(x: Tensor, y: Tensor, kappa: float | Tensor = 1.0) -> Tensor:
    """Eq. 3 between exp_map(x) and exp_map(y), with no overflow and no cancellation.

    For radii a and b (times sqrt(kappa)) at angle t, sinh²(sqrt(kappa) d / 2) is
    sinh²((a - b) / 2) + sinh a · sinh b · sin²(t / 2). The sum is taken in logarithms.
    """
    x, y = x.double(), y.double()
    x_norm, y_norm = _norm(x), _norm(y)
    a, b = kappa**0.5 * x_norm, kappa**0.5 * y_norm
    sine_squared = (x / x_norm[..., None] - y / y_norm[..., None]).square().sum(-1) / 4
    apart = sine_squared > 0
    log_sine_squared = torch.where(apart, torch.where(apart, sine_squared, 1.0).log(), -torch.inf)
    radial = 2 * _log_sinh(_norm((a - b)[..., None]) / 2)
    log_sinh_half = torch.logaddexp(radial, _log_sinh(a) + _log_sinh(b) + log_sine_squared) / 2
    log_cosh_half = torch.logaddexp(torch.zeros_like(log_sinh_half), 2 * log_sinh_half) / 2
    return 2 * torch.logaddexp(log_sinh_half, log_cosh_half) / kappa**0.5


def euclidean(x: Tensor, y: Tensor) -> Tensor:
    return _norm(x.double() - y.double())


def half_aperture(apex: Tensor, kappa: float | Tensor = 1.0) -> Tensor:
    """Of the entailment cone at exp_map(apex) (Ganea et al. 2018). Near the origin the cone is a half-space."""
    sine = 2 * _CONE_CONSTANT * (-_log_sinh(kappa**0.5 * _norm(apex.double()))).exp()
    return torch.where(sine < 1, torch.where(sine < 1, sine, 0.0).asin(), math.pi / 2)


def exterior_angle(apex: Tensor, y: Tensor, kappa: float | Tensor = 1.0) -> Tensor:
    """At exp_map(apex), the angle between the way out from the origin and the way to exp_map(y)."""
    apex, y = apex.double(), y.double()
    a, b = kappa**0.5 * _norm(apex), kappa**0.5 * _norm(y)
    axis, way = apex / _norm(apex)[..., None], y / _norm(y)[..., None]
    cosine = (axis * way).sum(-1)
    sideways = _norm(way - cosine[..., None] * axis) * (math.log(2) - torch.logaddexp(a, -a)).exp()
    return torch.atan2(sideways, cosine - a.tanh() / b.tanh())


def hinge(distances: Tensor, margin: float | Tensor, fade: float = 0.01) -> Tensor:
    """Eq. 5. The push fades out within `fade` of distance 0, where rounding noise would pick its direction."""
    return (margin - (distances.square() + fade**2).sqrt()).clamp(min=0)


def _norm(x: Tensor) -> Tensor:
    return (x.square().sum(-1) + _TINY).sqrt()


def _log_sinh(x: Tensor) -> Tensor:
    return x + (-torch.expm1(-2 * x)).log() - math.log(2)
