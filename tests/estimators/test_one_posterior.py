import copy
import pickle

import numpy as np
import pytest
from scipy.stats import sem

from sbnn import InputError, SBNNRegressor
from tests.helpers import prior_alone, quick, wave

AT = np.array([[-1.0], [0.5], [3.3], [3.6], [4.2]])


def fit(kind):
    x, y = wave(120)
    y = y + np.sign(x[:, 0])
    if kind == "paper":
        return SBNNRegressor.from_paper(max_steps=300, learning_rate=0.01, random_state=0).fit(x, y)
    if kind == "updated":
        return quick().fit(x, y).update([[3.5], [3.9]], [1.5, 1.9])
    if kind == "bounded":
        return quick(target_range=(0, None)).fit(x, y.clip(0))
    return quick().fit(x, np.exp(y) if kind == "logarithmic" else y)


@pytest.fixture(scope="module", params=["default", "paper", "updated", "bounded", "logarithmic"])
def model(request):
    return fit(request.param)


def test_all_routes_give_the_same_moments(model):
    predictive, (mean, covariance) = model.predict_dist(AT), model.predict(AT, return_cov=True)
    std, model_std = predictive.std(), predictive.model_std()
    assert np.array(model.predict(AT, return_std=True)) == pytest.approx(
        np.array([mean, np.sqrt(covariance.diagonal())])
    )
    functions, observations = model.sample_functions(60_000, 0)(AT), model.sample_y(AT, 6000)
    assert (functions.mean(axis=1) - mean) / std == pytest.approx(0, abs=0.05)
    assert (functions.std(axis=1) - model_std) / std == pytest.approx(0, abs=0.1)
    usable = np.ix_(*[predictive.cdf(0) < 0.9] * 2) if model.target_range else slice(None)
    # Under a long tail a sample's covariance is itself far from sure.
    scaled = (observations - mean[:, None]) / std[:, None]
    products = scaled[:, None] * scaled
    misses = abs(products.mean(axis=-1) - covariance / np.outer(std, std))
    assert (misses - 4 * sem(products, axis=-1))[usable].max() < 0.1
    assert np.linalg.eigvalsh(covariance).min() > 0


def test_quantiles_and_intervals_agree(model):
    quantiles = model.predict_quantiles(AT, [0.05, 0.5, 0.95])
    assert quantiles[:, ::2] == pytest.approx(model.predict_interval(AT))
    assert np.mean(model.sample_y(AT, 4000) <= quantiles[:, 2:], axis=1).min() > 0.93


def test_a_rows_answer_does_not_depend_on_its_batch(model):
    functions = model.sample_functions(3, 0)
    crowd = np.vstack([[[1e30]], AT[::-1], np.zeros((5000, 1))])
    for answer in (model.predict, model.predict_interval, model.novelty, functions):
        singly = np.concatenate([answer(row[None]) for row in AT])
        assert answer(AT) == pytest.approx(singly, abs=1e-7)
        assert answer(crowd)[5:0:-1] == pytest.approx(singly, abs=1e-7)


def test_copies_made_after_predicting_give_the_same(model):
    expected = model.predict_interval(AT)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(twin.predict_interval(AT), expected)


def test_no_rows_give_no_answers(model):
    assert model.predict_interval(AT[:0]).shape == (0, 2)


def test_global_state_is_untouched():
    import jax

    before = np.random.get_state()[1].copy()  # noqa: NPY002
    quick(random_state=None).fit(*wave()).sample_y(AT, random_state=None)
    assert np.array_equal(np.random.get_state()[1], before)  # noqa: NPY002
    assert not jax.config.jax_enable_x64


def test_a_vast_covariance_is_refused_with_its_size():
    with pytest.raises(InputError, match=r"8,000\.0 GB"):
        fit("default").predict(np.zeros((1_000_000, 1)), return_cov=True)


def test_draws_repeat_but_are_never_shared_between_models_or_rows():
    first, second = (prior_alone().fit(*wave(seed=seed)) for seed in (0, 1))
    routes = {
        "sample": lambda model, at: model.predict_dist(at).sample(2000)[0],
        "sample_y": lambda model, at: model.sample_y(at, 2000)[0],
        "sample_functions": lambda model, at: model.sample_functions(2000, 0)(at)[0],
    }
    for name, draw in routes.items():
        ours = draw(first, AT[:1])
        assert np.array_equal(ours, draw(first, AT[:1]))
        assert abs(np.corrcoef(ours, draw(second, AT[:1]))[0, 1]) < 0.08, name
        assert abs(np.corrcoef(ours, draw(first, AT[1:2]))[0, 1]) < 0.15, name
