"""How a column of text is written, and reading it so."""

import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from sbnn.errors import InputError, InputTypeError
from sbnn.parsing import dates, numbers
from sbnn.shapes import Positions

GAPS = frozenset({"", "n/a", "na", "nan", "null", "#n/a", "<na>", "nat"})
# In a column of words these may be levels, so only numbers and dates read them as gaps.
GAPS_AMONG_NUMBERS = GAPS | {
    *("none", "missing", "unknown", "nil", "n.a.", "n/d", "-", "--", "–", "—", "?", ".", "\\n"),
    *("#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?"),
}
# As programs write them, so that they need no tidying.
USUAL_GAPS = ("", "NA", "n/a", "N/A")
# East Asian keyboards type full-width twins of ASCII, and exports leave invisible characters.
_NARROW = {0xFEE0 + code: code for code in range(0x21, 0x7F)} | dict.fromkeys((0, 0x200B, 0xFEFF))
_QUOTED = re.compile(r"^'(?=\s*[-+=@])")
_TYPED_NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal", "empty")


class StrayCellError(InputError):
    """A cell that does not read like the rest of its column. `fault` says which, with no advice."""

    def __init__(self, fault: str, advice: str = "") -> None:
        super().__init__(f"{fault} {advice}".strip())
        self.fault = fault


class Distinct(NamedTuple):
    """Each cell's position among the distinct cells, or -1 for a gap; those as trimmed text; and
    the ones that were numbers already."""

    codes: Positions
    texts: pd.Series
    typed: pd.Series

    @classmethod
    def of(cls, column: pd.Series) -> "Distinct":
        try:
            codes, found = pd.factorize(column)
        except TypeError as error:
            raise InputTypeError(
                f"Column {column.name!r} holds a list or the like ({error}). Each cell of the "
                "argument must be a string, a date or a number."
            ) from error
        cells = found.tolist()
        typed = {at: _float(own) for at, own in enumerate(cells) if _is_number(own)}
        return cls(
            codes,
            pd.Series([tidy(str(own)) for own in cells], dtype=object),
            pd.Series(typed, dtype=float),
        )

    def present(self, gaps: frozenset[str], missing: tuple[str, ...]) -> pd.Series:
        return self.texts[~self.texts.str.casefold().isin(gaps | set(map(str.casefold, missing)))]


@dataclass(frozen=True)
class Spelling:
    """`kind` is "number", "date", "text", or "label" to keep case.

    `order` is "dmy" or "mdy" for dates, and for `12:30` it is "hm" or "ms". Durations are read in
    hours, unless the `unit` is "s". `marks` is the punctuation that this spelling has settled.
    """

    kind: str
    decimal: str = "."
    unit: str = ""
    order: str = ""
    missing: tuple[str, ...] = ()
    marks: str = ""

    def read(self, column: pd.Series) -> pd.Series:
        """Typed values. A cell that does not fit is an error."""
        if self.kind != "number":
            return self._read_texts(column)
        if column.dtype.kind == "m":
            return column if self.unit == "s" else column / pd.Timedelta(hours=1)
        values, column = None, uncategorised(column)
        with suppress(ValueError, TypeError, OverflowError):
            values = self._read_plain_numbers(column)
        values = self._read_texts(column) if values is None else values
        return values.mask(values.isin(self.missing_values)) if self.missing else values

    @property
    def missing_values(self) -> list[float]:
        """So that -200 marks -200.0 too."""
        words = pd.Series(self.missing, dtype=object)
        marks = (numbers.read_numbers(words, mark, self.unit) for mark in (self.decimal, "."))
        return [float(own if own == own else plain) for own, plain in zip(*marks, strict=True)]

    def _read_texts(self, column: pd.Series) -> pd.Series:
        distinct, words = Distinct.of(column), self.kind in ("text", "label")
        present = distinct.present(GAPS if words else GAPS_AMONG_NUMBERS, self.missing)
        if self.kind == "number":
            read_numbers = numbers.read_numbers(present, self.decimal, self.unit, self.order)
            values = distinct.typed.reindex(present.index).fillna(
                pd.Series(read_numbers, present.index)
            )
        else:
            values = present if words else dates.read_dates(present, self.order)
        if values.isna().any():
            stray = values.index[values.isna()][0]
            row = column.index[np.argmax(distinct.codes == stray)]
            raise _stray_cell(column.name, self.kind, distinct.texts[stray], row)
        read = values.reindex(distinct.codes).set_axis(column.index).rename(column.name)
        return read.astype("category") if self.kind == "label" else read

    def _read_plain_numbers(self, column: pd.Series) -> pd.Series | None:
        """Many times faster than the patterns, and enough for nearly every large file."""
        if not is_text(column) or holds_numbers(column):
            return column.astype(float)
        column = column.mask(column.isin(USUAL_GAPS))
        if self.unit or (self.decimal == "," and pd.api.types.infer_dtype(column) != "string"):
            return None
        if self.decimal == ",":
            # A point must fail here, and be left for the patterns to judge.
            column = column.str.replace(".", "!").str.replace(",", ".")
        with suppress(pa.ArrowException):
            return pd.Series(
                np.array(pa.array(column).cast(pa.float64())), column.index, name=column.name
            )
        return column.astype(float)


Spellings = Mapping[str, Spelling]


def is_text(column: pd.Series) -> bool:
    return column.dtype == object or isinstance(column.dtype, pd.StringDtype)


def holds_numbers(column: pd.Series) -> bool:
    """Whether every cell is a number already, or a gap."""
    return pd.api.types.infer_dtype(column) in _TYPED_NUMBERS


def uncategorised(column: pd.Series) -> pd.Series:
    return column.astype(object) if column.dtype == "category" else column


def tidy(text: str) -> str:
    """One form for texts that look the same."""
    return unquoted(" ".join(unicodedata.normalize("NFC", text).translate(_NARROW).split()))


def unquoted(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return _QUOTED.sub("", text) if text.startswith("'") else text


def _is_number(cell: object) -> bool:
    return not isinstance(cell, str | bool) and isinstance(cell, Real | Decimal)


def _float(number: Real | Decimal) -> float:
    """Infinite, where a whole number is too large."""
    return float(Decimal(number) if isinstance(number, int) else number)


def _stray_cell(name: object, kind: str, text: str, row: object) -> InputError:
    if kind == "number" and text.startswith(tuple("<>≤≥")):
        return StrayCellError(
            f"Column {name!r} has the limit {text[:60]!r} in row {row}, and only a target can be "
            "censored.",
            "Write a number there, such as the limit or half of it, and mark those rows in another "
            "column. Leaving them empty would bias the fit.",
        )
    return StrayCellError(
        f"Column {name!r} holds {kind}s, but row {row} has {text[:60]!r}, which does not read like "
        "the others.",
        "Correct the cell, or name it as a gap with --missing, or read the column as categories "
        "with --text (in Python, give it the category dtype).",
    )
