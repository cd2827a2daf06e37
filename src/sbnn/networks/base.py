"""What training and prediction need of a network."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from jaxtyping import Float, Int

from sbnn.numerics.hats import Hats
from sbnn.shapes import Features

Array: TypeAlias = Any  # NumPy's or JAX's
# Every array has the members on its first axis.
Weights: TypeAlias = dict[str, Array]
_HAT_HEIGHT = 2.0


class Functions(NamedTuple):
    """A distribution over functions at some rows, with covariance `factors @ factors.T`."""

    mean: Float[Array, "members rows"]
    factors: Float[Array, "members rows rank"]
    log_sigma: Float[Array, "members rows"]

    def at(self, rows: slice) -> "Functions":
        return Functions(*(part[:, rows] for part in self))


class Inputs(NamedTuple):
    """How a network reads features: held to a box, scaled, and some spread over hat functions."""

    low: Float[np.ndarray, " features"]
    high: Float[np.ndarray, " features"]
    scales: Float[np.ndarray, " features"]
    hatted: Int[np.ndarray, " variables"]
    hats: Hats
    least_sigma: Float[np.ndarray, ""]

    @property
    def width(self) -> int:
        return self.scales.size + self.hats.knots.size

    def __call__(self, x: Features, xp: ModuleType) -> Float[Array, "rows width"]:
        plain = xp.clip(x, self.low, self.high) * self.scales
        if not self.hatted.size:
            return plain
        return xp.concatenate([plain, _HAT_HEIGHT * self.hats(x[:, self.hatted], xp)], axis=1)


class Network(Protocol):
    """Hashable, since it is part of the key of a compiled program."""

    def initial(self, rng: np.random.Generator, inputs: Inputs, members: int) -> Weights: ...

    def draw_noise(self, rng: np.random.Generator, inputs: Inputs, steps: int) -> Weights:
        """The standard normal numbers that `functions` needs, for each of `steps`."""

    def functions(
        self, weights: Weights, inputs: Inputs, x: Features, noise: Weights, xp: ModuleType
    ) -> Functions: ...


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Trained members, with any noise fixed so that a row's answer never changes."""

    network: Network
    inputs: Inputs
    weights: Weights
    noise: Weights

    def __call__(self, x: Features) -> Functions:
        return self.network.functions(self.weights, self.inputs, x, self.noise, np)

    def member(self, index: int) -> "Ensemble":
        own = {name: array[index : index + 1] for name, array in self.weights.items()}
        return Ensemble(self.network, self.inputs, own, self.noise)


def positive_log(raw: Array, least: Array, xp: ModuleType) -> Array:
    """The logarithm of `least + softplus(raw)`."""
    return xp.log(least + xp.logaddexp(raw, 0))
