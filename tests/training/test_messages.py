"""What hosts send each other."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from sbnn import SBNNClassifier, SbnnError, kernels
from sbnn.errors import ReadingError
from sbnn.likelihoods import LIKELIHOODS
from sbnn.priors import Simulator
from sbnn.training import devices
from sbnn.training.messages import from_bytes, to_bytes
from tests.helpers import plant, quick

X, Y = plant(150)
X = X.assign(shop=pd.Categorical(np.arange(150) % 7), wait=pd.to_timedelta(X["age"], "min"))
X = X.assign(day=X["day"].dt.tz_localize("Europe/Paris"), site=X["site"].mask(X.index < 5))


class Own(kernels.RBF):
    pass


def simulator():
    def draw(rng):
        slope = rng.normal() / 500
        return lambda rows: slope * rows["load"]

    return Simulator(draw)


def over_the_wire(work):
    shared = [*LIKELIHOODS.values(), *devices._code.get()]
    return [from_bytes(to_bytes(work(), shared), shared)]


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (quick(), pd.DataFrame({"a": Y, "b": Y.round().clip(0)})),
        (
            quick(
                prior=Own(columns="load") + kernels.Periodic(pd.Timedelta(days=7), columns="day")
            ),
            Y,
        ),
        (quick(prior=simulator()), Y),
        (quick(time="day", increasing=["load"]), Y),
        (quick(recipe="paper"), Y),
        (SBNNClassifier(max_steps=100, random_state=0), Y // 5),
    ],
    ids=["targets", "kernels", "simulator", "time", "paper", "classes"],
)
def test_a_fit_is_the_same_when_its_steps_are_sent(monkeypatch, model, y):
    monkeypatch.setattr(model, "_distils", False)
    answer = getattr(model, "predict_proba", model.predict)
    model.fit(X, y)
    expected = answer(X)
    monkeypatch.setattr(devices, "gather", over_the_wire)
    model.fit(X, y)
    assert np.allclose(answer(X), expected, atol=1e-6)


def test_many_levels_of_a_large_table_are_sent(monkeypatch):
    monkeypatch.setattr("sbnn.fitting.sample.SAMPLE_ROWS", 1000)
    monkeypatch.setattr(devices, "gather", over_the_wire)
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(450, size=4000), rng.normal(size=450)
    table = pd.DataFrame({"shop": [f"s{code}" for code in codes], "x": rng.random(4000)})
    model = quick(max_steps=0).fit(table, effects[codes] + 0.1 * rng.normal(size=4000))
    assert np.std(model.predict(table) - effects[codes]) < 0.2


def test_an_error_keeps_its_choices():
    error = from_bytes(to_bytes(ReadingError("Odd.", dates=("dmy", "mdy")), []), [])
    assert (type(error), error.cause, error.choices) == (
        ReadingError,
        "Odd.",
        {"dates": ("dmy", "mdy")},
    )


@pytest.mark.parametrize("name", ["pathlib:Path", "sbnn.files:Path", "sbnn.files:discard"])
def test_nothing_but_our_own_data_is_made(name):
    text = json.dumps([1, [["dict", []], [name, [0]]]]).encode()
    np.savez(file := io.BytesIO(), nodes=np.frombuffer(text, np.uint8))
    with pytest.raises(SbnnError, match="only data"):
        from_bytes(file.getvalue(), [])
    with pytest.raises(SbnnError, match="only data"):
        to_bytes(print, [])
