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
    on_host = cost.detach().cpu().numpy()
    if not np.isfinite(on_host).all():
        return cost.sum()
    mass = np.ones(len(anchors)) if anchor_mass is None else anchor_mass.double().cpu().numpy()
    # By the envelope theorem, the optimal plan is a constant in the gradient.
    plan = torch.from_numpy(_plan(on_host, mass / mass.sum(), epsilon))
    return (plan.to(cost.device) * cost).sum() + epsilon * float(torch.xlogy(plan, plan).sum())


def _plan(cost: np.ndarray, mass: np.ndarray, epsilon: float) -> np.ndarray:
    """Sinkhorn needs about cost / epsilon iterations, so large costs start from a larger epsilon.

    Then no whole row or column of the kernel underflows, and the slower form in logarithms is not needed.
    """
    cost, current = cost - cost.min(), max(epsilon, float(np.ptp(cost)) / 16)
    while True:
        result = ot.solve_batch(cost[None], reg=current, b=mass[None], tol=_TOLERANCE, method="sinkhorn", grad="detach")
        if current == epsilon:
            break
        # Taking the potentials out of the cost leaves the best plan as it is, and starts the next round near it.
        rows, columns = (current * np.log(scaling[0]) for scaling in result.potentials)
        cost, current = cost - rows[:, None] - columns, max(epsilon, current / 4)
    plan = result.plan[0]
    if not np.abs(plan.sum(1) - 1 / len(plan)).sum() <= _WORST_MARGINAL:
        raise LotusError(f"Sinkhorn did not converge with sinkhorn_epsilon {epsilon}. Raise it.")
    return plan
