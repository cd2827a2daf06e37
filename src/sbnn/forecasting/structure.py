"""The prior over one series: a level that wanders, a damped slope, a short memory and seasons.

Its increments are stationary, so it is given by a variogram: half the expected squared change over
a lag. Nothing is assumed of the level itself.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Complex, Float

from sbnn.shapes import Gram, Values

# Steps since a series' first row, as they passed (real) and as the local clock showed them.
Places = Complex[np.ndarray, "*rows"]
# A choice of the hyperparameters, each as a standard normal score under its hyperprior.
Member = Float[np.ndarray, " hyperparameters"]

# The mean and standard deviation of each logarithm. Sizes are beside one step's own disturbance,
# whose variance is 1, and are those of a yearly series.
_TREND = {
    "walk odds": (-0.5, 2.5),
    "drift": (-1.0, 1.3),
    "drift years": (5.0, 1.3),
    "slope": (-1.0, 1.3),
    "slope years": (0.5, 1.0),
    "memory": (-0.5, 1.3),
    "memory steps": (0.5, 1.0),
}
_SEASON = {"size": (0.0, 1.3), "harmonics": (-1.5, 1.2), "change": (-2.0, 1.2)}
# Over a shorter step, a trend gains less beside the noise: by this power of the step.
_TREND_POWER = 0.85
_MP, _MS = 0, 0


class Season(NamedTuple):
    """`period` is in steps. People's habits follow the `clock` across daylight saving."""

    period: float
    name: str = ""
    clock: bool = False


Seasons = tuple[Season, ...]


class Lags(NamedTuple):
    """Between two sets of places, each led by the first row's, which is 0. Few are distinct, so a
    variogram is evaluated on those alone."""

    distinct: Places
    codes: np.ndarray

    @classmethod
    def between(cls, a: Places, b: Places) -> "Lags":
        lags = np.r_[0, a][:, None] - np.r_[0, b]
        np.negative(lags, out=lags, where=lags.real < 0)
        # Complex numbers hash slowly, and the clock is seldom off by more than one amount.
        (passed, times), (off, moves) = (
            pd.factorize(own.ravel()) for own in (lags.real, lags.imag - lags.real)
        )
        codes, pairs = pd.factorize(passed * len(moves) + off)
        distinct = times[pairs // len(moves)] * (1 + 1j) + 1j * moves[pairs % len(moves)]
        return cls(distinct, codes.reshape(lags.shape))


@dataclass(frozen=True)
class Structure:
    """`year` is in steps. Without dates, the longest season stands in for it."""

    seasons: Seasons
    year: float

    @property
    def dimensions(self) -> int:
        return len(_TREND) + len(_SEASON) * len(self.seasons)

    @property
    def lenient(self) -> Member:
        """A middling trend, with seasons of any size and shape."""
        return np.r_[np.zeros(len(_TREND)), np.tile([2.5, 1.5, 0], len(self.seasons))]

    def noise(self, member: Member) -> float:
        """The variance of a row about the function."""
        return 1 / (1 + _values(_TREND, member)[0])

    def variogram(self, member: Member, lags: Places) -> Values:
        """Of the function, without the noise."""
        _, drift, drift_years, slope, years, memory, steps = _values(_TREND, member)
        lag, pace = abs(lags.real), self.year**-_TREND_POWER
        total = (1 - self.noise(member)) * lag / 2
        for size, life in ((drift, drift_years * self.year), (slope, years * self.year**0.5)):
            total += (pace * size * life) ** 2 * (lag / life + np.expm1(-lag / life))
        steps *= self.year**_MP
        total -= memory**2 * (steps if _MS else 1) * np.expm1(-lag / steps)
        for season, own in zip(self.seasons, self._by_season(member), strict=True):
            size, harmonics, change = _values(_SEASON, own)
            # Each harmonic has this share of the last one's variance.
            ratio = np.exp(-1 / (harmonics * season.period))
            cosine = np.cos(2 * np.pi * (lags.imag if season.clock else lag) / season.period)
            alike = (1 - ratio) * (cosine - ratio) / (1 - 2 * ratio * cosine + ratio**2)
            # Its pattern wanders by `change` in a cycle.
            lasting = np.exp(-lag / season.period * change**2 / (size**2 + change**2) / 2)
            total += (size**2 + change**2) * (1 - alike * lasting)
        return total

    def covariance(self, member: Member, lags: Lags) -> tuple[Gram, Values]:
        """Of the function's departures from the first row, which has noise too: between the two
        sets of places, and the variance at each of the second."""
        variogram, noise = self.variogram(member, lags.distinct), self.noise(member)
        from_a, from_b = variogram[lags.codes[1:, :1]], variogram[lags.codes[0, 1:]]
        covariance = np.take(noise - variogram, lags.codes[1:, 1:], mode="clip")
        covariance += from_a
        covariance += from_b
        return covariance, 2 * from_b + noise

    def without(self, season: int, member: Member) -> tuple["Structure", Member]:
        start = len(_TREND) + len(_SEASON) * season
        others = self.seasons[:season] + self.seasons[season + 1 :]
        return Structure(others, self.year), np.delete(
            member, np.s_[start : start + len(_SEASON)], -1
        )

    def _by_season(self, member: Member) -> Values:
        return member[len(_TREND) :].reshape(len(self.seasons), len(_SEASON))


def _values(hyperprior: dict[str, tuple[float, float]], scores: Values) -> list[float]:
    pairs = zip(hyperprior.values(), scores.tolist(), strict=False)
    return [math.exp(mean + spread * score) for (mean, spread), score in pairs]
