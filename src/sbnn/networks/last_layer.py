"""The default network: a Gaussian last layer, which makes its functions Gaussian too."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from sbnn.networks.base import Functions, Inputs, Weights
from sbnn.numerics.arrays import lookup
from sbnn.shapes import Array, Features

_EMBEDDING = 8


@dataclass(frozen=True)
class GaussianLastLayer:
    """The last layer gives its weights' mean, `rank` factors of their covariance, and the noise."""

    depth: int = 2
    width: int = 64
    rank: int = 4
    smooth: bool = True

    def initial(self, rng: np.random.Generator, inputs: Inputs, members: int) -> Weights:
        # Only two hats of a variable are above zero at a time.
        active = np.sum(inputs.scales**2) + 3 * inputs.hatted.size
        heads = inputs.outputs * (2 + self.rank)
        weights = {
            "first": rng.standard_normal((members, inputs.width, self.width)) / np.sqrt(active),
            "first_bias": 0.3 * rng.standard_normal((members, 1, self.width)),
            "last": rng.standard_normal((members, self.width, heads)) * 0.1 / self.width**0.5,
            "last_bias": np.zeros((members, 1, heads)),
        }
        # Hats start small, so that a column is smooth until the data says otherwise.
        weights["first"][:, inputs.scales.size :] *= 0.3
        for layer in range(1, self.depth):
            shape = (members, self.width, self.width)
            weights[f"hidden{layer}"] = rng.standard_normal(shape) / np.sqrt(self.width)
            weights[f"bias{layer}"] = np.zeros((members, 1, self.width))
        if inputs.coded.size:
            # All levels start alike, since the prior has their random effects.
            weights["embedding"] = np.zeros((members, np.sum(inputs.embedded + 1), _EMBEDDING))
            shape = (members, inputs.coded.size * _EMBEDDING, self.width)
            weights["from_embedding"] = rng.standard_normal(shape) / shape[1]
        return weights

    def draw(self, rng: np.random.Generator, inputs: Inputs, steps: int) -> Weights:
        return {}

    def functions(
        self, weights: Weights, inputs: Inputs, x: Features, draws: Weights, xp: ModuleType
    ) -> Functions:
        bias = weights["first_bias"]
        if inputs.coded.size:
            embedded = lookup(weights["embedding"], inputs.places(x, xp), axis=1)
            flat = embedded.reshape(len(bias), len(x), inputs.coded.size * embedded.shape[-1])
            bias = bias + flat @ weights["from_embedding"]
        hidden = self._layer(inputs(x, xp), weights["first"], bias, xp)
        for layer in range(1, self.depth):
            hidden = self._layer(hidden, weights[f"hidden{layer}"], weights[f"bias{layer}"], xp)
        out = hidden @ weights["last"] + weights["last_bias"]
        out = out.reshape(*out.shape[:2], inputs.outputs, 2 + self.rank)
        return Functions(out[..., 0], out[..., 2:], inputs.log_scale(out[..., 1], xp))

    def of_outputs(self, weights: Weights, outputs: slice) -> Weights:
        heads = slice(outputs.start * (2 + self.rank), outputs.stop * (2 + self.rank))
        return weights | {name: weights[name][..., heads].copy() for name in ("last", "last_bias")}

    def _layer(self, x: Array, matrix: Array, bias: Array, xp: ModuleType) -> Array:
        """With SiLU, or else ReLU. Written in place, which spares NumPy most of its allocations."""
        z = x @ matrix
        z += bias
        if not self.smooth:
            return xp.maximum(z, 0)
        z *= 0.5
        silu = xp.tanh(z)
        silu *= z
        silu += z
        return silu
