"""No row is dropped and no cell is changed on a guess."""

import json
import zipfile
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import sbnn
from sbnn import InputError, SbnnWarning, limits
from sbnn.reading.writing import write_table
from tests.helpers import prior_alone
from tests.reading.test_hard_files import QUICK, column, predicted, workbook
from tests.reading.test_reading import read

pytestmark = pytest.mark.usefixtures("sbnn_cli")
RNG = np.random.default_rng(0)
SHOPS = pd.DataFrame({"shop": list("abcdef") * 2, "x": RNG.integers(10, 99, 12)})
SHOPS["y"] = RNG.uniform(1, 9, 12).round(2)


def saved(text):
    Path("t.csv").write_text(text, "utf-8")
    return Path("t.csv")


def lines(rows):
    return rows.to_csv(index=False, header=False)


def summary(label, rows, how="sum"):
    return f"{label},{rows['x'].agg(how):.2f},{rows['y'].agg(how):.2f}\n"


def test_a_region_or_an_element_is_no_gap():
    assert column(["NA", "EU", "APAC"]) == ["NA", "EU", "APAC"]
    assert column(["Li", "Na", "K", "NA"]) == ["Li", "Na", "K", None]
    assert column(["red", "NA", "n/a"], text=("x",)) == ["red", "NA", "n/a"]
    assert column(["NA", "EU", "APAC"], missing=("NA",)) == [None, "EU", "APAC"]


@pytest.mark.parametrize(
    ("classes", "flags"),
    [
        (["K", "Li", "Na"], []),
        (["K", "Li", "Na"], ["--text", "y"]),
        (["AS", "EU", "NA"], ["--text", "y"]),
    ],
)
def test_a_class_that_spells_a_gap_is_fitted(sbnn_cli, classes, flags):
    pd.DataFrame({"x": RNG.random(30), "y": classes * 10}).to_csv("t.csv", index=False)
    facts = json.loads(sbnn_cli("fit", "t.csv", "-t", "y", *flags, "--json", *QUICK).out)
    assert (facts["classes"], facts["rows"]) == (classes, 30)
    assert "30 rows" in sbnn_cli("update", "m.sbnn", "t.csv", "-o", "n.sbnn").out


def test_a_class_that_may_be_a_gap_is_asked_about(sbnn_cli):
    pd.DataFrame({"x": RNG.random(30), "y": ["AS", "EU", "NA"] * 10}).to_csv("t.csv", index=False)
    assert "--text y" in sbnn_cli("fit", "t.csv", "-t", "y", *QUICK, fails=True).err
    assert "Dropped 10" in sbnn_cli("fit", "t.csv", "-t", "y", "--missing", "NA", *QUICK).err


@pytest.mark.parametrize(
    "text",
    [
        lines(SHOPS) + "Average,51,4.5\n",
        lines(SHOPS) + "# 17,51,4.5\n",
        lines(SHOPS) + "Total Wine,51,4.5\n",
        "Average,51,4.5\n" + lines(SHOPS),
    ],
)
def test_a_row_of_data_is_kept_whatever_its_label(text):
    assert len(read(saved("shop,x,y\n" + text))) == 13


def test_a_first_row_of_words_is_data():
    text = "site,x,z,y\nNorth,absent,none found,\n" + "South,1.5,2,3\nEast,2.5,4,1\n" * 5
    with pytest.raises(InputError, match="row 2 has 'absent'"):
        read(saved(text))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (lines(SHOPS) + summary("Total", SHOPS) + summary("Average", SHOPS, "mean"), "14, 15"),
        (lines(SHOPS) + summary("", SHOPS), "14"),
        (
            lines(SHOPS[:6])
            + summary("Subtotal", SHOPS[:6])
            + lines(SHOPS[6:])
            + summary("Subtotal", SHOPS[6:])
            + summary("Grand total", SHOPS),
            "8, 15, 16",
        ),
    ],
)
def test_rows_that_sum_up_those_above_are_named_and_left_out(text, named):
    with pytest.warns(SbnnWarning, match=f"Row {named}: a summary"):
        assert read(saved("shop,x,y\n" + text)) == list(SHOPS.itertuples(index=False, name=None))


@pytest.mark.parametrize("size", [500, 1500, 6000])
@pytest.mark.parametrize("parts", [1, 10])
def test_totals_without_a_label_are_left_out_of_a_file_of_any_length(size, parts):
    values = np.random.default_rng(0).integers(1, 100, (parts, size // parts, 2))
    blocks = (
        "".join(f"a,{x},{y}\n" for x, y in part) + ",{},{}\n".format(*part.sum(axis=0))
        for part in values
    )
    with pytest.warns(SbnnWarning, match="a summary of the rows above"):
        assert len(read(saved("name,x,y\n" + "".join(blocks)))) == size


def test_chance_makes_no_summary():
    for seed in range(15):
        rng = np.random.default_rng(seed)
        signed = pd.DataFrame(
            {"t": pd.date_range("2024", periods=60), "y": rng.integers(-5, 6, 60)}
        )
        knees = pd.DataFrame(
            {"op": rng.choice(["Total knee", "Hip"], 60), "smoker": rng.integers(2, size=60)}
        )
        for rows in (signed, knees.assign(y=rng.integers(1, 8, 60))):
            assert len(read(saved(rows.to_csv(index=False)))) == 60, seed
    corners = "".join(f"{a},{b},{c}\n" for a in (-1, 1) for b in (-1, 1) for c in (-1, 1))
    assert len(read(saved(f"a,b,y\n{corners}0,0,0\n"))) == 9
    assert len(read(saved("brand,pumps,y\nShell,4,1.71\nBP,4,1.65\nTotal,8,1.99\n"))) == 3


def test_other_figures_under_a_summary_are_a_stop():
    text = lines(SHOPS) + summary("Mean", SHOPS, "mean") + summary("SD", SHOPS, "std")
    with pytest.raises(InputError, match="row 15 below it may be one more summary"):
        read(saved("shop,x,y\n" + text))


@pytest.mark.parametrize("first", ["-,?", "#2,", "#N/A,", ",none"])
def test_a_row_of_gaps_is_answered(sbnn_cli, first):
    prior_alone().fit(SHOPS[["shop", "x"]], SHOPS["y"]).save("m.sbnn")
    assert len(predicted(sbnn_cli, saved(f"shop,x\n{first}\na,20\nb,30\n"))) == 3


def test_what_only_looks_like_a_number_a_date_or_a_quote():
    assert column(["50-", "55-"]) == ["50-", "55-"]
    assert column(["50.25-", "7"]) == [-50.25, 7]
    with pytest.raises(InputError, match="--dates"):
        column(["01.25.2024", "02.03.2024"])
    with pytest.raises(InputError, match="Line 2 opens a quote"):
        read(saved('x,y,note\n5,5,"big\n6,6,ok\n7,0,12" pipe\n8,1,ok\n'))


def test_a_total_that_does_not_add_up_is_a_stop():
    with pytest.raises(InputError, match="Row 14 is labelled as a total"):
        read(saved("shop,x,y\n" + lines(SHOPS) + summary("Total", SHOPS[1:])))


def test_predict_gives_a_row_for_each_row(sbnn_cli):
    (model := prior_alone().fit(SHOPS[["shop", "x"]], SHOPS["y"])).save("m.sbnn")
    odd = summary("Subtotal", SHOPS[:6]) + ",,\n# 17,20,1\n"
    saved("shop,x,y\n,-,-\n" + lines(SHOPS[:6]) + odd + lines(SHOPS[6:]) + "Average,51,4.5\n,,\n")
    for _ in range(2):
        means = predicted(sbnn_cli, "t.csv")
    assert means[np.r_[:6, 9:15]] == pytest.approx(model.predict(SHOPS[["shop", "x"]]))
    assert np.isnan(means).tolist() == [at == 6 for at in range(16)]
    copied = [line.split(",")[:3] for line in Path("out.csv").read_text().splitlines()[1:]]
    assert copied == [line.split(",") for line in Path("t.csv").read_text().splitlines()[2:-1]]


def test_formulas_that_were_never_worked_out_are_a_stop():
    table = SHOPS.assign(twice=[f"=B{at + 2}*2" for at in SHOPS.index])
    table.to_excel("t.xlsx", index=False, engine="xlsxwriter")
    with pytest.raises(InputError, match=r"D2, in column 'twice', has the formula =B2\*2"):
        read(Path("t.xlsx"))


def test_a_word_for_a_gap_holds_in_an_array_too(sbnn_cli):
    SHOPS[["x", "y"]].to_csv("t.csv", index=False)
    sbnn_cli("fit", "t.csv", "-t", "y", "--missing=-200", *QUICK)
    found = sbnn.load("m.sbnn").predict(np.array([[-200.0], [np.nan]]), return_std=True)
    assert np.array_equal(*np.transpose(found))


def test_a_unit_needs_no_space():
    assert column(["12.5kg", "3kg", "40.25kg"]) == [12.5, 3, 40.25]


def test_too_many_levels_are_no_identifier(monkeypatch):
    monkeypatch.setattr(limits, "LEVELS", 500)
    monkeypatch.setattr("sbnn.fitting.sample.SAMPLE_ROWS", 100)
    monkeypatch.setattr("sbnn.encoding.source.CHUNK_CELLS", 400)
    X = pd.DataFrame({"code": [f"c{at}" for at in range(501)] * 2, "x": RNG.random(1002)})
    with pytest.raises(InputError, match="over 500 levels"):
        prior_alone().fit(X, RNG.random(1002))


@pytest.mark.parametrize(
    ("years", "first"), [((55, 70, 68), 1955), ((98, 3, 24), 1998), ((30, 45, 55), 2030)]
)
def test_years_of_two_digits_stay_together(years, first):
    found = [day.year for day in column([f"25/01/{year:02}" for year in years])]
    assert found[0] == first
    assert np.ptp(found) < 30


def test_parquets_extras():
    SHOPS.rename_axis("week").to_parquet("t.parquet")
    assert [row[2] for row in read(Path("t.parquet"))] == list(range(12))
    for folder, name in {"zip=01234": "000000_0", "zip=10115": "a.parquet"}.items():
        Path("parts", folder).mkdir(parents=True)
        SHOPS.to_parquet(Path("parts", folder, name))
    assert [row[2] for row in read(Path("parts"))] == ["01234"] * 12 + ["10115"] * 12
    Path("parts/_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta table"):
        read(Path("parts"))


def test_a_merged_cell_of_an_ods_file_fills_its_rows():
    def cell(value, spans=""):
        kind = "string" if isinstance(value, str) else f'float" office:value="{value}'
        text = f"<text:p>{value}</text:p>"
        return f'<table:table-cell office:value-type="{kind}"{spans}>{text}</table:table-cell>'

    rows = (
        cell("site") + cell("y"),
        cell("North", ' table:number-rows-spanned="2"') + cell(1),
        "<table:covered-table-cell/>" + cell(2),
    )
    spaces = (
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"'
        for n in ("office", "table", "text")
    )
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile("t.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {' '.join(spaces)}><office:body><office:spreadsheet>"
            f'<table:table table:name="A">{table}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert read(Path("t.ods")) == [("North", 1), ("North", 2)]


def test_a_merged_target_is_not_several_measurements():
    path = workbook(["x", "y"], [1, 5.5], [2, None], [3, None], [4, 1], merged=["B2:B4"])
    with pytest.raises(InputError, match="B2 of the target 'y' is merged"):
        read(path)


def test_a_far_cell_is_a_quick_stop():
    book = openpyxl.load_workbook(workbook(["x", "y"], [1, 2]))
    book.active["Z1048576"] = " "
    book.save("t.xlsx")
    with pytest.raises(InputError, match="Z1048576"):
        read(Path("t.xlsx"))


def test_a_workbook_gets_as_text_what_it_cannot_hold():
    cells = {
        "id": [1234567890123456789, 7],
        "born": [date(1850, 3, 4), date(1950, 3, 4)],
        "sum": [Decimal("0.12345678901234567"), Decimal("1.25")],
        "note": ["<r><t>x</t></r>", "=1+1"],
    }
    write_table(pd.DataFrame(cells), Path("t.xlsx"))
    _, far, near = openpyxl.load_workbook("t.xlsx").active.values
    assert far == tuple(str(own[0]) for own in cells.values())
    assert near == (7, pd.Timestamp("1950-03-04"), 1.25, "=1+1")
