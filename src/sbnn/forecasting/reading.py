"""Reading a table into series."""

import re
from collections.abc import Sequence
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from sbnn import limits
from sbnn.encoding.columns import number_cells
from sbnn.encoding.targets import censored_at, split_limits
from sbnn.errors import InputError, listed, warn
from sbnn.forecasting.codes import Code
from sbnn.forecasting.history import Columns, History, Keys, Observations, named, some_of
from sbnn.parsing.frames import (
    as_frame,
    find_columns,
    label_of,
    read_texts,
    refuse,
    warn_of_dropped,
)
from sbnn.parsing.inferring import Conventions, infer_spellings
from sbnn.parsing.spelling import Spelling, uncategorised
from sbnn.shapes import Cells, Positions

_FEWEST_TIMES = 3


def table_of(data: Any, time: str) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame) and time in data.index.names and time not in data:
        data = data.reset_index()
    return as_frame(data)


def read_history(
    table: pd.DataFrame,
    time: str,
    target: str,
    by: Sequence[str] = (),
    inputs: Sequence[str] = (),
    bounds: tuple[float, float] = (-np.inf, np.inf),
) -> tuple[History, Positions]:
    """The table's series, and for each of their rows its position in the `table`."""
    time, target, *others = used = find_columns([time, target, *by, *inputs], table.columns)
    if len(set(used)) < len(used):
        roles = "time, the target, by and the inputs" if others else "time and the target"
        raise InputError(f"The {roles} must be different columns.")
    by, inputs = tuple(others[: len(by)]), tuple(others[len(by) :])
    typed = table[[time, target, *inputs]].infer_objects()
    typed[target], sides = split_limits(uncategorised(typed[target]))
    spellings = infer_spellings(typed, Conventions(strict=True), {target: Spelling("number")})
    typed = read_texts(typed, spellings)
    timed, complete = typed[time].notna().to_numpy(), typed[[time, target]].notna().all(axis=1)
    warn_of_dropped(int((~complete).sum()), f"{time!r} or {target!r}")
    if (count := typed[time][complete].nunique()) < _FEWEST_TIMES:
        raise InputError(f"A forecast needs values at {_FEWEST_TIMES} times or more, not {count}.")

    typed, code = typed[timed], Code.find(typed[time][timed])
    levels = {name: own for name in inputs if (own := _levels(typed[name]))}
    columns = Columns(time, target, by, inputs, levels, spellings, code)
    times = code.read(typed[time])
    owners, keys = _owners(table.loc[timed, list(by)], times)
    if len(keys) > limits.SERIES:
        raise InputError(f"The table has {len(keys):,} series; the limit is {limits.SERIES:,}.")
    y = _usable(typed[target], owners, keys, by, bounds)
    y, sides = censored_at(y, sides[timed])
    rows = Observations(owners, times, y, _cells(columns, typed), sides)
    history, order = rows.as_history(columns, keys)
    return history, np.flatnonzero(timed)[order]


def read_later(history: History, data: Any, valued: bool) -> tuple[Observations, Keys]:
    """Read rows as the history's were read, and also return the keys of any new series. `valued`
    rows have a target, unlike those of a future table."""
    columns = history.columns
    names = [columns.time, *columns.by, *columns.inputs, *[columns.target] * valued]
    table = table_of(data, columns.time)
    table = table[find_columns(names, table.columns)].set_axis(names, axis=1)
    table = table[(table.notna() & table.ne("")).any(axis=1)]
    typed = table.drop(columns=list(columns.by)).infer_objects()
    y, sides = np.full(len(table), np.nan), np.zeros(len(table))
    if valued:
        typed[columns.target], sides = split_limits(uncategorised(typed[columns.target]))
    known = {columns.target: Spelling("number"), **columns.spellings}
    typed = read_texts(typed, infer_spellings(typed, Conventions(strict=True), known))
    refuse(typed[columns.time].isna().to_numpy(), typed[columns.time], "Each row needs a time")
    if valued:
        y, sides = censored_at(number_cells(typed[columns.target]), sides)
    owners, new = known_owners(history, table[list(columns.by)])
    times = _like(columns.code.read(typed[columns.time]), history.times, columns.time, owners)
    return Observations(owners, times, y, _cells(columns, typed), sides), new


def in_zone(times: pd.Series, zone: str, labels: pd.DataFrame) -> pd.Series:
    """Convert times with offsets to `zone`, and read any others as its local times. `labels` tell
    the series apart."""
    if times.dtype.kind != "M":
        raise InputError(f"A time zone needs dates, and column {times.name!r} has none.")
    try:
        local = ZoneInfo(zone)
    except (KeyError, ValueError, OSError) as error:
        raise InputError(f"Unknown time zone {zone!r}. Name one such as Europe/Paris.") from error
    return times.dt.tz_convert(local) if times.dt.tz else _by_the_clock(times, local, labels)


def _by_the_clock(times: pd.Series, local: Any, labels: pd.DataFrame) -> pd.Series:
    # When the clocks go back an hour occurs twice, and its earlier occurrence is summer time.
    newest_first = times.dropna().is_monotonic_decreasing
    summer = (
        ~labels.assign(**{str(times.name): times})
        .duplicated(keep="last" if newest_first else "first")
        .to_numpy()
    )
    return times.dt.tz_localize(local, ambiguous=summer, nonexistent="shift_forward")


def _like(times: pd.Index, past: pd.Index, name: str, owners: Positions) -> pd.Index:
    if isinstance(times, pd.DatetimeIndex) != isinstance(past, pd.DatetimeIndex) or times.hasnans:
        raise InputError(f"Column {name!r} is not written as the history's is.")
    if not isinstance(past, pd.DatetimeIndex) or times.tz == past.tz:
        return times
    if times.tz:
        return times.tz_convert(past.tz) if past.tz else times.tz_localize(None)
    return pd.DatetimeIndex(
        _by_the_clock(pd.Series(times, name="time"), past.tz, pd.DataFrame(owners))
    )


def _numbered(labels: pd.DataFrame, fold_case: bool) -> tuple[Positions, Keys]:
    """The index of each row's series, and each series' labels as its first row has them."""
    owners = np.zeros(len(labels), int)
    for name, column in labels.items():
        positions, distinct = pd.factorize(column)
        texts = [label_of(value).casefold() if fold_case else label_of(value) for value in distinct]
        blank = np.array([not text for text in (*texts, "")])[positions]
        refuse(blank, column.mask(blank), f"Every row needs the {name!r} of its series")
        owners = pd.factorize(owners * len(texts) + pd.factorize(np.array(texts))[0][positions])[0]
    firsts = labels.iloc[np.unique(owners, return_index=True)[1]].to_numpy(object)
    plain = (str | int | float, np.generic)
    keys = (
        tuple(each if isinstance(each, plain) else str(each) for each in first) for first in firsts
    )
    return owners, tuple(keys)


def _owners(labels: pd.DataFrame, times: pd.Index) -> tuple[Positions, Keys]:
    """Names that differ in case alone are one series, unless both have a row at one time."""
    exact, folded = _numbered(labels, False), _numbered(labels, True)
    if len(exact[1]) == len(folded[1]):
        return exact
    apart, merged = (
        pd.MultiIndex.from_arrays([own[0], times]).nunique() for own in (exact, folded)
    )
    return folded if apart == merged else exact


def known_owners(history: History, labels: pd.DataFrame) -> tuple[Positions, Keys]:
    """The index of each row's series, with new ones after the history's, and the new ones' keys."""
    exact = {tuple(map(label_of, key)): at for at, key in enumerate(history.keys)}
    loosely = {tuple(map(_loose, key)): at for key, at in exact.items()}
    (owners, keys), found = _numbered(labels, False), []
    new: list[tuple[Any, ...]] = []
    for key in keys:
        if (loose := tuple(map(_loose, texts := tuple(map(label_of, key))))) not in loosely:
            loosely[loose] = len(history) + len(new)
            new.append(key)
        found.append(exact.get(texts, loosely[loose]))
    return np.array(found, int)[owners], tuple(new)


def _loose(label: str) -> str:
    """Ignore case, leading zeros and a final .0, since a spreadsheet turns 007 into 7."""
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", label.casefold())


def _usable(
    target: pd.Series,
    owners: Positions,
    keys: Keys,
    by: tuple[str, ...],
    bounds: tuple[float, float],
) -> np.ndarray:
    """The target, set to NaN throughout any series that cannot be forecast, with a warning."""
    y = number_cells(target.mask(infinite := target.isin([np.inf, -np.inf]).to_numpy()))
    rules = {
        "A target is finite": infinite,
        f"A target lies within target_range ({bounds[0]:g}, {bounds[1]:g})": (y < bounds[0])
        | (y > bounds[1]),
        "A series needs a value": np.bincount(owners, ~np.isnan(y))[owners] == 0,
    }
    left_out = np.zeros(len(keys), bool)
    for rule, faulty in rules.items():
        bad = np.unique(owners[faulty & ~left_out[owners]])
        left_out[bad] = True
        try:
            refuse(faulty & np.isin(owners, bad), target, rule)
        except InputError as error:
            if left_out.all():
                raise
            warn(f"{error} No forecast is made for {some_of([named(by, keys[at]) for at in bad])}.")
    return np.where(left_out[owners], np.nan, y)


def _levels(column: pd.Series) -> tuple[str, ...]:
    if column.dtype.kind in "biufm" or column.dropna().isin([True, False]).all():
        return ()
    levels = sorted({label_of(value).casefold() for value in column.dropna().unique()})
    # If only some rows have a label, such as the name of an offer, a blank is a level of its own.
    if column.hasnans and (len(levels) == 1 or column.isna().mean() > 0.5):
        levels.append("")
    if len(levels) > limits.INPUT_LEVELS or column.dtype.kind == "M":
        limit = f"An input holds numbers, or up to {limits.INPUT_LEVELS} labels"
        raise InputError(
            f"{limit}, but {column.name!r} has {len(levels):,}, such as {levels[0]!r}."
        )
    return tuple(levels)


def _cells(columns: Columns, typed: pd.DataFrame) -> Cells:
    parts = [np.zeros((len(typed), 0))]
    for name in columns.inputs:
        if not (levels := columns.levels.get(name)):
            parts.append(number_cells(typed[name])[:, None])
            continue
        positions, distinct = pd.factorize(typed[name])
        known = pd.Index(levels).get_indexer([label_of(value).casefold() for value in distinct])
        new = np.r_[known < 0, False][positions]
        refuse(new, typed[name], f"The history's levels are {listed(levels)}")
        blank = np.equal(levels, "") if "" in levels else np.full(len(levels), np.nan)
        parts.append(np.r_[np.eye(len(levels))[known], [blank]][positions])
    return np.hstack(parts)
