"""Files that are easy to misread."""

import bz2
import gzip
import os
import subprocess
import sys
import threading
from datetime import date, time, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sbnn
from sbnn import InputError, SbnnWarning, limits
from sbnn.reading.table import FileOptions, open_table
from tests.helpers import plant, prior_alone
from tests.reading.test_reading import CLEAN, EXPECTED, read

QUICK = "--max-steps", 0, "-o", "m.sbnn"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def column(cells, separator=",", **options):
    Path("t.csv").write_text(
        "".join(f"{x}{separator}{y}\n" for x, y in [("x", "y"), *((own, 1) for own in cells)])
    )
    return [row[0] for row in read(Path("t.csv"), **options)]


def workbook(*rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save("t.xlsx")
    return Path("t.xlsx")


def predicted(sbnn_cli, path, *flags):
    sbnn_cli("predict", "m.sbnn", path, "-o", "out.csv", *flags)
    return pd.read_csv("out.csv").filter(like="_mean").iloc[:, 0].to_numpy()


@pytest.mark.parametrize("separator", [";", "\t", ","])
@pytest.mark.parametrize("before", [1, 250_000], ids=["at once", "late"])
def test_points_that_may_mark_thousands_are_asked_about(separator, before):
    cells = ["500"] * before + ["900", "1.000", "2.900"]
    if separator == "," and before > 1:
        assert column([*cells, "2.5"], separator)[-3:] == [1, 2.9, 2.5]
        return
    with pytest.raises(InputError, match="--decimal"):
        column(cells, separator)
    assert column(cells, separator, decimal=",")[-2:] == [1000, 2900]


def test_plain_decimals_need_no_flag():
    assert column(["0", "1.250", "2.900"], "\t") == [0, 1.25, 2.9]
    assert column(["2", "1.234"]) == [2, 1.234]
    assert column(["1.250", "0.500"], ";") == [1.25, 0.5]


def test_a_settled_mark_is_kept_with_the_model(sbnn_cli):
    Path("t.csv").write_text(
        "x;y\n" + "".join(f"{x:,};{x / 100:.0f}\n" for x in range(500, 3000, 100))
    )
    sbnn_cli("fit", "t.csv", "-t", "y", "--decimal", ".", *QUICK)
    Path("new.csv").write_text("x;z\n1,250;a\n")
    assert predicted(sbnn_cli, "new.csv") == pytest.approx([12.5], abs=0.5)
    Path("new.csv").write_text("x;z\n1.250;a\n")
    assert "--decimal" in sbnn_cli("predict", "m.sbnn", "new.csv", fails=True).err


@pytest.mark.parametrize(
    ("cells", "minutes"),
    [
        (["50:00", "59:10", "1:00:00", "1:09:10"], [50, 59 + 1 / 6, 60, 69 + 1 / 6]),
        (["08:30", "08:30:30"], [510, 510.5]),
        (["1:30", "36:00"], [90, 2160]),
        (["1:30.0", "2:15.0"], [1.5, 2.25]),
        (["1 days 02:00:00", "0 days 00:00:30"], [1560, 0.5]),
        (["20:00"] * 250_000 + ["1:00:00"], [20, 60]),
    ],
    ids=["stopwatch", "clock", "hours", "tenths", "days", "late"],
)
def test_durations_have_one_form_for_the_column(cells, minutes):
    assert 60 * np.array(column(cells)[-len(minutes) :]) == pytest.approx(minutes)


def test_durations_that_read_both_ways_are_refused():
    with pytest.raises(InputError, match="hours:minutes:seconds"):
        column(["9:30", "10:15:20"])


def test_durations_keep_their_meaning_at_prediction(sbnn_cli):
    minutes = np.arange(40, 80)
    times = [f"{own}:00" if own < 60 else f"1:{own - 60:02}:00" for own in minutes]
    pd.DataFrame({"x": times, "y": minutes + 0.5}).to_csv("t.csv", index=False)
    typed = pd.DataFrame({"x": pd.to_timedelta(minutes, "min"), "y": minutes + 0.5})
    typed.to_parquet("t.parquet")
    Path("short.csv").write_text("x\n45:00\n")
    Path("full.csv").write_text("x\n0:45:00\n")
    typed[5:6].to_parquet("one.parquet")
    for source, files in {"t.csv": ["short.csv"], "t.parquet": []}.items():
        sbnn_cli("fit", source, "-t", "y", *QUICK)
        for file in (*files, "full.csv", "one.parquet"):
            assert predicted(sbnn_cli, file) == pytest.approx([45.5], abs=0.2)
        assert sbnn.load("m.sbnn").predict({"x": timedelta(minutes=45)}) == pytest.approx(
            [45.5], abs=0.2
        )


@pytest.mark.parametrize("quoted", [(10, 90), (10, 11), (99,), (10,)])
def test_a_stray_quote_is_named_by_its_line(quoted):
    with pytest.raises(InputError, match=f"Line {quoted[0] + 2} opens a quote"):
        column(['"' if at in quoted else "a" for at in range(100)], "\t")


def test_a_text_of_several_lines_is_one_cell_and_later_rows_keep_their_lines():
    assert column(['"Hello, you\nand you"', '5" pipe']) == ["Hello, you and you", '5" pipe']
    Path("t.csv").write_text('z,x,y\n"a\nb",1,1\n\n\nc,2,2\n# note\nd,oops,3\n')
    with pytest.raises(InputError, match="row 8 has 'oops'"):
        read(Path("t.csv"))


def test_comments_are_skipped_and_colours_are_not():
    Path("t.csv").write_text(
        "# day, site, y, and, much, more\n" + CLEAN + "#a,b,c,d,e,f\n# a, b, c\n"
    )
    assert read(Path("t.csv")) == EXPECTED
    assert column(["#ff0000", "#00ff00"]) == ["#ff0000", "#00ff00"]


ALIGNED = {
    "notes and units": """Station 12, north mast; y is the mean
Issued 2024-03-05 by the agency, for public use

day         site     load     y
                       kg    MW
----------  -----  ------  ----
2024-01-25  North  1234.5   1.5
2024-02-03  Côte             -2
2024-03-04  North       7     3
""",
    "a comment for a header": """# y by site
# day site load y
#  date - kg MW
2024-01-25 North 1234.5 1.5
2024-02-03 Côte NA -2
2024-03-04 North 7 3
""",
    "names at the left": """day          site      load           y
2024-01-25   North          1234.5    1.5
2024-02-03   Côte                     -2
2024-03-04   North               7    3
""",
}


@pytest.mark.filterwarnings("ignore:.*row of units")
@pytest.mark.parametrize("name", ALIGNED)
def test_a_table_aligned_by_spaces_reads_like_a_clean_one(name):
    Path("t.txt").write_text(ALIGNED[name], "utf-8")
    assert read(Path("t.txt")) == EXPECTED


def test_aligned_cells_and_names_may_hold_spaces():
    frame = pd.DataFrame({"when": pd.to_datetime(["2024-01-25 10:30", "2024-01-26 11:00"])})
    frame = frame.assign(**{"home town": ["New York", "Rome"], "y": [1.5, 2]})
    Path("t.txt").write_text(frame.to_string(index=False, col_space=12))
    assert read(Path("t.txt")) == list(frame.itertuples(index=False, name=None))


def test_a_workbooks_typed_cells_stay_what_they_are():
    path = workbook(
        ["dose", "x", "took", "y"],
        ["2,5", 1.125, timedelta(hours=30), 1],
        [1.375, 2.25, timedelta(minutes=90), 2],
        ["1,5", 3.375, time(0, 15), 3],
    )
    assert read(path) == [(2.5, 1.125, 30, 1), (1.375, 2.25, 1.5, 2), (1.5, 3.375, 0.25, 3)]


@pytest.mark.filterwarnings("ignore:.*follows the target")
def test_typed_values_in_records_ignore_the_training_files_comma():
    x = np.arange(1, 30) / 8
    model = prior_alone().fit(
        pd.DataFrame({"x": [f"{own:.2f}".replace(".", ",") for own in x], "z": x % 1}), x
    )
    assert model.predict([{"x": 1.125, "z": "0"}, {"x": "2,5", "z": 0}]) == pytest.approx(
        [1.125, 2.5], abs=0.05
    )


def test_merged_cells_fill_their_rows_and_a_bare_formula_is_named():
    rows = ["Title"], ["site", "note", "y"], ["a", None, 1], [None, "=1+1", 2], ["b", None, 3]
    with pytest.raises(InputError, match=r"B4, in column 'note', has the formula =1\+1"):
        read(workbook(*rows))
    path = workbook(*(row[::2] for row in rows), merged=["A1:B1", "A3:A4"])
    assert read(path) == [("a", 1), ("a", 2), ("b", 3)]


def test_a_workbook_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to"):
        read(workbook(["x", "y"], [1, 2]))


def test_serial_numbers_are_dates_where_the_model_knows_one(sbnn_cli):
    X, y = plant(60)
    (model := prior_alone().fit(X, y + (X["day"] - X["day"].min()).dt.days / 10)).save("m.sbnn")
    serial = X[:5].assign(day=(X["day"] - pd.Timestamp("1899-12-30")).dt.days)
    serial.to_csv("t.csv", index=False)
    serial.to_excel("t.xlsx", index=False)
    for found in (
        predicted(sbnn_cli, "t.csv"),
        predicted(sbnn_cli, "t.xlsx"),
        model.predict(serial),
    ):
        assert found == pytest.approx(model.predict(X[:5]))
    with pytest.raises(InputError, match="'2024'"):
        model.predict(serial.assign(day=2024))


def test_parquet_gives_the_command_the_table_that_python_has(sbnn_cli):
    rng, rows = np.random.default_rng(0), 96
    X = pd.DataFrame(
        {
            "when": pd.date_range("2024-06-01", periods=rows, freq="h", tz="America/New_York"),
            "took": pd.to_timedelta(rng.integers(1, 5000, rows), "min"),
            "month": pd.period_range("2020-01", periods=rows, freq="M")[rng.permutation(rows)],
            "line": pd.Categorical(rng.choice([10, 20, 30], rows)),
            "T": rng.random(rows),
            "t": rng.random(rows),
        }
    ).set_axis(rng.permutation(rows))
    y = np.sin(X["when"].dt.hour / 24 * 2 * np.pi) + (X["line"] == 20) + X["T"] - X["t"]
    X.assign(y=y).to_parquet("t.parquet")
    sbnn_cli("fit", "t.parquet", "-t", "y", *QUICK)
    expected, schema = prior_alone().fit(X, y).predict(X), sbnn.load("m.sbnn").joint_.schema
    assert (schema.names, schema.columns[3].kind) == (tuple(X), "category")
    X.assign(when=X["when"].dt.tz_localize(None)).to_csv("local.csv", index=False)
    for file in ("t.parquet", "local.csv"):
        assert predicted(sbnn_cli, file) == pytest.approx(expected, abs=1e-6)
    sbnn_cli("predict", "m.sbnn", "t.parquet", "-o", "out.parquet")
    kept = ["when", "took", "month", "T", "t"]
    pd.testing.assert_frame_equal(
        pd.read_parquet("out.parquet")[kept], X[kept].reset_index(drop=True)
    )


def test_arrow_polars_and_masked_inputs_read_as_the_plain_types():
    X, y = plant(60)
    model = prior_alone().fit(X, y)
    for day in (X["day"].dt.date, X["day"].astype(str)):
        table = X.assign(day=day, load=[Decimal(f"{own:.2f}") for own in X["load"]])
        arrow = pa.table(table).to_pandas(types_mapper=pd.ArrowDtype)
        fitted = prior_alone().fit(arrow, y.astype("double[pyarrow]"))
        assert fitted.predict(arrow) == pytest.approx(model.predict(X))
    wide = pl.from_pandas(X).with_columns(pl.col("age").cast(pl.Int128))
    assert model.predict(wide) == pytest.approx(model.predict(X))
    numbers = X[["load", "age"]].to_numpy()
    masked, model = np.ma.masked_greater(numbers, 4000), prior_alone().fit(numbers, y)
    assert model.predict(masked) == pytest.approx(model.predict(masked.filled(np.nan)))
    with pytest.raises(InputError, match="gaps"):
        prior_alone().fit(numbers, np.ma.masked_greater(y.to_numpy(), 9))


@pytest.mark.filterwarnings("error")
def test_wide_parquet_is_read_whole_in_small_chunks(monkeypatch):
    monkeypatch.setattr("sbnn.reading.formats._CHUNK_CELLS", 9000)
    frame = pd.DataFrame(np.random.default_rng(0).random((500, 299))).add_prefix("x.")
    frame.assign(y=1.0).to_parquet("t.parquet", row_group_size=170)
    with open_table(Path("t.parquet"), ["y"], FileOptions()) as table:
        assert max(map(len, table.verbatim())) < 150
    assert np.array_equal(np.array(read(Path("t.parquet")))[:, :-1], frame)


def test_compressed_files_pipes_and_folders_are_read():
    for name, module in {"t.csv.gz": gzip, "t.CSV.BZ2": bz2}.items():
        Path(name).write_bytes(packed := module.compress(CLEAN.encode()))
        assert read(Path(name)) == EXPECTED
        Path(name).write_bytes(packed[:-20])
        with pytest.raises(InputError, match="cannot be read"):
            read(Path(name))
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_text, args=(CLEAN, "utf-8")).start()
    assert read(Path("pipe")) == EXPECTED
    frame = pd.DataFrame(EXPECTED, columns=["day", "site", "load", "y"])
    frame.to_parquet("parts", partition_cols="site", index=False)
    Path("parts/_SUCCESS").touch()
    assert sorted(read(Path("parts")), key=lambda row: row[0]) == [
        (a, c, b, y) for a, b, c, y in EXPECTED
    ]


def test_a_dash_is_standard_input_and_output():
    X, y = plant(40)
    (model := prior_alone().fit(X, y)).save("m.sbnn")
    command = [sys.executable, "-m", "sbnn", "predict", "m.sbnn", "-", "-o", "-"]
    with open("out.csv", "w") as out:  # noqa: PTH123
        subprocess.run(command, input=X.to_csv(index=False).encode(), stdout=out, check=True)
    assert pd.read_csv("out.csv")["output_mean"].to_numpy() == pytest.approx(model.predict(X))


READERS = {"csv": pd.read_csv, "tsv": pd.read_table, "csv.gz": pd.read_csv}
READERS |= {"xlsx": partial(pd.read_excel, engine="openpyxl"), "parquet": pd.read_parquet}


@pytest.mark.parametrize("ending", READERS)
def test_each_output_has_its_header_and_keeps_text_as_text(sbnn_cli, ending):
    X, y = plant(40)
    prior_alone().fit(X, y).save("m.sbnn")
    X[:0].to_csv("none.csv", index=False)
    sbnn_cli("predict", "m.sbnn", "none.csv", "-o", f"out.{ending}")
    assert list(READERS[ending](f"out.{ending}"))[3:5] == ["day", "output_mean"]
    X[:2].assign(note=["=1+1", "-5"], on=date(2024, 1, 2)).to_parquet("t.parquet")
    sbnn_cli("predict", "m.sbnn", "t.parquet", "-o", f"out.{ending}")
    assert READERS[ending](f"out.{ending}")["note"][0] == "'" * ("sv" in ending) + "=1+1"
    assert str(READERS[ending](f"out.{ending}")["note"][1]) == "-5"


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o400])
def test_a_replaced_file_keeps_its_permissions(mode):
    (model := prior_alone().fit(*plant(30))).save("m.sbnn")
    Path("m.sbnn").chmod(mode)
    model.save("m.sbnn")
    assert (Path("m.sbnn").stat().st_mode & 0o777, len(list(Path().iterdir()))) == (mode, 1)


@pytest.mark.parametrize("size", [1e149, 1e200, 1e-200, 1e308])
def test_extreme_sizes_give_a_fit_or_a_named_error(size):
    x = np.linspace(-1, 1, 40)[:, None]
    y = np.sin(3 * x[:, 0])
    for inputs, target in ((size, 1), (1, size)):
        try:
            mean, std = prior_alone().fit(inputs * x, target * y).predict(inputs * x, True)
        except InputError as error:
            assert "unit" in str(error)
        else:
            assert mean / target == pytest.approx(y, abs=0.05)
            assert np.all((std / target > 0) & (std / target < 0.1))


def test_a_misspelt_key_among_training_records_is_no_gap():
    with pytest.raises(InputError, match="Missing column"):
        prior_alone().fit([{"load": 1.0}, {"laod": 2.0}, {"load": 3.0}], [1, 2, 3])


def test_units_over_one_column_of_numbers_are_left_out():
    Path("t.csv").write_text("day,y\n,degC\n2024-01-01,1\n2024-01-02,2\n")
    with pytest.warns(SbnnWarning, match="units"):
        assert len(read(Path("t.csv"))) == 2


@pytest.mark.parametrize(
    ("name", "copied"),
    [
        ("t.csv", [1.234, 123, "007"]),
        ("t.txt", ["1.234", "123", "007"]),
        ("t.xlsx", ["1.234", "123", "007"]),
    ],
)
def test_only_text_that_is_surely_a_number_becomes_one_in_a_workbook(sbnn_cli, name, copied):
    prior_alone().fit(pd.DataFrame({"x": np.arange(20.0)}), np.arange(20.0)).save("m.sbnn")
    rows = pd.DataFrame({"x": [1, 2, 3], "code": ["1.234", "123", "007"]})
    rows.to_csv("t.csv", index=False)
    rows.to_csv("t.txt", index=False, sep=";")
    rows.to_excel("t.xlsx", index=False)
    sbnn_cli("predict", "m.sbnn", name, "-o", "out.xlsx")
    assert [cell.value for cell in openpyxl.load_workbook("out.xlsx").active["B"][1:]] == copied
