"""Numbers as people write them: decimal commas, thousands separators, units."""

import re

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
_CLOCK = re.compile(r"^(\d{1,3}):([0-5]\d)(?::([0-5]\d))?$")
_WELL_FORMED = {
    mark: re.compile(
        rf"(?:(?:\d*|[1-9]\d{{0,2}}(?:[{other}]\d{{2}})*(?:[{other}]\d{{3}})+)(?:[{mark}]\d*)?"
        r"(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))"
    )
    for mark, other in (".,", ",.")
}


def split_quantities(texts: pd.Series) -> pd.DataFrame:
    """Each text's `digits`, `unit` and whether it is `negative`; no digits if it is no number."""
    tidy = texts.str.replace("−", "-").str.replace(_GROUPING_SPACE, "", regex=True)
    # Accountants bracket a loss, and a spreadsheet marks a number kept as text with a quote.
    tidy = tidy.str.replace(r"^\((.*)\)$", r"-\1", regex=True).str.lstrip("'")
    tidy = tidy.str.replace(_CLOCK, _hours, regex=True)
    parts = tidy.str.extract(_QUANTITY).fillna("")
    parts["negative"] = parts[["sign", "late_sign", "last_sign"]].eq("-").any(axis=1)
    parts["unit"] = (parts["currency"] + parts["unit"]).str.strip()
    return parts[["digits", "unit", "negative"]]


def well_formed(digits: pd.Series, decimal: str) -> pd.Series:
    return (digits != "") & digits.str.fullmatch(_WELL_FORMED[decimal])


def read_numbers(texts: pd.Series, decimal: str, unit: str) -> Vector:
    """The values, and NaN for each text that is no number with this decimal mark and unit."""
    parts = split_quantities(texts)
    readable = well_formed(parts["digits"], decimal) & parts["unit"].isin(["", unit])
    digits = parts["digits"].where(readable, "nan")
    digits = digits.str.replace("," if decimal == "." else ".", "").str.replace(",", ".")
    values = digits.to_numpy(object).astype(float) / (100 if unit == "%" else 1)
    return np.where(parts["negative"], -values, values)


def _hours(clock: re.Match[str]) -> str:
    """With an exponent and no decimal mark, so that it reads in any locale."""
    hours, minutes, seconds = (int(part or 0) for part in clock.groups())
    return f"{round(1e9 * (hours + minutes / 60 + seconds / 3600))}e-9"
