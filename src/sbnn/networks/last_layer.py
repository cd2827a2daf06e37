"""The default network: a Gaussian last layer, which makes its functions Gaussian too."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from sbnn.networks.base import Functions, Inputs, Weights
from sbnn.numerics.arrays import lookup
from sbnn.shapes import Array, Features

Pullback = Callable[[Functions], Weights]
_EMBEDDING = 8


@dataclass(frozen=True)
class GaussianLastLayer:
    """For each output, the last layer gives a mean, `rank` covariance factors, and the noise."""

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
            bias = bias + _embedded(weights, inputs, x, xp) @ weights["from_embedding"]
        hidden = self._activation(inputs(x, xp) @ weights["first"] + bias, xp)
        for matrix, bias in self._hidden_layers:
            hidden = self._activation(hidden @ weights[matrix] + weights[bias], xp)
        return self._heads(hidden @ weights["last"] + weights["last_bias"], inputs, xp)

    def with_pullback(
        self, weights: Weights, inputs: Inputs, x: Features
    ) -> tuple[Functions, Pullback]:
        """`functions`, and the map from a gradient in those functions to one in the weights."""
        layers = [("first", "first_bias"), *self._hidden_layers, ("last", "last_bias")]
        activations, slopes = [inputs(x, np).astype(x.dtype, copy=False)], []
        z = activations[0] @ weights["first"] + weights["first_bias"]
        if inputs.coded.size:
            z += (embedded := _embedded(weights, inputs, x, np)) @ weights["from_embedding"]
        for matrix, bias in layers[1:]:
            activation, slope = self._with_slope(z)
            activations.append(activation)
            slopes.append(slope)
            z = activation @ weights[matrix] + weights[bias]
        q = self._heads(z, inputs, np)

        def pullback(by: Functions) -> Weights:
            # The noise scale is `least_noise` plus a softplus, whose slope is 1 - exp(-softplus).
            scale = np.exp(q.log_scale)
            by_raw = -by.log_scale * np.expm1(inputs.least_noise - scale) / scale
            error = np.concatenate([by.mean[..., None], by_raw[..., None], by.factors], axis=-1)
            error, gradients = error.reshape(z.shape), {}
            for at, (matrix, bias) in reversed(list(enumerate(layers))):
                gradients[matrix] = activations[at].mT @ error
                gradients[bias] = np.ones((1, len(x)), x.dtype) @ error
                if at:
                    error = error @ weights[matrix].mT * slopes[at - 1]
            if inputs.coded.size:
                gradients["from_embedding"] = embedded.mT @ error
                gradients["embedding"] = np.zeros_like(weights["embedding"])
                by_level = (error @ weights["from_embedding"].mT).reshape(len(z), -1, _EMBEDDING)
                places = np.arange(len(z))[:, None], inputs.places(x, np).ravel()
                np.add.at(gradients["embedding"], places, by_level)
            return gradients

        return q, pullback

    def of_outputs(self, weights: Weights, outputs: slice) -> Weights:
        heads = slice(outputs.start * (2 + self.rank), outputs.stop * (2 + self.rank))
        return weights | {name: weights[name][..., heads].copy() for name in ("last", "last_bias")}

    @property
    def _hidden_layers(self) -> list[tuple[str, str]]:
        return [(f"hidden{layer}", f"bias{layer}") for layer in range(1, self.depth)]

    def _heads(self, out: Array, inputs: Inputs, xp: ModuleType) -> Functions:
        out = out.reshape(*out.shape[:2], inputs.outputs, 2 + self.rank)
        return Functions(out[..., 0], out[..., 2:], inputs.log_scale(out[..., 1], xp))

    def _activation(self, z: Array, xp: ModuleType) -> Array:
        """SiLU, or else ReLU."""
        return z * _logistic(z, xp) if self.smooth else z * (z > 0)

    def _with_slope(self, z: Array) -> tuple[Array, Array]:
        gate = _logistic(z, np) if self.smooth else z > 0
        activation = z * gate
        return activation, gate + activation * (1 - gate) if self.smooth else gate


def _logistic(z: Array, xp: ModuleType) -> Array:
    # NumPy's exponential takes a quarter of the time of its tanh.
    return 1 / (1 + xp.exp(xp.minimum(-z, 40)))


def _embedded(weights: Weights, inputs: Inputs, x: Features, xp: ModuleType) -> Array:
    embedded = lookup(weights["embedding"], inputs.places(x, xp), axis=1)
    return embedded.reshape(len(embedded), len(x), inputs.coded.size * embedded.shape[-1])
