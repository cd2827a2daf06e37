"""Numbers as people write them: decimal commas, thousands separators, units."""

import re
from functools import partial

import numpy as np
import pandas as pd

from sbnn.shapes import Vector

_CURRENCY = "$€£¥₹"
_QUANTITY = re.compile(
    rf"^(?P<sign>[-+]?)\s*(?P<currency>[{_CURRENCY}]?)\s*(?P<late_sign>-?)"
    r"(?P<digits>[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))(?P<last_sign>-?)"
    rf"(?P<unit>\s*[%{_CURRENCY}]|\s*°[CF]?|\s+[A-Za-zµ][A-Za-zµ/²³]{{0,7}})?$"
)
_GROUPING_SPACE = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_CLOCK = re.compile(
    r"^(?:(?P<days>-?\d{1,6}) days?,? \+?)?(?P<first>\d{1,4}):(?P<second>[0-5]\d)"
    r"(?::(?P<third>[0-5]\d))?(?:[.,](?P<fraction>\d{1,9}))?$"
)
_WELL_FORMED = {
    mark: re.compile(
        rf"(?:(?:\d*|[1-9]\d{{0,2}}(?:[{other}]\d{{2}})*(?:[{other}]\d{{3}})+)(?:[{mark}]\d*)?"
        r"(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))"
    )
    for mark, other in (".,", ",.")
}


def split_quantities(texts: pd.Series, clock: str = "", hour: int = 1) -> pd.DataFrame:
    """Each text's `digits`, `unit` and whether it is `negative`; no digits if it is no number. A
    duration counts `hour` for each hour, and has minutes and seconds alone if `clock` is "ms"."""
    tidy = texts.str.replace("−", "-").str.replace(_GROUPING_SPACE, "", regex=True)
    # Accountants bracket a loss, and a spreadsheet marks a number kept as text with a quote.
    tidy = tidy.str.replace(r"^\((.*)\)$", r"-\1", regex=True).str.lstrip("'")
    tidy = tidy.str.replace(_CLOCK, partial(_duration, clock == "ms", hour), regex=True)
    parts = tidy.str.extract(_QUANTITY).fillna("")
    parts["negative"] = parts[["sign", "late_sign", "last_sign"]].eq("-").any(axis=1)
    parts["unit"] = (parts["currency"] + parts["unit"]).str.strip()
    return parts[["digits", "unit", "negative"]]


def well_formed(digits: pd.Series, decimal: str) -> pd.Series:
    return (digits != "") & digits.str.fullmatch(_WELL_FORMED[decimal])


def read_numbers(texts: pd.Series, decimal: str, unit: str, clock: str = "") -> Vector:
    """The values, and NaN for each text that is no number with this decimal mark and unit."""
    parts = split_quantities(texts, clock, 3600 if unit == "s" else 1)
    readable = well_formed(parts["digits"], decimal) & parts["unit"].isin(["", unit])
    digits = parts["digits"].where(readable, "nan")
    digits = digits.str.replace("," if decimal == "." else ".", "").str.replace(",", ".")
    values = digits.to_numpy(object).astype(float) / (100 if unit == "%" else 1)
    return np.where(parts["negative"], -values, values)


def possible_clocks(texts: pd.Series) -> set[str]:
    """Whether `12:30` is "hm" or "ms", going by the column's other times. Empty if there is nothing
    to go by."""
    parts = texts.str.extract(_CLOCK).dropna(subset="first")
    short, full = parts[parts["third"].isna()], parts.dropna(subset="third")
    if short["fraction"].notna().any():
        return {"ms"}
    if short.empty or full.empty:
        return set()
    # A stopwatch leaves out hours of zero, and a clock seconds of zero.
    most = short["first"].astype(int).max()
    stopwatch = most < 60 and not full["first"].str.startswith("0").any()
    clock = most < 24 and not full["third"].eq("00").any()
    return {"hm", "ms"} if stopwatch == clock else {"ms" if stopwatch else "hm"}


def _duration(minutes_first: bool, hour: int, clock: re.Match[str]) -> str:
    """With an exponent and no decimal mark, so that it reads in any locale."""
    days, *parts = (int(clock[name] or 0) for name in ("days", "first", "second", "third"))
    hours, minutes, seconds = [0, *parts[:2]] if minutes_first and not clock["third"] else parts
    total = (
        24 * days + hours + minutes / 60 + (seconds + float(f"0.{clock['fraction'] or 0}")) / 3600
    )
    return f"{round(1e9 * hour * total)}e-9"
