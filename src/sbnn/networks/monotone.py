"""A network whose mean keeps its direction along some features, whatever its weights."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from sbnn.networks.base import Functions, Inputs, Weights
from sbnn.networks.last_layer import GaussianLastLayer
from sbnn.shapes import Array, Features


@dataclass(frozen=True)
class Monotone(GaussianLastLayer):
    """Only the second half of each layer's units sees those features, and every weight on a path
    through them has one sign. Convex and concave units take turns there, so that any rising shape
    can be built (Runje and Shankaranarayana, 2023)."""

    def initial(self, rng: np.random.Generator, inputs: Inputs, members: int) -> Weights:
        weights, half = super().initial(rng, inputs, members), self.width // 2
        # Weights of one sign add up, where others cancel.
        for layer in range(1, self.depth):
            weights[f"hidden{layer}"][:, half:, half:] *= 2 / np.sqrt(half)
        weights["first_bias"][..., half:] *= 3
        return weights

    def functions(
        self, weights: Weights, inputs: Inputs, x: Features, draws: Weights, xp: ModuleType
    ) -> Functions:
        def signed(name: str, signs: Array, rising: Array) -> Array:
            return xp.where(
                signs[:, None] != 0, signs[:, None] * rising * abs(weights[name]), weights[name]
            )

        units = 1.0 * (np.arange(self.width) >= self.width // 2)
        slopes = xp.concatenate([inputs.slopes, xp.zeros(inputs.width - inputs.slopes.size)])
        held = {"first": signed("first", slopes, units)}
        held |= {name: signed(name, units, units) for name in weights if name.startswith("hidden")}
        means = np.arange(weights["last"].shape[-1]) % (2 + self.rank) == 0
        held["last"] = xp.where(means, signed("last", units, 1), weights["last"])
        return super().functions(weights | held, inputs, x, draws, xp)

    def _layer(self, x: Array, matrix: Array, bias: Array, xp: ModuleType) -> Array:
        z, unit = x @ matrix + bias, np.arange(self.width)
        bend = np.where((unit >= self.width // 2) & (unit % 2 == 1), -0.5, 0.5)
        return 0.5 * z + bend * (xp.sqrt(z * z + 0.25) - 0.5 if self.smooth else abs(z))
