"""Writing xlsx. Text is stored as text, so a spreadsheet never runs it."""

import math
import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas as pd

from sbnn.errors import InputError

_MOST_ROWS, _LONGEST_TEXT = 1_048_576, 32_767
_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss"}
_FORMATS |= {timedelta: "[h]:mm:ss"}
# Text that would read the same as a number. A label such as 007 or 1.10 would not.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]*[1-9])?")


def write_workbook(frames: Iterable[pd.DataFrame], path: Path, numbers_in_text: bool) -> None:
    from xlsxwriter import Workbook

    options = {"constant_memory": True, "tmpdir": path.parent, "use_zip64": False}
    with Workbook(path, options) as book:
        sheet, row = book.add_worksheet(), 0
        styles = {kind: book.add_format({"num_format": form}) for kind, form in _FORMATS.items()}
        sheet.freeze_panes(1, 0)
        for frame in frames:
            for at, name in enumerate(() if row else frame.columns):
                sheet.set_column(at, at, min(max(len(name) + 2, 12), 40))
                sheet.write_string(0, at, name, book.add_format({"bold": True}))
            if (row := max(row, 1)) + len(frame) > _MOST_ROWS:
                raise InputError(
                    f"A sheet holds {_MOST_ROWS:,} rows. Name a .csv or .parquet file."
                )
            for cells in frame.astype(object).itertuples(index=False):
                for at, cell in enumerate(cells):
                    _write(sheet, row, at, _value(cell, numbers_in_text), styles)
                row += 1


def _value(cell: Any, numbers_in_text: bool) -> Any:
    if isinstance(cell, str) and numbers_in_text:
        exact = _PLAIN_NUMBER.fullmatch(cell) and repr(float(cell)).removesuffix(".0") == cell
        return float(cell) if exact else cell
    # A sheet has no time zones and no infinity.
    foreign = getattr(cell, "tzinfo", None) or (isinstance(cell, float) and math.isinf(cell))
    cell = float(cell) if isinstance(cell, Decimal) else cell
    return "" if pd.isna(cell) is True else str(cell) if foreign else cell


def _write(sheet: Any, row: int, column: int, value: Any, styles: dict[type, Any]) -> None:
    if kind := next((kind for kind in styles if isinstance(value, kind)), None):
        sheet.write_datetime(row, column, value, styles[kind])
    elif isinstance(value, int | float):
        sheet.write(row, column, value)
    elif len(text := str(value)) > _LONGEST_TEXT:
        raise InputError(f"A cell holds {_LONGEST_TEXT:,} characters, and row {row + 1} has more.")
    elif text:
        sheet.write_string(row, column, text)
