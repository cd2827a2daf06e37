"""Misleading values: order lines, codes for gaps, corrections and unfinished periods."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from sbnn.encoding.codes import gap_codes
from sbnn.errors import InputError, warn
from sbnn.forecasting.history import History, some_of
from sbnn.shapes import Mask, Vector

# Repeated rows need no explanation if at most this share of the times has them.
_REPEATED = 0.05
# Among at least this many counts, negative values up to this share may be corrections.
_FEWEST_COUNTS, _CORRECTIONS = 30, 0.02
# A period is compared with the median of the `_USUAL_PERIODS` before it. Judging the last period
# takes `_FEWEST_PERIODS` such ratios.
_USUAL_PERIODS, _FEWEST_PERIODS = 4, 12
# The last period is unfinished if its ratio is under `_DEEPER` times the lowest earlier ratio and
# `_FAR` standard deviations below 1, and if the share `_MOST_SERIES` of the series fell.
_DEEPER, _FAR, _MOST_SERIES = 0.8, 3.0, 0.75


def refuse_order_lines(history: History) -> None:
    y, moments = history.y, history.moments
    dated = isinstance(history.times, pd.DatetimeIndex)
    may_be_sales = np.mean(y >= 0) > 0.9 and (dated or np.all(y % 1 == 0))
    if may_be_sales and np.mean(np.bincount(moments) > 1) > _REPEATED:
        row = int(np.argmin(np.diff(moments)))
        raise InputError(
            f"There are several rows for {history.name(history.owners[row])} at "
            f"{history.when(history.times[row])}. Say what they are: --repeats sum for lines that "
            "add up, as sales do, or --repeats mean for repeated measurements (in Python, "
            'repeats="sum" or repeats="mean").'
        )


def summed(history: History) -> History:
    """Add up the rows of each series and time into one, and average their inputs."""
    moments = history.moments
    inputs = pd.DataFrame(history.inputs).groupby(moments).mean().to_numpy()
    y = pd.Series(history.y).groupby(moments).sum(min_count=1).to_numpy()
    sides = None if history.sides is None else np.sign(np.bincount(moments, history.sides))
    return replace(history.take(np.diff(moments, prepend=-1) > 0), y=y, inputs=inputs, sides=sides)


def without_copies(history: History) -> History:
    """Drop repeated rows if they always agree, since they would imply that there is no noise."""
    firsts = np.diff(moments := history.moments, prepend=-1) > 0
    copies = np.array_equal(history.y[firsts][moments], history.y, equal_nan=True)
    return history.take(firsts) if copies else history


def without_codes(history: History) -> History:
    return _without(history, _codes, "Some values are a usual code for a gap")


def without_corrections(history: History) -> History:
    return _without(history, _corrections, "Some negative counts look like corrections")


def _without(history: History, find: Callable[[Vector], Mask], fault: str) -> History:
    found = np.concatenate([find(y) for y in np.split(history.y, history.starts[1:-1])])
    if not len(rows := np.flatnonzero(found)):
        return history
    where = (f" in {history.name(at)}" * (len(history) > 1) for at in history.owners[rows])
    each = zip(history.y[rows], history.times[rows], where, strict=True)
    values = [f"{value:g} at {history.when(time)}{series}" for value, time, series in each]
    warn(f"{fault}, and are left out: {some_of(values)}.")
    return replace(history, y=np.where(found, np.nan, history.y))


def _codes(y: Vector) -> Mask:
    """Mark the codes for a gap. Those between 0 and 100 are spared, as a shop may well sell 99."""
    return np.isin(y, [code for code in gap_codes(y) if not 0 < code < 100])


def _corrections(y: Vector) -> Mask:
    """Mark a few negative values far below the counts, unless the series ends below zero."""
    counts = y[y >= 0]
    few = len(counts) >= _FEWEST_COUNTS and np.sum(y < 0) <= max(_CORRECTIONS * len(y), 1)
    if not few or y[-1] < 0 or np.any(counts % 1):
        return np.zeros(len(y), bool)
    apart = y < min(counts.min() - counts.std() / 2, 0)
    return apart & np.array_equal(apart, y < 0)


def believed(history: History) -> History:
    """Drop the last period if it is far too low in most series, as a week in progress is."""
    times, owners, y = history.times, history.owners, history.y
    last = np.asarray(times == times.max())
    if last.sum() < 2 or y.min() < 0:
        return history
    present = np.isin(owners, owners[last])
    # The mean is used and not the sum, since series come and go.
    usual = pd.Series(y[present]).groupby(times[present]).mean()
    falls = (usual / usual.shift().rolling(_USUAL_PERIODS).median()).dropna()
    earlier = falls.iloc[:-1]
    deep = min(_DEEPER * earlier.min(), 1 - _FAR * earlier.std())
    if len(falls) < _FEWEST_PERIODS or not falls.iloc[-1] < deep:
        return history
    # An input that takes a new value, such as a flag for closing, may be the cause.
    inputs = pd.DataFrame(history.inputs)
    if any(own[~last].nunique() == 1 < own.nunique() for _, own in inputs.items()):
        return history
    ends = [own.y for own in history.series if own.times[-1] == usual.index[-1] and own.seen > 1]
    levels = np.array([(own[-1], own[-1 - _USUAL_PERIODS : -1].mean()) for own in ends])
    if np.sum(levels[:, 0] < levels[:, 1]) < _MOST_SERIES * np.count_nonzero(levels[:, 1]):
        return history
    return history.earlier(~last | (np.diff(history.starts) == 1)[owners])
