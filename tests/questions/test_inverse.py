"""The input behind a reading."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sbnn
from sbnn import InputError, SBNNRegressor
from sbnn.priors import Formula
from tests.helpers import prior_alone

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"dose": np.tile(np.linspace(0, 10, 20), 2), "heat": np.repeat([0.0, 5.0], 20)})
Y = (2 * ROWS["dose"] + ROWS["heat"] + RNG.normal(0, 0.3, 40)).rename("signal")


@pytest.fixture(scope="module")
def line():
    prior = Formula("a * dose + b * heat", a=(-5, 5), b=(-5, 5))
    return SBNNRegressor(prior=prior, random_state=0).fit(ROWS, Y)


def test_the_ends_are_where_the_reading_leaves_the_models_interval(line):
    others = pd.DataFrame({"heat": [0, 5]}, index=[7, 8])
    found = sbnn.invert(line, pd.Series(11.0, others.index), "Dose", others, coverage=0.8)
    assert found["note"].to_dict() == {7: "", 8: ""}
    assert line.predict(others.assign(dose=found["estimate"])) == pytest.approx([11, 11])
    for end, side in (("lower", 1), ("upper", 0)):
        reached = line.predict_interval(others.assign(dose=found[end]), 0.8)[:, side]
        assert reached == pytest.approx([11, 11], abs=1e-3)
    assert sbnn.invert(line, 11, "dose", {"heat": 5}, 0.8).iloc[0].equals(found.loc[8])


def test_it_says_when_a_reading_cannot_be_read_off():
    x = np.linspace(-6, 6, 80)[:, None]
    peak = prior_alone().fit(x, np.exp(-(x[:, 0] ** 2)) + RNG.normal(0, 0.01, 80))
    two, off, gap = sbnn.invert(peak, [0.5, 3, np.nan], 0).itertuples()
    assert two.note.startswith("two solutions: -0.8")
    assert [two.lower, two.upper] == pytest.approx([-0.85, 0.85], abs=0.05)
    assert off.note.startswith("off the curve: above")
    assert np.isnan([two.estimate, off.estimate, gap.estimate]).all()
    step = prior_alone().fit(x, np.tanh(x[:, 0]) + RNG.normal(0, 0.02, 80))
    (flat,) = sbnn.invert(step, [1.0], 0).itertuples()
    assert "plateau" in flat.note
    assert flat.upper > 6


def test_standards_over_many_decades_may_have_a_blank_and_a_reading_may_be_a_limit():
    x = pd.DataFrame({"c": np.r_[0, 0, np.geomspace(1e-11, 1e-4, 30)]})
    y = 100 / (1 + x["c"] / 1e-10) + np.random.default_rng(0).normal(0, 1, 32)
    model = SBNNRegressor(prior=Formula("top / (1 + c / k)", top=(50, 150), k=(1e-11, 1e-6)))
    found = sbnn.invert(model.fit(x, y), ["80", "50", ">120"], "c")
    assert (1e10 * found["estimate"][:2]).tolist() == pytest.approx([0.25, 1], rel=0.1)
    assert "is a limit" in found["note"][2]


def test_faulty_questions_are_named(line):
    for arguments, cause in {
        "also reads 'heat'": ([1], "dose"),
        "Missing column 'dos'": ([1], "dos", ROWS),
        "1 row or 2, not 40": ([1, 2], "dose", ROWS),
    }.items():
        with pytest.raises(InputError, match=arguments):
            sbnn.invert(line, *cause)


def test_the_command_gives_back_each_row_and_draws(line, sbnn_cli):
    line.save("m.sbnn")
    ROWS.assign(signal=Y).to_csv("standards.csv", index=False)
    Path("u.csv").write_text("well;heat;Signal\n007;0;10,5\n008;5;\n009;5;99,5\n010;5;>30\n")
    picture = "--plot", "p.png", "--standards", "standards.csv"
    sbnn_cli("invert", "m.sbnn", "u.csv", "--solve-for", "dose", "-o", "o.csv", *picture)
    found = pd.read_csv("o.csv", dtype={"well": str})
    assert found["well"].tolist() == ["007", "008", "009", "010"]
    assert found["dose_estimate"][0] == pytest.approx(5.25, abs=0.1)
    assert found["dose_note"][1:].str[:8].tolist() == ["there is", "off the ", "off the "]
    assert Path("p.png").stat().st_size > 10_000
