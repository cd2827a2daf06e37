"""A network whose mean is monotone in chosen features, whatever its weights."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from sbnn.networks.base import Functions, Inputs, Weights
from sbnn.networks.last_layer import GaussianLastLayer, Pullback
from sbnn.shapes import Array, Features


@dataclass(frozen=True)
class Monotone(GaussianLastLayer):
    """Only the second half of each layer's units sees the monotone features, and every weight on a
    path through them has one sign. Convex and concave units take turns there, so that any rising
    shape can be built (Runje and Shankaranarayana, 2023)."""

    def initial(self, rng: np.random.Generator, inputs: Inputs, members: int) -> Weights:
        weights, half = super().initial(rng, inputs, members), self.width // 2
        # Weights of one sign add up instead of cancelling, so they start smaller.
        for layer in range(1, self.depth):
            weights[f"hidden{layer}"][:, half:, half:] *= 2 / np.sqrt(half)
        weights["first_bias"][..., half:] *= 3
        return weights

    def functions(
        self, weights: Weights, inputs: Inputs, x: Features, draws: Weights, xp: ModuleType
    ) -> Functions:
        flips = self._flips(weights, inputs, xp)
        return super().functions(_flipped(weights, flips), inputs, x, draws, xp)

    def with_pullback(
        self, weights: Weights, inputs: Inputs, x: Features
    ) -> tuple[Functions, Pullback]:
        flips = self._flips(weights, inputs, np)
        q, pullback = super().with_pullback(_flipped(weights, flips), inputs, x)
        return q, lambda by: _flipped(pullback(by), flips)

    def _flips(self, weights: Weights, inputs: Inputs, xp: ModuleType) -> Weights:
        """Factors of 1, -1 or 0 that give each weight its sign."""

        def to_signs(name: str, signs: Array, rising: Array, held: Array = True) -> Array:
            flips = signs[:, None] * rising * xp.sign(weights[name])
            return xp.where((signs[:, None] != 0) & held, flips, 1).astype(weights[name].dtype)

        units = np.arange(self.width) >= self.width // 2
        slopes = xp.concatenate([inputs.slopes, xp.zeros(inputs.width - inputs.slopes.size)])
        means = np.arange(weights["last"].shape[-1]) % (2 + self.rank) == 0
        flips = {name: to_signs(name, units, units) for name, _ in self._hidden_layers}
        flips["first"] = to_signs("first", slopes, units)
        flips["last"] = to_signs("last", units, 1, means)
        return flips

    def _activation(self, z: Array, xp: ModuleType) -> Array:
        return 0.5 * z + self._bends * (xp.sqrt(z * z + 0.25) - 0.5 if self.smooth else abs(z))

    def _with_slope(self, z: Array) -> tuple[Array, Array]:
        side = z / np.sqrt(z * z + 0.25) if self.smooth else np.sign(z)
        return self._activation(z, np), 0.5 + self._bends * side

    @property
    def _bends(self) -> Array:
        unit = np.arange(self.width)
        return np.where((unit >= self.width // 2) & (unit % 2 == 1), -0.5, 0.5).astype(np.float32)


def _flipped(weights: Weights, flips: Weights) -> Weights:
    return weights | {name: weights[name] * flips[name] for name in flips}
