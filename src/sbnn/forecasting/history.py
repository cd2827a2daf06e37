"""Every series of a table, each in order of time."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sbnn.forecasting.codes import Code
from sbnn.forecasting.structure import Places
from sbnn.forecasting.timeline import Timeline, common_timeline
from sbnn.parsing.spelling import Spelling
from sbnn.shapes import Cells, Mask, Positions, Vector

# Exact inference is cubic in the rows, so older rows are thinned. They inform the long seasons.
_MOST_ROWS, _LATEST_ROWS = 1500, 1125
# Effects are also learned from up to this many older rows, at a linear cost.
_OLDER_ROWS = 50_000
# Places are rounded to this share of a step, so that irregular times have few distinct lags.
_TICK = 1 / 64
_NAMED = 5
Keys = tuple[tuple[Any, ...], ...]


class Series(NamedTuple):
    """One series in order of time. Rows after the first `seen` are to be forecast, and have no `y`.

    In a thinned series, `older` has the unthinned rows from before the part that is kept in full.
    """

    times: pd.Index
    places: Places
    y: Vector
    inputs: Cells
    older: "Series | None" = None

    @property
    def seen(self) -> int:
        return len(self.y)

    @property
    def span(self) -> float:
        return float(self.places[self.seen - 1].real - self.places[0].real + 1)

    def take(self, rows: Positions | Mask | slice) -> "Series":
        return Series(self.times[rows], self.places[rows], self.y[rows], self.inputs[rows])

    def then(self, later: "Series") -> "Series":
        places, inputs = np.r_[self.places, later.places], np.r_[self.inputs, later.inputs]
        return Series(self.times.append(later.times), places, self.y, inputs, self.older)

    def thinned(self, most: int = _MOST_ROWS) -> "Series":
        """Keep `most` rows: the latest, and a sample that gets sparser with age. Series of similar
        length keep the same ages, so that they can share a Cholesky factor."""
        if self.seen <= most:
            return self
        latest = most * _LATEST_ROWS // _MOST_ROWS
        ages = np.arange(int(most * 1.25 ** int(np.log(self.seen / most) / np.log(1.25))))
        waits = np.random.default_rng(0).exponential(size=len(ages)) * ages * (ages >= latest)
        kept = self.take(self.seen - 1 - np.sort(np.argsort(waits, kind="stable")[:most])[::-1])
        older = self.take(slice(-latest - _OLDER_ROWS, -latest))
        return kept._replace(older=older if most == _MOST_ROWS else None)


@dataclass(frozen=True, eq=False)
class Columns:
    """How a table is read. An input with `levels` is one-hot encoded; others are numbers."""

    time: str
    target: str
    by: tuple[str, ...]
    inputs: tuple[str, ...]
    levels: dict[str, tuple[str, ...]]
    spellings: dict[str, Spelling]
    code: Code


@dataclass(frozen=True, eq=False)
class History:
    """Series i is named `keys[i]`, and has the rows from `starts[i]` up to `starts[i + 1]`.

    If any values are censored, `sides` is 1 where the truth is above `y`, and -1 where it is below.
    """

    columns: Columns
    keys: Keys
    starts: Positions
    times: pd.Index
    y: Vector
    inputs: Cells
    sides: Vector | None = None

    def __len__(self) -> int:
        return len(self.keys)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached timeline, whose functions cannot be pickled."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def timeline(self) -> Timeline:
        return common_timeline(self.times, self.starts)

    @cached_property
    def series(self) -> list[Series]:
        positions, distinct = pd.factorize(self.times)
        whole = Series(self.times, self.places(distinct)[positions], self.y, self.inputs)
        return [whole.take(rows) for rows in map(slice, self.starts, self.starts[1:])]

    @property
    def span(self) -> float:
        """The span of the longest series, in steps."""
        return max(own.span for own in self.series)

    @property
    def owners(self) -> Positions:
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    @property
    def moments(self) -> Positions:
        """For each row, the index of its pair of series and time. Repeated rows share one."""
        starts = np.r_[True, self.times[1:] != self.times[:-1]]
        starts[1:] |= np.diff(self.owners) > 0
        return np.cumsum(starts) - 1

    def places(self, times: pd.Index) -> Places:
        elapsed = self.timeline.place(times)
        clock = self.timeline.clock(times) if self.timeline.clock else elapsed
        return np.round((elapsed + 1j * clock) / _TICK) * _TICK

    def take(self, rows: Mask) -> "History":
        """Select rows, and drop any series that is left with none."""
        counts = np.bincount(self.owners[rows], minlength=len(self))
        keys = tuple(key for key, count in zip(self.keys, counts, strict=True) if count)
        starts = np.r_[0, np.cumsum(counts[counts > 0])]
        own = {name: getattr(self, name)[rows] for name in ("times", "y", "inputs")}
        sides = None if self.sides is None else self.sides[rows]
        return replace(self, keys=keys, starts=starts, sides=sides, **own)

    @property
    def observations(self) -> "Observations":
        sides = np.zeros(len(self.y), np.int8) if self.sides is None else self.sides
        return Observations(self.owners, self.times, self.y, self.inputs, sides)

    def earlier(self, rows: Mask) -> "History":
        """Select rows but keep the timeline, so that a fit on them can forecast the other rows."""
        vars(earlier := self.take(rows))["timeline"] = self.timeline
        return earlier

    def name(self, at: int | np.integer) -> str:
        return named(self.columns.by, self.keys[at])

    def when(self, time: Any) -> str:
        written = self.columns.code.write(pd.Index([time]))[0]
        dated = isinstance(written, pd.Timestamp)
        return str(written).removesuffix(" 00:00:00") if dated else f"{written:.15g}"


class Observations(NamedTuple):
    """Rows in any order, each with the position of its series."""

    owners: Positions
    times: pd.Index
    y: Vector
    inputs: Cells
    sides: Vector

    def take(self, rows: Mask | Positions) -> "Observations":
        return Observations(*(own[rows] for own in self))

    def then(self, more: "Observations") -> "Observations":
        owners, y = np.r_[self.owners, more.owners], np.r_[self.y, more.y]
        inputs, sides = np.r_[self.inputs, more.inputs], np.r_[self.sides, more.sides]
        return Observations(owners, self.times.append(more.times), y, inputs, sides)

    def as_history(self, columns: Columns, keys: Keys) -> tuple[History, Positions]:
        """Sort the rows into a `History`, and also return the order that sorts them."""
        # Ties are sorted by value, so that the fit does not depend on the order of the rows.
        order = np.lexsort([self.y, pd.factorize(self.times, sort=True)[0], self.owners])
        starts = np.r_[0, np.cumsum(np.bincount(self.owners, minlength=len(keys)))]
        _, times, y, inputs, sides = self.take(order)
        return History(
            columns, keys, starts, times, y, inputs, sides if sides.any() else None
        ), order


def some_of(items: Sequence[str]) -> str:
    """Join the first few items for a message, and count the rest."""
    return "; ".join(items[:_NAMED]) + f" and {len(items) - _NAMED:,} more" * (len(items) > _NAMED)


def named(by: tuple[str, ...], key: tuple[Any, ...]) -> str:
    labels = ", ".join(f"{name}={str(value)[:40]!r}" for name, value in zip(by, key, strict=True))
    return f"the series {labels}".strip()
