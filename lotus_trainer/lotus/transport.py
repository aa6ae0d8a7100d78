"""Eqs. 6 and 7: entropic optimal transport, solved by POT."""

import numpy as np
import ot
import torch
from torch import Tensor

from lotus_trainer.errors import LotusError

_TOLERANCE = 1e-5
_WORST_MARGINAL = 1e-2


def ground_cost(points: Tensor, anchors: Tensor) -> Tensor:
    """Eq. 6, (n, m). The log map undoes the exp map at the same origin, so the cost is plainly Euclidean."""
    points, anchors = points.double(), anchors.double()
    return points.square().sum(-1)[:, None] + anchors.square().sum(-1) - 2 * points @ anchors.T


def transport(points: Tensor, anchors: Tensor, epsilon: float, anchor_mass: Tensor | None = None) -> Tensor:
    """Eq. 7 from (n, d) points of equal mass to (m, d) anchors. The entropy term can make it negative."""
    cost = ground_cost(points, anchors)
    if not cost.isfinite().all():
        return cost.sum()
    mass = np.ones(len(anchors)) if anchor_mass is None else anchor_mass.double().cpu().numpy()
    # By the envelope theorem, the optimal plan is a constant in the gradient.
    plan = torch.from_numpy(_plan(cost.detach().cpu().numpy(), mass / mass.sum(), epsilon)).to(cost.device)
    return (plan * cost).sum() + epsilon * torch.xlogy(plan, plan).sum()


def _plan(cost: np.ndarray, mass: np.ndarray, epsilon: float) -> np.ndarray:
    """Sinkhorn in logarithms. It needs about cost / epsilon iterations, so large costs start from a larger epsilon."""
    current = max(epsilon, float(np.ptp(cost)) / 16)
    while True:
        result = ot.solve_batch(cost[None], reg=current, b=mass[None], tol=_TOLERANCE, grad="detach")
        if current == epsilon:
            break
        # Taking the potentials out of the cost leaves the best plan as it is, and starts the next round near it.
        rows, columns = (current * potential[0] for potential in result.potentials)
        cost, current = cost - rows[:, None] - columns, max(epsilon, current / 4)
    plan = result.plan[0]
    if not np.abs(plan.sum(1) - 1 / len(plan)).sum() <= _WORST_MARGINAL:
        raise LotusError(f"Sinkhorn did not converge with sinkhorn_epsilon {epsilon}. Raise it.")
    return plan
