"""Adam with decoupled weight decay (Loshchilov and Hutter, 2019), and between hidden layers Muon
(Jordan et al., 2024). It is written once for NumPy and JAX."""

from types import ModuleType
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sbnn.networks.base import Weights
from sbnn.shapes import Array

Matrices = Float[Array, "members width width"]
_MOMENTUM = 0.9


class State(NamedTuple):
    """The weights, and running means of their gradients and of those gradients' squares."""

    weights: Weights
    means: Weights
    squares: Weights
    steps: Float[Array, ""]

    @classmethod
    def at(cls, weights: Weights) -> "State":
        means = {name: 0 * array for name, array in weights.items()}
        squares = {name: 0 * array for name, array in weights.items() if "hidden" not in name}
        return cls(weights, means, squares, np.zeros((), np.float32))


class Optimiser(NamedTuple):
    """`decay` is the weight decay, `memory` is Adam's β₂, and `lasso` soft-thresholds the first
    layer's weights at each step."""

    decay: float = 0.0
    memory: float = 0.999
    lasso: float = 0.0

    def ascended(self, state: State, gradients: Weights, rate: Array, xp: ModuleType) -> State:
        """One step up the `gradients`."""
        new = State({}, {}, {}, state.steps + 1)
        unbiased = xp.sqrt(1 - self.memory**new.steps) / (1 - _MOMENTUM**new.steps)
        for name, gradient in gradients.items():
            # The means are kept without their factor of 1 - β, which saves a pass over them.
            new.means[name] = mean = _MOMENTUM * state.means[name] + gradient
            if name in state.squares:
                new.squares[name] = square = self.memory * state.squares[name] + gradient**2
                move = mean / (xp.sqrt(square) + 1e-7)
                move *= rate * unbiased * (1 - _MOMENTUM) / (1 - self.memory) ** 0.5
            else:
                move = _orthogonalised(_MOMENTUM * mean + gradient, xp)
                # This gives Muon's moves the size of Adam's (Liu et al., 2025).
                move *= rate * 0.2 * move.shape[-1] ** 0.5
            move += (1 - rate * self.decay) * state.weights[name]
            if name == "first" and self.lasso:
                move -= xp.clip(move, -rate * self.lasso, rate * self.lasso)
            new.weights[name] = move
        return new


def _orthogonalised(matrices: Matrices, xp: ModuleType) -> Matrices:
    """Moves singular values toward 1 by Newton-Schulz steps X ← (a + b XXᵀ + c (XXᵀ)²) X."""
    norms = xp.sqrt(xp.einsum("mij,mij->m", matrices, matrices))
    x = matrices / (norms[:, None, None] + 1e-7)
    eye = xp.eye(x.shape[-1], dtype=x.dtype)
    for _ in range(3):
        gram = x @ x.mT
        x = (3.4445 * eye + gram @ (2.0315 * gram - 4.7750 * eye)) @ x
    return x
