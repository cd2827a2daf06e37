"""Sheets of runs to do, which a user fills in and passes back."""

from collections.abc import Sequence
from pathlib import Path

from sbnn.errors import InputError, muted
from sbnn.reading.table import FileOptions, open_table
from sbnn.reading.writing import check_output


def check_no_results(path: Path, targets: Sequence[str]) -> None:
    """Only a sheet whose `targets` are all there, and all blank, may be replaced."""
    check_output(path)
    if not path.exists() or not path.stat().st_size:
        return
    try:
        with (
            muted(),
            open_table(path, targets, FileOptions()) as table,
        ):
            names = table.find(targets)
            if table.as_written()[names].map(lambda cell: cell in ("", None)).all(axis=None):
                return
        content = "holds results"
    except InputError:
        content = "is not a blank sheet of these runs"
    raise InputError(f"{path} exists and {content}. Name another file, or give --overwrite.")
