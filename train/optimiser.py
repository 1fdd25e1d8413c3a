"""Muon for the inner convolutions, and AdamW for the other parameters."""

from typing import Any

import torch
from torch import Tensor, nn

from lensfr.train.precision import get_compute_dtype

_WARM_UP_FRACTION = 0.03
_DECAY_START_FRACTION = 0.4
_WEIGHT_DECAY = 0.05
_MOMENTUM = 0.95
# The quintic iteration of K. Jordan et al., "Muon: An optimizer for hidden layers", 2024.
_NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.7750, 2.0315
_NEWTON_SCHULZ_ITERATIONS = 5


class Optimiser:
    def __init__(self, network: nn.Module, peak_learning_rate: float) -> None:
        kernels = [
            module.weight
            for module in network.modules()
            if isinstance(module, nn.Conv2d) and module.bias is None and module.in_channels > 3
        ]
        kernel_ids = set(map(id, kernels))
        others = [tensor for tensor in network.parameters() if id(tensor) not in kernel_ids]
        self._network = network
        self._peak_learning_rate = peak_learning_rate
        self._optimisers = [
            Muon(kernels, {"lr": peak_learning_rate}),
            torch.optim.AdamW(others, peak_learning_rate, (0.9, 0.98), weight_decay=0),
        ]

    def step(self, progress: float) -> None:
        """Apply and clear the gradients, at the learning rate for `progress` (0 to 1)."""
        warm_up = progress / _WARM_UP_FRACTION
        decay = (1.01 - progress) / (1 - _DECAY_START_FRACTION)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = self._peak_learning_rate * min(warm_up, 1, decay)
            optimiser.step()
        self._network.zero_grad()

    def state_dict(self) -> list[dict[str, Any]]:
        return [optimiser.state_dict() for optimiser in self._optimisers]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for optimiser, state in zip(self._optimisers, states, strict=True):
            optimiser.load_state_dict(state)


class Muon(torch.optim.Optimizer):
    """Muon for convolution kernels, with updates scaled to the RMS of AdamW's.

    `torch.optim.Muon` always orthogonalises in bfloat16. A processor that has to emulate
    bfloat16 takes longer over that than over the forward and backward passes.
    """

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for kernel in group["params"]:
            if kernel.grad is None:
                continue
            if kernel not in self.state:
                self.state[kernel] = {"momentum": torch.zeros_like(kernel)}
            momentum = self.state[kernel]["momentum"].lerp_(kernel.grad, 1 - _MOMENTUM)
            # In this axis order a channels-last kernel flattens without a copy.
            nesterov_update = kernel.grad.lerp(momentum, _MOMENTUM).permute(0, 2, 3, 1)
            matrix = orthogonalise_matrix(nesterov_update.flatten(1))
            update = matrix.reshape(nesterov_update.shape).permute(0, 3, 1, 2)
            kernel.mul_(1 - group["lr"] * _WEIGHT_DECAY)
            kernel.sub_(update, alpha=group["lr"] * 0.2 * max(matrix.shape) ** 0.5)


def orthogonalise_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values moved close to 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise_matrix(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix.to(get_compute_dtype(matrix.device))
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(_NEWTON_SCHULZ_ITERATIONS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix
