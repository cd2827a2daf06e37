"""Learning a schema from a sample: what kind each column is, and which are of no use."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbnn import limits
from sbnn.encoding.categories import ONE_HOT_LEVELS, learn_levels, level_counts
from sbnn.encoding.codes import gap_codes
from sbnn.encoding.columns import (
    ConstantColumn,
    DateColumn,
    ExposureColumn,
    NumberColumn,
    number_cells,
)
from sbnn.encoding.schema import Column, Schema, without_periods
from sbnn.encoding.texts import is_free_text, learn_topics
from sbnn.encoding.whitening import Whitening
from sbnn.errors import InputError, warn
from sbnn.parsing.spelling import Spellings, is_text
from sbnn.shapes import Features, Mask

# A column is an identifier if over this share of its cells differ, given at least this many rows.
_DISTINCT, _FEWEST_ROWS = 0.95, 20
_NUMBERS = "iufcm"
# A column with over this correlation to the time or a date counts as a clock, like a decimal year.
_IN_STEP, _COMPARED_ROWS = 0.95, 2000


class Declared(NamedTuple):
    """What the user has said of columns, by name. A direction is 1 or -1."""

    exposure: str | None = None
    time: str | None = None
    directions: Mapping[str, int] = {}


_NOTHING = Declared()


class Whole(NamedTuple):
    """The table that a sample is a part of, and a way to count the levels of its columns."""

    rows: int
    count_levels: Callable[[list[str]], dict[str, pd.Series]]


def learn_schema(
    table: pd.DataFrame,
    spellings: Spellings,
    form: str,
    warp: bool,
    declared: Declared = _NOTHING,
    whole: Whole | None = None,
) -> Schema:
    """Learn the schema of a typed table. With `warp`, features are transformed to suit the default
    prior. Without it they stay in the user's terms, in which a prior was stated."""
    given = {name: without_periods(column) for name, column in table.items()}
    for name in [name for name, column in given.items() if column.isna().all()]:
        if name != declared.exposure:
            warn(f"Column {name!r} is empty, and is left out.")
            del given[name]
    _check_ordered(given, declared)
    worded = {n: c for n, c in given.items() if c.dtype.kind not in _NUMBERS + "M"}
    texts = {name for name, column in worded.items() if warp and is_free_text(column)}
    counts = _counts({n: c for n, c in worded.items() if n not in texts}, whole)
    plain = {n: number_cells(c) for n, c in given.items() if c.dtype.kind in "iuf"}
    for name in (n for n, own in plain.items() if np.mean(abs(own) > limits.LARGEST_INPUT) > 0.5):
        raise InputError(
            f"Column {name!r} needs a unit in which it is under {limits.LARGEST_INPUT:g}."
        )
    codes = {name: gap_codes(cells) for name, cells in plain.items()}
    for name, found in codes.items():
        for code in found:
            warn(f"The value {code:g} in {name!r} is a usual code for a gap, and is read as one.")

    def learned(name: str, column: pd.Series) -> Iterable[Column]:
        if name == declared.exposure:
            return [ExposureColumn.learn_exposure(name, column)]
        if name in worded:
            return (
                learn_topics(name, column)
                if name in texts
                else _levels(name, column, counts[name], warp)
            )
        if column.dtype.kind == "M":
            dates = DateColumn.learn_dates(name, column, warp and name not in declared.directions)
            return [replace(dates, cycles=()) if name in declared.directions else dates]
        # The time column is never warped, so that a trend goes on at an even pace.
        even = name == declared.time
        numbers = NumberColumn.learn(
            name, number_cells(column), warp and not even, codes.get(name, ())
        )
        return [
            ConstantColumn(**vars(numbers)) if warp and numbers.low == numbers.high else numbers
        ]

    columns = tuple(each for name, column in given.items() for each in learned(name, column))
    if not columns:
        raise InputError("The table has no column to predict from.")
    schema = Schema(tuple(table.columns), columns, dict(spellings), form)
    if len(schema.owner) > limits.FEATURES:
        raise InputError(
            f"The table has {len(schema.owner):,} columns and levels together; the limit is "
            f"{limits.FEATURES:,}. Leave out the columns with the most levels."
        )
    time = None if declared.time is None else schema.position(declared.time)
    directions = np.array([declared.directions.get(each.name, 0) for each in columns])
    schema = replace(schema, time=time, directions=directions if directions.any() else None)
    if not warp:
        return schema
    x = schema.features(schema.cells_of_typed(table.iloc[:_COMPARED_ROWS]))
    schema = replace(schema, clocks=_clocks(schema, x))
    free = _plain(schema, "number") & ~schema.temporal
    return replace(schema, whitening=Whitening.learn(x, np.flatnonzero(free)))


def _check_ordered(given: Mapping[str, pd.Series], declared: Declared) -> None:
    roles = dict.fromkeys(declared.directions, "monotone") | {declared.time: "time"}
    for name, role in ((n, r) for n, r in roles.items() if n is not None):
        if name not in given or given[name].dtype.kind not in _NUMBERS + "M":
            raise InputError(f"The {role} column {name!r} must hold dates or numbers.")
        if name == declared.exposure:
            raise InputError(f"The exposure {name!r} cannot be a {role} column too.")


def _counts(columns: Mapping[str, pd.Series], whole: Whole | None) -> dict[str, pd.Series]:
    """Count the rows with each text in each column. The sample will do for a column with few
    levels, but one with many needs a pass over the `whole` table."""
    counts = {name: level_counts(column) for name, column in columns.items()}
    if whole is None:
        return counts
    # The share of rows that repeat a level grows with the table, so scale up the sample's share.
    repeats = {n: (1 - len(c) / c.sum()) * whole.rows / len(columns[n]) for n, c in counts.items()}
    many = [n for n, c in counts.items() if len(c) > ONE_HOT_LEVELS and repeats[n] > 1 - _DISTINCT]
    return counts | whole.count_levels(many) if many else counts


def _levels(name: str, column: pd.Series, counts: pd.Series, many: bool) -> list[Column]:
    limit = limits.LEVELS if many else limits.STATED_LEVELS
    if counts.sum() >= _FEWEST_ROWS and len(counts) > _DISTINCT * counts.sum():
        warn(f"Column {name!r} differs in nearly every row, like an identifier, and is left out.")
        return []
    if counts.empty:
        warn(f"Column {name!r} is empty, and is left out.")
        return []
    learned = learn_levels(name, column, counts, many) if len(counts) <= limits.LEVELS else None
    if not learned or len(learned.levels) > limit:
        under = "" if many else " under a stated prior or the paper's recipe"
        raise InputError(
            f"Column {name!r} has over {limit:,} levels, the limit{under}. Leave it out "
            "(--ignore), or group its rare levels."
        )
    if is_text(column) and len(learned.levels) < len(counts):
        warn(
            f"Column {name!r} has levels that differ only in case or spelling, and they are read "
            "as one. To keep case, use --text, or the category dtype in Python."
        )
    return [learned]


def _plain(schema: Schema, *kinds: str) -> Mask:
    """Mark the "value" features of these `kinds` of column, unless the column is monotone."""
    wanted = np.isin([column.kind for column in schema.columns], kinds)[schema.owner]
    return wanted & (schema.roles == "value") & (schema.slopes == 0)


def _clocks(schema: Schema, x: Features) -> tuple[int, ...]:
    """The time column or, without one, each date; and any column that rises in step with them."""
    timed = (schema.owner == schema.time) & (schema.roles == "value")
    leading = _plain(schema, "date") if schema.time is None else timed
    scores = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-12)
    in_step = np.any(scores[:, leading].T @ scores > _IN_STEP * len(x), axis=0)
    return tuple(schema.owner[in_step & _plain(schema, "date", "number")].tolist())
