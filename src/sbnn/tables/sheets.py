"""Sheets of runs to do, which a user fills in and passes back."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from sbnn.errors import InputError, SbnnWarning
from sbnn.tables.formats import PARQUET
from sbnn.tables.reading import FileOptions, open_table
from sbnn.tables.writing import XLSX, check_output, inert, write_table

_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")


def check_no_results(path: Path, targets: Sequence[str]) -> None:
    """Only a sheet whose `targets` are all there, and all blank, may be replaced."""
    check_output(path)
    if not path.exists() or not path.stat().st_size:
        return
    try:
        with (
            warnings.catch_warnings(action="ignore", category=SbnnWarning),
            open_table(path, targets, FileOptions()) as table,
        ):
            names = table.find(targets)
            if not any(own[names].fillna("").ne("").any(axis=None) for own in table.verbatim()):
                return
        content = "holds results"
    except InputError:
        content = "is not a blank sheet of these runs"
    raise InputError(f"{path} exists and {content}. Name another file, or give --overwrite.")


def write_sheet(sheet: pd.DataFrame, path: Path | None, types: dict[str, str]) -> None:
    """Its columns may mix numbers and text. `types` are those of a Parquet file's own columns."""
    ending = path.suffix.lower() if path else ""
    if ending != XLSX:
        sheet, text = (sheet.infer_objects(), str) if ending in PARQUET else (sheet.copy(), _safe)
        for name in (name for name, dtype in sheet.dtypes.items() if dtype.kind == "O"):
            sheet[name] = sheet[name].astype(object).map(text, na_action="ignore")
        sheet = sheet.rename(columns=text)
    write_table([sheet], path, types)


def _safe(cell: Any) -> str:
    return text if _NUMBER.fullmatch(text := str(cell)) else inert(text)
