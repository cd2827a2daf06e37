"""A random table, written in any format and spelling, reads back the same."""

import numpy as np
import pandas as pd
import pytest

from sbnn.tables.writing import write_table
from tests.tables.test_reading import read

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
