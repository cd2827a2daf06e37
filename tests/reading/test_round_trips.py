"""A random table, written in any format and spelling, reads back the same."""

import numpy as np
import pandas as pd
import pytest

from sbnn import InputError, SbnnWarning
from sbnn.reading.writing import write_table
from tests.reading.test_reading import read

WORDS = ["North", "Côte d'Or", 'a "b"', "x, y; z", "=1+1", "-ve", "@home", "東京", "a|b", "#7"]
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]


def random_table(rng):
    """Its first row settles the order of dates and the decimal mark, as some row usually does."""
    rows = int(rng.integers(3, 40))
    days = pd.Timestamp("2021-03-25") + pd.to_timedelta(
        np.r_[0, rng.integers(900, size=rows - 1)], "D"
    )
    sizes = np.r_[0.5, rng.normal(size=rows - 1) * 10.0 ** rng.integers(7)].round(
        rng.integers(1, 5)
    )
    table = pd.DataFrame({"day": days, "site": rng.choice(WORDS, rows), "load": sizes})
    table = table.mask((rng.random(table.shape) < 0.15) & (table.index > 0)[:, None])
    return table[rng.permutation(table.columns)].assign(y=rng.integers(-2000, 2000, rows))


def rows_of(table):
    return list(table.astype(object).where(table.notna(), None).itertuples(index=False, name=None))


@pytest.mark.parametrize("ending", ["csv", "tsv", "tsv.gz", "csv.xz", "xlsx", "parquet"])
def test_what_we_write_reads_back(tmp_path, ending):
    for seed in range(12):
        table = random_table(np.random.default_rng(seed))
        write_table(table, path := tmp_path / f"t.{ending}")
        assert read(path) == rows_of(table), seed


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 300), marks=pytest.mark.slow)])
def test_what_people_write_reads_back(tmp_path, seeds):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        table, marks = random_table(rng), str.maketrans(".,", rng.choice([".,", ",.", ", ", ".'"]))
        grouping, gap = rng.choice(["", ","]), rng.choice(["", "NA", "n/a", "null"])
        written = table.assign(day=table["day"].dt.strftime(str(rng.choice(DATES))))
        for name in ("load", "y"):
            texts = pd.Series([format(own, grouping).translate(marks) for own in table[name]])
            written[name] = texts.where(table[name].notna())
        form = {"sep": ",;\t|"[seed % 4], "lineterminator": ["\n", "\r\n", "\r"][seed % 3]}
        text = written.to_csv(index=False, na_rep=gap, quoting=int(rng.integers(2)), **form)
        above = rng.choice(["", "\ufeff", "Plant log\n\n", "# made by a, b; c\n"])
        (path := tmp_path / "t.csv").write_text(above + text, "utf-8", newline="")
        assert read(path) == rows_of(table), seed


@pytest.fixture
def long_file(tmp_path, monkeypatch):
    """Many chunks of plain rows, with `odd` lines after the first few."""
    monkeypatch.setattr("sbnn.reading.formats._CHUNK_CELLS", 90)

    def write(odd, after):
        lines = [f'{at},"site, ""{at % 3}""",{at / 4}\n' for at in range(100)]
        text = "".join(["n,site,y\n", *lines[:after], odd, *lines[after:]])
        (path := tmp_path / "long.csv").write_text(text, "utf-8")
        return path

    return write


PLAIN_ROWS = [(at, f'site, "{at % 3}"', at / 4) for at in range(100)]


@pytest.mark.parametrize("after", [0, 30, 45])
@pytest.mark.parametrize(
    "odd, rows",
    [
        ("\n,,\n", []),
        ("# paused, briefly\n", []),
        ("n,site,y\n", []),
        ('7, "a, b",1\n', [(7, "a, b", 1)]),
        ('7,5" pipe,1\n', [(7, '5" pipe', 1)]),
        ('7,"two\n8,lines",1\n', [(7, "two 8,lines", 1)]),
    ],
)
def test_an_odd_line_reads_alike_anywhere_in_a_long_file(long_file, odd, rows, after):
    assert read(long_file(odd, after)) == PLAIN_ROWS[:after] + rows + PLAIN_ROWS[after:]


def test_a_long_file_has_its_lines_named_and_its_trimmings_left_out(long_file):
    with pytest.raises(InputError, match=r"Row 72 .* fewer cells"):
        read(long_file("7,1\n", 70))
    with pytest.raises(InputError, match="row 72 has 'x'"):
        read(long_file("7,a,x\n", 70))
    with pytest.warns(SbnnWarning, match="Row 2 looks like a row of units"):
        assert read(long_file("kg,,m\n", 0)) == PLAIN_ROWS
    with pytest.warns(SbnnWarning, match="Row 102: a summary"):
        assert read(long_file("Total,,1237.5\n", 100)) == PLAIN_ROWS
