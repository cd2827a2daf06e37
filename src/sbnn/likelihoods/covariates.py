"""What the calibrated noise at a row may depend on."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from sbnn.numerics.hats import Hats
from sbnn.shapes import Parameters

ONE, LOG_SCALE, SCALE, LOG_VARIANCE, *LEVELS = range(4 + 8)
COUNT = 4 + len(LEVELS)
# A row's predicted mean, the networks' log noise scale, and its uncalibrated epistemic variance.
Sources = Float[np.ndarray, "rows 3"]
Directions = Float[np.ndarray, "free parameters covariates"]
# Prior standard deviations of what one standard deviation of a covariate adds to a log variance.
_EFFECTS = {ONE: 2.0, LOG_SCALE: 0.7, LOG_VARIANCE: 0.3}
_LEVEL_EFFECT = 0.35


@dataclass(frozen=True, eq=False)
class Covariates:
    """The noise's covariates, each clipped to its range among held-out rows and standardised."""

    low: Float[np.ndarray, " 3"]
    high: Float[np.ndarray, " 3"]
    center: Float[np.ndarray, " 3"]
    scale: Float[np.ndarray, " 3"]
    levels: Hats

    @classmethod
    def learn(cls, sources: Sources) -> "Covariates":
        raw, level = _raw(sources), sources[:, :1]
        low, high = np.quantile(raw, [0.002, 0.99], axis=0)
        raw = np.clip(raw, low, high)
        levels = Hats.at_quantiles(np.clip(level, *np.quantile(level, [0.01, 0.99])), len(LEVELS))
        # A covariate that barely varies must not be blown up into one that seems to matter.
        scale = np.maximum(raw.std(axis=0), [0.1, 0.1 * raw[:, 1].mean(), 0.3])
        return cls(low, high, raw.mean(axis=0), scale, levels)

    def __call__(self, sources: Sources) -> Float[np.ndarray, "rows covariates"]:
        raw = (np.clip(_raw(sources), self.low, self.high) - self.center) / self.scale
        return np.column_stack([np.ones(len(raw)), raw, self.levels(sources[:, :1])])


def along(move: Parameters, effects: dict[int, float], level_effect: float = 0.0) -> Directions:
    """Directions in which the noise's parameters `move` with the covariates in `effects`. With a
    `level_effect` they also follow a curve in the predicted mean, whose prior is a random walk."""
    lines = [effect * np.eye(COUNT)[covariate] for covariate, effect in effects.items()]
    for step in range(1, len(LEVELS) if level_effect else 0):
        rise = (np.arange(len(LEVELS)) < step) - step / len(LEVELS)
        lines.append(level_effect * rise @ np.eye(COUNT)[LEVELS])
    return np.einsum("p,fc->fpc", move, np.array(lines))


def scaling(move: Parameters, by_level: bool = True) -> Directions:
    """The directions for heteroscedastic noise, where `move` adds 1 to the log variance."""
    return along(move, _EFFECTS, _LEVEL_EFFECT * by_level)


def _raw(sources: Sources) -> Float[np.ndarray, "rows 3"]:
    _, log_scale, variance = sources.T
    return np.column_stack([log_scale, np.exp(np.minimum(log_scale, 50)), np.log(variance)])
