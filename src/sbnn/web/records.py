"""The records that a client sends."""

import sys
from typing import Any, cast

import numpy as np
import pandas as pd

from sbnn import limits
from sbnn.encoding.schema import Schema
from sbnn.errors import InputError
from sbnn.parsing.frames import from_records
from sbnn.shapes import Cells

_NO_TABLE = pd.DataFrame()


def typed_records(schema: Schema, records: Any) -> tuple[pd.DataFrame, Cells]:
    """Check and read the records. A null is a gap, but a column that is left out is an error."""
    if not isinstance(records, list) or not all(isinstance(each, dict) for each in records):
        raise InputError('Send a list of records, such as [{"column": 1.5}].')
    if len(records) > limits.RECORDS:
        raise InputError(f"There are {len(records):,} records; the limit is {limits.RECORDS:,}.")
    # A note reads the table only to name a new level, and plain records have none.
    if (cells := schema.plain_cells(records)) is not None:
        return _NO_TABLE, _within_reach(schema, cells)
    table = from_records(records, schema.inputs, schema.readable([]))
    for name, column in table.items():
        dated = schema.inputs[name].kind == "date"
        for row, cell in column.items():
            number = isinstance(cell, int | float) and cell == cell
            if isinstance(cell, list | dict) or (
                number and (dated or abs(cell) > sys.float_info.max)
            ):
                wanted = "a date as text" if dated else "a finite number, a text or null"
                raise InputError(f"Column {name!r} takes {wanted}, but row {row} has {cell!r:.60}.")
    typed = schema.typed(table)
    return typed, _within_reach(schema, schema.cells_of_typed(typed))


def _within_reach(schema: Schema, cells: Cells) -> Cells:
    for row in np.flatnonzero(schema.exposure(cells) > limits.LARGEST_TARGET**0.5):
        name = schema.columns[cast(int, schema.exposed)].name
        raise InputError(f"Column {name!r} is too large in row {row} for an answer to be a number.")
    return cells
