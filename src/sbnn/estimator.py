"""The scikit-learn front."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sbnn.errors import InputError, check_count
from sbnn.fitting.settings import Settings, seed_from
from sbnn.fitting.target import check_range
from sbnn.kernels.base import Expression
from sbnn.model.model import Model
from sbnn.predictive import Predictive
from sbnn.predictive.conformal import Conformal
from sbnn.predictive.joint import observation_covariance
from sbnn.priors import Simulator
from sbnn.progress import progress_bar
from sbnn.shapes import Cells, Draws, Vector
from sbnn.storage.model_file import read_model, write_model
from sbnn.tables.frames import finite_vector
from sbnn.tables.source import Source, memory_source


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
        return self._fit_source(memory_source(X, y, y_std, groups), X_query)

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """The mean, and on request the spread of a new observation, noise included."""
        if return_std and return_cov:
            raise InputError("Ask for return_std or return_cov, not both.")
        if return_cov:
            marginals, latent = self._fitted.joint(self._cells(X))
            return marginals.mean(), observation_covariance(marginals, latent)
        predictive = self.predict_dist(X)
        return (predictive.mean(), predictive.std()) if return_std else predictive.mean()

    def predict_dist(self, X: Any) -> Predictive:
        """The distribution of a new observation at each row."""
        return self._fitted.predictive(self._cells(X))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Float[np.ndarray, "rows 2"]:
        """Lower and upper ends. After `calibrate` they are split-conformal."""
        return self._fitted.interval(self.predict_dist(X), coverage)

    def predict_quantiles(self, X: Any, quantiles: ArrayLike) -> Float[np.ndarray, "rows levels"]:
        """One column for each level, such as [0.05, 0.5, 0.95]."""
        return self.predict_dist(X).ppf(np.reshape(quantiles, (-1, 1))).T

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = 0) -> Draws:
        """Joint draws of observations: a function each, plus noise."""
        rng = np.random.default_rng(seed_from(random_state))
        return self._fitted.observations(self._cells(X), check_count("n_samples", n_samples), rng)

    def sample_functions(self, n_samples: int = 1, random_state: Any = 0) -> Callable[[Any], Draws]:
        """Noise-free functions from the posterior, the same ones at every call."""
        model, rng = self._fitted, np.random.default_rng(seed_from(random_state))
        functions = model.functions(check_count("n_samples", n_samples), rng)
        return lambda X: functions(model.schema.cells(X))

    def novelty(self, X: Any) -> Vector:
        """From 0 to 1. About 1% of rows like the training rows score above 0.99."""
        return self._fitted.novelty.score(self._cells(X))

    def novelty_notes(self, X: Any) -> list[str]:
        """For each row that scores above 0.99, the reason in words; for the others, no text."""
        model = self._fitted
        table = model.schema.select(X)
        cells = model.schema.cells_of_typed(table)
        return model.novelty.notes(table, cells, model.novelty.score(cells))

    def calibrate(self, X: Any, y: Any) -> Self:
        """Make `predict_interval` split-conformal, on rows that the fit did not see."""
        cells, targets = self._labelled(X, y)
        conformal = Conformal.fit(self._fitted.predictive(cells), targets)
        return self._adopt(replace(self._fitted, conformal=conformal))

    def update(self, X: Any, y: Any) -> Self:
        """Take in more rows, without the earlier ones and without training again."""
        return self._adopt(self._fitted.updated(*self._labelled(X, y)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which `sbnn.load` reads. It holds data and no code."""
        settings = self.get_params(deep=False) | {"checkpoint": None}
        if not isinstance(self.random_state, int | np.integer):
            settings["random_state"] = None
        write_model(path, self._fitted, settings)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _fit_source(self, source: Source, X_query: Any = None) -> Self:
        given = self.get_params(deep=False)
        verbose, seed = given.pop("verbose"), seed_from(given.pop("random_state"))
        if self.checkpoint is not None and not isinstance(self.random_state, int | np.integer):
            raise InputError("A fit can only resume from a checkpoint if random_state is a number.")
        settings = Settings(**given, seed=seed)
        with progress_bar(verbose) as report:
            # Imported here, so that loading a model and predicting never start JAX.
            from sbnn.fitting.pipeline import fit_model

            return self._adopt(fit_model(source, X_query, settings, report))

    def _adopt(self, model: Model) -> Self:
        self._model = model
        self.n_features_in_ = len(model.schema.names)
        self.scores_, self.prior_ = model.summary.scores, model.summary.prior
        self.likelihood_ = model.posterior.calibration.name
        if model.schema.form != "array":
            self.feature_names_in_ = np.array(model.schema.names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    @property
    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    def _cells(self, X: Any) -> Cells:
        return self._fitted.schema.cells(X)

    def _labelled(self, X: Any, y: Any) -> tuple[Cells, Vector]:
        cells, link = self._cells(X), self._fitted.link
        targets = finite_vector(y, "y", len(cells))
        if not len(targets):
            raise InputError("There are no rows to take in.")
        check_range(targets, link.lower, link.upper)
        return cells, targets


def load(path: str | os.PathLike[str], /, **parts: Any) -> SBNNRegressor:
    """Read a saved model. If its prior has code of your own, pass that by name: `draw=` for a
    simulator, and a kernel's class under the class's name."""
    model, settings = read_model(path, parts)
    return SBNNRegressor(**settings)._adopt(model)
