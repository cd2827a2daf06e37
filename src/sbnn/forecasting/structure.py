"""The prior over one series: a level that wanders, a damped slope, a short memory and seasons.

Its increments are stationary, so it is given by a variogram: half the expected squared change over
a lag. Nothing is assumed of the level itself.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Complex, Float
from scipy.special import ndtr, ndtri

from sbnn.shapes import Gram, Positions, Values

# Times in steps. The real part is elapsed time, and the imaginary part is by the local clock.
Places = Complex[np.ndarray, "*rows"]
# A choice of the hyperparameters, each as a standard normal score under its hyperprior.
Member = Float[np.ndarray, " hyperparameters"]

# The mean and standard deviation of each hyperparameter's logarithm, for a yearly series. A step's
# disturbance has variance 1, split among noise, a random walk and a fading memory by these odds.
_TREND = {
    "walk odds": (-1.0, 2.2),
    "memory odds": (0.0, 3.0),
    "drift": (-1.2, 1.4),
    "drift years": (6.0, 1.4),
    "slope": (-1.5, 1.3),
    "slope life": (-0.2, 1.3),
    "memory life": (0.4, 0.8),
}
_SEASON = {"size": (0.0, 1.5), "harmonics": (-1.3, 1.3), "change": (-1.8, 1.3)}
# The steps in a year, raised to these powers, multiply a trend's gain per step and the life in
# steps of a slope or a memory.
_POWERS = -0.85, 0.5
# The prior chances of a steady level, a pure random walk, no memory, a plain trend, and no season.
# Without these point masses, intervals for totals of steady series were 2.9 times too wide, and
# those for random walks far ahead covered 75%.
_SPIKES = 0.1, 0.15, 0.3, 0.15, 0.15
# A pure walk's odds against noise, and a plain trend's typical gain in a step of any length.
_PURE_WALK_ODDS, _PLAIN_TREND = 100.0, 0.5
# With a year of fewer steps, the usual drift can reach that gain, so there is no plain trend.
_MONTHS = 12.5
# This caps the harmonics of a period that is not whole, where a sharper pattern would mimic noise.
_SHARPEST = 0.3
Hyperprior = tuple[tuple[float, float], ...]


class Season(NamedTuple):
    """`period` is in steps. With `clock`, the season follows local time across daylight saving."""

    period: float
    name: str = ""
    clock: bool = False

    def along(self, places: Places) -> Values:
        """The steps by which this season goes round: the local clock's, or those that passed."""
        return places.imag if self.clock else places.real


Seasons = tuple[Season, ...]


class Lags(NamedTuple):
    """The lags between two sets of places, each with the first row's place, 0, put in front. Few
    lags are distinct, so a variogram is evaluated on those alone, and `codes` index them."""

    distinct: Places
    codes: np.ndarray

    @classmethod
    def between(cls, a: Places, b: Places) -> "Lags":
        lags = np.r_[0, a][:, None] - np.r_[0, b]
        np.negative(lags, out=lags, where=lags.real < 0)
        # Complex numbers hash slowly, so factorise the elapsed lag and the clock's offset apart.
        (passed, times), (off, moves) = (
            pd.factorize(own.ravel()) for own in (lags.real, lags.imag - lags.real)
        )
        codes, pairs = pd.factorize(passed * len(moves) + off)
        distinct = times[pairs // len(moves)] * (1 + 1j) + 1j * moves[pairs % len(moves)]
        return cls(distinct, codes.reshape(lags.shape))

    def to(self, some: Positions) -> "Lags":
        """Keep only the lags to `some` places of the second set."""
        return Lags(self.distinct, self.codes[:, np.r_[0, some + 1]])


@dataclass(frozen=True)
class Structure:
    """`year` is in steps. Without dates, the longest season or a share of the span stands in."""

    seasons: Seasons
    year: float
    trend: Hyperprior = tuple(_TREND.values())
    season: Hyperprior = tuple(_SEASON.values())
    powers: tuple[float, float] = _POWERS
    spikes: tuple[float, ...] = _SPIKES
    sharpest: float = _SHARPEST

    @property
    def dimensions(self) -> int:
        return len(_TREND) + len(_SEASON) * len(self.seasons)

    @property
    def lenient(self) -> Member:
        """A member with the median trend, and with seasons loose enough for any size and shape."""
        return np.r_[np.zeros(len(_TREND)), np.tile([2.5, 1.5, 0], len(self.seasons))]

    def noise(self, member: Member) -> float:
        """The variance of a row about the function."""
        return 1 / (1 + sum(self._trend(member)[:2]))

    def variogram(self, member: Member, lags: Places) -> Values:
        """The variogram of the function, without the noise."""
        walk, memory, drift, years, slope, slope_life, memory_life = self._trend(member)
        lag, (pace, lasting) = abs(lags.real), self.year ** np.array(self.powers)
        fading = -memory_life * lasting * np.expm1(-lag / (memory_life * lasting))
        total = self.noise(member) * (walk * lag + memory * fading) / 2
        for size, life in ((drift, years * self.year), (slope, slope_life * lasting)):
            total += (pace * size * life) ** 2 * (lag / life + np.expm1(-lag / life))
        return sum(self.of_seasons(member, lags), total)

    def of_seasons(self, member: Member, lags: Places) -> Iterator[Values]:
        """Each season's part of the variogram."""
        lag = abs(lags.real)
        for season, own in zip(self.seasons, self._by_season(member), strict=True):
            size, harmonics, change = _values(
                self.season, [_slab(own[0], self.spikes[-1]), *own[1:]]
            )
            if not size:
                yield 0 * lag
                continue
            harmonics = min(harmonics, self.sharpest) if season.period % 1 else harmonics
            # Each harmonic has this share of the variance of the one before.
            ratio = np.exp(-1 / (harmonics * season.period))
            cosine = np.cos(2 * np.pi * (lags.imag if season.clock else lag) / season.period)
            alike = (1 - ratio) * (cosine - ratio) / (1 - 2 * ratio * cosine + ratio**2)
            # The seasonal pattern wanders by about `change` in each cycle.
            kept = np.exp(-lag / season.period * change**2 / (size**2 + change**2) / 2)
            yield (size**2 + change**2) * (1 - alike * kept)

    def covariance(self, member: Member, lags: Lags) -> tuple[Gram, Values]:
        """For the function minus the first row's noisy value: the covariance between the two sets
        of places, and the variance at each place of the second set."""
        variogram, noise = self.variogram(member, lags.distinct), self.noise(member)
        from_a, from_b = variogram[lags.codes[1:, :1]], variogram[lags.codes[0, 1:]]
        covariance = np.take(noise - variogram, lags.codes[1:, 1:], mode="clip")
        covariance += from_a
        covariance += from_b
        return covariance, 2 * from_b + noise

    def without(self, season: int, member: Member) -> tuple["Structure", Member]:
        start = len(_TREND) + len(_SEASON) * season
        others = self.seasons[:season] + self.seasons[season + 1 :]
        rest = np.delete(member, np.s_[start : start + len(_SEASON)], -1)
        return replace(self, seasons=others), rest

    def _trend(self, member: Member) -> list[float]:
        steady, pure_walk, no_memory, trending, _ = self.spikes
        spikes = (steady, pure_walk), (no_memory, 0), (0, trending * (self.year > _MONTHS))
        scores = [_slab(score, *own) for score, own in zip(member, spikes, strict=False)]
        walk, memory, drift, years, slope, *lives = _values(self.trend, [*scores, *member[3:]])
        if walk == math.inf:
            walk, memory = _PURE_WALK_ODDS, 0.0
        if drift == math.inf:
            drift = _PLAIN_TREND / self.year ** self.powers[0]
        elif walk == 0:
            drift = slope = 0.0
        return [walk, memory, drift, years, slope, *lives]

    def _by_season(self, member: Member) -> Values:
        return member[len(_TREND) :].reshape(len(self.seasons), len(_SEASON))


def _values(hyperprior: Hyperprior, scores: Sequence[float]) -> list[float]:
    pairs = zip(hyperprior, scores, strict=False)
    return [math.exp(mean + spread * score) for (mean, spread), score in pairs]


def _slab(score: float, below: float, above: float = 0.0) -> float:
    """Map a normal score to -∞ or ∞ with these chances, and else to a normal score again."""
    return float(-ndtri(np.clip((ndtr(-score) - above) / (1 - below - above), 0, 1)))
