"""Inputs, rules and the first design, which need no model."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.stats import qmc

from sbnn import Campaign, InputError

ABC = {name: [0, 100] for name in "abc"}


def campaign(inputs=ABC, rules=(), goals=None, limits=()):
    return Campaign(inputs, goals or {"y": "max"}, rules, limits)


@pytest.mark.parametrize(
    ("rule", "weights", "bound"),
    [
        ("Fly_Ash <= 0.6 * cement", [-0.6, 1, 0], 0),
        ("2 * (cement - `fly ash`) / 4 ≥ 1e1 − pH (1:5)", [-0.5, 0.5, -1], -10),
        ("-cement + 010 = .5*FLY  ASH", [-1, -0.5, 0], -10),
    ],
)
def test_a_rule_is_read_as_people_write_it(rule, weights, bound):
    inputs = {"cement": [0, 90], "fly ash": [0, 90], "pH (1:5)": [0, 14]}
    (read,) = campaign(inputs, rule).space.rules
    assert [*read.weights, read.bound] == pytest.approx([*weights, bound])


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        (["a + d <= 5"], "unknown name 'd'"),
        (["a * b <= 5"], r"'a \* b <= 5' is not linear"),
        (["a / b <= 2"], "For a ratio"),
        (["a ** 2 <= 5"], "not linear"),
        (["a ^ 2 <= 5"], "not linear"),
        (["a / 0 <= 5"], "divides by zero"),
        (["a - a <= 5"], "no input"),
        (["a + b"], "needs <="),
        (["a <= 0,6 * b"], "it has ','"),
        (["a) * (2 <= 5"], "cannot be read"),
        (["2 a <= 5"], "cannot be read"),
        (["a ! 5"], "it has '!'"),
        (["kind == 'z'"], "unknown level 'z'"),
        (
            ["kind != x", "c < 5", "kind == x or a > 100"],
            "'kind != x', 'kind == x or a > 100' cannot",
        ),
        (["open('ran', 'w') <= 1"], "cannot be read|unknown name"),
        (["(" * 900 + "a" + ")" * 900 + " <= 1"], "cannot be read"),
        (["kind <= 1"], "'kind', which has levels"),
        (["a + b >= 250"], r"rule 'a \+ b >= 250' cannot be met"),
        (
            ["c <= 9", "a + b == 100", "a + b <= 90"],
            r"rules 'a \+ b == 100', 'a \+ b <= 90' cannot",
        ),
        (["2 * minutes == 15"], "ranges and steps"),
    ],
)
def test_a_faulty_rule_is_named(rules, cause):
    more = {"kind": ["x", "y"], "minutes": {"low": 5, "high": 60, "step": 5}}
    with pytest.raises(InputError, match=cause):
        campaign(ABC | more, rules)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"inputs": {"a": [9, 1]}}, "'a' has a low of 9, above its high of 1"),
        ({"inputs": {"a": {"low": 0, "high": 1, "log": True}}}, "above zero"),
        ({"inputs": {"a": {"low": 0, "high": 1, "step": 2}}}, "step of 2"),
        ({"inputs": {"a": {"low": 0, "hihg": 1}}}, "hihg"),
        ({"inputs": {"a": [1, 2, 3]}}, "or of levels"),
        ({"inputs": {"a": ["x", "x"]}}, "twice"),
        ({"inputs": {"note": [0, 1]}}, "Rename 'note'"),
        ({"inputs": {f"x{at}": [0, 1] for at in range(101)}}, "limit is 100"),
        ({"goals": {"y": "best"}}, "'y' takes"),
        ({"goals": {"a": "max"}}, "'a' is an input"),
        ({"limits": ["z >= 3", "z <= 2"]}, "no room"),
        ({"limits": ["z == 3"]}, "make it a goal"),
        ({"limits": ["z + y <= 3"]}, "formula"),
        ({"limits": ["z <= y"]}, "a column with a number"),
    ],
)
def test_a_faulty_description_is_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        campaign(**settings)


def test_a_first_design_is_far_more_even_than_chance():
    inputs = {"a": [0, 1], "b": {"low": 1e-6, "high": 1e-2, "log": True}, "c": [-5, 5]}
    inputs |= {"kind": {"levels": ["x", "y", "z"]}, "stir": {"low": 0, "high": 1, "step": 1}}
    plan = campaign(inputs)
    first = plan.suggest(None, 12)
    both = pd.concat([first, plan.suggest(first, 12)])
    assert both["round"].tolist() == [1] * 12 + [2] * 12
    assert both["kind"].value_counts().between(7, 9).all()
    assert both["stir"].value_counts().between(11, 13).all()
    cube = np.c_[both["a"], np.log10(both["b"]) / 4 + 1.5, both["c"] / 10 + 0.5]
    by_chance = map(qmc.discrepancy, np.random.default_rng(0).random((100, 24, 3)))
    assert qmc.discrepancy(cube) < np.quantile(list(by_chance), 0.05)
    assert first.equals(plan.suggest(None, 12))


def test_a_mixture_is_sampled_evenly_and_a_trace_on_its_log_scale():
    x = campaign(ABC, "a + b + c == 100").space.sample(np.random.default_rng(0), 3000)
    assert all(stats.kstest(own / 100, stats.beta(1, 2).cdf).statistic < 0.04 for own in x.T)
    trace = ABC | {"c": {"low": 1e-4, "high": 1, "log": True}}
    x = campaign(trace, "a + b + c == 100").space.sample(np.random.default_rng(0), 3000)
    assert stats.kstest(-np.log10(x[:, 2]) / 4, "uniform").statistic < 0.04


@pytest.mark.parametrize("seed", range(12))
def test_every_suggestion_meets_the_rules_on_its_steps(seed):
    rng = np.random.default_rng(seed)
    steps, ratio = rng.choice([0, 0.1, 1, 2.5, 5], 4), round(rng.uniform(0.3, 2), 2)
    inputs = {
        n: {"low": 0, "high": 70, "step": step} for n, step in zip("abcd", steps, strict=True)
    }
    total = ["a + b + c + d == 100"] if seed % 2 else ["100 <= a + b + c + d <= 100"]
    runs = campaign(inputs, [*total, f"a <= {ratio} * b", "c > d"]).suggest(n=3)
    x = runs[list("abcd")].to_numpy(float)
    assert x.sum(axis=1) == pytest.approx(100, abs=1e-9)
    assert np.all((x[:, 0] <= ratio * x[:, 1] + 1e-9) & (x[:, 2] > x[:, 3]))
    assert 0 <= x.min() <= x.max() <= 70
    counts = x[:, steps > 0] / steps[steps > 0]
    assert counts == pytest.approx(np.rint(counts), abs=1e-9)


def test_steps_that_seldom_add_up_are_still_met():
    inputs = {n: {"low": 0, "high": 99, "step": s} for n, s in {"a": 7, "b": 11, "c": 13}.items()}
    every = {
        (a, b, c) for a in range(0, 99, 7) for b in range(0, 100, 11) for c in range(0, 99, 13)
    }
    every = {own for own in every if sum(own) == 100}
    plan = campaign(inputs, "a + b + c == 100")
    assert set(plan.suggest(n=len(every))[list("abc")].itertuples(index=False)) == every
    with pytest.raises(InputError, match=f"only {len(every)} settings"):
        plan.suggest(n=len(every) + 1)
