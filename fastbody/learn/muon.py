"""Muon (Jordan and others, 2024): a weight matrix takes steps whose singular values are all one.

torch's own takes no convolutions and always computes in bfloat16, which most CPUs emulate slowly.
"""

from collections.abc import Sequence
from typing import Any

import torch

MOMENTUM = 0.95
NEWTON_SCHULZ = 3.4445, -4.775, 2.0315


class Muon(torch.optim.AdamW):
    """Muon for `matrices`, and AdamW for the `others`."""

    def __init__(
        self,
        matrices: Sequence[torch.Tensor],
        others: Sequence[torch.Tensor],
        *,
        rates: tuple[float, float],
        decay: float,
        dtype: torch.dtype,
    ) -> None:
        groups = [{"params": matrices, "lr": rates[0]}, {"params": others, "lr": rates[1]}]
        super().__init__(groups, betas=(0.9, 0.98), weight_decay=decay, fused=True)
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for matrix in group["params"]:
            state = self.state[matrix]
            if not state:  # AdamW loads no state without a count of steps
                state |= {"step": matrix.new_zeros(()), "momentum": torch.zeros_like(matrix)}
            ahead = matrix.grad.lerp(state["momentum"].lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
            step = orthogonal(ahead.flatten(1).to(self._dtype)).reshape(matrix.shape)
            matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(step, alpha=group["lr"])
            matrix.grad = None  # so AdamW passes it by
        super().step()


def orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    """The same singular vectors, with singular values of about one."""
    if len(matrix) > matrix.shape[1]:
        return orthogonal(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
