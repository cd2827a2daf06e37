"""Each series' own forecast: its effects, plus the Gaussian process given their residuals."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp, softmax

from sbnn.distributions import concatenate
from sbnn.distributions.predictive import ByRow
from sbnn.forecasting.cases import Batch, Case, Changes, batches
from sbnn.forecasting.effects import Effects, Explained
from sbnn.forecasting.history import Series
from sbnn.forecasting.profiles import Profile
from sbnn.forecasting.robust import KEPT_VARIANCE, winsorised
from sbnn.forecasting.samples import Evidence, ParameterSamples
from sbnn.forecasting.scales import Scale, level, piled
from sbnn.shapes import Positions, Values, Vector
from sbnn.threads import in_threads

# The prior log odds of the log scale, since positive series tend to change in proportion.
_LOG_ODDS = 1.0
# The evidence for a scale is tempered, as it says more about the noise than about the trend.
_SCALE_TEMPER = 0.2
# Growth is exponential up to this multiple of the largest value, and linear from there on.
_CEILING = 1.3
# Hyperparameters may change in time, so the function's variance is inflated in proportion to the
# lead: by this share at a lead as long as the past.
_DOUBT = 0.5
# The two scales' forecasts are averaged at the median, and at this standard score on each side.
_SCORE = 1.645
_MOST_SKEW = 1.5


@dataclass(frozen=True, eq=False, repr=False)
class PriorForecast(ByRow):
    """In the user's units, the value at standard score z is `centre + spread * expm1(skew * z) /
    skew`. `noise_share` and `shared` are the shares of the variance that are noise and that are
    common to all steps. `chance` is that of a nonzero value, and `member` is the likeliest one."""

    case: Positions
    centre: Vector
    spread: Vector
    skew: Vector
    noise_share: Vector
    shared: Vector
    degrees: Vector
    chance: Vector
    effect: Vector
    log_share: Vector
    member: Positions

    def doubted(self, doubt: Vector, lower: Vector) -> "PriorForecast":
        """Add an error of size `doubt` that all steps share, multiplicative if `lower` is 0."""
        spread = np.hypot(self.spread, doubt)
        kept = (self.spread / spread) ** 2
        relative = np.minimum(spread / np.maximum(self.centre, 1e-300), _MOST_SKEW)
        return replace(
            self,
            spread=spread,
            skew=np.where(lower == 0, np.maximum(relative, self.skew), self.skew),
            noise_share=kept * self.noise_share,
            shared=1 - kept * (1 - self.shared),
        )


class Adjusted(NamedTuple):
    """A batch's values minus their effects, on each of the `scales` that suits any of its cases."""

    scales: list[Scale]
    changes: Changes
    explained: list[list[Explained]]
    log_odds: Float[np.ndarray, "scales cases"]


@dataclass(frozen=True, eq=False)
class SeriesPrior:
    samples: ParameterSamples
    effects: Effects
    profiles: tuple[Profile, ...]
    log_odds: float = _LOG_ODDS
    scale_temper: float = _SCALE_TEMPER
    ceiling: float = _CEILING
    doubt: float = _DOUBT
    robust: bool = False

    def adapted(self, some: list[Series]) -> "SeriesPrior":
        ready = self._ready(some)
        return replace(
            self, samples=self.samples.adapted(lambda samples: _evidence(samples, ready))
        )

    def log_evidence(self, some: list[Series]) -> float:
        found = _evidence(self.samples, self._ready(some)) + self.samples.log_weights[:, None]
        return float(logsumexp(found, axis=0).sum())

    def prior_forecast(self, cases: list[Case]) -> tuple[PriorForecast, list[Vector]]:
        """The forecasts of all rows ahead, in order, and each case's past minus its effects."""
        found = in_threads(self._outlook, waiting := list(batches(cases)))
        prior_forecast = concatenate(own for own, _ in found)
        pasts = [past for _, own in found for past in own]
        order = np.argsort(np.concatenate([batch.positions for batch in waiting]))
        return prior_forecast[np.argsort(prior_forecast.case, kind="stable")], [
            pasts[at] for at in order
        ]

    def innovations(self, pasts: list[Series]) -> list[Vector]:
        """Each series' one-step errors from its second row on, standardised up to the scale."""
        found: list[Vector] = [np.zeros(0)] * len(pasts)
        for batch, own in self._ready(pasts):
            misses = self.samples.innovations(batch, self.samples.members[0], own.changes[:1])[1]
            for at, row, cut in zip(batch.positions, misses[0], batch.cuts, strict=True):
                found[at] = row[:cut]
        return found

    def _ready(self, some: list[Series]) -> list[tuple[Batch, Adjusted]]:
        return [(batch, self._adjusted(batch)) for batch in batches(list(map(Case.last, some)))]

    def _adjusted(self, batch: Batch) -> Adjusted:
        found = list(self.effects.explain(self.samples.structure, batch))
        scales = [scale for scale in Scale if any(scale in own for own in found)]
        explained = [[own.get(scale, own[Scale.PLAIN]) for own in found] for scale in scales]
        for at, (series, cut, _) in enumerate(batch.cases if self.profiles else ()):
            lent = sum(profile.lent(series, cut) for profile in self.profiles)
            shifts = {Scale.PLAIN: lent, Scale.LOG: np.log1p(np.maximum(lent, -0.9))}
            for scale, own in zip(scales, explained, strict=True):
                own[at] = own[at]._replace(effect=own[at].effect + shifts.get(scale, 0))
        changes, log_odds = [], []
        for scale, own in zip(scales, explained, strict=True):
            values = [scale.of(case.series.y) for case in batch.cases]
            changes.append(
                batch.changes([y - e.effect[: len(y)] for y, e in zip(values, own, strict=True)])
            )
            odds = np.full(len(values), 0.0 if scale is Scale.PLAIN else -np.inf)
            if scale is Scale.LOG:
                logarithms = batch.changes(values) + np.array([y[:1] for y in values])
                able = [scale in own for own in found]
                odds[able] = (self.log_odds + self.samples.log_jacobian(batch, -logarithms))[able]
            log_odds.append(odds)
        return Adjusted(scales, np.array(changes), explained, np.array(log_odds))

    def _outlook(self, batch: Batch) -> tuple[PriorForecast, list[Vector]]:
        batch, cases = replace(batch), batch.cases
        scales, changes, explained, log_odds = self._adjusted(batch)
        # Series with many zeros are not winsorised, or every sale would count as an outlier.
        cut = np.array([self.robust and not piled(case.series.y) for case in cases])
        if cut.any():
            factor = batch.factor(self.samples.structure, self.effects.member)
            changes[:, cut] = winsorised(factor, changes[:, cut])
        moments = self.samples.forecast(batch, changes)
        owners = np.repeat(np.arange(len(cases)), [len(case.ahead) for case in cases])
        shares = softmax(self.scale_temper * (moments.log_evidence + log_odds), axis=0)[:, owners]
        spans = [(c.series.places[c.cut - 1] - c.series.places[0]).real + 1 for c in cases]
        reach = np.concatenate([case.leads for case in cases]) / np.array(spans)[owners]
        units = np.array([level(case.series.y) for case in cases])[owners]
        largest = np.array([abs(case.series.y[: case.cut]).max() for case in cases])
        tops = self.ceiling * largest[owners] / units

        quantiles, noise_share, chance = np.zeros((3, len(owners))), 0 * units, 1 + 0 * units
        shared, effects = 0 * units, []
        for at, (scale, own) in enumerate(zip(scales, explained, strict=True)):
            pairs = list(zip(cases, own, strict=True))
            effects.append(np.concatenate([e.effect[c.ahead] for c, e in pairs]))
            firsts = np.array([scale.of(c.series.y)[0] - e.effect[0] for c, e in pairs])
            mean = moments.mean[at] + firsts[owners] + effects[-1]
            # Fitting the effects has shrunk the residuals, so correct for the degrees of freedom.
            fitted = 1 / (1 - np.array([e.used for e in own]))[owners]
            fitted /= np.where(cut, KEPT_VARIANCE, 1)[owners]
            variance = fitted * (moments.variance[at] + moments.between[at])
            variance += self.doubt * reach * (variance - fitted * moments.noise[at])
            common = variance - fitted * moments.variance[at]
            common += np.concatenate([e.alike * e.variance for e in own])
            variance += np.concatenate([e.variance for e in own])
            values = mean + _SCORE * np.outer([-1, 0, 1], np.sqrt(variance))
            quantiles += shares[at] * (_grown(values, tops) if scale is Scale.LOG else values)
            noise_share += shares[at] * fitted * moments.noise[at] / variance
            shared += shares[at] * common / variance
            if scale is Scale.NONZERO:
                with_zeros = np.array([scale.suits(case.series.y) for case in cases])
                chance = np.where(with_zeros[owners], mean, 1)

        low, centre, high = units * quantiles
        below = np.maximum(centre - low, 1e-12 * units)
        skew = np.maximum(np.log(np.maximum((high - centre) / below, 1)) / _SCORE, 1e-6)
        spread = below * skew / -np.expm1(-skew * _SCORE)
        member = moments.best[shares.argmax(axis=0), owners]
        variances = noise_share, shared.clip(0, 1), moments.degrees[owners]
        figures = *variances, chance, units * effects[0], 1 - shares[0]
        pasts = [
            c.series.y[: c.cut] - level(c.series.y) * e.effect[: c.cut]
            for c, e in zip(cases, explained[0], strict=True)
        ]
        return PriorForecast(batch.positions[owners], centre, spread, skew, *figures, member), pasts


def _evidence(samples: ParameterSamples, ready: list[tuple[Batch, Adjusted]]) -> Evidence:
    each = (samples.evidence(batch, own.changes) + own.log_odds for batch, own in ready)
    return np.hstack([logsumexp(own, axis=1) for own in each])


def _grown(logarithms: Values, tops: Vector) -> Values:
    beyond = logarithms - np.log(tops + 1e-300)
    return tops * (np.exp(np.minimum(beyond, 0)) + np.maximum(beyond, 0))
