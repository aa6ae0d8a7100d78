"""The Lorentz model at curvature -kappa, as pure functions in float64.

A tangent vector at the origin has shape (..., n). A point has shape (..., n + 1), time first.
"""

import math

import torch
from torch import Tensor

# Keeps a square root differentiable at 0, and is far below any distance that float64 can show.
_TINY = 1e-40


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


def distance(x: Tensor, y: Tensor, kappa: float = 1.0) -> Tensor:
    """Eq. 3 between exp_map(x) and exp_map(y), with no overflow and no cancellation.

    For radii a and b (times sqrt(kappa)) at angle t, sinh²(sqrt(kappa) d / 2) is
    sinh²((a - b) / 2) + sinh a · sinh b · sin²(t / 2). The sum is taken in logarithms.
    """
    x, y = x.double(), y.double()
    x_norm, y_norm = _norm(x), _norm(y)
    a, b = math.sqrt(kappa) * x_norm, math.sqrt(kappa) * y_norm
    sine_squared = (x / x_norm[..., None] - y / y_norm[..., None]).square().sum(-1) / 4
    apart = sine_squared > 0
    log_sine_squared = torch.where(apart, torch.where(apart, sine_squared, 1.0).log(), -torch.inf)
    radial = 2 * _log_sinh(_norm((a - b)[..., None]) / 2)
    log_sinh_half = torch.logaddexp(radial, _log_sinh(a) + _log_sinh(b) + log_sine_squared) / 2
    log_cosh_half = torch.logaddexp(torch.zeros_like(log_sinh_half), 2 * log_sinh_half) / 2
    return 2 * torch.logaddexp(log_sinh_half, log_cosh_half) / math.sqrt(kappa)


def hinge(distances: Tensor, margin: float) -> Tensor:
    """Eq. 5. The 1e-4 fades the push out near distance 0, where rounding noise would pick its direction."""
    return (margin - (distances.square() + 1e-4).sqrt()).clamp(min=0)


def _norm(x: Tensor) -> Tensor:
    return (x.square().sum(-1) + _TINY).sqrt()


def _log_sinh(x: Tensor) -> Tensor:
    return x + (-torch.expm1(-2 * x)).log() - math.log(2)
