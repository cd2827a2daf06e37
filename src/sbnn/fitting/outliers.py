"""Targets far from all the rest: codes, values that the inputs explain, and rare values."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sbnn.distributions import linear_link
from sbnn.encoding.codes import gap_codes
from sbnn.encoding.schema import Schema
from sbnn.errors import listed, warn
from sbnn.priors.evidence import PILOT_ROWS, Search
from sbnn.processes.sparse import choose_inducing, condition
from sbnn.rows import Rows
from sbnn.shapes import Cells, Mask, Positions, Values, Vector

_FEWEST_ROWS = 15
# A row is far if it lies this many times further from the median than any nearer row.
_JUMP = 8.0
# More far values than this, and than this share of the rows, are a long tail unless they repeat.
_FEW, _RARE = 3, 0.01
# A regression of being far on the inputs explains a row if it gives the row this chance, and also
# explains this share of the variance of that indicator.
_VOUCHED = 0.3
# A far row is also explained if the nearer rows predict it within this many standard deviations.
_REACH = 5.0
_NONE = np.zeros(0, bool)


class Verdict(NamedTuple):
    """The function is fitted to the `inliers`, and the `rare` rows are far values that the inputs
    do not explain. Any other row has no target."""

    inliers: Mask
    rare: Mask


def judged(schema: Schema, rows: Rows, labels: pd.Index, earlier: Mask = _NONE) -> Verdict:
    """Sort the rows into inliers and rare values. `earlier` has the verdicts on the first rows,
    whose inliers stay inliers. The other rows have `labels`, by which warnings name them."""

    def named(places: Positions) -> str:
        return listed((f"{rows.y[first + at, 0]:g} in row {labels[at]}" for at in places), 5)

    measured, first = ~np.isnan(rows.y[:, 0]), len(earlier)
    coded = np.isin(rows.y[:, 0], gap_codes(rows.y[:, 0]))
    if len(at := np.flatnonzero(coded[first:])):
        warn(f"The target has usual codes for a gap ({named(at)}), which are left out.")
    measured &= ~coded
    y, kept = np.where(coded, np.nan, comparable(schema, rows)[:, 0]), measured.copy()
    sets = _far_sets(y)
    if not any(far[first:].any() for far in sets):
        kept[:first] = earlier
        return Verdict(kept, measured & ~kept)
    for far in sets:
        if len(at := np.flatnonzero(far & kept)):
            strays = at[~_explained(schema, rows.x, y, at, np.flatnonzero(kept & ~far))]
            kept[strays] = len(np.unique(y[strays])) > max(_FEW, _RARE * measured.sum())
    kept[:first] |= earlier
    if len(strays := np.flatnonzero((measured & ~kept)[first:])):
        warn(
            f"The target has far values that the inputs do not explain ({named(strays)}). They are "
            "taken as real and rare, and count in every row's mean and tail. If they are "
            "mistakes, correct them."
        )
    return Verdict(kept, measured & ~kept)


def comparable(schema: Schema, rows: Rows) -> Values:
    """The targets, with those of a large exposure scaled down to an average one."""
    return rows.y / np.maximum(schema.exposure(rows.x), 1)[:, None]


def _far_sets(y: Vector) -> list[Mask]:
    """For each jump in the distance from the median, the rows beyond it."""
    low, middle, high = np.nanquantile(y, [0.1, 0.5, 0.9], method="nearest")
    sets = []
    for side in (-1, 1) if np.sum(~np.isnan(y)) >= _FEWEST_ROWS and low < high else ():
        distance = np.fmax(side * (y - middle) / (high - low), 2.0)
        steps = np.unique(distance)
        sets += [distance > step for step in steps[:-1][steps[1:] > _JUMP * steps[:-1]]]
    return sets


def _straight(column: Any) -> Any:
    return replace(column, link=replace(column.link, knee=0)) if column.kind == "number" else column


def _explained(schema: Schema, cells: Cells, y: Vector, far: Positions, near: Positions) -> Mask:
    """Whether the default prior predicts each far row without seeing that row's target."""
    # A column on a log scale would bend a trend that leads out to a far row.
    schema = replace(schema, columns=tuple(map(_straight, schema.columns)))
    rng, x = np.random.default_rng(0), schema.features(cells[far])
    some = rng.permutation(near)[:PILOT_ROWS]
    link = linear_link(y[some])
    bulk = Rows.of(schema.features(cells[some]), link.to_latent(y[some]))
    prior = Search.start(schema, bulk).process
    mean, variance, _ = prior.condition(bulk.with_noise(prior.noise_variance)).marginals(x)
    reach = _REACH * np.sqrt(variance[:, 0] + prior.noise_variance)
    explained = abs(link.to_latent(y[far]) - mean[:, 0]) < reach
    if explained.all() or len(x) == 1:
        return explained

    others = rng.permutation(near)[: max(PILOT_ROWS, 9 * len(x))]
    is_far = np.r_[np.ones(len(x)), np.zeros(len(others))]
    link = linear_link(is_far)
    both = Rows.of(np.vstack([x, schema.features(cells[others])]), link.to_latent(is_far))
    pilot = both.take(rng.permutation(both.size)[:PILOT_ROWS])
    prior = Search.start(schema, pilot).process
    inducing = choose_inducing(prior, pilot.x, PILOT_ROWS)
    held_out = condition(inducing, both.with_noise(prior.noise_variance))[1]
    chance = link.to_target(held_out.mean[:, 0])
    sound = np.mean((chance - is_far) ** 2) < (1 - _VOUCHED) * is_far.var()
    return explained | (sound & (chance[: len(x)] > _VOUCHED))
