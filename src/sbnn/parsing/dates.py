"""Dates as people write them. pandas parses them, once their order and century are spelt out."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th|\.)?", r"(?:1[6-9]|2[0-2])\d\d"
# pandas would take nearly any text for a date, and a version such as 1.2.10 too.
DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?!\d\.\d\d?\.\d\d\b|\d\d\.\d\.\d\d\b)"
    rf"(?:(?P<whole>{_YEAR}[-/.](?:0?[1-9]|1[0-2])[-/.]\d\d?|{_YEAR}[-/](?:0[1-9]|1[0-2])"
    rf"|(?:0?[1-9]|1[0-2])/{_YEAR}|{_YEAR}-?q(?P<quarter>[1-4])|{_MONTH} {_DAY},? {_YEAR}"
    rf"|{_MONTH}[- ]{_YEAR}|{_YEAR}[- ]{_MONTH}(?:[- ]\d\d?)?)"
    rf"|(?:(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)[-/.]"
    rf"|(?P<named>{_DAY}[- ]?{_MONTH})[-, ]*)"
    rf"(?P<year>{_YEAR}|\d\d))"
    r"(?:(?:t|,? )(?P<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?)"
    r" ?(?P<offset>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?",
    re.IGNORECASE,
)
# A spreadsheet's serial day numbers, from 1927 to 2173. A smaller number could be a year.
_SERIAL, _DAY_ZERO = re.compile(r"[1-9][0-9]{4}(?:[.,][0-9]+)?"), datetime(1899, 12, 30)
_MIDDLE_YEAR = 2000
Date = re.Match[str]


def read_dates(texts: Sequence[str], order: str, middle_year: int, zone: str) -> pd.DatetimeIndex:
    """Parse the texts, with NaT for any that is no date. Without a `zone`, offsets are dropped."""
    clocks, zoned = [], []
    for text in texts:
        date = DATE.fullmatch(text)
        clocks.append(_spelt_out(date, order, middle_year) if date else _of_serial(text))
        zoned.append(
            f"{clocks[-1]} {date['offset'].upper()}" if zone and date and date["offset"] else ""
        )
    times = pd.to_datetime(clocks, format="mixed", errors="coerce").as_unit("us")
    if not zone:
        return times
    local = times.tz_localize(zone, np.ones(len(times), bool), "shift_forward")
    stated = pd.to_datetime(zoned, format="mixed", errors="coerce", utc=True).as_unit("us")
    return local.where(stated.isna() | times.isna(), stated.tz_convert(zone))


def orders(date: Date) -> set[str]:
    """Which of "dmy" and "mdy" fit this date; none if the order makes no difference."""
    if not date["first"] or int(date["first"]) == int(date["second"]):
        return set()
    # Dotted dates put the day first wherever they are in use.
    if int(date["second"]) <= 12 and (int(date["first"]) > 12 or date["mark"] == "."):
        return {"dmy"}
    return {"mdy"} if int(date["second"]) > 12 else {"dmy", "mdy"}


def middle_year(dates: Sequence[Date]) -> int:
    """The middle, from 1950 to 2049, of the shortest span that holds all the two-digit years."""
    years = np.unique([int(each["year"]) for each in dates if len(each["year"] or "") == 2])
    if not len(years):
        return _MIDDLE_YEAR
    gaps = np.diff(years, append=years[0] + 100)
    # The span is what the widest gap leaves of a century, so its middle is opposite the gap's.
    return _near(int(years[gaps.argmax()] + gaps.max() // 2 + 50), _MIDDLE_YEAR)


def zone_name(times: pd.DatetimeIndex) -> str | None:
    """The name of the times' zone or, if it has no name, the latest time's offset from UTC."""
    if times.tz is None:
        return None
    named, offset = getattr(times.tz, "key", getattr(times.tz, "zone", None)), f"{times.max():%z}"
    return named or f"{offset[:3]}:{offset[3:5]}"


def _spelt_out(date: Date, order: str, middle_year: int) -> str:
    whole, quarter, first, _, second, named, year, clock, _ = date.groups("")
    if quarter:
        whole = f"{whole[:4]}-{3 * int(quarter) - 2:02}-01"
    if not whole:
        year = str(_near(int(year), middle_year)) if len(year) == 2 else year
        whole = f"{named} {year}"
    if first:
        possible = {order} if order else orders(date) or {"dmy"}
        day, month = (second, first) if "mdy" in possible else (first, second)
        # pandas would swap an impossible month with the day.
        if len(possible) > 1 or not 0 < int(month) <= 12:
            return ""
        whole = f"{year}-{month:0>2}-{day:0>2}"
    return f"{whole} {clock}".rstrip()


def _near(year: int, middle_year: int) -> int:
    """The year with these last two digits that is nearest to the middle."""
    return middle_year + (year - middle_year + 50) % 100 - 50


def _of_serial(text: str) -> str:
    if not _SERIAL.fullmatch(text):
        return ""
    return str(_DAY_ZERO + timedelta(seconds=round(86400 * float(text.replace(",", ".")))))
