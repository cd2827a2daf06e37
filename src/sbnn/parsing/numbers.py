"""Numbers as people write them: decimal commas, thousands separators, units, durations."""

import re
from collections.abc import Iterable
from contextlib import suppress
from math import nan

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sbnn.shapes import Vector

# For each decimal mark, the one that parts thousands.
THOUSANDS = {".": ",", ",": "."}
CURRENCY = "$€£¥₹"
_QUANTITY = re.compile(
    rf"(?P<sign>[-+]?)\s*(?P<currency>[{CURRENCY}]?)\s*(?P<late_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,]|[\s'’](?=\d{3}(?!\d)))*(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?\b))"
    # Ledgers put a minus after the cents. After a whole number it is a range, as in the ages `50-`.
    r"(?P<last_sign>(?:(?<=[.,]\d)|(?<=[.,]\d\d)|(?<=[.,]\d\d\d))-)?"
    rf"(?P<unit>\s*(?:[%{CURRENCY}]|°[CF]?|[A-Za-zµ][A-Za-zµ/²³]{{0,7}}))?"
)
_WELL_FORMED = {
    mark: re.compile(
        rf"-?(?:(?:\d*|[1-9]\d{{0,2}}(?:[{other}]\d\d)*(?:[{other}]\d{{3}})+)(?:[{mark}]\d*)?"
        r"(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))"
    )
    for mark, other in THOUSANDS.items()
}
_CLOCK = re.compile(
    r"(?:(?P<days>-?\d{1,6}) days?,? \+?)?(?P<first>\d{1,4}):(?P<second>[0-5]\d)"
    r"(?::(?P<third>[0-5]\d))?(?:[.,](?P<fraction>\d{1,9}))?"
)
# The words for a gap that programs write, which can be matched without tidying.
_USUAL_GAPS = pa.array(["", "NA", "n/a", "N/A"])


def split(text: str) -> tuple[str, str]:
    """The signed digits, or none if it is no number; and the unit, with any space before it."""
    # A spreadsheet marks a number kept as text with a quote, and accountants bracket a loss.
    text = text.lstrip("'").replace("−", "-")
    text = f"-{text[1:-1]}" if text.startswith("(") and text.endswith(")") else text
    if not (parts := _QUANTITY.fullmatch(text)):
        return "", ""
    sign = "-" if "-" in parts.group("sign", "late_sign", "last_sign") else ""
    return sign + re.sub(r"[\s'’]", "", parts["digits"]), parts["currency"] + (parts["unit"] or "")


def decimal_marks(digits: str) -> set[str]:
    """The decimal marks under which the digits are a valid number. `1,250` has both."""
    return {mark for mark, form in _WELL_FORMED.items() if digits and form.fullmatch(digits)}


def value(digits: str, unit: str, decimal: str) -> float:
    if not digits or not _WELL_FORMED[decimal].fullmatch(digits):
        return nan
    number = float(digits.replace(THOUSANDS[decimal], "").replace(",", "."))
    return number / 100 if unit.endswith("%") else number


def plain_numbers(column: pd.Series, decimal: str) -> Vector | None:
    """A fast path: the values if each text is a bare number or a gap, and otherwise None."""
    try:
        texts = pa.array(column, pa.large_string(), from_pandas=True)
        if decimal == ",":
            texts = pc.replace_substring(pc.replace_substring(texts, ".", "!"), ",", ".")
        with suppress(pa.ArrowInvalid):
            return np.array(texts.cast(pa.float64()))
        texts = pc.utf8_trim_whitespace(texts)
        return np.array(pc.if_else(pc.is_in(texts, _USUAL_GAPS), None, texts).cast(pa.float64()))
    except (pa.ArrowException, OverflowError, UnicodeError):
        return None


def seconds(text: str, order: str) -> float:
    """The seconds in a duration or a time of day. `12:30` is 12½ minutes if `order` is "ms"."""
    if not (clock := _CLOCK.fullmatch(text)):
        return nan
    days, first, second, third = (int(part or 0) for part in clock.groups()[:4])
    short = order == "ms" and not clock["third"]
    hours, minutes, rest = (0, first, second) if short else (first, second, third)
    return 3600 * (24 * days + hours) + 60 * minutes + rest + float(f"0.{clock['fraction'] or 0}")


def clock_orders(texts: Iterable[str]) -> set[str]:
    """Whether `12:30` is "hm" or "ms", going by the column's other times, if there are any."""
    clocks = list(filter(None, map(_CLOCK.fullmatch, texts)))
    short, full = [c for c in clocks if not c["third"]], [c for c in clocks if c["third"]]
    if any(each["fraction"] for each in short):
        return {"ms"}
    if not short or not full:
        return set()
    # A stopwatch leaves out the hours when they are zero, and a clock leaves out zero seconds.
    most = max(int(each["first"]) for each in short)
    stopwatch = most < 60 and not any(each["first"].startswith("0") for each in full)
    clock = most < 24 and not any(each["third"] == "00" for each in full)
    return {"hm", "ms"} if stopwatch == clock else {"ms" if stopwatch else "hm"}
