"""The estimators as scikit-learn's."""

from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags

from sbnn.estimators.classifier import Classifier
from sbnn.estimators.regressor import Regressor


class _TakesGaps(BaseEstimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class SBNNRegressor(MultiOutputMixin, RegressorMixin, Regressor, _TakesGaps):
    """Regression with error bars, by stochastic Bayesian neural networks.

    Takes arrays, and pandas or polars data frames with text, dates and gaps. Nothing needs
    scaling or encoding, and every answer is in the target's units.

    Parameters
    ----------
    recipe : "default" or "paper"
        Settings left at None take the recipe's values.
    prior : a kernel from `sbnn.kernels`, or a `priors.Simulator`
        What the function looks like where there is no data.
    likelihood : str
        "gaussian", "heteroscedastic", "student-t" or "mixture" for a real number; "count",
        "hurdle", "gamma" or "binary". "auto" chooses by held-out rows.
    target_range : a pair such as (0, None)
        Bounds on every quantile and draw. For several targets, this and `likelihood` may be dicts.
    exposure : a column of X
        The expected target is proportional to it.
    time : a column of X
        The model is for later rows: it is validated forwards, and its intervals allow for drift.
    increasing, decreasing : columns of X
        Along these the expected target never falls, or never rises.
    kl_weight : float
        The paper's λ, before it is divided by the batch size.
    batch_size, learning_rate, max_steps
        Of the networks' training. With `max_steps=0` the conditioned prior predicts alone.
    max_time : float
        Seconds after which training gives way to calibration.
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
    likelihood_ : the name of the likelihood that was chosen.
    history_ : the SELBO and its two terms through training, as a frame.

    For several targets, all but the last are dicts, and arrays have the targets on their second
    axis.
    """


class SBNNClassifier(ClassifierMixin, Classifier, _TakesGaps):
    """The chance of each class, by stochastic Bayesian neural networks.

    It takes the tables that `SBNNRegressor` takes, and its settings mean the same. A `prior` is a
    kernel over the logits, and `increasing` is about the chance of the second of two classes.
    Far from the training rows the chances return to the base rates, and `novelty` says so.

    Attributes
    ----------
    classes_ : the labels, sorted.
    scores_ : out-of-fold `log_loss` and `accuracy`, and the `coverage` and `width` of the 90% sets.
    """
