"""A curvature that trains."""

import torch
from torch import Tensor, nn


class Curvature(nn.Module):
    """Bounded, because an ever larger kappa would satisfy every hinge with no change to the model."""

    def __init__(self, start: float) -> None:
        super().__init__()
        self._start, self.shift = start, nn.Parameter(torch.zeros(1))

    def forward(self) -> Tensor:
        return self._start * 10 ** self.shift.double().tanh().squeeze()
