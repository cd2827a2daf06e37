import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from sbnn import InputError, suggest
from sbnn.experiments.acquisition import log_expected_excess
from sbnn.experiments.suggestions import notes_on
from tests.helpers import plant, prior_alone, quick

GRID = np.array(list(itertools.product(np.linspace(0, 1, 7), repeat=2)))
TRIED = np.random.default_rng(0).uniform(0, 1, (12, 2))


@pytest.fixture(scope="module")
def plane():
    return quick().fit(TRIED, TRIED.sum(axis=1))


@pytest.mark.parametrize("mean", [2.0, -1.0, -20.0])
def test_expected_improvement_is_the_integral(mean):
    density = stats.norm(mean, 2).pdf
    expected = integrate.quad(lambda f: f * density(f), 0, 40, epsabs=0)[0]
    assert log_expected_excess(np.array(mean), np.array(4.0)) == pytest.approx(np.log(expected))


def test_minimising_is_maximising_the_negative(plane):
    mirrored = quick().fit(TRIED, -TRIED.sum(axis=1))
    lowest, highest = suggest(plane, GRID, goal="min"), suggest(mirrored, GRID, goal="max")
    assert GRID[lowest].tolist() == GRID[highest].tolist() == [[0, 0]]
    assert GRID[suggest(plane, GRID)].tolist() == [[1, 1]]


@pytest.mark.parametrize("goal", ["max", "min", "learn"])
def test_rounds_on_a_doubled_grid_never_repeat_a_setting(plane, goal):
    doubled, chosen = np.vstack([GRID, GRID]), np.zeros((0, 2))
    for _ in range(7):
        chosen = np.vstack(
            [chosen, doubled[suggest(plane, doubled, 7, goal, pending=chosen.round(3))]]
        )
    assert len(np.unique(chosen, axis=0)) == len(GRID)


@pytest.mark.parametrize(
    ("candidates", "pending", "left"),
    [(GRID[:4], None, "only 4"), (GRID, GRID[2:], "only 2"), (GRID[:0], None, "0 candidates")],
)
def test_too_few_candidates_says_how_many_are_left(plane, candidates, pending, left):
    with pytest.raises(InputError, match=left):
        suggest(plane, candidates, 5, pending=pending)


def test_learning_goes_to_doubt_and_not_to_noise_and_allows_for_pending_rows():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(-6, -4, 40), rng.uniform(-1, 1, 150), rng.uniform(4, 6, 40)]
    model = quick().fit(
        x[:, None], np.sin(2 * x) + np.where(abs(x) < 1, 0.4, 0.05) * rng.standard_normal(230)
    )
    line = np.linspace(-6, 6, 3000)[:, None]
    pair = line[suggest(model, line, 2, "learn"), 0]
    assert np.sort(pair) == pytest.approx([-2.5, 2.5], abs=1)
    assert line[suggest(model, line, 1, "learn", pending=[[-2.5], [-2.0], [-3.0]]), 0] > 1


def test_five_rows_with_text_are_enough():
    X, y = plant(5, seed=3)
    candidates = plant(300, seed=1)[0]
    picks = suggest(quick().fit(X[["load", "site"]], y), candidates, 4)
    assert len(set(picks)) == 4
    assert candidates["load"][picks].mean() > candidates["load"].mean()


def test_new_levels_are_different_settings():
    model = prior_alone().fit(*plant(40))
    row = plant(1)[0]
    assert sorted(suggest(model, pd.concat([row.assign(site=site) for site in "KLK"]), 2)) == [0, 1]


def test_a_loop_on_an_exact_grid_does_not_stall():
    def measure(x):
        return -np.sum((x - [0.25, 0.6]) ** 2, axis=1)

    tried = GRID[::8]
    for _ in range(8):
        tried = np.r_[tried, GRID[suggest(prior_alone().fit(tried, measure(tried)), GRID, 2)]]
    assert len(np.unique(tried, axis=0)) == len(tried)
    assert measure(tried).max() == measure(GRID).max()


def test_noisy_leaders_are_worth_repeating_and_are_marked():
    rng, x = np.random.default_rng(0), np.repeat([0, 1, 2, 8, 9, 10.0], 3)
    table = pd.DataFrame({"x": x})
    model = prior_alone().fit(table, 3 * (x > 5) + rng.standard_normal(len(x)))
    candidates = pd.DataFrame({"x": [0.5, 1.5, 8, 9, 10, 50]})
    assert candidates["x"][suggest(model, candidates[:5], 1)].item() >= 8
    notes = notes_on(model.with_rows_.only, candidates)
    assert ["repeat" in note for note in notes] == [False, False, True, True, True, False]
    assert "x" in notes[-1]


def test_the_least_count_is_not_sought_where_counts_are_large_and_unsure():
    x = TRIED[np.argsort(TRIED[:, 0])]
    model = prior_alone(likelihood="count").fit(x, [0] * 6 + [1, 3, 2, 5, 4, 9])
    assert GRID[suggest(model, GRID, 3, "min"), 0].max() < 0.5
