"""Functions from the prior, before there are any rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from sbnn.encoding.categories import learn_levels, level_counts
from sbnn.encoding.columns import DateColumn, NumberColumn, number_cells
from sbnn.encoding.schema import Column, Schema
from sbnn.errors import InputError
from sbnn.kernels.base import Expression
from sbnn.own.inputs import flattened
from sbnn.parsing.frames import as_frame
from sbnn.priors.starting import starting_process
from sbnn.rows import Rows
from sbnn.settings import Settings
from sbnn.shapes import Draws


def prior_functions(settings: Settings, count: int, seed: int) -> Callable[[Any], Draws]:
    """Draw `count` functions from the prior. Settings that the kernel leaves open come from the
    first rows at which they are evaluated, and the target is taken to vary by about 1."""
    if not isinstance(stated := settings.prior, Expression | None):
        raise InputError("Before there are rows, only a prior that is a kernel can be drawn from.")
    bound: list[Any] = []

    def functions(X: Any) -> Draws:
        table = as_frame(X) if settings.network is None else flattened(X)[0].rename(columns=str)
        if not bound:
            columns = tuple(_column(name, own) for name, own in table.items())
            schema = Schema(tuple(table.columns), columns, {}, "pandas")
            rows = Rows.of(schema.features(schema.cells_of_typed(table)), np.zeros(len(table)))
            prior = starting_process(schema, rows, stated)
            bound[:] = schema, prior.sample(np.random.default_rng(seed), count)
        schema, draws = bound
        return draws(schema.features(schema.cells(table)))[:, 0]

    return functions


def _column(name: str, cells: pd.Series) -> Column:
    """Unlike in a fit, no column is dropped, even if each row has a level of its own."""
    if cells.dtype.kind == "M":
        return DateColumn.learn_dates(name, cells, False)
    if cells.dtype.kind in "iuf" and cells.notna().any():
        return NumberColumn.learn(name, number_cells(cells), warp=False)
    cells = cells.astype(str).fillna("nan")
    return learn_levels(name, cells, level_counts(cells), many=False)
