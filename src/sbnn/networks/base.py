"""What training and prediction need of a network."""

from types import ModuleType
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from jaxtyping import Float, Int

from sbnn.numerics.hats import Hats
from sbnn.shapes import Array, Features

# Every array has the members on its first axis.
Weights: TypeAlias = dict[str, Array]
_NONE = np.zeros(0, int)


class Functions(NamedTuple):
    """A distribution over functions at some rows, with covariance `factors @ factors.T`.

    `log_scale` is the network's estimate of the noise.
    """

    mean: Float[Array, "members rows outputs"]
    factors: Float[Array, "members rows outputs rank"]
    log_scale: Float[Array, "members rows outputs"]

    def at(self, rows: slice) -> "Functions":
        return Functions(*(part[:, rows] for part in self))


def moments(values: Float[Array, "*shape draws"]) -> tuple[Array, Float[Array, "*shape draws"]]:
    """The mean of sampled functions, and factors of their covariance."""
    mean = values.mean(axis=-1)
    return mean, (values - mean[..., None]) / values.shape[-1] ** 0.5


class Inputs(NamedTuple):
    """How a network reads features: clipped to a box, scaled, and some expanded in hat functions.

    The features at `coded` are codes of levels, and codes below `embedded` have an embedding.
    `slopes` gives a monotone network's sign along each feature. Past their upper end, the time
    features at `clocks` fade to 0 at the rates `forgetting`, and an extra input says how much.
    """

    low: Float[np.ndarray, " features"]
    high: Float[np.ndarray, " features"]
    scales: Float[np.ndarray, " features"]
    hatted: Int[np.ndarray, " variables"]
    hats: Hats
    least_noise: Float[np.ndarray, " outputs"]
    coded: Int[np.ndarray, " coded"] = _NONE
    embedded: Int[np.ndarray, " coded"] = _NONE
    slopes: Int[np.ndarray, " features"] = _NONE
    clocks: Int[np.ndarray, " clocks"] = _NONE
    forgetting: Float[np.ndarray, " clocks"] = _NONE

    @property
    def width(self) -> int:
        return self.scales.size + self.hats.knots.size + bool(self.clocks.size)

    @property
    def outputs(self) -> int:
        return self.least_noise.size

    def __call__(self, x: Features, xp: ModuleType) -> Float[Array, "rows width"]:
        plain = xp.clip(x, self.low, self.high) * self.scales
        parts = [plain, self.hats(x[:, self.hatted], xp)] if self.hatted.size else [plain]
        if self.clocks.size:
            past = xp.maximum(x[:, self.clocks] - self.high[self.clocks], 0) * self.forgetting
            forgotten = 1 - xp.exp(-0.5 * xp.sum(past**2, axis=1, keepdims=True))
            owners = xp.arange(self.scales.size), xp.repeat(self.hatted, self.hats.knots.shape[1])
            pairs = zip(parts, owners, strict=False)
            parts = [own * (1 - forgotten * xp.isin(at, self.clocks)) for own, at in pairs]
            parts.append(forgotten)
        return xp.concatenate(parts, axis=1) if parts[1:] else plain

    def places(self, x: Features, xp: ModuleType) -> Int[Array, "rows coded"]:
        """Each code's row in the embedding table. A column's other levels share one extra row."""
        codes = x[:, self.coded]
        own = xp.where((codes >= 0) & (codes < self.embedded), codes, self.embedded).astype("int32")
        return own + xp.cumsum(self.embedded + 1) - self.embedded - 1

    def log_scale(self, raw: Array, xp: ModuleType) -> Array:
        return xp.log(self.least_noise + xp.logaddexp(raw, 0))


class Network(Protocol):
    """A network must be hashable, since it is part of the key of a compiled program."""

    def initial(self, rng: np.random.Generator, inputs: Inputs, members: int) -> Weights: ...

    def draw(self, rng: np.random.Generator, inputs: Inputs, steps: int) -> Weights:
        """The standard normal numbers that `functions` needs, for each of `steps`."""

    def functions(
        self, weights: Weights, inputs: Inputs, x: Features, draws: Weights, xp: ModuleType
    ) -> Functions: ...
