import numpy as np
import pandas as pd
import pytest
from scipy import special

import sbnn
from sbnn import InputError, SBNNClassifier, plots

NAMES = np.array(["crack", "none", "pore"])
pytestmark = pytest.mark.filterwarnings("ignore:A new fit:sbnn.SbnnWarning")


def welds(rows, seed=0):
    """Inputs, labels of which one is rare, and the true chances."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 2))
    logits = np.c_[2 * X[:, 0] - 4, np.ones(rows), 2.5 * np.sin(2 * X[:, 1])]
    return (
        X,
        NAMES[np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)],
        special.softmax(logits, 1),
    )


X_NEW, Y_NEW, TRUTH = welds(3000, seed=99)
IS_TRUE = Y_NEW[:, None] == NAMES


def divergence(model):
    return np.mean(special.rel_entr(TRUTH, model.predict_proba(X_NEW)).sum(axis=1))


@pytest.fixture(scope="module")
def model():
    return SBNNClassifier(max_steps=100, random_state=0).fit(*welds(600)[:2])


def test_chances_are_near_the_truth_and_the_scores_say_so(model):
    assert model.classes_.tolist() == NAMES.tolist()
    assert divergence(model) < 0.04
    assert model.scores_.log_loss == pytest.approx(-np.log(TRUTH[IS_TRUE]).mean(), abs=0.08)
    assert model.scores_.accuracy == pytest.approx(model.score(X_NEW, Y_NEW), abs=0.05)
    assert (
        np.mean(abs(model.predict_proba(X_NEW) - TRUTH) < 2 * model.predict_proba_std(X_NEW)) > 0.8
    )


def test_far_away_it_reverts_to_the_base_rates_and_says_so(model):
    far, rates = [[12, 0], [-40, 40]], np.mean(welds(600)[1][:, None] == NAMES, axis=0)
    assert model.predict_proba(far) == pytest.approx(np.tile(rates, (2, 1)), abs=0.02)
    assert model.predict_proba_std(far).min() > model.predict_proba_std(X_NEW).mean()
    assert model.novelty_notes(far)[0].startswith("x0 is 12")


def test_sets_cover_and_conformal_ones_cover_exactly_on_average(model, tmp_path):
    model.save(tmp_path / "m")
    assert model.predict_set(X_NEW, 0.95)[IS_TRUE].mean() > 0.94
    copy = sbnn.load(tmp_path / "m")
    assert np.array_equal(copy.predict_proba(X_NEW), model.predict_proba(X_NEW))
    sets = (copy.calibrate(*welds(199, seed)[:2]).predict_set(X_NEW, 0.95) for seed in range(1, 13))
    assert np.mean([own[IS_TRUE].mean() for own in sets]) == pytest.approx(0.95, abs=0.012)


@pytest.mark.parametrize("kept_rows", [1000, 0])
def test_an_update_improves_the_chances(kept_rows, monkeypatch):
    monkeypatch.setattr("sbnn.limits.KEPT_ROWS", kept_rows)
    X, y, _ = welds(600)
    model = SBNNClassifier(max_steps=0, random_state=0).fit(X[:200], y[:200])
    before = divergence(model)
    assert divergence(model.update(X[200:], y[200:])) < 0.8 * before
    with pytest.raises(InputError, match="only a new fit can add one, but 'y' has 'slag' in row 0"):
        model.update(X[:1], ["slag"])


def test_a_class_of_one_row_fits_and_labels_keep_their_type():
    X, y, _ = welds(60)
    codes = np.r_[7, np.where(y == "none", 10, 30)[1:]]
    model = SBNNClassifier(max_steps=0, random_state=0).fit(X, codes)
    assert model.classes_.tolist() == [7, 10, 30]
    assert 0 < model.predict_proba(X_NEW)[:, 0].mean() < 0.06
    assert SBNNClassifier(max_steps=0).fit(X, y == "none").predict(X).dtype == bool


def test_a_table_of_frequencies_gives_its_shares():
    table = pd.DataFrame({"deck": list("AABBCCDD"), "saved": ["no", "yes"] * 4})
    model = SBNNClassifier(frequency_weights=True, max_steps=0, random_state=0)
    model.fit(table[["deck"]], table["saved"], sample_weight=[90, 10, 50, 50, 60, 240, 0, 40])
    assert model.predict_proba(table[["deck"]][::2])[:, 1] == pytest.approx(
        [0.1, 0.5, 0.8, 0.97], abs=0.05
    )


def test_the_effect_plot_has_each_classs_chance(model):
    lines = plots.plot_effect(model, 1).lines[:3]
    assert [line.get_label() for line in lines] == NAMES.tolist()
    assert sum(line.get_ydata() for line in lines) == pytest.approx(1)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["a"] * 202, "'kind' has one class, 'a'"),
        (["a", "b"] * 100 + ["a", None], "'kind' has no value in row 201"),
        (list(range(101)) * 2, "over 100 classes"),
        ([0.5, 1.0] * 101, "Unknown label type"),
    ],
)
def test_bad_labels_are_named(labels, cause):
    with pytest.raises(InputError, match=cause):
        SBNNClassifier().fit(welds(202)[0], pd.Series(labels, name="kind"))
