"""The estimator for a target of classes."""

import os
from typing import Any, Self

import numpy as np

from sbnn.distributions.classes import ClassProbabilities, PerClass, Sets
from sbnn.encoding.source import Facts, Source
from sbnn.encoding.targets import classes_of, target_frame
from sbnn.estimators.base import Estimator, within_n_jobs
from sbnn.kernels.base import Columns, Expression
from sbnn.model.joint import Fit
from sbnn.networks.own import Network
from sbnn.own.inputs import flattened
from sbnn.parsing.frames import as_frame
from sbnn.priors import Formula


class SBNNClassifier(Estimator):
    """The chance of each class, by stochastic Bayesian neural networks.

    It takes the tables that `SBNNRegressor` takes, and its settings mean the same. A `prior` is a
    kernel over the logits, and `increasing` is about the chance of the second of two classes.
    Far from the training rows the chances return to the base rates, and `novelty` says so.

    Attributes
    ----------
    classes_ : the labels, sorted.
    scores_ : out-of-fold `log_loss` and `accuracy`, and the `coverage` and `width` of the 90% sets.
    """

    _estimator_type = "classifier"

    def __init__(
        self,
        *,
        prior: Expression | Formula | None = None,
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
        self.prior = prior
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

    def fit(
        self, X: Any, y: Any, groups: Any = None, X_query: Any = None, *, sample_weight: Any = None
    ) -> Self:
        """Rows that share one of `groups` are held out together."""
        if not isinstance(X, Source):
            labels = as_frame(X).index if self.network is None else flattened(X)[0].index
            classes = classes_of(target_frame(y, labels))
            X = self._source(X, y, Facts(None, groups, sample_weight), classes)
        return self._fit(X, X_query)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> PerClass:
        """The probability of each class, with a column for each of `classes_`."""
        return self._chances(X).mean()

    def predict_proba_std(self, X: Any) -> PerClass:
        """The standard deviation of each class's probability. More rows would shrink it."""
        return self._chances(X).std()

    def predict_set(self, X: Any, coverage: float = 0.9) -> Sets:
        """A mask of the fewest classes that hold the true one with probability `coverage`. After
        `calibrate` the sets are split-conformal."""
        chances, conformal = self._chances(X), self.model_.conformal
        return conformal.sets(chances, coverage) if conformal else chances.sets(coverage)

    def update(self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """Take in more rows of the known classes, in a fraction of a fit's time."""
        return self._update(X, y, Facts(None, groups, sample_weight))

    @within_n_jobs
    def _chances(self, X: Any) -> ClassProbabilities:
        return self.model_.chances(self.model_.schema.cells(X))

    def _adopt(self, fit: Fit) -> Self:
        self.classes_ = np.array(fit.joint.models[0].summary.classes)
        return super()._adopt(fit)
