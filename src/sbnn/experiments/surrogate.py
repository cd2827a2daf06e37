"""The joint model of a campaign's outcomes, as a function of its settings."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtr

from sbnn.encoding.leaks import LeakWarning
from sbnn.encoding.schema import Schema
from sbnn.encoding.source import Facts, Source, memory_source
from sbnn.encoding.targets import ConstantWarning
from sbnn.errors import muted
from sbnn.estimators.exact import ExactClassifier, ExactRegressor
from sbnn.experiments.acquisition import Moments
from sbnn.experiments.columns import column_of
from sbnn.experiments.improvement import Latents, Posterior
from sbnn.experiments.outcomes import Outcome
from sbnn.experiments.runs import CHANCE, Runs
from sbnn.experiments.scales import scale_of
from sbnn.experiments.space import Settings, Space
from sbnn.kernels import Linear, Matern
from sbnn.kernels.base import Expression
from sbnn.shapes import Cells, Mask, Values, Vector

_DRAWS = 10_000
# A past run still counts as allowed if it misses a range or a rule by this share of its span.
_LEEWAY = 0.02
# A value to hit or a limit on a count is raised to this, so that it has a logarithm.
_RAREST = 1e-3
# The mean of an outcome modelled on a log scale is the average of these quantiles.
_LEVELS = (np.arange(100)[:, None] + 0.5) / 100
# With fewer runs, networks took several times as long as the prior alone, and found no better ones.
_RUNS_FOR_NETWORKS = 100


class Surrogate:
    """The model of the outcomes, with each latent function scaled to vary by about 1 over runs."""

    def __init__(self, space: Space, runs: Runs, seed: int) -> None:
        self.space, self.runs, self.seed = space, runs, seed
        rows, names = ~np.isnan(runs.y).all(axis=1), [outcome.name for outcome in runs.outcomes]
        self.scales = list(map(scale_of, runs.outcomes, runs.y.T, runs.sides.T))
        scales = dict(zip(names, self.scales, strict=True))
        y = {
            name: scales[name].to_model(own)
            for name, own in zip(names, runs.y[rows].T, strict=True)
        }
        self._steps = None if rows.sum() >= _RUNS_FOR_NETWORKS else 0
        self.estimator = ExactRegressor(
            prior=self._prior(),
            # Heteroscedastic noise, fitted to so few runs, would make the search chase its tails.
            likelihood={name: own.likelihood for name, own in scales.items()},
            target_range={
                name: tuple(own.to_model(np.array(own.bounds)))
                for name, own in scales.items()
                if own.likelihood == "gaussian"
            },
            max_steps=self._steps,
            random_state=seed,
        )
        censored = Facts(censored=runs.sides[rows] if runs.sides.any() else None)
        # Settings cannot leak a result, and an outcome that only has a limit may be constant.
        with muted(LeakWarning), muted(ConstantWarning):
            self.estimator.fit(self._source(rows, pd.DataFrame(y), censored), None)
        self._models = [model.as_gaussian() for model in self.estimator.joint_.models]
        fitted = [model.predictive(self._cells(runs.x[rows])) for model in self._models]
        self._links = [own.link for own in fitted]
        self._counts = [own.likelihood == "count" for own in self.scales]
        spreads = [m.mean.var() + m.variance.mean() for m in map(Moments.of, fitted, self._counts)]
        self._spreads = np.sqrt(spreads)[:, None]

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """The outcomes, with their values to hit and their limits on the latent scales."""
        found = []
        for at, (own, scale) in enumerate(zip(self.runs.outcomes, self.scales, strict=True)):
            ends = np.array([own.low, own.high])
            # The function is an expected count, so a limit goes halfway between whole numbers.
            if scale.likelihood != "gaussian":
                ends = np.array([np.ceil(own.low) - 0.5, np.floor(own.high) + 0.5])
            given = scale.to_model(np.r_[ends, own.value or 0])
            given = np.log(np.maximum(given, _RAREST)) if self._counts[at] else given
            low, high, value = self._links[at].to_latent(given) / self._spreads[at]
            # A limit on the target's own bound, such as 0, is always met.
            low = low if own.low > scale.bounds[0] else -np.inf
            high = high if own.high < scale.bounds[1] else np.inf
            found.append(
                replace(own, low=low, high=high, value=None if own.value is None else value)
            )
        return found

    @cached_property
    def allowed(self) -> Mask:
        """The runs within the current rules. The others inform the model but need not be beaten."""
        x = self.runs.x
        return self.space.meets(np.where(np.isnan(x), self.space.inside, x), _LEEWAY)

    def posterior(self, x: Settings) -> Posterior:
        cells = self._cells(x)
        each, covariances = zip(
            *(model.with_covariance(cells) for model in self._models), strict=True
        )
        moments = list(map(Moments.of, each, self._counts))
        mean, _, noise = np.swapaxes(moments, 0, 1)
        covariance = np.array(list(map(Moments.covariance, moments, covariances)))
        scale = self._spreads
        return Posterior(mean / scale, covariance / scale[..., None] ** 2, noise / scale**2)

    def means(self, x: Settings) -> Latents:
        each = (model.predictive(self._cells(x)) for model in self._models)
        return np.array([own.mean for own in map(Moments.of, each, self._counts)]) / self._spreads

    def results(self, x: Settings, count: int) -> Values:
        """Joint draws of measurements, by outcome, draw and run."""
        draws = self.estimator.joint_.observations(self._cells(x), count, self.seed)
        return np.array([own.to_user(draws[:, at].T) for at, own in enumerate(self.scales)])

    def doubted(self, x: Settings) -> Mask:
        """Whether the only result at each setting lay so far off that the fit left it out."""
        cells, doubted = self._cells(x), np.zeros(len(x), bool)
        for seen in (model.held for model in self._models):
            for left_out in seen.rows.x[~seen.inliers]:
                alone = np.isclose(seen.rows.x, left_out).all(axis=1).sum() == 1
                doubted |= alone & np.isclose(cells, left_out).all(axis=1)
        return doubted

    @cached_property
    def log_chance_of_working(self) -> Callable[[Settings], Vector]:
        """The log-probability that a setting works more often than not. The mean chance would not
        do: it never nears 0, and the goal stays uncertain, and so attractive, where runs fail."""
        if not self.runs.failed.any():
            return lambda x: np.zeros(len(x))
        tried, failed = ~self.runs.pending, self.runs.x[self.runs.failed]
        worked = pd.DataFrame({"worked": ~self.runs.failed[tried]})
        # The regressor's fit has already given any warnings about these rows.
        with muted():
            classifier = ExactClassifier(
                prior=None if self.space.numeric.all() else self._prior(),
                random_state=self.seed,
                max_steps=self._steps,
            )
            classifier.fit(self._source(tried, worked, Facts(), (False, True)), None)

        def log_chance(x: Settings) -> Vector:
            # A run shares a failed run's fate with the square of their posterior correlation.
            posterior, count = self.posterior(np.r_[failed, x]), len(failed)
            sizes = np.sqrt(posterior.variance[0])
            alike = posterior.covariance[0, :count, count:] / np.outer(sizes[:count], sizes[count:])
            spared = np.log(np.maximum(1 - np.maximum(alike, 0) ** 2, 1e-300)).sum(axis=0)
            return spared + classifier.model_.chances(self._cells(x)).log_likely()[:, 1]

        return log_chance

    def predictions(self, x: Settings, coverage: float) -> dict[str, Vector]:
        """Each outcome's predicted mean and interval, and the chance of meeting all the limits."""
        joint, cells, columns = self.estimator.joint_, self._cells(x), dict[str, Vector]()
        rng, met = np.random.default_rng(self.seed), np.ones((_DRAWS, len(x)), bool)
        # The outcomes' errors are joined by a Gaussian copula.
        levels = ndtr(rng.multivariate_normal(0 * joint.correlation[0], joint.correlation, _DRAWS))
        each = zip(self.runs.outcomes, self.scales, joint.models, levels.T, strict=True)
        for own, scale, model, drawn in each:
            predictive = model.predictive(cells)
            mean = (
                scale.to_user(predictive.ppf(_LEVELS)).mean(0) if scale.log else predictive.mean()
            )
            figures = mean, *scale.to_user(model.interval(cells, predictive, coverage).T)
            columns |= dict(zip(own.predicted, figures, strict=False))
            low, high = scale.to_model(np.array([own.low, own.high]))
            if low > -np.inf:
                met &= drawn[:, None] > predictive.cdf(np.nextafter(low, -np.inf))
            if high < np.inf:
                met &= drawn[:, None] <= predictive.cdf(high)
        limited = any(outcome.is_limited for outcome in self.runs.outcomes)
        return columns | ({CHANCE: met.mean(axis=0)} if limited else {})

    def _prior(self) -> Expression:
        """Only categories get a linear term: on a range it would send the search to the corners."""
        levelled = [own.name for own in self.space.inputs if own.levels]
        return Matern() + Linear(columns=levelled) if levelled else Matern()

    def _cells(self, x: Settings) -> Cells:
        return np.where(self.space.numeric, self.space.to_unit(x), np.rint(x))

    def _source(
        self, rows: Mask, y: pd.DataFrame, facts: Facts, classes: tuple[bool, ...] | None = None
    ) -> Source:
        x, inputs = self.runs.x[rows], self.runs.inputs
        names = tuple(own.name for own in inputs)
        frame = pd.DataFrame(self._cells(x), self.runs.table.index[rows], names)
        schema = Schema(names, tuple(map(column_of, inputs, x.T)), {}, "pandas")
        return replace(memory_source(frame, y, facts, classes), schema=schema)
