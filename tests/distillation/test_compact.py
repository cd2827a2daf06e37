"""The compact model beside the posterior that taught it, and its parts beside closed forms."""

import numpy as np
import pytest

from sbnn import SBNNClassifier
from sbnn.distillation import regression, teaching
from sbnn.predictor.network import smooth_abs
from tests.helpers import plant, prior_alone, quick, rmse

X, Y = plant(150)
X.loc[::10, "load"] = np.nan
NEW = plant(200, seed=1)[0]
PLACES = {
    "near": NEW,
    "at the edge": NEW.assign(load=5000 + NEW["load"] / 4),
    "far": NEW.assign(load=NEW["load"] * 20, age=NEW["age"] * 20),
    "gaps": NEW.assign(load=np.nan),
    "first gaps": NEW.assign(age=np.nan),
    "a new level": NEW.assign(site="Moon"),
}


@pytest.fixture(scope="module")
def model():
    return quick().fit(X, Y + np.sin(X["age"] / 40))


@pytest.mark.parametrize("place", PLACES)
def test_it_agrees_with_its_teacher_and_is_no_surer(model, place):
    cells = model.joint_.schema.cells(PLACES[place])
    student, teacher = (each.only.predictive(cells) for each in (model.joint_, model.with_rows_))
    assert np.mean(((student.mean() - teacher.mean()) / teacher.std()) ** 2) < 0.05
    widths = np.diff(student.interval()) / np.diff(teacher.interval())
    assert 0.95 < np.median(widths) < 1.3
    assert np.quantile(widths, 0.02) > 0.8


@pytest.mark.slow
def test_with_fewer_points_than_features_it_is_as_accurate_as_its_teacher(monkeypatch):
    # Each stage then adds 50 points, so all five have fewer than the 300 features.
    monkeypatch.setattr(teaching, "_STAGE_CELLS", 15_000)
    ratios = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-2, 2, (800, 300))
        y = np.sin(x[:, 0]) + x[:, 1] + 0.1 * rng.standard_normal(800)
        model = quick().fit(x[:400], y[:400])
        teacher = model.with_rows_.only.mean(model.joint_.schema.cells(x[400:]))
        ratios.append(rmse(model.predict(x[400:]), y[400:]) / rmse(teacher, y[400:]))
    assert np.mean(ratios) < 1.1


def test_the_covariance_is_its_teachers_and_its_draws_have_it(model):
    cells = model.joint_.schema.cells(NEW[:30].assign(site=["Moon", "North", "South"] * 10))
    posterior, exact = model.model_.posterior, model.with_rows_.only.posterior
    (covariance,), (wanted,) = (each.covariances(cells, cells) for each in (posterior, exact))
    scale = np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    assert covariance.diagonal() == pytest.approx(posterior.marginals(cells).variance[:, 0])
    assert covariance.sum() == pytest.approx(wanted.sum(), rel=0.25)
    drawn = np.cov(posterior.sample(np.random.default_rng(0), 20_000)(cells)[:, 0])
    assert rmse(drawn / scale, covariance / scale) < 0.08
    assert drawn.diagonal() == pytest.approx(covariance.diagonal(), rel=0.04)


def test_a_classifier_has_a_covariance_and_draws_of_each_logit():
    model = SBNNClassifier(max_steps=0, random_state=0).fit(X, np.digitize(Y, [4, 8]))
    cells, posterior = model.joint_.schema.cells(NEW[:10]), model.model_.posterior
    variance = posterior.marginals(cells).variance
    assert variance.shape == (10, 3)
    assert pytest.approx(variance) == posterior.covariances(cells, cells).diagonal(0, 1, 2).T
    draws = posterior.sample(np.random.default_rng(0), 10_000)(cells)
    assert draws.var(axis=2) == pytest.approx(variance, rel=0.06)


def test_features_of_all_columns_at_once_are_each_columns_own():
    table = X.assign(tail=np.exp(Y), fixed=1.0, site=X["site"].mask(X.index % 7 == 0))
    schema = prior_alone().fit(table, Y + np.sin(X.index)).joint_.schema
    cells = schema.cells(table.assign(site=table["site"].replace("North", "Moon")))
    each = [column.features(cell) for column, cell in zip(schema.columns, cells.T, strict=True)]
    assert schema.features(cells) == pytest.approx(np.hstack(each), abs=1e-12)


def test_backpropagation_gives_the_gradient_of_the_loss():
    rng = np.random.default_rng(0)
    layers = [rng.normal(size=shape) / 2 for shape in [(4, 5), (6, 4), (5, 3)]]
    inputs, targets, weights = rng.normal(size=(9, 3)), rng.normal(size=(9, 3)), rng.random((9, 3))

    def loss():
        hidden = inputs
        for layer in layers[:-1]:
            z = hidden @ layer[:-1] + layer[-1]
            hidden = z + smooth_abs(z)
        misses = hidden @ layers[-1][:-1] + layers[-1][-1] - targets
        too_narrow = (misses < 0) & [False, True, False]
        return np.sum(weights * np.where(too_narrow, 3, 1) * misses**2) / 2

    gradients = regression._gradients(layers, inputs, targets, weights)
    for layer, gradient in zip(layers, gradients, strict=True):
        before, direction = loss(), rng.normal(size=layer.shape)
        layer += 1e-7 * direction
        assert (loss() - before) / 1e-7 == pytest.approx(np.sum(gradient * direction), rel=1e-4)
