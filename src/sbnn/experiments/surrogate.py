"""The joint model of a campaign's outcomes, as a function of its settings."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import ndtr

from sbnn.encoding.leaks import LeakWarning
from sbnn.errors import muted
from sbnn.estimators import Estimator
from sbnn.estimators.exact import ExactClassifier, ExactRegressor
from sbnn.experiments.acquisition import noise_of
from sbnn.experiments.outcomes import Outcome
from sbnn.experiments.runs import CHANCE, Runs
from sbnn.experiments.space import Settings, Space
from sbnn.kernels import Matern
from sbnn.shapes import Cells, Grams, Mask, Vector

Latents = Float[np.ndarray, "outcomes runs"]
_DRAWS = 10_000
# With fewer runs, networks took several times as long as the prior alone, and found no better ones.
_RUNS_FOR_NETWORKS = 100


class Posterior(NamedTuple):
    """Of the functions, on the scales of `Surrogate.outcomes`."""

    mean: Latents
    covariance: Grams
    noise: Latents

    @property
    def variance(self) -> Latents:
        return np.maximum(self.covariance.diagonal(0, 1, 2), 1e-14)


class Surrogate:
    """Its latent functions are scaled so that each varies by about 1 among the runs."""

    def __init__(self, space: Space, runs: Runs, seed: int) -> None:
        self.space, self.runs, self.seed = space, runs, seed
        rows, names = ~np.isnan(runs.y).all(axis=1), [outcome.name for outcome in runs.outcomes]
        y = pd.DataFrame(runs.y[rows], runs.table.index[rows], names)
        self._steps = None if rows.sum() >= _RUNS_FOR_NETWORKS else 0
        kinds = {
            name: "gaussian" if (own.dropna() % 1).any() else "auto" for name, own in y.items()
        }
        # A line sends the search to the corners, and a log scale or a varying noise, fitted to so
        # few runs, sends it after their tails. They made regret on Hartmann's function fourfold.
        self.estimator = ExactRegressor(
            prior=Matern(), likelihood=kinds, max_steps=self._steps, random_state=seed
        )
        censored = runs.sides[rows] if runs.sides.any() else None
        # Settings are chosen beforehand, and cannot leak a result.
        with muted(LeakWarning):
            self.estimator.fit(self._frame(runs.x[rows]).set_axis(y.index), y, censored=censored)
        self._models = [model.as_gaussian() for model in self.estimator.joint_.models]
        self._cells = self._reader(self.estimator)
        fitted = [model.predictive(self._cells(runs.x[rows])) for model in self._models]
        self._links = [own.link for own in fitted]
        spreads = [own.location.var() + own.model_variance.mean() for own in fitted]
        self._spreads = np.sqrt(spreads)[:, None]

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """With their values and limits on the latent scales."""
        found = []
        for at, (own, link) in enumerate(zip(self.runs.outcomes, self._links, strict=True)):
            ends = np.array([own.low, own.high])
            # A function is an expected value, which for counts is seldom a whole number itself.
            if self.estimator.joint_.models[at].noise.likelihood.kind in ("count", "binary"):
                ends = np.array([np.ceil(own.low) - 0.5, np.floor(own.high) + 0.5])
            low, high, value = link.to_latent(np.r_[ends, own.value or 0]) / self._spreads[at]
            # A limit on the target's own bound, such as 0, is always met.
            low = low if own.low > link.lower else -np.inf
            found.append(
                replace(own, low=low, high=high, value=None if own.value is None else value)
            )
        return found

    def posterior(self, x: Settings) -> Posterior:
        cells = self._cells(x)
        each, covariances = zip(
            *(model.with_covariance(cells) for model in self._models), strict=True
        )
        noises = list(map(noise_of, each))
        mean, scale = np.array([own.location for own in each]), self._spreads
        return Posterior(mean / scale, covariances / scale[..., None] ** 2, noises / scale**2)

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
        """More often than not. A mean chance never falls to nothing, and where runs fail their
        goal stays unknown, and so stays tempting."""
        if not self.runs.failed.any():
            return lambda x: np.zeros(len(x))
        tried = ~self.runs.pending
        # The regressor has already said what there is to say of these rows.
        with muted():
            classifier = ExactClassifier(random_state=self.seed, max_steps=self._steps)
            classifier.fit(self._frame(self.runs.x[tried]), ~self.runs.failed[tried])
        cells = self._reader(classifier)
        return lambda x: classifier.model_.chances(cells(x)).log_likely()[:, 1]

    def predictions(self, x: Settings, coverage: float) -> dict[str, Vector]:
        """Of a measurement, and its chance of meeting all the limits."""
        joint, cells, columns = self.estimator.joint_, self._cells(x), dict[str, Vector]()
        rng, met = np.random.default_rng(self.seed), np.ones((_DRAWS, len(x)), bool)
        # The outcomes' errors are correlated as normal scores.
        levels = ndtr(rng.multivariate_normal(0 * joint.correlation[0], joint.correlation, _DRAWS))
        for own, model, drawn in zip(self.runs.outcomes, joint.models, levels.T, strict=True):
            predictive = model.predictive(cells)
            figures = predictive.mean(), *model.interval(predictive, coverage).T
            columns |= dict(zip(predicted(own), figures, strict=True))
            if own.low > -np.inf:
                met &= drawn[:, None] > predictive.cdf(np.nextafter(own.low, -np.inf))
            if own.high < np.inf:
                met &= drawn[:, None] <= predictive.cdf(own.high)
        limited = any(outcome.is_limited for outcome in self.runs.outcomes)
        return columns | ({CHANCE: met.mean(axis=0)} if limited else {})

    def _frame(self, x: Settings) -> pd.DataFrame:
        columns = {}
        for own, values in zip(self.space.inputs, x.T, strict=True):
            codes = np.nan_to_num(values, nan=-1).astype(int) if own.levels else None
            labels = [f"level {at}" for at in range(len(own.levels))]
            columns[own.name] = (
                pd.Categorical.from_codes(codes, labels) if labels else own.to_unit(values)
            )
        return pd.DataFrame(columns)

    def _reader(self, estimator: Estimator) -> Callable[[Settings], Cells]:
        """`schema.cells(self._frame(x))`, quick enough for a search."""
        schema, space = estimator.joint_.schema, self.space
        names = [own.name for own in space.inputs]
        used = [names.index(name) for name in schema.inputs]
        counts = np.arange(max(len(own.levels) for own in space.inputs) + 1)[:, None]
        of_levels = schema.cells(self._frame(np.minimum(space.low + counts, space.high)))

        def cells(x: Settings) -> Cells:
            found = space.to_unit(x)[:, used]
            for at in np.flatnonzero(~space.numeric[used]):
                known = ~np.isnan(codes := x[:, used[at]])
                found[known, at] = of_levels[np.rint(codes[known]).astype(int), at]
            return found

        return cells


def predicted(outcome: Outcome) -> list[str]:
    return [f"{outcome.name}_{suffix}" for suffix in ("mean", "lower", "upper")]
