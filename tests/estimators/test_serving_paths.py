"""The short cuts that make prediction quick give the long way's answers."""

import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from sbnn import InputError, SBNNClassifier, kernels
from sbnn.networks.base import Inputs
from sbnn.networks.last_layer import GaussianLastLayer
from sbnn.numerics.hats import Hats
from sbnn.processes.ensemble import Ensemble
from tests.helpers import plant, prior_alone

X, Y = plant(60)
SCRIPT = """
import copy, pickle, sys
import sbnn

models = [sbnn.load(sys.argv[1]) for _ in range(5)]
record = {"load": 900, "age": 3, "site": "North", "day": "2024-01-06"}
answer = models[0].predict(record)
assert not {"jax", "matplotlib", "sklearn", "scipy.stats"} & set(sys.modules)
from sklearn.base import clone, is_classifier, is_regressor

public = getattr(sbnn, type(models[0]).__name__)
assert type(models[0]) is public and (is_regressor(models[0]) or is_classifier(models[0]))
assert clone(models[1]).get_params()["max_steps"] == 0
assert "max_steps=0" in repr(models[2])
assert type(pickle.loads(pickle.dumps(models[3]))) is public
assert copy.deepcopy(models[4]).predict(record) == answer
assert type(sbnn.load(sys.argv[1])) is public
"""


@pytest.mark.parametrize("model", [prior_alone(), SBNNClassifier(max_steps=0)])
def test_a_loaded_model_predicts_without_heavy_imports_and_is_still_an_estimator(model, tmp_path):
    model.fit(X, Y > 5 if isinstance(model, SBNNClassifier) else Y).save(tmp_path / "m")
    subprocess.run([sys.executable, "-c", SCRIPT, tmp_path / "m"], check=True)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_plain_values_are_read_as_a_table_would_be(zone):
    table = X.assign(day=X["day"].dt.tz_localize(zone), on=X["age"] > 99)
    schema = prior_alone().fit(table, Y).joint_.schema
    values = {
        "load": [1, 2.5, None, np.nan, True, "1,234.5", np.float32(2)],
        "site": ["North", "north", None, "", "NA", "new", 3],
        "day": [
            "2024-01-06",
            "2024-01-06T10:30",
            None,
            pd.NaT,
            datetime(2024, 1, 6, tzinfo=UTC),
            datetime(2024, 1, 6),
        ],
        "on": [True, "False", 1, None],
    }
    for name, value in ((name, value) for name, own in values.items() for value in own):
        record = table.iloc[0].to_dict() | {name: value}
        for rows in (record, pd.DataFrame([record])):
            np.testing.assert_array_equal(
                schema.cells(rows), schema.cells_of_typed(schema.select(rows))
            )
    for value in (np.inf, 10**400):
        with pytest.raises(InputError, match="infinite"):
            schema.cells(record | {"load": value})


def test_wide_networks_keep_seven_digits_in_any_batch():
    rng, network = np.random.default_rng(0), GaussianLastLayer(3, 128)
    x, ones = rng.normal(size=(700, 10)), np.ones(10)
    inputs = Inputs(-3 * ones, 3 * ones, ones, np.arange(10), Hats.at_quantiles(x, 17), ones[:1])
    ensemble = Ensemble(network, inputs, network.initial(rng, inputs, 2), {})
    whole = ensemble.functions(x).mean
    assert whole == pytest.approx(
        network.functions(ensemble.weights, inputs, x, {}, np).mean, abs=1e-6
    )
    for rows in (slice(1), slice(5, 8), slice(300, 699)):
        assert ensemble.functions(x[rows]).mean == pytest.approx(whole[:, rows], abs=1e-7)


def test_a_kernels_settings_nest_as_in_scikit_learn():
    model = prior_alone(prior=kernels.RBF() + kernels.Linear())
    model.set_params(prior__right__nu=0.5, prior__right=kernels.Matern())
    assert model.get_params()["prior__right__nu"] == 0.5
    with pytest.raises(ValueError, match="'nu'"):
        model.set_params(prior__left__nu=1)
