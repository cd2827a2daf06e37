import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbnn import InputError, SbnnWarning, limits
from sbnn.encoding.learning import learn_schema
from sbnn.encoding.source import memory_source
from sbnn.kernels import RBF
from tests.helpers import plant, prior_alone, quick, rmse


@pytest.fixture(scope="module")
def model():
    return quick().fit(*plant(300))


def learned(X):
    source = memory_source(X, np.zeros(len(X)))
    return learn_schema(source.whole().x, source.spellings, source.form, warp=True)


def test_every_column_type_fits_and_is_left_untouched():
    rng, gap = np.random.default_rng(0), np.arange(80) % 9 == 0
    X = pd.DataFrame(
        {
            "text": pd.Series(rng.choice(["a", "b"], 80), dtype=object).mask(gap, None),
            "category": pd.Categorical(rng.choice([1, 2, 5], 80)),
            "Int64": pd.Series(rng.integers(9, size=80), dtype="Int64").mask(gap),
            "boolean": pd.Series(rng.random(80) < 0.5, dtype="boolean").mask(gap),
            "zoned": pd.Series(pd.date_range("2024-03-01", periods=80, tz="Europe/Paris")).mask(
                gap
            ),
            "dates": [datetime.date(2020, 1, 1 + day % 28) for day in range(80)],
            "duration": pd.to_timedelta(rng.random(80), "h"),
            "digits": [f"{value:.2f}" if value > 0.1 else "n/a" for value in rng.random(80)],
        }
    )
    before, y = X.copy(deep=True), 3.0 * (X["category"] == 2) + 0.1 * rng.standard_normal(80)
    fitted = prior_alone().fit(X, y)
    kinds = [column.kind for column in fitted.model_.schema.columns]
    assert kinds == [
        "category",
        "category",
        "number",
        "category",
        "date",
        "date",
        "number",
        "number",
    ]
    assert rmse(fitted.predict(X), y) < 0.15
    pd.testing.assert_frame_equal(X, before)


def test_polars_gives_the_same_as_pandas(model):
    X, y = plant(300)
    frame = pl.DataFrame(
        {
            name: column.tolist() if name == "site" else column.to_numpy()
            for name, column in X.items()
        }
    )
    assert quick().fit(frame, pl.Series(y.to_numpy())).predict(frame) == pytest.approx(
        model.predict(X)
    )
    gappy = frame.with_columns(
        pl.when(pl.col("age") > 50).then(pl.col("age")), pl.col("site").cast(pl.Categorical)
    )
    assert model.predict(gappy) == pytest.approx(
        model.predict(X.assign(age=X["age"].where(X["age"] > 50)))
    )


@pytest.mark.parametrize(
    "drift",
    [
        lambda X: X[X.columns[::-1]],
        lambda X: X.assign(extra="anything"),
        lambda X: X.rename(columns=str.upper),
        lambda X: X.assign(site=pd.Categorical(X["site"], ["South", "Côte", "North", "West"])),
        lambda X: X.assign(site=X["site"].str.upper() + " "),
        lambda X: X.assign(day=X["day"].dt.as_unit("ms")),
        lambda X: X.assign(day=X["day"].dt.strftime("%d %b %Y"), age=X["age"].astype(str)),
        pytest.param(
            lambda X: X.to_numpy(), marks=pytest.mark.filterwarnings("ignore:X does not have valid")
        ),
    ],
)
def test_the_schema_from_the_fit_rules(model, drift):
    X = plant(20, seed=1)[0]
    assert model.predict(drift(X)) == pytest.approx(model.predict(X))


def test_a_code_matches_however_it_is_stored():
    schema = learned(pd.DataFrame({"code": pd.Categorical([1, 2, 10]), "on": [True, False, True]}))
    for codes, on in (([1.0, 10.0], [1, 0]), (["1.0", "010"], ["TRUE", "no"])):
        assert schema.cells(pd.DataFrame({"code": codes, "on": on})).tolist() == [[0, 1], [1, 0]]


def test_times_without_a_zone_are_in_the_zone_of_the_fit():
    zoned = pd.DataFrame({"t": pd.date_range("2024-03-30", periods=4, tz="Europe/Paris")})
    schema = learned(zoned)
    for times in (zoned["t"].dt.tz_localize(None), zoned["t"].dt.tz_convert("Asia/Tokyo")):
        assert np.array_equal(schema.cells(times.to_frame()), schema.cells(zoned))


def test_a_missing_or_changed_column_is_named(model):
    X = plant(5)[0]
    for table, cause in [
        (X.drop(columns="age"), "Missing column 'age'"),
        (X.assign(load="high"), "'load'"),
        (X.assign(day=3), "'day'"),
    ]:
        with pytest.raises(InputError, match=cause):
            model.predict(table)


def test_unknown_cells_widen_where_the_column_matters_and_are_named(model):
    row = plant(300)[0].iloc[[0]]
    rows = pd.concat(
        [
            row,
            row.assign(age=np.nan),
            row.assign(load=np.nan),
            row.assign(site="K"),
            row.assign(age=900),
        ]
    )
    whole, no_age, no_load, new_site, _ = np.ptp(model.predict_interval(rows), axis=1)
    assert no_age < 1.2 * whole < 3 * whole < min(no_load, new_site)
    assert model.novelty_notes(rows)[2:] == [
        "load is missing; no training row lacks it",
        "site 'K' was never seen",
        "age is 900; the training rows span 2 to 365",
    ]


def test_gaps_seen_at_the_fit_get_intervals_that_cover():
    (X, y), (X_new, y_new) = plant(400), plant(1000, seed=1)
    fitted = quick().fit(X.assign(load=X["load"].mask(X.index % 8 == 0)), y)
    lower, upper = fitted.predict_interval(X_new.assign(load=np.nan)).T
    assert np.mean((lower <= y_new) & (y_new <= upper)) > 0.8
    assert np.ptp(fitted.predict_interval(X_new), axis=1).mean() < 1.5


def test_about_one_ordinary_row_in_a_hundred_is_flagged(model):
    novelty = model.novelty(plant(5000, seed=1)[0])
    assert 0.001 < np.mean(novelty > 0.99) < 0.03
    assert np.mean(novelty > 0.5) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (lambda y: np.arange(60), "row number"),
        (lambda y: [f"id-{k}" for k in range(60)], "identifier"),
        (lambda y: 2 * y, "copy"),
    ],
)
def test_identifiers_and_leaks_are_named(column, cause):
    X, y = plant(60)
    with pytest.warns(SbnnWarning, match=f"'suspect'.*{cause}"):
        prior_alone().fit(X.assign(suspect=column(y)), y)


def test_numbers_never_silently_become_categories():
    with pytest.raises(InputError, match="row 40 has 'oops'"):
        learned(pd.DataFrame({"x": [*map(str, range(40)), "oops"]}))
    with pytest.warns(SbnnWarning, match="'4\\+'"):
        learned(pd.DataFrame({"rooms": ["1", "2", "3", "4+"] * 5}))


def test_limits_are_refused():
    with pytest.raises(InputError, match="columns; the limit"):
        prior_alone().fit(np.zeros((3, limits.COLUMNS + 1)), np.arange(3))
    with pytest.raises(InputError, match=r"'key' has over .* levels"):
        keys = pd.DataFrame({"key": [f"k{k // 2}" for k in range(2 * limits.STATED_LEVELS + 2)]})
        prior_alone(prior=RBF()).fit(keys, np.arange(len(keys)))


CELLS = (
    st.floats(-1e100, 1e100) | st.just(np.nan),
    st.sampled_from(["a", "b c", "=1+1", "<b>", "é", None]),
    st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2100, 1, 1)) | st.none(),
)


@pytest.mark.filterwarnings("ignore::sbnn.SbnnWarning")
@given(st.lists(st.tuples(st.integers(-5, 5), *CELLS), min_size=1, max_size=15))
def test_any_table_encodes_finitely_and_row_by_row(rows):
    X = pd.DataFrame(rows, columns=["whole", "real", "text", "time"])
    schema = learned(X)
    cells = schema.cells(X)
    assert np.isfinite(schema.features(cells)).all()
    assert np.array_equal(schema.cells(X.iloc[-1:, ::-1]), cells[-1:], equal_nan=True)
    assert schema.cells(schema.frame(cells)) == pytest.approx(cells, nan_ok=True)
