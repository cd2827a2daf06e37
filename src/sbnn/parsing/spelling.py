"""How a column of text is written, and reading each of its cells alone by that rule."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from math import isnan, nan
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sbnn.errors import InputTypeError, ReadingError
from sbnn.parsing import dates, numbers
from sbnn.shapes import Positions

# In a column of words the letter case matters, since `Na` is an element and `Nat` a name.
_GAPS = {"", "n/a", "na", "nan", "null", "#n/a", "<na>"}
GAPS = frozenset({*_GAPS, *map(str.upper, _GAPS), "N/a", "NaN", "NaT", "Null"})
# In a column of words these may be levels, so only numbers and dates read them as gaps.
GAPS_AMONG_NUMBERS = frozenset(map(str.casefold, GAPS)) | {
    *("none", "missing", "unknown", "nil", "n.a.", "n/d", "-", "--", "–", "—", "?", ".", "\\n"),
    *("#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?"),
}
# East Asian keyboards type full-width twins of ASCII, and exports leave invisible characters.
_NARROW = {0xFEE0 + code: code for code in range(0x21, 0x7F)} | dict.fromkeys((0, 0x200B, 0xFEFF))
_STRAIGHT = str.maketrans("‘’“”–—−", "''\"\"---")
_QUOTED = re.compile(r"^'(?=\s*[-+=@])")
_TYPED_NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal", "empty")
CHOICES = {"decimal": (".", ","), "dates": ("dmy", "mdy")}


@dataclass(frozen=True)
class Spelling:
    """`kind` is "number", "date", "text", or "label" to keep words as they are written.

    `order` is "dmy" or "mdy" for dates, and for `12:30` it is "hm" or "ms". Durations are read in
    hours, unless the `unit` is "s". `marks` is the punctuation that the column has shown. A year of
    two digits is the one nearest to `middle_year`. Times are in the `zone` or, if it is empty, as
    the clock shows them.
    """

    kind: str
    decimal: str = "."
    unit: str = ""
    order: str = ""
    missing: tuple[str, ...] = ()
    marks: str = ""
    middle_year: int | None = None
    zone: str | None = None

    def read(self, column: pd.Series) -> pd.Series:
        """Typed values. A cell that does not fit is an error."""
        if self.kind == "label" and not is_text(column) and not self.missing:
            return column.astype("category")
        if self.kind == "date" and (column.dtype.kind == "M" or column.dtype.name[:6] == "period"):
            return column
        if self.kind != "number":
            return self._read_cells(column)
        if column.dtype.kind in "mMc":
            in_hours = column.dtype.kind == "m" and ":" in self.marks and self.unit != "s"
            return column / pd.Timedelta(hours=1) if in_hours else column
        if column.dtype.kind in "biuf":
            values = column.astype(float)
        elif (plain := numbers.plain_numbers(column, self.decimal)) is not None:
            values = pd.Series(plain, column.index, name=column.name)
        else:
            values = self._read_cells(column)
        return values.mask(values.isin(self.missing_values)) if self.missing else values

    def number(self, text: str) -> float:
        """NaN for a text that does not fit."""
        if ":" in text and (":" in self.marks or self.unit == "s"):
            return numbers.seconds(text, self.order) / (1 if self.unit == "s" else 3600)
        digits, unit = numbers.split(text)
        thousands = numbers.THOUSANDS[self.decimal]
        # Where the column has shown no such mark, `1,250` could as well be a decimal.
        unsettled = thousands in digits and thousands not in self.marks
        if unsettled and thousands in numbers.decimal_marks(digits):
            return nan
        return numbers.value(digits, unit, self.decimal) if unit.strip() in ("", self.unit) else nan

    @property
    def missing_values(self) -> list[float]:
        """The `missing` texts as numbers, so that "-200" marks -200.0 as a gap too."""
        pairs = ((self.number(text), Spelling("number").number(text)) for text in self.missing)
        return [plain if isnan(spelt) else spelt for spelt, plain in pairs]

    def is_gap(self, text: str) -> bool:
        if self.missing and text.casefold() in map(str.casefold, self.missing):
            return True
        if self.kind in ("number", "date"):
            return text.casefold() in GAPS_AMONG_NUMBERS
        return text in GAPS if self.kind == "text" else not text

    def _read_cells(self, column: pd.Series) -> pd.Series:
        codes, cells = distinct(column)
        texts = [tidy(str(cell)) for cell in cells]
        present = [at for at, text in enumerate(texts) if not self.is_gap(text)]
        values = self.values([cells[at] for at in present], [texts[at] for at in present])
        if values.hasnans:
            stray = present[values.isna().argmax()]
            raise self.stray(column.name, texts[stray], column.index[np.argmax(codes == stray)])
        read = pd.Series(values, present).reindex(codes).set_axis(column.index).rename(column.name)
        return read.astype("category") if self.kind == "label" else read

    def values(self, cells: list[Any], texts: list[str]) -> pd.Index:
        """The values of filled `cells`, given their tidied `texts`; NaN where one does not fit."""
        if self.kind == "date":
            return dates.read_dates(texts, self.order, self.middle_year or 2000, self.zone or "")
        if self.kind != "number":
            return pd.Index(texts, object)
        pairs = zip(cells, texts, strict=True)
        return pd.Index([_float(c) if is_number(c) else self.number(t) for c, t in pairs], float)

    def stray(self, name: object, text: str, row: object, /, **choices: tuple) -> ReadingError:
        """The error for a cell that does not fit, with the settings under which it would."""
        cell = f"Column {name!r} holds {self.kind}s, but row {row} has {text[:60]!r}"
        if self.kind == "number" and text.startswith(tuple("<>≤≥")):
            return ReadingError(
                f"Column {name!r} has the limit {text[:60]!r} in row {row}, and only a target can "
                "be censored. Write a number there, such as the limit or half of it, and mark "
                "those rows in another column. Leaving them empty would bias the fit."
            )
        setting, field = ("dates", "order") if self.kind == "date" else ("decimal", "decimal")
        others = (replace(self, marks=".,", **{field: each}) for each in CHOICES[setting])  # type: ignore[arg-type]
        if any(not other.values([text], [text]).hasnans for other in others):
            what = "order of day and month" if self.kind == "date" else "decimal mark"
            cause = f"{cell}, which is ambiguous or has another {what} than the model's rows."
            return ReadingError(cause, **{setting: CHOICES[setting]})
        return ReadingError(f"{cell}, which does not read like them.", missing=(text,), **choices)


Spellings = Mapping[str, Spelling]


def distinct(column: pd.Series) -> tuple[Positions, list[Any]]:
    """Each cell's position among the distinct cells, or -1 for a gap; and those cells."""
    try:
        codes, cells = pd.factorize(column)
    except TypeError as error:
        raise InputTypeError(
            f"Column {column.name!r} holds a list or the like ({error}). Each cell of the "
            "argument must be a string, a date or a number."
        ) from error
    return codes, cells.tolist()


def is_text(column: pd.Series) -> bool:
    return column.dtype == object or isinstance(column.dtype, pd.StringDtype)


def is_number(cell: object) -> bool:
    return not isinstance(cell, str) and isinstance(cell, Real | Decimal)


def holds_numbers(column: pd.Series) -> bool:
    """Whether every cell is a number already, or a gap."""
    return pd.api.types.infer_dtype(column) in _TYPED_NUMBERS


def uncategorised(column: pd.Series) -> pd.Series:
    return column.astype(object) if column.dtype == "category" else column


def tidy(text: str) -> str:
    """Give texts that look the same one form. Drop the apostrophe that stops a spreadsheet from
    running a text as a formula."""
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFC", text).translate(_NARROW)
    text = " ".join(text.split())
    return _QUOTED.sub("", text) if text.startswith("'") else text


def fold(text: str) -> str:
    """The text in lower case, with straight quotes and dashes, and without a final full stop."""
    return text.casefold().translate(_STRAIGHT).removesuffix(".")


def _float(number: Any) -> float:
    """As `float`, but a whole number that is too large gives infinity instead of an error."""
    return float(Decimal(number) if isinstance(number, int) else number)
