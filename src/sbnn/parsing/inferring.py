"""Settling a column's spelling from its cells: numbers, dates or words, and how to read them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from sbnn.errors import InputError, ReadingError, warn
from sbnn.parsing import dates, numbers
from sbnn.parsing.spelling import (
    CHOICES,
    Spelling,
    Spellings,
    distinct,
    holds_numbers,
    is_number,
    is_text,
    tidy,
    uncategorised,
)

# Without `strict`, a stray word is an error only if at least this share of the cells are numbers or
# dates, and the column has more than about this many distinct values.
_NEARLY_ALL, _MANY = 0.9, 20
# A column's spelling is inferred from up to this many of its distinct dates, evenly spread.
_DATES = 20_000
_FACTORS = ("%", "k", "K", "M")
_CODE = re.compile(r"(?!YES|TRUE|FALSE)[A-Z]{2,5}")


@dataclass(frozen=True)
class Conventions:
    """What is known of a table. `strict` refuses any stray word among numbers."""

    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    strict: bool = False
    separator: str = ""

    @property
    def numbers_in_text(self) -> bool:
        """Whether a text such as "1.234" is that number, as in a text file with decimal points."""
        decimal = self.decimal or ("," if self.separator == ";" else ".")
        return bool(self.separator) and decimal == "."


class Cells:
    """A column's distinct texts, without its gaps. Texts that differ only in their digits are
    grouped, and one of the `examples` stands for each group."""

    def __init__(self, column: pd.Series, missing: tuple[str, ...] = ()) -> None:
        codes, cells = distinct(
            column := (column[~column.isin(missing)] if missing else column).dropna()
        )
        rows, firsts = np.bincount(codes), np.unique(codes, return_index=True)[1]
        typed = np.array([is_number(c) and not isinstance(c, bool) for c in cells], bool)
        every = pd.DataFrame({"text": map(str, cells), "rows": rows, "row": column.index[firsts]})
        self.name, self.typed_rows, self.texts = column.name, rows[typed], every["text"][~typed]
        forms = self.texts.astype(str).str.replace("[1-9]", "1", regex=True)
        forms = every[~typed].groupby(forms.str.replace(r"\d{4,}", "1111", regex=True), sort=False)
        examples = forms.first().assign(rows=forms["rows"].sum(), texts=forms.size())
        examples["text"] = examples["text"].map(tidy)
        gaps = list(map(Spelling("number", missing=missing).is_gap, examples["text"]))
        self.examples = examples[~np.array(gaps, bool)]
        self.parts = list(map(numbers.split, self.examples["text"]))

    def unit(self) -> str:
        """The unit that most cells carry, if any. Letters with no space before them must be on
        nearly all cells, since `1A`, `2B` and `5k` are labels and not quantities."""
        units: Counter[str] = Counter()
        for (_, unit), rows in zip(self.parts, self.examples["rows"], strict=True):
            units[unit] += rows
        unit, rows = max(units.items(), key=lambda pair: pair[1], default=("", 0))
        least = _NEARLY_ALL if unit[:1].isalpha() else 0.5
        return unit.strip() if rows > least * units.total() else ""

    def fitting(self, kind: str) -> np.ndarray:
        texts, units = self.examples["text"], ("", self.unit())
        if kind == "date":
            return np.array([bool(dates.DATE.fullmatch(text)) for text in texts], bool)
        fits = [bool(numbers.decimal_marks(d)) and u.strip() in units for d, u in self.parts]
        return np.array(fits, bool) | ~np.isnan([numbers.seconds(text, "") for text in texts])

    def share(self, kind: str, of: str = "rows") -> float:
        """The share of the "rows", or of the distinct "texts", that read as this `kind`."""
        typed = self.typed_rows.sum() if of == "rows" else len(self.typed_rows)
        fitting = self.examples[of][self.fitting(kind)].sum() + typed * (kind == "number")
        return fitting / total if (total := self.examples[of].sum() + typed) else 1.0

    def has_na_among_codes(self) -> bool:
        """Whether `NA` stands among codes such as `EU` and `APAC`, and so may not be a gap."""
        codes = self.examples["text"]
        return len(codes) > 0 and all(map(_CODE.fullmatch, codes)) and self.texts.eq("NA").any()

    def dates(self) -> list[dates.Date]:
        some = self.texts.iloc[:: 1 + len(self.texts) // _DATES]
        return list(filter(None, (dates.DATE.fullmatch(tidy(text)) for text in some)))

    def readings(self, kind: str) -> set[str]:
        """The decimal marks or orders that fit the most cells; none if it makes no difference."""
        marked = (digits for digits, _ in self.parts if "." in digits or "," in digits)
        each = (
            map(dates.orders, self.dates())
            if kind == "date"
            else map(numbers.decimal_marks, marked)
        )
        counts = Counter(reading for readings in each for reading in readings)
        return {reading for reading, count in counts.items() if count == max(counts.values())}


def infer_spellings(
    table: Mapping[str, pd.Series],
    conventions: Conventions,
    known: Spellings,
    others: Iterable[pd.Series] = (),
) -> dict[str, Spelling]:
    """A spelling for each column that needs parsing. A `known` one may be extended, but never
    changes the value of a cell that it reads. `others` are further columns of the same file."""

    @cache
    def proven() -> set[str]:
        """The decimal marks and date orders that some column proves, as a table has one locale."""
        columns = [*(column for _, column in table.items()), *others]
        texts = [Cells(each) for each in columns if pd.api.types.infer_dtype(each) == "string"]
        found = (c.readings(k) for c in texts for k in ("number", "date") if c.share(k) > 0.5)
        return {min(readings) for readings in found if len(readings) == 1}

    spellings = {}
    for name, column in table.items():
        spelling = known.get(name, Spelling(""))
        missing = tuple(dict.fromkeys(spelling.missing + conventions.missing))
        spelling = replace(spelling, missing=missing)
        column = uncategorised(column) if spelling.kind else column
        if spelling.kind not in ("text", "label") and is_text(column) and not holds_numbers(column):
            cells = Cells(column, missing)
            spelling = replace(spelling, kind=spelling.kind or _kind(cells, conventions.strict))
            if settle := {"date": _settle_dates, "number": _settle_numbers}.get(spelling.kind):
                spelling = settle(spelling, cells, conventions, proven)
        elif column.dtype.kind == "m" and ":" not in spelling.marks:
            spelling = Spelling("number", unit="s")
        elif not spelling.kind and (is_text(column) or (missing and column.dtype.kind in "iuf")):
            spelling = replace(spelling, kind="number")
        if spelling.kind:
            spellings[name] = spelling
    return spellings


def _kind(cells: Cells, strict: bool) -> str:
    many = len(cells.texts) + len(cells.typed_rows) > _MANY + 1
    for kind in ("number", "date"):
        if (share := cells.share(kind)) == 1:
            return kind
        strays = cells.examples[~cells.fitting(kind)]
        if len(strays) and (share >= 0.5 if strict else share >= _NEARLY_ALL and many):
            text, row = strays["text"].iloc[0], strays["row"].iloc[0]
            raise Spelling(kind).stray(cells.name, text, row, text=(cells.name,))
        if len(strays) and (share >= 0.5 or (many and cells.share(kind, "texts") > 0.5)):
            warn(
                f"Column {cells.name!r} mixes {kind}s with text such as "
                f"{strays['text'].iloc[0]!r}, so it is read as categories."
            )
    return "label" if cells.has_na_among_codes() else "text"


def _settle_dates(
    known: Spelling, cells: Cells, conventions: Conventions, proven: Callable[[], set[str]]
) -> Spelling:
    readings, found = cells.readings("date"), cells.dates()
    order = conventions.dates or known.order or _only(readings)
    swappable = (
        d[0] for d in found if dates.orders(d) and max(int(d["first"]), int(d["second"])) <= 12
    )
    if (example := next(swappable, None)) and not (order := order or _only(readings & proven())):
        raise ReadingError(
            f"The dates in column {cells.name!r}, such as {example!r}, are ambiguous: they read "
            "both day first and month first.",
            dates=CHOICES["dates"],
        )
    spelling = replace(
        known, order=order, middle_year=known.middle_year or dates.middle_year(found)
    )
    if known.zone is not None or not any(each["offset"] for each in found):
        return spelling
    for bare in (each[0] for each in found if not each["offset"]):
        raise InputError(
            f"Column {cells.name!r} has times with an offset from UTC, but {bare!r} has none."
        )
    times = dates.read_dates([each[0] for each in found], order, spelling.middle_year or 0, "UTC")
    latest = found[times.argmax()]["offset"] if times.notna().any() else "Z"
    zone = pd.to_datetime([f"2000-01-01 00:00 {latest.upper()}"], errors="coerce")
    return replace(spelling, zone=dates.zone_name(zone) or "UTC")


def _settle_numbers(
    known: Spelling, cells: Cells, conventions: Conventions, proven: Callable[[], set[str]]
) -> Spelling:
    texts, readings, unit = cells.examples["text"], cells.readings("number"), cells.unit()
    if known.unit and unit and unit != known.unit:
        raise InputError(f"Column {cells.name!r} is in {unit!r}, but was in {known.unit!r}.")
    if unit in _FACTORS and not known.unit:
        _check_bare(cells, unit)
    marks = "".join(mark for mark in ".,:" if mark in "".join(texts))
    marks += ";" * (conventions.separator == ";")
    # Semicolons suggest another locale than the fit's, so the fit's marks then settle nothing.
    settled = "" if ";" in marks and ";" not in known.marks else known.marks
    both_ways = [
        d for d, _ in cells.parts if len(numbers.decimal_marks(d)) > 1 and set(d) & {".", ","}
    ]
    decimal = conventions.decimal or _only(readings)
    if both_ways and not conventions.decimal:
        if any(mark in digits for digits in both_ways for mark in settled):
            decimal = known.decimal
        elif not (decimal := decimal or _only(proven() & {".", ","}) or _by_default(texts, marks)):
            example = texts[[digits in both_ways for digits, _ in cells.parts]].iloc[0]
            raise ReadingError(
                f"The numbers in column {cells.name!r}, such as {example!r}, are ambiguous: the "
                "mark may be for decimals or for thousands.",
                decimal=CHOICES["decimal"],
            )
    decimal = decimal or known.decimal
    marks += numbers.THOUSANDS[decimal] * bool(conventions.decimal)
    marks += settled if decimal == known.decimal else ":" * (":" in known.marks)
    order = known.order if ":" in known.marks or known.unit == "s" else _clock_order(cells, marks)
    marks = "".join(sorted(set(marks)))
    return replace(known, decimal=decimal, unit=known.unit or unit, order=order, marks=marks)


def _check_bare(cells: Cells, unit: str) -> None:
    """Beside `12%` or `5k`, a bare number may or may not have that factor."""
    for (digits, carried), row in zip(cells.parts, cells.examples["row"], strict=True):
        if digits.strip("0.,") and not carried:
            raise InputError(
                f"Column {cells.name!r} is in {unit!r}, but row {row} has a bare {digits}, which "
                "reads two ways. Write every cell with the sign, or none."
            )


def _by_default(texts: pd.Series, marks: str) -> str:
    """Take the point in `1.250` as decimal, unless whole numbers in the column suggest thousands:
    one such as `500` does, and so does any beside a padded `1.250`."""
    whole = texts.str.fullmatch(r"\D*[1-9]\d*\D*").any()
    padded = texts.str.contains(r"\.\d\d0").any()
    hundreds = texts.str.fullmatch(r"\D*[1-9]\d\d\D*").any()
    return "." if marks == "." and not (whole and padded) and not hundreds else ""


def _clock_order(cells: Cells, marks: str) -> str:
    orders = numbers.clock_orders(map(tidy, cells.texts)) if ":" in marks else set()
    if len(orders) > 1:
        raise InputError(
            f"Column {cells.name!r} mixes times of two parts and of three. The shorter may lack "
            "hours or seconds: write them all as hours:minutes:seconds."
        )
    return _only(orders)


def _only(choices: set[str]) -> str:
    return min(choices) if len(choices) == 1 else ""
