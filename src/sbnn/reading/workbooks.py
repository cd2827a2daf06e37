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
    from xlsxwriter.exceptions import FileCreateError

    try:
        _write_sheet(frames, path, numbers_in_text)
    except FileCreateError as error:
        raise error.args[0] from None


def _write_sheet(frames: Iterable[pd.DataFrame], path: Path, numbers_in_text: bool) -> None:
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
                    f"A sheet holds at most {_MOST_ROWS:,} rows. Name a .csv or .parquet file."
                )
            for cells in frame.astype(object).itertuples(index=False):
                for at, cell in enumerate(cells):
                    _write(sheet, row, at, sheet_value(cell, numbers_in_text), styles)
                row += 1


def sheet_value(cell: Any, numbers_in_text: bool) -> Any:
    if isinstance(cell, str) and numbers_in_text:
        exact = _PLAIN_NUMBER.fullmatch(cell) and repr(float(cell)).removesuffix(".0") == cell
        return float(cell) if exact else cell
    if pd.isna(cell) is True:
        return ""
    return cell if _fits(cell) else str(cell)


def _fits(cell: Any) -> bool:
    """Whether a sheet can hold it: up to 15 digits, finite, without a zone, not before 1900."""
    if isinstance(cell, int | Decimal):
        return Decimal(f"{Decimal(cell):.15g}") == cell and math.isfinite(cell)
    if isinstance(cell, date) and (cell.year, cell.month) < (1900, 3):
        return False
    return not getattr(cell, "tzinfo", None) and not (isinstance(cell, float) and math.isinf(cell))


def _write(sheet: Any, row: int, column: int, value: Any, styles: dict[type, Any]) -> None:
    if kind := next((kind for kind in styles if isinstance(value, kind)), None):
        sheet.write_datetime(row, column, value, styles[kind])
    elif isinstance(value, int | float | Decimal):
        sheet.write(row, column, value)
    elif len(text := str(value)) > _LONGEST_TEXT:
        raise InputError(f"A cell holds {_LONGEST_TEXT:,} characters, and row {row + 1} has more.")
    elif text:
        sheet.write_string(row, column, text)
