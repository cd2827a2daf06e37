"""Which candidates to try next."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from sbnn.encoding.schema import Schema
from sbnn.errors import InputError, check_count
from sbnn.estimators import Estimator
from sbnn.experiments import acquisition
from sbnn.experiments.acquisition import Moments
from sbnn.experiments.improvement import Improvement, Posterior
from sbnn.experiments.outcomes import Outcome
from sbnn.model.model import Model
from sbnn.numerics.chunks import by_chunks
from sbnn.settings import seed_from
from sbnn.shapes import Cells, Gram, Mask, Positions, Values, Vector

GOALS = ("max", "min", "learn")
_POSITIVE = ("count", "hurdle", "gamma")
_SHORTLIST = 1000
_MOST_IN_A_BATCH = 2000
# A candidate equals a pending row, or a measured row, within these shares of a column's range.
_ROUNDING, _LAST_DIGITS = 1e-3, 1e-5
# Improvement is measured against this many of the best measured rows.
_RIVALS = 32
# After this many picks, several are taken at once, which keeps a batch of thousands to minutes.
_ONE_BY_ONE = 48


def suggest(
    model: Estimator,
    candidates: Any,
    n: int = 1,
    goal: str = "max",
    pending: Any = None,
    random_state: Any = 0,
) -> Positions:
    """Positions of the `n` distinct rows of `candidates` to try next, the best first.

    `goal` is "max" or "min", for noisy expected improvement, or "learn", for the rows that say
    most about the candidates. `pending` rows are under way: they are allowed for, and not repeated.
    """
    if goal not in GOALS:
        raise InputError(f"goal must be 'max', 'min' or 'learn', not {goal!r}.")
    fitted, count = model.with_rows_.only.as_gaussian(), check_count("n", n)
    rng = np.random.default_rng(seed_from(random_state))
    if not len(candidates):
        raise InputError(f"Asked for {count} suggestions, but there are 0 candidates.")
    given = [rows for rows in (candidates, pending) if rows is not None and len(rows)]
    tables = list(map(fitted.schema.select, given))
    cells = np.vstack([fitted.schema.cells_of_typed(table) for table in tables])
    offered = len(tables[0])
    under_way, busy = cells[offered:], len(cells) - offered
    if count + busy > _MOST_IN_A_BATCH:
        raise InputError(f"n and the pending rows are past the limit of {_MOST_IN_A_BATCH:,}.")
    left = _open_candidates(cells, offered, fitted.schema)
    if len(left) < count:
        raise InputError(
            f"Asked for {count} suggestions, but only {len(left)} of the {offered} candidates are "
            "left once repeats and pending rows are set aside."
        )

    sign = {"max": 1, "min": -1, "learn": 0}[goal]
    tried = np.unique(fitted.example_rows if fitted.seen else _best_known(fitted), axis=0)
    log = goal == "min" and model.model_.noise.likelihood.kind in _POSITIVE
    known = Moments.of(fitted.predictive(tried), log)
    means, variances = sign * known.mean, known.variance
    size = max(_SHORTLIST, 2 * count)
    shortlist = left[_shortlist(fitted, cells[left], size, sign, log, means.max(), rng)]
    if goal == "learn":
        marginals, covariance = fitted.with_covariance(np.vstack([under_way, cells[shortlist]]))
        return shortlist[acquisition.most_informative(marginals, covariance, busy, count) - busy]

    hopes = acquisition.log_expected_excess(means - means.max(), variances + 1e-300)
    rivals = np.vstack([tried[np.argsort(-hopes)[:_RIVALS]], under_way])
    spread = np.sqrt(means.var() + variances.mean())
    noise = known.noise / spread**2
    worth = acquisition.log_worth_of_repeats(means / spread, variances / spread**2, noise)
    earlier = _same_as(tried, cells[shortlist], fitted.schema)
    repeats = np.r_[np.full(len(rivals), np.nan), np.r_[worth, np.nan][earlier]]
    marginals, covariance = fitted.with_covariance(np.vstack([rivals, cells[shortlist]]))
    joint = Moments.of(marginals, log)
    mean, covariance = sign * joint.mean / spread, joint.covariance(covariance) / spread**2
    picks = _most_improving(mean, covariance, len(rivals), count, repeats, rng)
    return shortlist[picks - len(rivals)]


def _most_improving(
    mean: Vector,
    covariance: Gram,
    rivals: int,
    count: int,
    repeats: Vector,
    rng: np.random.Generator,
) -> Positions:
    """Greedy picks by expected improvement over the first `rivals` rows. `repeats` has the log
    value of measuring a row again, or NaN for a row that was never measured."""

    def posterior(rows: Values) -> Posterior:
        return Posterior(mean[None, rows], covariance[np.ix_(rows, rows)][None], np.zeros(0))

    taken, seed, lowest = np.arange(rivals), seed_from(rng), mean.min(keepdims=True) - 10
    while (picked := len(taken) - rivals) < count:
        left = np.setdiff1d(np.arange(len(mean)), taken)
        gains = Improvement(posterior, [Outcome("", 1)], taken, lowest, seed)(left)
        gains = np.where(np.isnan(repeats[left]), gains, repeats[left])
        at_once = min(1 + picked // _ONE_BY_ONE, count - picked)
        taken = np.r_[taken, left[np.argsort(-gains, kind="stable")[:at_once]]]
    return taken[rivals:]


def notes_on(model: Model, table: pd.DataFrame) -> list[str]:
    """For the rows of a typed table: whether each was measured before, or how it is novel."""
    cells = model.schema.cells_of_typed(table)
    novel = model.novelty.notes(table, cells, model.novelty.score(cells))
    if not model.seen:
        return novel
    repeated = _same_as(model.example_rows, cells, model.schema) < len(model.example_rows)
    return [
        "repeat of a measured row" if again else own
        for again, own in zip(repeated, novel, strict=True)
    ]


def chance_of_beating(model: Estimator, rows: Any, goal: str) -> Vector:
    """The probability that an observation at each row beats the best one seen."""
    fitted = model.model_.as_numbers()
    summary, predictive = fitted.summary, fitted.predictive(fitted.schema.cells(rows))
    if goal == "min":
        return predictive.cdf(np.nextafter(summary.least_seen, -np.inf))
    return 1 - predictive.cdf(summary.most_seen)


def _best_known(model: Model) -> Cells:
    """Stand-ins for training rows that were not kept: the made-up rows of least model variance."""
    rows, count = model.novelty.made_up_rows, model.summary.rows + model.summary.updated_rows
    return rows[np.argsort(model.predictive(rows).model_variance)[: max(count, len(rows) // 2)]]


def _same_as(tried: Cells, cells: Cells, schema: Schema) -> Positions:
    """For each row of `cells`, the position of an equal row in `tried`, or else `len(tried)`."""
    scaled = _scaled(np.vstack([tried, cells]), schema)
    tree = KDTree(scaled[: len(tried)])
    return tree.query(scaled[len(tried) :], p=np.inf, distance_upper_bound=_LAST_DIGITS)[1]


def _scaled(settings: Cells, schema: Schema) -> Cells:
    numeric = np.array([column.kind != "category" for column in schema.columns])
    settings = settings.astype(float)
    low, high = (np.nan_to_num(extreme.reduce(settings)) for extreme in (np.fmin, np.fmax))
    scaled = np.where(numeric, (settings - low) / np.where(high > low, high - low, 1), settings)
    return np.nan_to_num(scaled, nan=-0.5)


def _shortlist(
    model: Model,
    cells: Cells,
    size: int,
    sign: int,
    log: bool,
    best: float,
    rng: np.random.Generator,
) -> Positions:
    """`size` candidates: half the best by their own merit, and half at random for variety."""
    if len(cells) <= size:
        return np.arange(len(cells))

    def merit(rows: slice) -> Vector:
        marginals = Moments.of(model.predictive(cells[rows]), log)
        excess, variance = sign * marginals.mean - best, marginals.variance
        return acquisition.log_expected_excess(excess, variance) if sign else variance

    order = np.argsort(-by_chunks(merit, len(cells), 16384), kind="stable")
    others = order[size // 2 : max(size, len(order) // 10) if sign else None]
    return np.r_[order[: size // 2], rng.choice(others, size - size // 2, replace=False)]


def _open_candidates(settings: Cells, offered: int, schema: Schema) -> Positions:
    """The positions of the distinct candidates, less any that equals a pending row when rounded."""
    scaled = _scaled(settings, schema)
    open_rows: Mask = ~pd.DataFrame(scaled[:offered].round(7)).duplicated().to_numpy()
    for row in scaled[offered:]:
        gaps = abs(scaled[:offered] - row).max(axis=1)
        # On a grid finer than the rounding, only the nearest setting is the pending one.
        open_rows &= gaps > min(_ROUNDING, gaps.min() + 1e-6)
    return np.flatnonzero(open_rows)
