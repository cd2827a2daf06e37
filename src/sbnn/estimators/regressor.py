"""The estimator for targets that are numbers."""

import os
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from sbnn.distributions.joint import observation_covariance
from sbnn.encoding.source import Facts, Source
from sbnn.errors import InputError, check_count
from sbnn.estimators.base import within_n_jobs
from sbnn.estimators.online import Online, Rounds
from sbnn.kernels.base import Columns
from sbnn.model.model import Model
from sbnn.networks.own import Network
from sbnn.priors import Stated
from sbnn.settings import Range, seed_from
from sbnn.shapes import Cells, Values

Draws = Float[np.ndarray, "rows *targets draws"]


class SBNNRegressor(Online):
    """Regression with error bars, by stochastic Bayesian neural networks.

    Takes arrays, and pandas or polars data frames with text, dates and gaps. Nothing needs
    scaling or encoding, and every answer is in the target's units.

    Parameters
    ----------
    recipe : "default" or "paper"
        Settings left at None take the recipe's values.
    prior : a kernel from `sbnn.kernels`, a `priors.Formula` or a `priors.Simulator`
        What the function looks like where there is no data.
    likelihood : str
        "gaussian", "heteroscedastic", "student-t" or "mixture" for a real number; "count",
        "hurdle", "gamma" or "binary". "auto" chooses by held-out rows.
    target_range : a pair such as (0, None)
        Bounds on every quantile and draw. For several targets, this and `likelihood` may be dicts.
    exposure : a column of X
        The expected target is proportional to it.
    network : `sbnn.Network`
        A JAX network of your own. X is then an array of inputs of any shape.
    time : a column of X
        The model is for later rows: it is validated forwards, and its intervals allow for drift.
    increasing, decreasing : columns of X
        Along these the expected target never falls, or never rises.
    frequency_weights : bool
        Whether `sample_weight` counts rows. Otherwise only the weights' ratios matter.
    kl_weight : float
        The paper's λ, before it is divided by the batch size.
    batch_size, learning_rate, max_steps
        For training the networks. With `max_steps=0` the conditioned prior predicts alone.
    max_time : float
        A time budget in seconds. Training is shortened to leave time for calibration.
    keep_rows : bool
        Whether `save` and pickle store the training rows, for a loaded model's `update`.
    checkpoint : a folder
        Where training keeps its state, so that the same call resumes after an interruption.
    n_jobs : int
        The most threads that fitting and predicting keep busy. By default, all the cores.
    verbose : bool
        Show a progress bar on standard error.
    random_state : int
        The same seed and rows give the same model.

    Attributes
    ----------
    scores_ : out-of-fold `rmse`, `ll`, `crps`, `coverage` and `width`; None for the paper's recipe.
    prior_ : the fitted prior, in the user's units.
    parameters_ : for a `Formula` prior, a frame of each parameter's `mean` and 90% interval.
    likelihood_ : the name of the likelihood that was chosen.
    history_ : the SELBO and its two terms through training, as a frame.

    For several targets, all but the last are dicts, and arrays have the targets on their second
    axis.
    """

    _estimator_type = "regressor"

    def __init__(
        self,
        *,
        recipe: str = "default",
        prior: Stated | None = None,
        likelihood: str | dict[Any, str] = "auto",
        target_range: Range | dict[Any, Range] | None = None,
        exposure: str | int | None = None,
        network: Network | None = None,
        time: str | int | None = None,
        increasing: Columns = None,
        decreasing: Columns = None,
        frequency_weights: bool = False,
        kl_weight: float | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        max_steps: int | None = None,
        max_time: float | None = None,
        keep_rows: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.recipe = recipe
        self.prior = prior
        self.likelihood = likelihood
        self.target_range = target_range
        self.exposure = exposure
        self.network = network
        self.time = time
        self.increasing = increasing
        self.decreasing = decreasing
        self.frequency_weights = frequency_weights
        self.kl_weight = kl_weight
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.max_steps = max_steps
        self.max_time = max_time
        self.keep_rows = keep_rows
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @classmethod
    def from_paper(cls, **overrides: Any) -> Self:
        """The paper's configuration, which is slower and less accurate than the default."""
        return cls(**{"recipe": "paper", **overrides})

    def fit(
        self,
        X: Any,
        y: Any,
        y_std: Any = None,
        groups: Any = None,
        X_query: Any = None,
        *,
        sample_weight: Any = None,
        censored: Any = None,
    ) -> Self:
        """`y_std` is each row's known measurement error. Rows that share one of `groups` are held
        out together. `X_query` has rows where predictions will be wanted. `censored` is -1 where
        the truth is at or below `y`, and 1 where it is at or above."""
        facts = Facts(y_std, groups, sample_weight, censored)
        if isinstance(X, Source):
            return self._fit(X, X_query)
        self._fit(source := self._source(X, y, facts), X_query)
        self._rounds = Rounds.after(source, X_query)
        return self

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """The mean, and on request the standard deviation or covariance, noise included."""
        if return_std and return_cov:
            raise InputError("Ask for return_std or return_cov, not both.")

        def moments(model: Model, cells: Cells) -> tuple[Values, ...]:
            if return_cov:
                marginals, latent = model.with_covariance(cells)
                return marginals.mean(), observation_covariance(marginals, latent)
            if not return_std:
                return (model.mean(cells),)
            predictive = model.predictive(cells)
            return predictive.mean(), predictive.std()

        found = [_stacked(each, -1) for each in zip(*self._each(X, moments), strict=True)]
        return tuple(found) if found[1:] else found[0]

    @within_n_jobs
    def predict_dist(self, X: Any) -> Any:
        """The distribution of a new observation at each row: a `Predictive`, or one for each
        target."""
        cells = self.joint_.schema.cells(X)
        return self._by_target(lambda model: model.predictive(cells))

    def predict_interval(
        self, X: Any, coverage: float = 0.9
    ) -> Float[np.ndarray, "rows *targets 2"]:
        """Each row's prediction interval, as two ends. After `calibrate` it is split-conformal."""
        return _stacked(
            self._each(
                X, lambda model, cells: model.interval(cells, model.predictive(cells), coverage)
            )
        )

    def predict_quantiles(
        self, X: Any, quantiles: ArrayLike
    ) -> Float[np.ndarray, "rows *targets levels"]:
        """The predictive quantiles: a column for each of `quantiles`, such as [0.05, 0.5, 0.95]."""
        levels = np.ravel(quantiles)
        return _stacked(self._each(X, lambda model, cells: model.quantiles(cells, levels)))

    @within_n_jobs
    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = 0) -> Draws:
        """Joint draws of observations: a function each, plus noise."""
        count, seed = check_count("n_samples", n_samples), seed_from(random_state)
        return _squeezed(self.joint_.observations(self.joint_.schema.cells(X), count, seed))

    def sample_functions(
        self, n_samples: int = 1, random_state: Any = None
    ) -> Callable[[Any], Draws]:
        """Noise-free functions from the posterior or, before there are rows, from the prior. They
        are new at each call of this method, unless a `random_state` is given."""
        count, seed = check_count("n_samples", n_samples), seed_from(random_state)
        rounds = self._rounds = self._rounds._replace(drawn=True)
        if not hasattr(self, "_fitted"):
            from sbnn.recipes.unfitted import prior_functions

            return prior_functions(self._settings(), count, seed)
        schema = self._fitted.joint.schema
        if rounds.filtered:
            alone = rounds.filtered.functions(count, seed)
            return lambda X: alone(schema.cells(X))
        functions = self.joint_.functions(count, seed)
        return lambda X: _squeezed(functions(schema.cells(X)))

    def update(
        self,
        X: Any,
        y: Any,
        *,
        y_std: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        censored: Any = None,
    ) -> Self:
        """Take in more rows, in a fraction of a fit's time and without the earlier ones. A single
        row given after `sample_functions` takes milliseconds."""
        return self._next_round(X, y, Facts(y_std, groups, sample_weight, censored))

    @within_n_jobs
    def _each(self, X: Any, work: Callable[[Model, Cells], Any]) -> list[Any]:
        cells = self.joint_.schema.cells(X)
        return [work(model, cells) for model in self.joint_.models]


def _stacked(parts: Any, axis: int = 1) -> Values:
    return np.stack(parts, axis) if parts[1:] else parts[0]


def _squeezed(draws: Values) -> Draws:
    return draws if draws.shape[1] > 1 else draws[:, 0]
