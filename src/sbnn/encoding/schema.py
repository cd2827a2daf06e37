"""The columns of the training table, which rule how every later table is read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from sbnn.encoding.categories import UNSEEN, CategoryColumn
from sbnn.encoding.columns import ConstantColumn, DateColumn, NumberColumn
from sbnn.encoding.features import CellEncoder
from sbnn.encoding.whitening import Whitening
from sbnn.errors import InputError, listed, warn
from sbnn.parsing.frames import (
    as_array,
    as_frame,
    find_columns,
    form_of,
    from_records,
    in_form,
    loose,
    read_texts,
    records_in,
)
from sbnn.parsing.spelling import Spelling
from sbnn.shapes import Cells, Features, Mask, Vector

Column = NumberColumn | CategoryColumn
_FEW_ROWS = 200


@dataclass(frozen=True, eq=False)
class Schema:
    """`names` are all the columns given to the fit, and `columns` those that it uses. Free text has
    several entries in `columns`, one for each topic.

    `time` is the position of the time column, if the model is to predict later rows, and `clocks`
    are those of the columns whose range later rows will leave. `directions` has 1 for a column
    along which the expected target never falls, -1 where it never rises, and else 0.
    """

    names: tuple[str, ...]
    columns: tuple[Column, ...]
    spellings: dict[str, Spelling]
    form: str
    time: int | None = None
    directions: Int[np.ndarray, " columns"] | None = None
    whitening: Whitening | None = None
    clocks: tuple[int, ...] = ()
    has_users_columns: ClassVar[bool] = True

    @cached_property
    def owner(self) -> Int[np.ndarray, " features"]:
        """The column that each feature comes from."""
        return np.repeat(np.arange(len(self.columns)), [len(c.roles) for c in self.columns])

    @cached_property
    def roles(self) -> np.ndarray:
        """For each feature: "value", "gap", "level", "descriptor", "code", "count", "exposure" or
        "cycle N"."""
        return np.concatenate([column.roles for column in self.columns])

    @cached_property
    def coded(self) -> Int[np.ndarray, " coded"]:
        """The features that are a level's code."""
        return np.flatnonzero(self.roles == "code")

    @cached_property
    def counts(self) -> list[Vector]:
        """For each `coded` feature, the number of training rows with each code."""
        return [own for column in self.columns for own in getattr(column, "counts", ())]

    @cached_property
    def temporal(self) -> Mask:
        """Which features are the values of the `clocks`."""
        return np.isin(self.owner, self.clocks) & (self.roles == "value")

    @cached_property
    def slopes(self) -> Int[np.ndarray, " features"]:
        """For each feature, its column's entry in `directions`, or 0 if it is not a value."""
        directions = 0 * self.owner if self.directions is None else self.directions[self.owner]
        return directions * (self.roles == "value")

    @cached_property
    def inputs(self) -> dict[str, Column]:
        """The columns of the user's table that are read."""
        first: dict[str, Column] = {}
        for column in self.columns:
            first.setdefault(column.name, column)
        return first

    def readable(self, present: Iterable[str]) -> list[str]:
        """The `inputs`, less any free text that a table with these names lacks."""
        there = set(map(loose, present))
        return [n for n, c in self.inputs.items() if c.kind != "text" or loose(n) in there]

    @cached_property
    def typical(self) -> Float[np.ndarray, "typical columns"]:
        """A Latin hypercube of each column's typical values."""
        values = np.column_stack([column.typical for column in self.columns])
        # A stride that is coprime to the count visits every value, in another order per column.
        at, column = np.ogrid[: len(values), : len(self.columns)]
        return np.take_along_axis(values, (at * (2 * column + 1) + column // 4) % len(values), 0)

    @cached_property
    def expected_spellings(self) -> dict[str, Spelling]:
        """The one rule by which each cell of a column is read from now on."""
        return self.spellings | {
            n: _settled(c, self.spellings.get(n)) for n, c in self.inputs.items()
        }

    def select(self, X: Any) -> pd.DataFrame:
        """The columns that the model uses, typed, under the names and in the order of the fit."""
        if (records := records_in(X)) is not None:
            return self.typed(from_records(records, self.inputs, self.readable([])))
        frame = as_frame(X)
        if "array" in (self.form, form_of(X)):
            self._check_width(frame.shape[1])
            self._warn_of_positions(list(frame.columns))
            frame = frame.set_axis(self.names, axis=1)
        return self.typed(frame)

    def typed(self, frame: pd.DataFrame) -> pd.DataFrame:
        """As `select`, for a frame whose columns are found by their names."""
        wanted = self.readable(frame.columns)
        frame = frame[find_columns(wanted, frame.columns)].set_axis(wanted, axis=1)
        return read_texts(frame, self.expected_spellings)

    def cells(self, X: Any) -> Cells:
        if self._all_numbers and type(X) is np.ndarray and X.dtype.kind == "f":
            array = as_array(X)
            self._check_width(array.shape[1])
            self._warn_of_positions([])
            if not np.isinf(array).any():
                return array
        quick = self.plain_cells(X)
        return self.cells_of_typed(self.select(X)) if quick is None else quick

    def cells_of_typed(self, table: pd.DataFrame) -> Cells:
        if absent := [name for name in self.inputs if name not in table]:
            warn(f"The table lacks the text {listed(absent)}, which is taken as a gap.")
            table = table.assign(**dict.fromkeys(absent))
        return np.column_stack([c.cells(without_periods(table[n])) for n, c in self.inputs.items()])

    def features(self, cells: Cells) -> Features:
        features = self._encoder(cells)
        return self.whitening(features) if self.whitening else features

    @cached_property
    def _encoder(self) -> CellEncoder:
        return CellEncoder(self.columns, self.owner, self.roles)

    @cached_property
    def exposed(self) -> int | None:
        """Where in `columns` the exposure is."""
        return next((at for at, each in enumerate(self.columns) if each.kind == "exposure"), None)

    def exposure(self, cells: Cells) -> Vector:
        """Each row's exposure, relative to that of an average training row."""
        if (at := self.exposed) is None:
            return np.ones(len(cells))
        return cells[:, at] / self.columns[at].link.unit  # type: ignore[union-attr]

    def never_seen(self, cells: Cells) -> Bool[np.ndarray, "rows columns"]:
        """The cells that hold a new level, or a gap in a column that had none."""
        gapless, has_levels, _ = self._traits
        return (np.isnan(cells) & gapless) | ((cells <= UNSEEN) & has_levels)

    def moved(self, cells: Cells) -> Bool[np.ndarray, "rows columns"]:
        """The cells with another value in a column that never varied."""
        fixed = self._traits[2]
        return abs(cells - fixed) > 1e-6 * np.abs(fixed)

    @cached_property
    def _traits(self) -> tuple[Mask, Mask, Vector]:
        """For each column: whether it had no gaps, whether it has levels, and any fixed value."""
        return (
            np.array([not column.gaps for column in self.columns]),
            np.array([column.kind == "category" for column in self.columns]),
            np.array([c.low if isinstance(c, ConstantColumn) else np.nan for c in self.columns]),
        )

    def frame(self, cells: Cells) -> pd.DataFrame:
        """Cells back in the user's units. Columns that the fit left out are empty."""
        values = {c.name: c.values(v) for c, v in zip(self.columns, cells.T, strict=True)}
        return pd.DataFrame(values).reindex(columns=self.names)

    def rows(self, features: Features, keep_signs: bool = False) -> Any:
        """Features back in the user's units, and in the form that `fit` was given. With
        `keep_signs`, a column that was never negative stays so."""
        cells = []
        for position, column in enumerate(self.columns):
            own = features[:, self.owner == position]
            if isinstance(column, NumberColumn):
                least = 0 if keep_signs and column.low >= 0 else -np.inf
                cells.append(np.maximum(column.link.to_target(own[:, 0]), least))
            else:
                cells.append(own[:, : len(column.levels)].argmax(axis=1))
        return in_form(self.frame(np.column_stack(cells)), self.form)

    @property
    def width(self) -> int:
        """How many numbers one row of X holds."""
        return len(self.names)

    def check_columns(self, task: str) -> None:
        """Refuse a `task` that needs the user's columns, if the user's network hides them."""
        if not self.has_users_columns:
            raise InputError(f"{task} needs a table's columns, which a network of your own hides.")

    def check_code(self) -> None:
        """Refuse the user's network if it has changed since the fit. A plain table has none."""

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
        plain = [c.kind == "number" and not getattr(c, "codes", ()) for c in self.columns]
        return plain == [True] * len(self.names) and not self._has_gap_words

    @cached_property
    def _has_gap_words(self) -> bool:
        return any(own.missing for own in self.spellings.values())

    def plain_cells(self, X: Any) -> Cells | None:
        """A fast path past pandas: the cells of records or a small frame, or else None if any value
        needs parsing."""
        records = records_in(X)
        if isinstance(X, pd.DataFrame) and len(X) <= _FEW_ROWS and X.columns.is_unique:
            if self.form == "array":
                return None
            records = [dict(zip(X.columns, row, strict=True)) for row in X.to_numpy(object)]
        if not records or self._has_gap_words:
            return None
        rows = []
        for record in records:
            rows.append([c.plain_cell(record.get(n, ...)) for n, c in self.inputs.items()])
            if None in rows[-1]:
                return None
        return np.array(rows, float)

    @cached_property
    def _has_names(self) -> bool:
        return _are_names(self.names)

    def _warn_of_positions(self, given: Sequence[str]) -> None:
        """Warn if only one of X and the fit has column names, and there are several columns. The
        words are scikit-learn's, since programs filter warnings by them."""
        if len(self.names) < 2 or _are_names(given) == self._has_names:
            return
        mismatch = (
            "X does not have valid feature names, but sbnn was fitted with feature names"
            if self._has_names
            else "X has feature names, but sbnn was fitted without feature names"
        )
        warn(f"{mismatch}. Its columns are taken in the order of the fit.")

    def _check_width(self, width: int) -> None:
        if width != len(self.names):
            raise InputError(
                f"X has {width} features, but sbnn is expecting {len(self.names)} "
                "features as input."
            )


def _settled(column: Column, spelling: Spelling | None) -> Spelling:
    """The spelling of the fit, completed from what was learned of the column's values."""
    spelling = spelling or Spelling("text" if column.kind == "text" else "number")
    if isinstance(column, CategoryColumn):
        # Only the column can tell a level from a gap.
        return replace(spelling, kind="label")
    if isinstance(column, DateColumn):
        year = column.values(np.array([column.low + column.high]) / 2)[0].year
        return replace(spelling, kind="date", middle_year=year, zone=column.zone or "")
    fractional = column.kind != "text" and np.any(column.typical % 1)
    return replace(spelling, marks=spelling.marks or spelling.decimal * bool(fractional))


def _are_names(labels: Sequence[str]) -> bool:
    """Whether these are real names, and not only defaults such as `0` or `x0`."""
    return any(label not in (str(at), f"x{at}") for at, label in enumerate(labels))


def without_periods(column: pd.Series) -> pd.Series:
    return column.dt.to_timestamp() if isinstance(column.dtype, pd.PeriodDtype) else column
