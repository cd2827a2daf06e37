import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sbnn import InputError, SbnnWarning
from sbnn.cli.options import with_flags
from sbnn.errors import ReadingError
from sbnn.reading.labelled import Roles, file_source
from sbnn.reading.summaries import find_summaries
from sbnn.reading.table import FileOptions

CLEAN = "day,site,load,y\n2024-01-25,North,1234.5,1.5\n2024-02-03,Côte,,-2\n2024-03-04,North,7,3\n"
EXPECTED = [
    (pd.Timestamp("2024-01-25"), "North", 1234.5, 1.5),
    (pd.Timestamp("2024-02-03"), "Côte", None, -2),
    (pd.Timestamp("2024-03-04"), "North", 7, 3),
]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def dated(*days):
    return (
        CLEAN.replace("2024-01-25", days[0])
        .replace("2024-02-03", days[1])
        .replace("2024-03-04", days[2])
    )


def read(path, **options):
    try:
        with file_source([path], Roles(("y",)), FileOptions(**options)) as source:
            rows = source.whole()
    except ReadingError as error:
        raise InputError(with_flags(error)) from error
    table = rows.x.copy().assign(y=rows.y[:, 0]).astype(object)
    return list(table.where(table.notna(), None).itertuples(index=False, name=None))


@pytest.fixture
def saved(tmp_path):
    def save(text, name="data.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "decimal comma": EUROPEAN,
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "european thousands": EUROPEAN.replace("1234", "1.234"),
    "spaced thousands": EUROPEAN.replace("1234", "1\u202f234"),
    "currency": CLEAN.replace("1234.5", "$1234.5").replace(",7,", ",$7,"),
    "units": CLEAN.replace("1234.5", "1234.5 kg").replace(",7,", ",7 kg,"),
    "brackets for minus": CLEAN.replace("-2\n", "(2)\n"),
    "time of day": CLEAN.replace(",1.5", ",1:30"),
    "wide digits": CLEAN.replace(",7,", ",７,"),
    "byte-order mark": "\ufeff" + CLEAN,
    "joined exports": "\ufeff" + CLEAN.replace("2024-03", "\ufeffday,site,load,y\n2024-03"),
    "windows": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "gap in words": CLEAN.replace(",,", ",N/A,"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n   \n"),
    "title": "Plant log, 2024\ny\n\n" + CLEAN,
    "comment": CLEAN + "# exported at noon\n",
    "upper-case header": CLEAN.replace("day,site,load,y", "DAY,SITE,LOAD,Y"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "blank margin": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "repeated header": CLEAN.replace("2024-03", "day,site,load,y\n2024-03"),
    "day first": dated("25/01/2024", "03/02/2024", "04/03/2024"),
    "month first": dated("1/25/24", "2/3/24", "3/4/24"),
    "dotted": dated("25.01.2024", "03.02.2024", "04.03.2024"),
    "month names": dated("25 Jan 2024", '"February 3, 2024"', "04-MAR-24"),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved, name):
    assert read(saved(SAME[name])) == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [(CLEAN + "Total,,1241.5,2.5\n", "summary"), (CLEAN.replace("y\n", "y\n,,kg,MW\n"), "units")],
)
def test_totals_and_units_are_left_out_with_a_warning(saved, text, cause):
    with pytest.warns(SbnnWarning, match=cause):
        assert read(saved(text)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "flag", "settled", "value"),
    [
        ('x,y\n"1,234",1\n"2,500",2\n', "--decimal", {"decimal": ","}, 1.234),
        ('x,y\n"1,234",1\n"2,500",2\n', "--decimal", {"decimal": "."}, 1234),
        (
            "x,y\n01/02/2024,1\n03/04/2024,2\n",
            "--dates",
            {"dates": "dmy"},
            pd.Timestamp("2024-02-01"),
        ),
        (
            "x,y\n01/02/2024,1\n03/04/2024,2\n",
            "--dates",
            {"dates": "mdy"},
            pd.Timestamp("2024-01-02"),
        ),
        ("x,y\noops,1\n2,2\n3,3\n", "--missing", {"missing": ("OOPS",)}, None),
        ("x,y\n4+,1\n2,2\n3,3\n", "--text", {"text": ("x",)}, "4+"),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(saved, text, flag, settled, value):
    with pytest.raises(InputError, match=f"'x'.*{flag}"):
        read(saved(text))
    assert read(saved(text), **settled)[0][0] == value


def test_a_level_spelled_like_the_target_is_not_taken_for_the_header(saved):
    assert read(saved(",ok,y\n0,y,1.5\n1,n,2\n")) == [(0, "y", 1.5), (1, "n", 2)]


def test_dates_that_only_a_late_row_settles_are_read(saved):
    rows = read(saved("x,y\n" + "01/02/2024,1\n" * 200_000 + "13/02/2024,1\n"))
    assert rows[0][0] == pd.Timestamp("2024-02-01")


def test_another_encoding_takes_a_flag(saved):
    with pytest.raises(InputError, match="--encoding"):
        read(saved(CLEAN, encoding="cp1252"))
    assert read(saved(CLEAN, encoding="utf-16"), encoding="utf-16") == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("x,z\n1,2\n", "Missing column 'y'. The table has 'x', 'z'"),
        ("x,x,y\n1,2,3\n", "same name"),
        ("x,z,y\n1,2,3\n4,5\n", "Row 3 .* fewer cells"),
        ("x,y\n1,2\n3,4,5\n", "Row 3 .* more cells"),
        ("x,y\n1,2\n3,4,5,6,7\n", "cannot be read|more cells"),
        ("x,y\n1,2\n3,inf\n", "infinite"),
        ("x,y\n1,1\n2,2\n3,low\n", "'y' holds numbers"),
        ("x,y\n1,1\n2,2\n<3,3\n", "limit '<3' in row 4(?!.*--missing)"),
        ("x,y\n1 kg,1\n2 kg,2\n3 lb,3\n", "'3 lb'"),
        ("x,y\n13/01/2024,1\n14/01/2024,1\n01/13/2024,2\n", "'01/13/2024'"),
        ("x,y\n2024-02-30,1\n2024-02-01,2\n", "'2024-02-30'"),
    ],
)
def test_a_bad_file_names_the_cause(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(text))


def test_a_bad_cell_deep_in_a_file_is_found(saved):
    with pytest.raises(InputError, match="row 300002 has '1.2.3'"):  # noqa: RUF043
        read(saved("x,y\n" + "1.5,2\n" * 300_000 + "1.2.3,2\n"))


def test_spreadsheets_and_parquet_read_like_the_text(tmp_path):
    frame = pd.DataFrame(EXPECTED, columns=["day", "site", "load", "y"])
    frame.to_parquet(tmp_path / "data.parquet")
    assert read(tmp_path / "data.parquet") == EXPECTED
    with pd.ExcelWriter(tmp_path / "data.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        for sheet in ("May", "June"):
            frame.to_excel(book, sheet_name=sheet, startrow=2, startcol=1, index=False)
    with pytest.raises(InputError, match="--sheet May or --sheet June"):
        read(tmp_path / "data.xlsx")
    assert read(tmp_path / "data.xlsx", sheet="june") == EXPECTED


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet"])
def test_a_file_that_is_not_what_its_name_says_is_refused(saved, name):
    with pytest.raises(InputError, match=name):
        read(saved(CLEAN, name))


def test_a_path_is_one_file_and_never_a_pattern(tmp_path):
    for name, value in (("a1", 1), ("a[1]", 2), ("it's *", 3)):
        pd.DataFrame({"x": [value], "y": [0.5]}).to_parquet(tmp_path / f"{name}.parquet")
    assert read(tmp_path / "a[1].parquet") == [(2, 0.5)]
    assert read(tmp_path / "it's *.parquet") == [(3, 0.5)]
    with pytest.raises(InputError, match="does not exist"):
        read(tmp_path / "a*.parquet")


def test_the_search_for_totals_lets_go_of_the_chunks_it_has_passed():
    held = []

    def frames():
        for start in range(0, 100_000, 5000):
            held.append(pa.total_allocated_bytes())
            lines = np.arange(start, start + 5000)
            yield pd.DataFrame({"x": lines % 7}, lines).astype(str).astype("string[pyarrow]")

    assert find_summaries(frames, 99_999) == []
    one_chunk = held[1] - held[0]
    assert 0 < max(held) - held[0] < 4 * one_chunk
