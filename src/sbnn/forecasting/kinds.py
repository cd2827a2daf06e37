"""For each kind of series: its distribution from the prior alone, and as the networks learn it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import lambertw
from scipy.stats import chi2

from sbnn.distributions import Link, Predictive
from sbnn.distributions.families import Amounts, Counts
from sbnn.distributions.gaussian_mixture import GaussianMixture
from sbnn.distributions.non_negative import NonNegative
from sbnn.distributions.predictive import ByRow
from sbnn.distributions.sizes import Sizes
from sbnn.distributions.skewed import Skewed, as_mixture, unskewed
from sbnn.forecasting.cases import Case
from sbnn.forecasting.prior import PriorForecast
from sbnn.forecasting.scales import Bounds, piled
from sbnn.shapes import Mask, Vector

# Three quantiles approximate the posterior of the scale (Pearson and Tukey, 1965).
_LEVELS, _CHANCES = np.array([0.05, 0.5, 0.95]), np.array([0.185, 0.63, 0.185])
# The networks' targets are clipped at this standard score, which is well outside any interval.
_FURTHEST_SCORE = 5.0
# Dispersion beyond this is all taken as noise, and none as uncertainty about the mean.
_MOST_DISPERSION = 2.0


@dataclass(frozen=True, eq=False, repr=False)
class PastFacts(ByRow):
    """For each row ahead, a summary of its series' past, which is `piled` if it has many zeros.
    `least`, `most` and `scatter`, a relative variance, describe its positive values."""

    piled: Mask
    lower: Vector
    upper: Vector
    rows: Vector
    recent: Vector
    least: Vector
    most: Vector
    scatter: Vector
    shift_size: Vector
    shift_chance: Vector

    @classmethod
    def of(cls, cases: list[Case], shifts: list[Vector], bounds: Bounds, lag: int) -> "PastFacts":
        """`shifts` has the sizes of each series' level shifts. `lag` is a season, in rows."""
        lines, chances = [], []
        for case, own in zip(cases, shifts, strict=True):
            y, past = case.series.y, case.series.y[: case.cut]
            sizes = past[past > 0] if past.max() > 0 else np.ones(1)
            ends = bounds or (0.0 if y.min() >= 0 else -np.inf, np.inf)
            recent = past[-max(len(past) // 4, 2 * lag) :].mean()
            scatter = min(_scatter(sizes[:-1], sizes[1:]), _scatter(past[:-lag], past[lag:]))
            shift = np.sqrt(np.sum(own**2) / max(len(own), 1))
            of_sizes = sizes.min(), sizes.max(), scatter if scatter < np.inf else 0
            lines.append([piled(y), *ends, len(past), recent, *of_sizes, shift])
            chances.append(-np.expm1(-len(own) * case.leads / case.series.span))
        zeros, *others = np.repeat(lines, list(map(len, chances)), axis=0).T
        return cls(zeros > 0, *[*others, np.concatenate(chances)])


class NetworkSetup(NamedTuple):
    """What the networks are given beside the features: further `columns`, and the `settings`."""

    columns: dict[str, Vector]
    settings: dict[str, Any]


class Real:
    """The networks learn the prior's miss, as a standard score."""

    teachable = True

    def alone(self, prior_forecast: PriorForecast, facts: PastFacts, widening: float) -> Predictive:
        degrees = prior_forecast.degrees[:, None]
        variances = widening**2 * degrees / chi2.ppf(_LEVELS, degrees)
        return self._of(
            GaussianMixture(_CHANCES + 0 * degrees, 0 * variances, variances), prior_forecast, facts
        )

    def network_setup(self, prior_forecast: PriorForecast, facts: PastFacts) -> NetworkSetup:
        return NetworkSetup({}, {"likelihood": "mixture"})

    def target(self, prior_forecast: PriorForecast, facts: PastFacts, y: Vector) -> Vector:
        scores = unskewed((y - prior_forecast.centre) / prior_forecast.spread, prior_forecast.skew)
        return np.clip(scores, -_FURTHEST_SCORE, _FURTHEST_SCORE)

    def learned(
        self, prior_forecast: PriorForecast, facts: PastFacts, taught: Predictive, trust: float
    ) -> Predictive:
        scores = as_mixture(taught)
        means = scores.means - (1 - trust) * scores.moments()[0][:, None]
        return self._of(scores._replace(means=means), prior_forecast, facts)

    def _of(
        self, scores: GaussianMixture, prior_forecast: PriorForecast, facts: PastFacts
    ) -> Predictive:
        """Turn standard scores into values, with one more component for a future level shift."""
        chance, (mean, variance) = facts.shift_chance[:, None], scores.moments()
        weights, means = np.c_[(1 - chance) * scores.weights, chance], np.c_[scores.means, mean]
        variances = np.c_[
            scores.variances, variance + (facts.shift_size / prior_forecast.spread) ** 2
        ]
        shape = {n: getattr(prior_forecast, n) for n in ("centre", "spread", "skew", "noise_share")}
        shape |= {"lower": facts.lower, "upper": facts.upper}
        return Skewed(0 * mean, 0 * mean, weights, means, variances, **shape)


class Count:
    """The prior's mean is the exposure, so that the networks learn a multiplier of it."""

    family: Counts | Amounts = Counts()
    teachable = True

    def alone(self, prior_forecast: PriorForecast, facts: PastFacts, widening: float) -> Predictive:
        """The forecast without networks, with the prior's mean, variance and chance of zero."""
        chance, size = _chance_and_size(prior_forecast, facts)
        mean = chance * size
        if self.family.whole:
            # A Poisson count has zeros of its own, so only the excess needs zero inflation.
            rate = size + lambertw(-size * np.exp(-size) * (1 - 1e-9)).real
            chance = np.where(facts.piled, mean / np.maximum(rate, mean), 1)
            size = mean / chance
        # The prior's variance is for a usual row. With many zeros, it is scaled with the mean.
        relative = np.where(facts.piled, mean / np.maximum(facts.recent, mean / 10), 1)
        variance = (widening * prior_forecast.spread) ** 2 * relative
        variance += facts.shift_chance * facts.shift_size**2
        # Zeros may explain most of the variance, so sizes keep at least their past scatter.
        of_size = (variance - chance * (1 - chance) * size**2) / chance
        dispersion = (
            np.maximum(of_size / size**2, facts.piled * facts.scatter) - self.family.whole / size
        )
        unsure = np.log1p(
            (1 - prior_forecast.noise_share) * np.clip(dispersion, 0, _MOST_DISPERSION)
        )
        dispersion = (1 + dispersion) * np.exp(-unsure) - 1
        ones = np.ones((len(mean), 1))
        with np.errstate(divide="ignore"):
            chances = np.log(chance), np.log1p(-chance)
        sizes = Sizes(*chances, ones, size[:, None], dispersion[:, None], ones, self.family, 0)
        return NonNegative.of(sizes, unsure, 0 * unsure, Link(lower=0.0))

    def network_setup(self, prior_forecast: PriorForecast, facts: PastFacts) -> NetworkSetup:
        chance, size = _chance_and_size(prior_forecast, facts)
        columns = {"exposure": chance * size, "log mean": np.log(chance * size)}
        return NetworkSetup(columns, {"likelihood": "count", "exposure": "exposure"})

    def target(self, prior_forecast: PriorForecast, facts: PastFacts, y: Vector) -> Vector:
        return np.rint(y)

    def learned(
        self, prior_forecast: PriorForecast, facts: PastFacts, taught: Predictive, trust: float
    ) -> Predictive:
        return taught


class Hurdle(Count):
    """Amounts are rescaled so that the same exposure gives the prior's mean and chance of zero."""

    family = Amounts()

    def network_setup(self, prior_forecast: PriorForecast, facts: PastFacts) -> NetworkSetup:
        exposure = -np.log1p(-_chance_and_size(prior_forecast, facts)[0])
        return NetworkSetup(
            {"exposure": exposure}, {"likelihood": "hurdle", "exposure": "exposure"}
        )

    def target(self, prior_forecast: PriorForecast, facts: PastFacts, y: Vector) -> Vector:
        return y / self._unit(prior_forecast, facts)

    def learned(
        self, prior_forecast: PriorForecast, facts: PastFacts, taught: Predictive, trust: float
    ) -> Predictive:
        return replace(taught, location=taught.location + np.log(self._unit(prior_forecast, facts)))

    def _unit(self, prior_forecast: PriorForecast, facts: PastFacts) -> Vector:
        chance, size = _chance_and_size(prior_forecast, facts)
        return chance * size / -np.log1p(-chance)


class RegularCount(Count):
    """Underdispersed counts, such as a timetable's. Networks cannot train on less scatter than a
    Poisson's, and made the score on daily departures 7% worse."""

    teachable = False


KINDS: dict[str, Real | Count] = {
    "mixture": Real(),
    "count": Count(),
    "regular count": RegularCount(),
    "hurdle": Hurdle(),
}


def _scatter(earlier: Vector, later: Vector) -> float:
    both = (earlier > 0) & (later > 0)
    changes, sums = (later - earlier)[both], (later + earlier)[both]
    return 2 * np.mean(changes**2) / np.mean(sums) ** 2 if both.any() else np.inf


def _chance_and_size(prior_forecast: PriorForecast, facts: PastFacts) -> tuple[Vector, Vector]:
    """The chance of a nonzero value, and that value's mean. A series with many zeros never gets a
    chance of exactly 0 or 1."""
    rare = 0.5 / (facts.rows + 1)
    chance = np.where(facts.piled, np.clip(prior_forecast.chance, rare, 1 - rare), 1)
    size = (
        prior_forecast.centre + prior_forecast.spread * np.minimum(prior_forecast.skew, 1) / 2
    ) / chance
    # The size is a ratio, which is unreliable if both forecasts are small, so the past bounds it.
    lowest = np.where(facts.piled, facts.least, facts.least / 10)
    return chance, np.clip(size, lowest, np.where(chance < 0.5, facts.most, np.inf))
