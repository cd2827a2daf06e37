"""Dates as people write them."""

import re

import pandas as pd

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:1[6-9]|2[0-2])\d\d"
_ZONE = r"(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?)"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[ap]m)?"
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
    rf"(?:{_YEAR}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[-/.]\d\d?[-/.]{_YEAR}|{_YEAR}[-/](?:0[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])/{_YEAR}"
    rf"|{_YEAR}-?q[1-4]|{_DAY}[- ]?{_MONTH}[-, ]*(?:{_YEAR}|\d\d)|{_MONTH} {_DAY},? {_YEAR}"
    rf"|{_MONTH}[- ]{_YEAR}|{_YEAR}[- ]{_MONTH}(?:[- ]\d\d?)?)"
    rf"(?:(?:t|,?\s+){_CLOCK}\s*{_ZONE}?)?",
    re.IGNORECASE,
)
_YEAR_LAST = re.compile(r"^(?:[A-Za-z]+,?\s+)?(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)(?!\d)")
# A spreadsheet's days, from 1927 to 2173. A smaller number could be a year.
_SERIAL, _DAY_ZERO = (
    re.compile(r"[1-9][0-9]{4}(?:[.,][0-9]+)?"),
    pd.Timestamp("1899-12-30", tz="UTC"),
)
_QUARTER = re.compile(rf"^({_YEAR})-?q([1-4])$", re.IGNORECASE)
_ZONED = re.compile(rf"{_CLOCK}\s*{_ZONE}$", re.IGNORECASE)


def look_like_dates(texts: pd.Series) -> pd.Series:
    return texts.str.fullmatch(_DATE)


def have_year_last(texts: pd.Series) -> bool:
    return bool(texts.str.match(_YEAR_LAST).any())


def possible_orders(texts: pd.Series) -> set[str]:
    """Which of "dmy" and "mdy" fit every date. Empty if the order makes no difference."""
    parts = texts.str.extract(_YEAR_LAST).dropna()
    first, second = parts[0].astype(int), parts[2].astype(int)
    if (first == second).all():
        return set()
    if (first > 12).sum() != (second > 12).sum() or (first > 12).any():
        return {"dmy" if (first > 12).sum() >= (second > 12).sum() else "mdy"}
    # Dotted dates put the day first wherever they are in use.
    return {"dmy"} if (parts[1] == ".").all() else {"dmy", "mdy"}


def read_dates(texts: pd.Series, order: str) -> pd.Series:
    """The times, and NaT for each text that is none. Offsets give the zone of the latest."""

    def year_first(match: re.Match[str]) -> str:
        first, _, second, year = match.groups()
        day, month = (second, first) if order == "mdy" else (first, second)
        century = "" if len(year) == 4 else "20" if int(year) < 69 else "19"
        # The lenient parser below would swap an impossible month with the day.
        return f"{century}{year}-{month:0>2}-{day:0>2}" if int(month) <= 12 else "unreadable"

    zoned = texts.str.contains(_ZONED)
    usable = look_like_dates(texts) & (zoned == (zoned.mean() > 0.5))
    tidy = texts.where(usable).str.replace(_YEAR_LAST, year_first, regex=True)
    tidy = tidy.str.replace(_QUARTER, lambda q: f"{q[1]}-{3 * int(q[2]) - 2:02}-01", regex=True)
    times = pd.to_datetime(tidy, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    spelled_out = tidy[times.isna()].dropna()
    if len(spelled_out):
        lenient = pd.to_datetime(spelled_out, format="mixed", utc=True, errors="coerce")
        times = times.fillna(lenient.dt.as_unit("us"))
    serials = texts[texts.str.fullmatch(_SERIAL).astype(bool)]
    if len(serials) and not zoned.any():
        seconds = (serials.str.replace(",", ".").astype(float) * 86400).round()
        times = times.fillna((_DAY_ZERO + pd.to_timedelta(seconds, "s")).dt.as_unit("us"))
    if zoned.mean() > 0.5 and times.notna().any():
        return times.dt.tz_convert(pd.Timestamp(tidy[times.idxmax()]).tz)
    return times.dt.tz_localize(None)


def zone_name(times: pd.DatetimeIndex) -> str | None:
    """Or, for a zone without one, the latest offset."""
    if times.tz is None:
        return None
    named, offset = getattr(times.tz, "key", getattr(times.tz, "zone", None)), f"{times.max():%z}"
    return named or f"{offset[:3]}:{offset[3:5]}"
