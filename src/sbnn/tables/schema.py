"""The columns of the training table, which rule how every later table is read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from sbnn import limits
from sbnn.errors import InputError, warn
from sbnn.shapes import Cells, Features, Vector
from sbnn.tables import columns
from sbnn.tables.columns import (
    UNSEEN,
    CategoryColumn,
    Column,
    DateColumn,
    ExposureColumn,
    NumberColumn,
)
from sbnn.tables.frames import as_array, as_frame, find_columns, form_of, in_form, read_texts
from sbnn.tables.spelling import Conventions, Spelling, Spellings, infer_spellings, is_text


@dataclass(frozen=True, eq=False)
class Schema:
    """`names` are all the columns given to the fit, and `columns` those that are of use."""

    names: tuple[str, ...]
    columns: tuple[Column, ...]
    spellings: dict[str, Spelling]
    form: str

    @classmethod
    def learn(
        cls,
        table: pd.DataFrame,
        spellings: Spellings,
        form: str,
        warp: bool,
        exposure: str | None = None,
    ) -> "Schema":
        """From typed columns. With `warp`, a long-tailed one is put on a log scale."""
        learned = (
            ExposureColumn.learn_exposure(name, column)
            if name == exposure
            else _learn_column(name, column, warp)
            for name, column in table.items()
        )
        schema = cls(tuple(table.columns), tuple(filter(None, learned)), dict(spellings), form)
        if not schema.columns:
            raise InputError("The table has no column to predict from.")
        if len(schema.owner) > limits.FEATURES:
            raise InputError(
                f"The table has {len(schema.owner):,} columns and levels together; the limit is "
                f"{limits.FEATURES:,}. Leave out the columns with the most levels."
            )
        return schema

    @cached_property
    def owner(self) -> Int[np.ndarray, " features"]:
        """The column that each feature comes from."""
        return np.repeat(np.arange(len(self.columns)), [len(c.roles) for c in self.columns])

    @cached_property
    def roles(self) -> np.ndarray:
        """For each feature: "value", "gap", "level", "exposure" or "cycle N"."""
        return np.concatenate([column.roles for column in self.columns])

    @cached_property
    def typical(self) -> Float[np.ndarray, "typical columns"]:
        """A Latin hypercube of each column's typical values."""
        values = np.column_stack([column.typical for column in self.columns])
        # A stride that is coprime to the count visits every value, in another order per column.
        at, column = np.ogrid[: len(values), : len(self.columns)]
        return np.take_along_axis(values, (at * (2 * column + 1) + column // 4) % len(values), 0)

    @cached_property
    def expected_spellings(self) -> dict[str, Spelling]:
        kinds = {"number": "number", "exposure": "number", "date": "date", "category": "text"}
        plain = {column.name: Spelling(kinds[column.kind]) for column in self.columns}
        return plain | self.spellings

    def select(self, X: Any) -> pd.DataFrame:
        """The columns of use, typed, under the names and in the order of the fit."""
        frame, wanted = as_frame(X), [column.name for column in self.columns]
        if "array" in (self.form, form_of(X)):
            self._check_width(frame.shape[1])
            frame = frame.set_axis(self.names, axis=1)
        frame = frame[find_columns(wanted, frame.columns)].set_axis(wanted, axis=1)
        recoded = [c.name for c in self.columns if c.kind != "category"]
        frame = frame.astype({name: object for name in recoded if frame[name].dtype == "category"})
        return read_texts(frame, infer_spellings(frame, Conventions(), self.expected_spellings))

    def cells(self, X: Any) -> Cells:
        if self._all_numbers and isinstance(X, np.ndarray) and X.dtype.kind == "f":
            array = as_array(X)
            self._check_width(array.shape[1])
            if not np.isinf(array).any():
                return array
        return self.cells_of_typed(self.select(X))

    def cells_of_typed(self, table: pd.DataFrame) -> Cells:
        return np.column_stack([c.cells(_plain(table[c.name])) for c in self.columns])

    def features(self, cells: Cells) -> Features:
        parts = [c.features(v) for c, v in zip(self.columns, cells.T.astype(float), strict=True)]
        return np.concatenate(parts, axis=1, dtype=float)

    @cached_property
    def exposed(self) -> int | None:
        """Where in `columns` the exposure is."""
        return next((at for at, each in enumerate(self.columns) if each.kind == "exposure"), None)

    def exposure(self, cells: Cells) -> Vector:
        """Each row's, over that of an average training row."""
        if (at := self.exposed) is None:
            return np.ones(len(cells))
        return cells[:, at] / self.columns[at].link.unit  # type: ignore[union-attr]

    def never_seen(self, cells: Cells) -> Bool[np.ndarray, "rows columns"]:
        """The cells that hold a new level, or a gap in a column that had none."""
        first_gap = np.isnan(cells) & [not column.gaps for column in self.columns]
        new_level = (cells == UNSEEN) & [column.kind == "category" for column in self.columns]
        return first_gap | new_level

    def frame(self, cells: Cells) -> pd.DataFrame:
        """Cells back in the user's units. Columns that the fit left out are empty."""
        values = {c.name: c.values(v) for c, v in zip(self.columns, cells.T, strict=True)}
        return pd.DataFrame(values).reindex(columns=self.names)

    def rows(self, features: Features) -> Any:
        """Features back in the user's units, and in the form that `fit` was given."""
        cells = []
        for position, column in enumerate(self.columns):
            own = features[:, self.owner == position]
            if isinstance(column, NumberColumn):
                cells.append(column.link.to_target(own[:, 0]))
            else:
                cells.append(own[:, : len(column.levels)].argmax(axis=1))
        return in_form(self.frame(np.column_stack(cells)), self.form)

    def position(self, column: str | int) -> int:
        """Where in `columns` the column with this name, or this place in the table, is."""
        if isinstance(column, str):
            (name,) = find_columns([column], self.names)
        elif -len(self.names) <= column < len(self.names):
            name = self.names[column]
        else:
            raise InputError(f"There is no column {column}: the table has {len(self.names)}.")
        used = [each.name for each in self.columns]
        if name not in used:
            raise InputError(f"Column {name!r} is empty or an identifier, and was left out.")
        return used.index(name)

    @cached_property
    def _all_numbers(self) -> bool:
        return [column.kind for column in self.columns] == ["number"] * len(self.names)

    def _check_width(self, width: int) -> None:
        if width != len(self.names):
            raise InputError(
                f"X has {width} features, but sbnn is expecting {len(self.names)} "
                "features as input."
            )


def _plain(column: pd.Series) -> pd.Series:
    return column.dt.to_timestamp() if isinstance(column.dtype, pd.PeriodDtype) else column


def _learn_column(name: str, column: pd.Series, warp: bool) -> Column | None:
    column, filled = _plain(column), int(column.notna().sum())
    if not filled:
        warn(f"Column {name!r} is empty, and is left out.")
        return None
    if column.dtype.kind == "M":
        return DateColumn.learn_dates(name, column)
    if column.dtype.kind in "iufcm":
        return NumberColumn.learn(name, columns.number_cells(column), warp)
    distinct = column.nunique()
    if filled >= 20 and distinct > 0.95 * filled:
        warn(f"Column {name!r} differs in nearly every row, like an identifier, and is left out.")
        return None
    learned = CategoryColumn.learn(name, column)
    if is_text(column) and len(learned.levels) < distinct:
        warn(
            f"Column {name!r} has levels that differ only in case or spelling, and they are read "
            "as one. To keep case, use --text, or the category dtype in Python."
        )
    return learned
