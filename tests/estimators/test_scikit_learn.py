import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sbnn import DivergenceError, InputError, SBNNClassifier, SBNNRegressor, kernels
from tests.helpers import prior_alone, quick, wave


def weights_as_rows(estimator):
    reason = "A fit is stochastic, so a weight equals repeating the row only within its noise."
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sbnn.SbnnWarning")
@parametrize_with_checks(
    [SBNNRegressor(max_steps=50), SBNNClassifier(max_steps=50)],
    expected_failed_checks=weights_as_rows,
)
def test_estimator_checks_with_networks(estimator, check):
    """Slow, since each width of table and kind of target compiles a program."""
    check(estimator)


# These fit many tables of ten columns, and run above with the slow tests.
LONG = "regressors_train", "data_not_an_array", "weights_not_overwritten", "positive_only_tag"


@pytest.mark.filterwarnings("ignore::sbnn.SbnnWarning")
@parametrize_with_checks(
    [SBNNRegressor(max_steps=0), SBNNClassifier(max_steps=0)],
    expected_failed_checks=weights_as_rows,
)
def test_estimator_checks(estimator, check, request):
    if any(name in request.node.name for name in LONG):
        pytest.skip("among the slow tests")
    check(estimator)


@pytest.mark.slow
def test_pipeline_and_parallel_cross_validation():
    pipeline = make_pipeline(StandardScaler(), quick())
    assert cross_val_score(pipeline, *wave(), cv=2, n_jobs=2).min() > 0.95


def test_weights_are_routed_to_a_search():
    (x, y), weights = wave(60), np.r_[np.zeros(10), np.ones(50)]
    y[:10] += 3
    with config_context(enable_metadata_routing=True):
        model = prior_alone().set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=True)
        scores = cross_val_score(model, x, y, cv=2, params={"sample_weight": weights})
    assert scores.min() > 0.8


def test_grid_search_reaches_the_prior():
    search = GridSearchCV(
        prior_alone(prior=kernels.RBF()), {"prior__lengthscale": [1.0, 1e6]}, cv=2
    )
    assert search.fit(*wave()).best_params_ == {"prior__lengthscale": 1.0}


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_clone_predicts_the_same(recipe):
    x, y = wave()
    model = quick(recipe=recipe).fit(x, y)
    assert np.array_equal(
        clone(model).fit(x, y).predict(x, return_std=True), model.predict(x, return_std=True)
    )
    assert clone(SBNNRegressor.from_paper(kl_weight=0.1)).get_params()["recipe"] == "paper"


def test_target_shapes():
    x, y = wave(60)
    expected = prior_alone().fit(x, y).predict(x)
    with pytest.warns(UserWarning, match="column-vector"):
        assert np.array_equal(prior_alone().fit(x, y[:, None]).predict(x), expected)
    assert MultiOutputRegressor(prior_alone()).fit(x, np.c_[y, -y]).predict(x)[
        :, 0
    ] == pytest.approx(expected)


@pytest.mark.parametrize(
    "settings",
    [
        {"recipe": "fast"},
        {"likelihood": "cauchy"},
        {"prior": "RBF()"},
        {"kl_weight": -1},
        {"batch_size": 0},
        {"learning_rate": 0},
        {"max_steps": 1.5},
        {"max_time": float("nan")},
        {"target_range": (1, 0)},
        {"target_range": 3},
        {"random_state": -1},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        quick(**settings).fit(*wave(20))


def test_bad_data_is_named():
    x, y = wave(20)
    for X, target, cause in [
        (np.r_[x[1:], [[np.inf]]], y, "'x0' has an infinite value in row 19"),
        (x, np.r_[y[1:], np.inf], "infinite"),
        (x, np.r_[y[1:], np.nan], "gaps"),
        (x, y[1:], "20 rows"),
        (x[:0], y[:0], "no rows"),
    ]:
        with pytest.raises(InputError, match=cause):
            quick().fit(X, target)
    with pytest.raises(NotFittedError):
        quick().predict_interval(x)


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_divergence_is_a_named_error(recipe):
    with pytest.raises(DivergenceError, match="learning_rate"):
        quick(recipe=recipe, learning_rate=1e6).fit(*wave())
