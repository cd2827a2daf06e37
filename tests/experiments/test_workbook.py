"""A laboratory's own workbook, to which `sbnn plan` adds rows."""

import json
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter

DESCRIPTION = """
shared = ["oven"]
[inputs]
ligand = { levels = "ligands.csv" }
oven = { levels = [90, 105, 120] }
[goals]
yield = { aim = "max", range = [0, 100] }
"""
HEADER = ["Ligand", "Oven", "Area", "Yield", "Who"]
RUNS = [
    ("A", 90, 20),
    ("B", 90, 50),
    ("=C", 105, 90),
    ("D", 120, 0),
    ("A", 105, 30),
    ("B", 120, 70),
]
SHEET = "xl/worksheets/sheet2.xml"


@pytest.fixture
def plan(sbnn_cli):
    Path("campaign.toml").write_text(DESCRIPTION, "utf-8")
    Path("ligands.csv").write_text(
        "size;Ligand\n1,5;A\n2,5;B\n3,5;=C\n0,5;D\n4,5;E\n5,5;F\n", "utf-8"
    )
    return lambda *more, **how: sbnn_cli("plan", "campaign.toml", "lab.xlsx", *more, **how)


def write(change=lambda sheet: None, formula="=C{}/Calib!$B$1"):
    """As a spreadsheet program saves it, with the values of its formulas."""
    with xlsxwriter.Workbook("lab.xlsx") as book:
        book.calc_on_load = False
        protocol, runs, calib = map(book.add_worksheet, ("Protocol", "Runs", "Calib"))
        protocol.insert_textbox("B2", "Degas first")
        calib.write_row("A1", ["Response", 2])
        calib.write_formula("A2", "=B1*2", None, 4)
        runs.write("A1", "Arylation")
        runs.write_row("A3", HEADER, book.add_format({"bold": True}))
        for row, (ligand, oven, area) in enumerate(RUNS, 4):
            runs.write_string(f"A{row}", ligand)
            runs.write_row(f"B{row}", [oven, area])
            shown = book.add_format({"num_format": "0.0"})
            runs.write_formula(f"D{row}", formula.format(row), shown, area / 2)
        runs.write_comment("C4", "Shoulder on the peak")
        runs.conditional_format("D4:D9", {"type": "data_bar"})
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=Runs!$D$4:$D$9"})
        runs.insert_chart("N2", chart)
        change(runs)


def parts():
    with zipfile.ZipFile("lab.xlsx") as book:
        return {name: book.read(name) for name in book.namelist()}


def cells(**how):
    return list(openpyxl.load_workbook("lab.xlsx", **how)["Runs"].values)


def test_rows_are_added_in_place_and_all_else_is_kept(plan):
    write()
    before, values = parts(), cells(data_only=True)
    out = plan("-n", 2, "-o", "lab.xlsx").out
    assert "6 measured" in out and "The chance that the new runs beat the best by over 2" in out
    after = parts()
    assert [name for name in before if before[name] != after[name]] == [SHEET]
    assert [row[:5] for row in cells(data_only=True)[:9]] == values
    sheet = openpyxl.load_workbook("lab.xlsx")["Runs"]
    assert [sheet[at].value for at in ("C10", "D10", "D11", "F3")] == [
        *(None, "=C10/Calib!$B$1", "=C11/Calib!$B$1", "round")
    ]
    assert sheet["D11"].number_format == "0.0" and sheet["F3"].font.bold
    assert sheet["B10"].value == sheet["B11"].value
    assert [str(own.sqref) for own in sheet.conditional_formatting] == ["D4:D11"]
    assert "2 pending" in plan("-n", 4, "-o", "lab.xlsx").out
    assert {row[0].data_type for row in openpyxl.load_workbook("lab.xlsx")["Runs"][4:15]} == {"s"}


def test_a_formula_without_its_reading_is_no_result_of_zero(plan):
    def template(sheet):
        sheet.write_row("A10", ["E", 90])
        for row in range(10, 14):
            sheet.write_formula(f"D{row}", f"=C{row}/2", None, 0)

    write(template)
    assert "6 measured, 1 pending" in plan("-n", 1, "-o", "lab.xlsx").out
    assert [(bool(row[0]), row[3]) for row in cells()[10:12]] == [
        (True, "=C11/2"),
        (False, "=C12/2"),
    ]
    assert json.loads(plan("-n", 0, "--json").out)["findings"]["importance"]["yield"]["ligand"] > 0


def test_a_table_grows_with_its_rows(plan):
    columns = [{"header": name} for name in HEADER]
    write(
        lambda sheet: sheet.add_table("A3:E9", {"columns": columns}),
        "=Table1[[#This Row],[Area]]/2",
    )
    plan("-n", 2, "-o", "lab.xlsx")
    assert openpyxl.load_workbook("lab.xlsx")["Runs"].tables["Table1"].ref == "A3:E11"
    assert "2 pending" in plan("-n", 0).out


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda sheet: sheet.merge_range("E10:F11", ""), "merged cells .* at E10:F11"),
        (lambda sheet: sheet.write_array_formula("D9", "{=SUM(C9/2)}", None, 35), "array formula"),
        (
            lambda sheet: (
                sheet.write("A11", "Average"),
                sheet.write("C11", 260 / 6),
                sheet.write_formula("D11", "=AVERAGE(D4:D9)", None, 130 / 6),
            ),
            "cell A11",
        ),
    ],
)
def test_what_cannot_be_kept_stops_the_writing(plan, change, cause):
    write(change)
    saved = Path("lab.xlsx").read_bytes()
    assert re.search(cause, plan("-n", 2, "-o", "lab.xlsx", fails=True).err)
    assert Path("lab.xlsx").read_bytes() == saved


def with_row_10(formula, shown, area=None, more=None):
    def change(sheet):
        sheet.write_row("A10", ["E", 90, area, None, more])
        sheet.write_formula("D10", formula, None, shown)

    return change


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        (with_row_10("=Calib!C10/2", 0), "6 measured, 1 pending"),
        (with_row_10("=100*(1-C10/E10)", 100, more=50), "6 measured, 1 pending"),
        (with_row_10('=IF(E10="",ROUND(C10/100,0),E10)', 0, 30), "7 measured, 0 pending"),
        (with_row_10("=IFERROR(C10/2,0)", 0, "failed"), "6 measured, 0 pending and 1 failed"),
        (
            lambda sheet: sheet.write_formula("D14", "=MAX(D4:D9)", None, 45),
            "6 measured, 0 pending",
        ),
    ],
)
def test_a_formula_counts_only_with_its_readings(plan, change, counts):
    write(change)
    assert counts in plan("-n", 1, "-o", "lab.xlsx").out
    last = [row for row in cells() if row[0]][-1]
    assert re.fullmatch(r"=C1[01]/Calib!\$B\$1", last[3])


def test_a_zero_that_is_looked_up_and_a_percent_format_are_stops(plan):
    write(with_row_10("=VLOOKUP(A10,Calib!A:B,2,0)", 0))
    assert "D10 shows 0" in plan("-n", 0, fails=True).err
    book = openpyxl.Workbook()
    book.active.append(HEADER)
    book.active.append(["A", 90, None, 0.45])
    book.active["D2"].number_format = "0%"
    book.save("lab.xlsx")
    assert "percent format" in plan("-n", 0, fails=True).err


def test_the_one_formula_of_a_template_is_filled_down(plan):
    book = openpyxl.Workbook()
    book.active.title, book.active["D2"] = "Runs", "=C2/50"
    for at, name in enumerate(HEADER, 1):
        book.active.cell(1, at, name)
    book.save("lab.xlsx")
    plan("-n", 3, "-o", "lab.xlsx")
    assert [row[3] for row in cells()[1:]] == ["=C2/50", "=C3/50", "=C4/50"]
    book.active["B1"] = "Oven (°C)"
    book.save("lab.xlsx")
    assert "Missing column 'oven'" in plan("-n", 3, "-o", "lab.xlsx", fails=True).err
