"""The sheet's round trip through `sbnn plan`."""

import json
from datetime import datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

DESCRIPTION = """
[inputs]
"fly ash" = [0, 200]
minutes = { low = 5, high = 60, step = 5 }
cure = { levels = ["-5 C", "None", "=steam"] }

[goals]
strength = "max"
rules = ["fly ash <= 5 * minutes"]
limits = ["slump >= 8"]
"""
PLAN = "plan", "campaign.toml"


@pytest.fixture
def plan(sbnn_cli):
    Path("campaign.toml").write_text(DESCRIPTION, "utf-8")
    return lambda *arguments, **how: sbnn_cli(*PLAN, *arguments, **how)


def test_a_workbook_keeps_the_users_own_cells(plan):
    assert "Fill in the results in 1.xlsx" in plan("-n", 8, "-o", "1.xlsx").out
    book = openpyxl.load_workbook("1.xlsx")
    (header, *rows), sheet = book.active.rows, book.active
    assert [cell.value for cell in header[:6]] == [
        "round",
        "fly ash",
        "minutes",
        "cure",
        "strength",
        "slump",
    ]
    assert {cell.data_type for row in rows for cell in row} <= {"n", "s"}
    for _, ash, minutes, _, strength, slump, *_ in rows[:6]:
        strength.value, slump.value = 30 + minutes.value / 8 - ash.value / 50, 6 + ash.value / 20
    rows[6][4].value = "Failed"
    own = ["Mine", datetime(2025, 3, 4, 9, 30), "007", "123", 1.125, True, "- too wet"]
    for row, value in enumerate(own, 1):
        sheet.cell(row, len(header) + 1, value)
    for row in range(2, 10):
        sheet.cell(row, len(header) + 2, datetime(2025, 3, row))
    sheet.cell(1, len(header) + 2, "Day")
    book.save("1.xlsx")

    outcome = plan("1.xlsx", "-n", 2, "-o", "2.xlsx", "--plot", "p.png")
    assert "6 measured, 1 pending and 1 failed" in outcome.out
    assert json.loads(plan("1.xlsx", "-n", 0, "--json").out)["best"]
    before, after = (list(openpyxl.load_workbook(n).active.values) for n in ("1.xlsx", "2.xlsx"))
    assert after[:9] == before
    new = pd.DataFrame(after[9:], columns=after[0])
    assert new["round"].tolist() == [2, 2]
    assert new[["strength", "slump", "Mine"]].isna().all(axis=None)
    assert (new["fly ash"] <= 5 * new["minutes"]).all()
    assert new["strength_mean"].between(new["strength_lower"], new["strength_upper"]).all()
    assert Path("p.png").stat().st_size > 10_000

    saved = Path("1.xlsx").read_bytes()
    assert "holds results" in plan("-o", "1.xlsx", fails=True).err
    assert Path("1.xlsx").read_bytes() == saved
    plan("1.xlsx", "-n", 1, "-o", "1.xlsx")
    assert "holds results" in plan("-o", "1.xlsx", fails=True).err
    assert len(list(openpyxl.load_workbook("1.xlsx").active.values)) == 10


@pytest.mark.parametrize("ending", ["csv", "tsv", "parquet", "xlsx"])
def test_each_format_reads_back_and_a_blank_sheet_may_be_replaced(plan, ending):
    plan("-n", 6, "-o", f"1.{ending}")
    plan("-n", 6, "-o", f"1.{ending}", "--seed", 1)
    assert "6 pending" in plan(f"1.{ending}", "-o", "2.csv").out
    cures = pd.read_csv("2.csv", keep_default_na=False)["cure"]
    assert set(cures) == {"'-5 C", "None", "'=steam"}


def test_a_sheet_typed_by_hand(plan):
    lines = "Mixes\n\nFly_Ash;MINUTES;Cure;Strength;Slump;Note\n10,5;5;none;31,5;>9,5;=A1\n;;;;;\n"
    Path("runs.csv").write_text(lines + "20;10;NONE;33;7,5;\n", "utf-8")
    assert json.loads(plan("runs.csv", "-n", 0, "--json").out)["best"][0]["Note"] == "=A1"
    header, first, _, new = plan("runs.csv", "-n", 1).out.splitlines()
    assert header.startswith("Fly_Ash,MINUTES,Cure,Strength,Slump,Note,round,strength_mean")
    assert first.startswith("10.5,5,none,31.5,>9.5,'=A1,")
    assert "needs 5 results for strength, and there are 2" in new
    Path("other.csv").write_text("a,b\n1,2\n", "utf-8")
    assert "did not write" in plan("-o", "other.csv", fails=True).err


@pytest.mark.parametrize(
    ("text", "cause"), [("[inputs", "is not TOML"), ("[gaols]", "Unknown key 'gaols'")]
)
def test_a_faulty_description_is_named(plan, text, cause):
    Path("campaign.toml").write_text(text, "utf-8")
    assert cause in plan(fails=True).err
