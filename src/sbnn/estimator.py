"""The scikit-learn front."""

import os
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from sbnn.errors import InputError, check_count
from sbnn.kernels.base import Expression
from sbnn.model.model import Model
from sbnn.predictive import Conformal, Predictive, joint
from sbnn.priors import Simulator
from sbnn.progress import progress_bar
from sbnn.rows import Rows
from sbnn.settings import Settings, seed_from
from sbnn.shapes import Cells, Draws, Intervals, Vector
from sbnn.storage.model_file import read_model, write_model
from sbnn.tables.source import Source, checked_rows, memory_source


class SBNNRegressor(RegressorMixin, BaseEstimator):
    """Regression with error bars, by stochastic Bayesian neural networks.

    Takes arrays, and pandas or polars data frames with text, dates and gaps. Nothing needs
    scaling or encoding, and every answer is in the target's units.

    Parameters
    ----------
    recipe : "default" or "paper"
        Settings left at None take the recipe's values.
    prior : a kernel from `sbnn.kernels`, or a `priors.Simulator`
        What the function looks like where there is no data.
    likelihood : "auto", "gaussian", "heteroscedastic", "student-t" or "mixture"
        The shape of the noise. "auto" chooses from out-of-fold residuals.
    target_range : a pair such as (0, None)
        Bounds on every quantile and draw.
    kl_weight : float
        The paper's λ, before it is divided by the batch size.
    batch_size, learning_rate, max_steps
        Of the networks' training. With `max_steps=0` the conditioned prior predicts alone.
    max_time : float
        Seconds after which training gives way to calibration.
    checkpoint : a folder
        Where training keeps its state, so that the same call resumes after an interruption.
    verbose : bool
        Show a progress bar on standard error.
    random_state : int
        The same seed and rows give the same model.

    Attributes
    ----------
    scores_ : out-of-fold `rmse`, `ll`, `crps`, `coverage` and `width`; None for the paper's recipe.
    prior_ : the fitted prior, in the user's units.
    likelihood_ : the name of the noise that was chosen.
    history_ : the SELBO and its two terms through training, as a frame.
    """

    def __init__(
        self,
        *,
        recipe: str = "default",
        prior: Expression | Simulator | None = None,
        likelihood: str = "auto",
        target_range: tuple[float | None, float | None] | None = None,
        kl_weight: float | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        max_steps: int | None = None,
        max_time: float | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.recipe = recipe
        self.prior = prior
        self.likelihood = likelihood
        self.target_range = target_range
        self.kl_weight = kl_weight
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.max_steps = max_steps
        self.max_time = max_time
        self.checkpoint = checkpoint
        self.verbose = verbose
        self.random_state = random_state

    @classmethod
    def from_paper(cls, **overrides: Any) -> Self:
        """The paper's configuration, which is slower and less accurate than the default."""
        return cls(**{"recipe": "paper", **overrides})

    def fit(
        self, X: Any, y: Any, y_std: Any = None, groups: Any = None, X_query: Any = None
    ) -> Self:
        """`y_std` is each row's known measurement error. Rows that share one of `groups` are held
        out together. `X_query` has rows where predictions will be wanted."""
        source = X if isinstance(X, Source) else memory_source(X, y, y_std, groups)
        settings = self._settings()
        if self.checkpoint is not None and not isinstance(self.random_state, int | np.integer):
            raise InputError("A fit can only resume from a checkpoint if random_state is a number.")
        # Imported here, so that loading a model and predicting never start JAX.
        from sbnn.inference.devices import lost_hosts_named

        recipe = import_module(f"sbnn.recipes.{self.recipe}")
        # The matrices are small, and one thread gives the same digits on any number of cores.
        with progress_bar(self.verbose) as report, threadpool_limits(1, "blas"), lost_hosts_named():
            return self._adopt(recipe.fit(source, X_query, settings, report))

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """The mean, and on request the spread of a new observation, noise included."""
        if return_std and return_cov:
            raise InputError("Ask for return_std or return_cov, not both.")
        if return_cov:
            marginals, latent = self.model_.joint(self.model_.schema.cells(X))
            return marginals.mean(), joint.observation_covariance(marginals, latent)
        predictive = self.predict_dist(X)
        return (predictive.mean(), predictive.std()) if return_std else predictive.mean()

    def predict_dist(self, X: Any) -> Predictive:
        """The distribution of a new observation at each row."""
        return self.model_.predictive(self.model_.schema.cells(X))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Intervals:
        """Lower and upper ends. After `calibrate` they are split-conformal."""
        return self.model_.interval(self.predict_dist(X), coverage)

    def predict_quantiles(self, X: Any, quantiles: ArrayLike) -> Float[np.ndarray, "rows levels"]:
        """One column for each level, such as [0.05, 0.5, 0.95]."""
        return self.predict_dist(X).ppf(np.reshape(quantiles, (-1, 1))).T

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = 0) -> Draws:
        """Joint draws of observations: a function each, plus noise."""
        count, seed = check_count("n_samples", n_samples), seed_from(random_state)
        return self.model_.observations(self.model_.schema.cells(X), count, seed)

    def sample_functions(self, n_samples: int = 1, random_state: Any = 0) -> Callable[[Any], Draws]:
        """Noise-free functions from the posterior, the same ones at every call."""
        model = self.model_
        functions = model.functions(check_count("n_samples", n_samples), seed_from(random_state))
        return lambda X: functions(model.schema.cells(X))

    def novelty(self, X: Any) -> Vector:
        """From 0 to 1. About 1% of rows like the training rows score above 0.99."""
        return self.model_.novelty.score(self.model_.schema.cells(X))

    def novelty_notes(self, X: Any) -> list[str]:
        """For each row that scores above 0.99, the reason in words; for the others, no text."""
        model, table = self.model_, self.model_.schema.select(X)
        cells = model.schema.cells_of_typed(table)
        return model.novelty.notes(table, cells, model.novelty.score(cells))

    def calibrate(self, X: Any, y: Any) -> Self:
        """Make `predict_interval` split-conformal, on rows that the fit did not see."""
        rows = self._rows(self.model_.schema.cells(X), y)
        conformal = Conformal.fit(self.model_.predictive(rows.x), rows.y[:, 0])
        return self._adopt(replace(self.model_, conformal=conformal))

    def update(self, X: Any, y: Any, *, y_std: Any = None, groups: Any = None) -> Self:
        """Take in more rows, in a fraction of a fit's time and without the earlier ones."""
        from sbnn.recipes.updating import update

        model, table = self.model_, self.model_.schema.select(X)
        rows = self._rows(model.schema.cells_of_typed(table), y, y_std, groups)
        if y_std is None:
            rows = rows._replace(known_error=model.noise.known_error * model.link.slope(rows.y))
        with threadpool_limits(1, "blas"):
            return self._adopt(update(model, rows, table.index, self._settings()))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which `sbnn.load` reads. It holds data and no code."""
        settings = self.get_params(deep=False) | {"checkpoint": None}
        if not isinstance(self.random_state, int | np.integer):
            settings["random_state"] = None
        write_model(path, self.model_, settings)

    @property
    def model_(self) -> Model:
        """What sbnn's own tasks read of a fit: see docs/architecture.md."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    @property
    def history_(self) -> pd.DataFrame:
        runs = enumerate(self.model_.summary.history)
        columns = ["ensemble", "step", "selbo", "expected_log_likelihood", "kl"]
        lines = pd.DataFrame([[at, *line] for at, run in runs for line in run], columns=columns)
        return lines.astype({"ensemble": int, "step": int})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _settings(self) -> Settings:
        given = {n: v for n, v in self.get_params(deep=False).items() if n != "verbose"}
        return Settings(seed=seed_from(given.pop("random_state")), **given)

    def _adopt(self, model: Model) -> Self:
        self._model = model
        self.n_features_in_ = len(model.schema.names)
        self.scores_, self.prior_ = model.summary.scores, model.summary.prior
        self.likelihood_ = model.noise.likelihood.name
        if model.schema.form != "array":
            self.feature_names_in_ = np.array(model.schema.names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def _rows(self, cells: Cells, y: Any, y_std: Any = None, groups: Any = None) -> Rows:
        rows = checked_rows(cells, y, y_std, groups)
        if not rows.size:
            raise InputError("There are no rows to take in.")
        self.model_.link.check(rows.y)
        return rows


def load(path: str | os.PathLike[str], /, **parts: Any) -> SBNNRegressor:
    """Read a saved model. If its prior has code of your own, pass that by name: `draw=` for a
    simulator, and a kernel's class under the class's name."""
    model, settings = read_model(path, parts)
    return SBNNRegressor(**settings)._adopt(model)
