"""SOAP (Vyas et al., 2024): Adam, in the eigenvectors of each weight matrix's gradients."""

import numpy as np
from jaxtyping import Float

Matrix = Float[np.ndarray, "inputs units"]
_MOMENTUM, _MEMORY = 0.95, 0.95
# The scatter matrices are updated every `_GATHERED` steps. A matrix with more than `_LONGEST`
# inputs is not rotated on that side.
_GATHERED, _LONGEST = 4, 1200


class Soap:
    """The optimiser of one matrix. With G its gradient, and U and V the eigenvectors of E[G Gᵀ] and
    E[Gᵀ G], a step is U · Adam(Uᵀ G V) · Vᵀ."""

    def __init__(self, shape: tuple[int, ...], turns_inputs: bool = True) -> None:
        self.mean, self.square = np.zeros((2, *shape), np.float32)
        sizes = shape[0] * (turns_inputs and shape[0] <= _LONGEST), shape[1]
        self.scatters = [np.zeros((size, size), np.float32) for size in sizes]
        self.left, self.right = (np.eye(size, dtype=np.float32) for size in sizes)
        self.steps = self.next_turn = 0

    def step(self, gradient: Matrix) -> Matrix:
        if self.steps % _GATHERED == 0:
            for scatter, side in zip(self.scatters, (gradient, gradient.T), strict=True):
                if scatter.size:
                    scatter += (1 - _MEMORY**_GATHERED) * (side @ side.T - scatter)
        if self.steps == self.next_turn:
            self._turn()
        self.steps += 1
        rotated = _rotated(gradient, self.left, self.right)
        self.mean += (1 - _MOMENTUM) * (rotated - self.mean)
        self.square += (1 - _MEMORY) * (rotated * rotated - self.square)
        unbiased = (1 - _MEMORY**self.steps) ** 0.5 / (1 - _MOMENTUM**self.steps)
        root = np.sqrt(self.square)
        root += 1e-5 * root.max() + 1e-20
        return _rotated(unbiased * self.mean / root, self.left.T, self.right.T)

    def _turn(self) -> None:
        """Recompute the eigenvectors, ever less often, and carry Adam's moments over to them."""
        left, right = (_axes(scatter, 1 / (1 + self.steps)) for scatter in self.scatters)
        changes = self.left.T @ left, self.right.T @ right
        self.mean = _rotated(self.mean, *changes)
        self.square = _rotated(self.square, *map(np.square, changes))
        self.left, self.right = left, right
        self.next_turn = self.steps + min(8 + self.steps // 2, 200)


def _axes(scatter: Matrix, doubt: float) -> Matrix:
    """The eigenvectors of a scatter matrix. After few gradients many eigenvalues are equal, and
    rounding error would choose the axes. A graded diagonal breaks the ties, so that a table in
    other units gives the same network."""
    grades = np.linspace(0, doubt, len(scatter), dtype=np.float32) / max(len(scatter), 1)
    return np.linalg.eigh(scatter + np.diag(scatter.trace() * grades))[1]


def _rotated(matrix: Matrix, left: Matrix, right: Matrix) -> Matrix:
    matrix = left.T @ matrix if left.size else matrix
    return matrix @ right if right.size else matrix
