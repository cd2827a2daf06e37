"""Deciding whether a column holds numbers, dates or words, and one way to read all of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import pandas as pd

from sbnn.errors import InputError, muted, warn
from sbnn.parsing import dates, numbers
from sbnn.parsing.spelling import (
    GAPS_AMONG_NUMBERS,
    USUAL_GAPS,
    Distinct,
    Spelling,
    Spellings,
    holds_numbers,
    is_text,
    uncategorised,
)

_UNKNOWN = Spelling("")
_PLAIN = "-?[01]+(?:[{}][01]+)?(?:[eE][-+]?[01]+)?"


class AmbiguousError(InputError):
    """A spelling that more rows, or the user, must settle."""


@dataclass(frozen=True)
class Conventions:
    """What is known of a table. `strict` refuses a stray word among numbers. `proven` are the
    decimal marks and date orders that its other columns show."""

    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    strict: bool = False
    separator: str = ""
    proven: frozenset[str] = frozenset()

    @property
    def numbers_in_text(self) -> bool:
        """Whether a cell such as "1.234" is that number: in a text file with decimal points."""
        decimal = self.decimal or ("," if self.separator == ";" else ".")
        return bool(self.separator) and decimal == "."


class _Found(NamedTuple):
    """A spelling so far, the decimal marks or date orders under which it reads, and its texts."""

    spelling: Spelling
    readings: frozenset[str] = frozenset()
    texts: pd.Series = pd.Series(dtype=object)


def infer_spellings(
    table: pd.DataFrame, conventions: Conventions, known: Spellings
) -> dict[str, Spelling]:
    """A spelling for each column that needs reading. `known` fixes kinds, and settles what reads
    both ways."""
    found, spellings = {}, {}
    for name, column in table.items():
        earlier = known.get(name, _UNKNOWN)
        missing = conventions.missing or earlier.missing
        column = uncategorised(column) if earlier.kind in ("number", "date") else column
        if is_text(column):
            found[name] = _inspect(column, replace(earlier, missing=missing), conventions.strict)
        elif column.dtype.kind == "m":
            in_hours = ":" in earlier.marks and earlier.unit != "s"
            spellings[name] = Spelling("number", unit="" if in_hours else "s")
        elif column.dtype.kind in "iuf" and earlier.kind == "date":
            spellings[name] = Spelling("date", missing=missing)
        elif column.dtype.kind in "iuf" and missing and earlier.kind in ("", "number"):
            spellings[name] = Spelling("number", missing=missing)
    proven = _proven(found.values()) | conventions.proven
    for name, own in found.items():
        settle = {"date": _settle_dates, "number": _settle_numbers}.get(own.spelling.kind)
        earlier = known.get(name, _UNKNOWN)
        spellings[name] = (
            settle(name, own, proven, conventions, earlier) if settle else own.spelling
        )
    return spellings


def proven_by(table: pd.DataFrame) -> frozenset[str]:
    texts = (column for _, column in table.items() if is_text(column))
    with muted():
        return frozenset(_proven(_inspect(column, _UNKNOWN, strict=True) for column in texts))


def _proven(found: Iterable[_Found]) -> set[str]:
    """One table has one locale, so a column that reads one way only speaks for the others."""
    return {min(own.readings) for own in found if len(own.readings) == 1}


def _inspect(column: pd.Series, known: Spelling, strict: bool) -> _Found:
    if known.kind in ("text", "label"):
        return _Found(known)
    if holds_numbers(column):
        return _Found(Spelling(known.kind or "number", missing=known.missing))
    distinct = Distinct.of(_examples(column, known.missing))
    present = distinct.present(GAPS_AMONG_NUMBERS, known.missing)
    texts = present.drop(distinct.typed.index, errors="ignore")
    parts = numbers.split_quantities(texts)
    fits = {mark: numbers.well_formed(parts["digits"], mark) for mark in ".,"}
    units = parts["unit"][parts["unit"] != ""]
    # A unit counts only if most cells carry it: "2 A" among plain numbers is a stray.
    unit = units.mode()[0] if 2 * len(units) > len(texts) else ""
    unit = "" if unit != known.unit and unit != "%" and 2 * len(units) <= len(present) else unit
    is_number = (fits["."] | fits[","]) & parts["unit"].isin(["", unit])
    is_number = is_number.reindex(present.index, fill_value=True).astype(bool)
    kind = known.kind or _kind(column.name, distinct, present, is_number, strict)
    spelling = Spelling(kind, unit=unit * (kind == "number"), missing=known.missing)
    if kind == "date":
        return _Found(spelling, frozenset(dates.possible_orders(texts)), texts)
    if known.unit and unit and unit != known.unit:
        raise InputError(f"Column {column.name!r} is in {unit!r}, but was in {known.unit!r}.")
    if kind == "text" or not parts["digits"].str.contains("[.,]").any():
        return _Found(spelling, texts=texts)
    most = max(fit.sum() for fit in fits.values())
    return _Found(spelling, frozenset(m for m, fit in fits.items() if fit.sum() == most), texts)


def _examples(column: pd.Series, missing: tuple[str, ...]) -> pd.Series:
    """Of plain numbers, a cell of each form shows as much as all do, in a fraction of the time."""
    if pd.api.types.infer_dtype(column) != "string":
        return column
    present = column[~column.isin(missing)].dropna()
    forms = present.str.replace("[2-9]", "1", regex=True)
    first = ~forms.duplicated() & ~forms.isin(USUAL_GAPS)
    plain = (forms[first].str.fullmatch(_PLAIN.format(mark)).all() for mark in ".,")
    return present[first] if any(plain) else column


def _kind(
    name: object, distinct: Distinct, texts: pd.Series, is_number: pd.Series, strict: bool
) -> str:
    if is_number.all():
        return "number"
    counts, is_date = (
        pd.Series(distinct.codes).value_counts().reindex(texts.index),
        dates.look_like_dates(texts),
    )
    for kind, fits in (("number", is_number), ("date", is_date)):
        share = counts[fits].sum() / counts.sum()
        if share == 1 or (share >= 0.5 and strict) or (share >= 0.9 and fits.sum() > 20):
            return kind
        if share >= 0.5 or (fits.sum() > 20 and fits.mean() > 0.5):
            warn(
                f"Column {name!r} mixes {kind}s with text such as {texts[~fits].iloc[0]!r}, so it "
                "is read as categories."
            )
    return "text"


def _settle_dates(
    name: str, found: _Found, proven: set[str], conventions: Conventions, known: Spelling
) -> Spelling:
    spelling, readings, texts = found
    order = conventions.dates or _only(readings) or _only(readings & proven) or known.order
    if readings and not order:
        raise AmbiguousError(
            f"The dates in column {name!r}, such as {texts.iloc[-1]!r}, are ambiguous: they read "
            "both day first and month first. Say which with --dates dmy or --dates mdy; in Python, "
            "convert the column with pandas.to_datetime."
        )
    return replace(spelling, order=order, marks="/" * dates.have_year_last(texts))


def _settle_numbers(
    name: str, found: _Found, proven: set[str], conventions: Conventions, known: Spelling
) -> Spelling:
    spelling, readings, texts = found
    joined = "".join(texts)
    marks = "".join(mark for mark in ".,:" if mark in joined) + ";" * (conventions.separator == ";")
    decimal = conventions.decimal or _only(readings) or _only(proven & set(".,"))
    if readings and not decimal and not _reads_as_before(texts, marks, known):
        raise AmbiguousError(
            f"The numbers in column {name!r}, such as {texts[texts.str.contains('[.,]')].iloc[0]!r}"
            ", are ambiguous: the mark may be for decimals or for thousands. Give the decimal mark "
            "with --decimal ',' or --decimal '.'; in Python, convert the column to numbers."
        )
    spelling = replace(spelling, decimal=decimal or known.decimal, marks=marks)
    if ":" not in marks:
        return spelling
    orders = numbers.possible_clocks(texts)
    order = _only(orders) or known.order
    if orders and not order:
        raise AmbiguousError(
            f"Column {name!r} mixes times of two parts and of three, such as {texts.iloc[0]!r}. "
            "The shorter may lack hours or seconds: write them all as hours:minutes:seconds."
        )
    return replace(spelling, order=order, unit=spelling.unit or "s" * (known.unit == "s"))


def _reads_as_before(texts: pd.Series, marks: str, known: Spelling) -> bool:
    """Whether numbers such as `1.250` take the training file's decimal mark, or else a point."""
    if set(marks) <= set(known.marks) or known.decimal == ",":
        return set(marks) <= set(known.marks) or "," in marks
    # Semicolons go with decimal commas, and a writer that pads 1.250 would pad 500 too.
    whole = texts.str.fullmatch(r"\D*[1-9]\d*\D*").any()
    padded = texts.str.contains(r"\.\d\d0").any()
    hundreds = texts.str.fullmatch(r"\D*[1-9]\d\d\D*").any()
    return marks == "." and not (whole and padded) and not hundreds


def _only(choices: frozenset[str] | set[str]) -> str:
    return min(choices) if len(choices) == 1 else ""
