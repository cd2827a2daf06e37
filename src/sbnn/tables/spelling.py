"""Deciding whether a column of text holds numbers, dates or words, and reading it so."""

import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sbnn.errors import InputError, InputTypeError, warn
from sbnn.tables import dates, numbers

GAPS = frozenset({"", "n/a", "na", "nan", "null", "#n/a", "<na>", "nat"})
# In a column of words these may be levels, so only numbers and dates read them as gaps.
_GAPS_AMONG_NUMBERS = GAPS | {
    *("none", "missing", "unknown", "nil", "n.a.", "n/d", "-", "--", "–", "—", "?", ".", "\\n"),
    *("#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?"),
}
# East Asian keyboards type full-width twins of ASCII, and exports leave invisible characters.
_NARROW = {0xFEE0 + code: code for code in range(0x21, 0x7F)} | dict.fromkeys((0, 0x200B, 0xFEFF))


class AmbiguousDatesError(InputError):
    """Dates that more rows, or the user, must settle."""


@dataclass(frozen=True)
class Conventions:
    """What the user says of a table. `strict` refuses a stray word among numbers."""

    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    strict: bool = False


@dataclass(frozen=True)
class Spelling:
    """How a column is written. `kind` is "number", "date", "text", or "label" to keep case."""

    kind: str
    decimal: str = "."
    unit: str = ""
    order: str = ""
    missing: tuple[str, ...] = ()

    def read(self, column: pd.Series) -> pd.Series:
        """Typed values from a column of text. A cell that does not fit is an error."""
        if self.kind != "number":
            return self._read_texts(column)
        values = None
        with suppress(ValueError, TypeError):
            values = None if self.unit and is_text(column) else self._read_plain_numbers(column)
        values = self._read_texts(column) if values is None else values
        return values.mask(values.isin(self.missing_values)) if self.missing else values

    @property
    def missing_values(self) -> list[float]:
        """So that -200 marks -200.0 too."""
        words = pd.Series(self.missing, dtype=object)
        marks = (numbers.read_numbers(words, mark, self.unit) for mark in (self.decimal, "."))
        return [float(own if own == own else plain) for own, plain in zip(*marks, strict=True)]

    def _read_texts(self, column: pd.Series) -> pd.Series:
        codes, texts = _distinct_texts(column)
        words = self.kind in ("text", "label")
        present = _present(texts, GAPS if words else _GAPS_AMONG_NUMBERS, self.missing)
        if self.kind == "number":
            read_numbers = numbers.read_numbers(present, self.decimal, self.unit)
            values = pd.Series(read_numbers, present.index)
        else:
            values = present if words else dates.read_dates(present, self.order)
        if values.isna().any():
            stray = values.index[values.isna()][0]
            row = column.index[np.argmax(codes == stray)]
            raise _stray_cell(column.name, self.kind, texts[stray], row)
        read = values.reindex(codes).set_axis(column.index).rename(column.name)
        return read.astype("category") if self.kind == "label" else read

    def _read_plain_numbers(self, column: pd.Series) -> pd.Series:
        """Many times faster than the patterns, and enough for nearly every large file."""
        if is_text(column):
            column = column.mask(column.isin(["", "NA", "n/a", "N/A"]))
            if self.decimal == ",":
                column = column.astype("string").str.translate(str.maketrans(",.", ".,"))
        return column.astype(float)


Spellings = Mapping[str, Spelling]
# A spelling so far, the readings that it leaves open, and the distinct texts.
_Found = tuple[Spelling, set[str], pd.Series]


def is_text(column: pd.Series) -> bool:
    return column.dtype == object or isinstance(column.dtype, pd.StringDtype)


def tidy(text: str) -> str:
    """One form for texts that look the same."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_NARROW).split())


def infer_spellings(
    table: pd.DataFrame, conventions: Conventions, known: Spellings
) -> dict[str, Spelling]:
    """A spelling for each column of text, and of numbers where some mark gaps. `known` fixes
    kinds, and settles what reads both ways."""
    found: dict[str, _Found] = {}
    for name, column in table.items():
        if is_text(column):
            earlier = known.get(name)
            missing = conventions.missing or (earlier.missing if earlier else ())
            texts = _present(_distinct_texts(column)[1], _GAPS_AMONG_NUMBERS, missing)
            spelling, readings = _inspect(column, texts, earlier, conventions.strict)
            found[name] = replace(spelling, missing=missing), readings, texts
    # One table has one locale, so a column that reads one way only speaks for the others.
    proven = {next(iter(readings)) for _, readings, _ in found.values() if len(readings) == 1}
    spellings = {n: _settle(n, found[n], proven, conventions, known.get(n)) for n in found}
    for name in (name for name, dtype in table.dtypes.items() if dtype.kind in "iuf"):
        earlier = known.get(name, Spelling("number"))
        if earlier.kind == "number" and (missing := conventions.missing or earlier.missing):
            spellings[name] = Spelling("number", missing=missing)
    return spellings


def _inspect(
    column: pd.Series, texts: pd.Series, known: Spelling | None, strict: bool
) -> tuple[Spelling, set[str]]:
    """The kind of a column, and the decimal marks or date orders under which it reads."""
    if known and known.kind in ("text", "label"):
        return known, set()
    parts = numbers.split_quantities(texts)
    fits = {mark: numbers.well_formed(parts["digits"], mark) for mark in ".,"}
    units = parts["unit"][parts["unit"] != ""]
    # A unit counts only if most cells carry it: "2 A" among plain numbers is a stray.
    unit = units.mode()[0] if 2 * len(units) > len(texts) else ""
    is_number = (fits["."] | fits[","]) & parts["unit"].isin(["", unit])
    kind = known.kind if known else _kind(column, texts, is_number, strict)
    if kind == "date":
        return Spelling(kind), dates.possible_orders(texts)
    if known and known.unit and unit and unit != known.unit:
        raise InputError(f"Column {column.name!r} is in {unit!r}, but was in {known.unit!r}.")
    if kind == "text" or not parts["digits"].str.contains("[.,]").any():
        return Spelling(kind, unit=unit if kind == "number" else ""), set()
    most = max(fit.sum() for fit in fits.values())
    return Spelling(kind, unit=unit), {mark for mark, fit in fits.items() if fit.sum() == most}


def _kind(column: pd.Series, texts: pd.Series, is_number: pd.Series, strict: bool) -> str:
    if is_number.all():
        return "number"
    counts = pd.Series(_distinct_texts(column)[0]).value_counts().reindex(texts.index)
    for kind, fits in (("number", is_number), ("date", dates.look_like_dates(texts))):
        share = counts[fits].sum() / counts.sum()
        if share == 1 or (share >= 0.5 and strict) or (share >= 0.9 and fits.sum() > 20):
            return kind
        if share >= 0.5 or (fits.sum() > 20 and fits.mean() > 0.5):
            warn(
                f"Column {column.name!r} mixes {kind}s with text such as "
                f"{texts[~fits].iloc[0]!r}, so it is read as categories."
            )
    return "text"


def _settle(
    name: str, found: _Found, proven: set[str], conventions: Conventions, known: Spelling | None
) -> Spelling:
    spelling, readings, texts = found
    if spelling.kind == "date":
        earlier = known.order if known else ""
        order = conventions.dates or _only(readings) or _only(readings & proven) or earlier
        if readings and not order:
            raise AmbiguousDatesError(
                f"The dates in column {name!r}, such as {texts.iloc[-1]!r}, are ambiguous: they "
                "read both day first and month first. Say which with --dates dmy or --dates mdy; "
                "in Python, convert the column with pandas.to_datetime."
            )
        return replace(spelling, order=order)
    if spelling.kind != "number" or not readings:
        return replace(spelling, decimal=conventions.decimal or (known or spelling).decimal)
    has_comma = texts.str.contains(",")
    # A lone point marks decimals, unless the training file said otherwise.
    usual = "," if known and known.decimal == "," else "."
    assumed = usual if has_comma.any() == (usual == ",") else ""
    decimal = conventions.decimal or _only(readings) or _only(readings & proven) or assumed
    if not decimal:
        example = texts[texts.str.contains("[.,]")].iloc[0]
        raise InputError(
            f"The numbers in column {name!r}, such as {example!r}, are ambiguous: the mark may be "
            "for decimals or for thousands. Give the decimal mark with --decimal ',' or "
            "--decimal '.'; in Python, convert the column to numbers."
        )
    return replace(spelling, decimal=decimal)


def _only(choices: set[str]) -> str:
    return next(iter(choices)) if len(choices) == 1 else ""


def _distinct_texts(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each cell's position among the distinct cells (-1 for a gap), and those as trimmed text."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError as error:
        raise InputTypeError(
            f"Column {column.name!r} holds a list or the like ({error}). Each cell of the "
            "argument must be a string, a date or a number."
        ) from error
    return codes, pd.Series([tidy(str(cell)) for cell in distinct], dtype=object)


def _present(texts: pd.Series, gaps: frozenset[str], missing: tuple[str, ...]) -> pd.Series:
    return texts[~texts.str.casefold().isin(gaps | {word.casefold() for word in missing})]


def _stray_cell(name: object, kind: str, text: str, row: object) -> InputError:
    if kind == "number" and text.startswith(tuple("<>≤≥")):
        return InputError(
            f"Column {name!r} has the limit {text[:60]!r} in row {row}, and only a target can be "
            "censored. Write a number there, such as the limit or half of it, and mark those rows "
            "in another column. Leaving them empty would bias the fit."
        )
    return InputError(
        f"Column {name!r} holds {kind}s, but row {row} has {text[:60]!r}, which does not read like "
        "the others. Correct the cell, or name it as a gap with --missing, or read the column as "
        "categories with --text (in Python, give it the category dtype)."
    )
