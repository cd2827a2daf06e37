"""What a campaign has learned so far, and whether another round is worth its cost."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sbnn.experiments.improvement import judged
from sbnn.experiments.search import summits
from sbnn.experiments.space import Settings
from sbnn.experiments.surrogate import Surrogate
from sbnn.shapes import Values, Vector

_DRAWS = 2000
# Unless stated, a margin is this share of the results' standard deviation.
_MARGIN = 0.1
# In the search for the best setting, the cost of missing a limit, per unit of the latent scale.
_PENALTY = 100


class Findings(NamedTuple):
    """`importance` has each input's share in how each goal varies. `best` has a row for each goal:
    the setting at which the model expects the most of it, with its predictions. `chance` is the
    probability that the next round beats the best runs by the goals' `margins`."""

    importance: pd.DataFrame
    best: pd.DataFrame
    chance: float
    margins: dict[str, float]


def findings(surrogate: Surrogate, pool: Settings, new: Settings, coverage: float) -> Findings:
    goals = [own.name for own in surrogate.runs.outcomes if own.is_goal]
    space, margins = surrogate.space, _margins(surrogate)[: len(goals)]
    names = [own.name for own in space.inputs]
    best = np.array([_best_setting(surrogate, pool, goal) for goal in range(len(goals))])
    table = space.shown(best).assign(**surrogate.predictions(best, coverage)).set_axis(goals)
    importance = pd.DataFrame(_importance(surrogate, pool)[:, : len(goals)], names, goals)
    chance = _chance_of_gain(surrogate, new, margins) if len(new) else np.nan
    return Findings(importance, table, chance, dict(zip(goals, margins.tolist(), strict=True)))


def _importance(surrogate: Surrogate, pool: Settings) -> Values:
    """Total effects, as shares of their sum: the mean squared change in the expected outcome when
    one input alone is drawn again (Jansen, 1999)."""
    means, others = surrogate.means(pool), np.roll(pool, 1, axis=0)
    redrawn = (np.where(which, others, pool) for which in np.eye(pool.shape[1], dtype=bool))
    effects = np.array([np.mean((surrogate.means(x) - means) ** 2, axis=1) for x in redrawn])
    return effects / np.maximum(effects.sum(axis=0), 1e-300)


def _best_setting(surrogate: Surrogate, pool: Settings, goal: int) -> Vector:
    low, high = np.array([(own.low, own.high) for own in surrogate.outcomes]).T[..., None]

    def score(x: Settings) -> Vector:
        means = surrogate.means(x)
        missed = abs(means - np.clip(means, low, high)).sum(axis=0)
        # A run that probably fails is no better than one that misses a limit.
        missed += surrogate.log_chance_of_working(x) < np.log(0.5)
        return surrogate.outcomes[goal].merit(means[goal]) - _PENALTY * missed

    space, runs = surrogate.space, surrogate.runs
    pool = np.r_[pool, runs.x[space.meets(runs.x)]]
    pool = np.r_[pool, summits(score, space, pool[np.argsort(-score(pool))])]
    return pool[score(pool).argmax()]


def _margins(surrogate: Surrogate) -> Vector:
    """Each outcome's margin. On a log scale the default is relative to the best result."""
    found = []
    for own, scale, y in zip(
        surrogate.runs.outcomes, surrogate.scales, surrogate.runs.y.T, strict=True
    ):
        usual = _MARGIN * np.nanstd(scale.to_model(y))
        usual *= y[np.nanargmax(own.merit(y))] if scale.log else 1
        found.append(float(f"{usual:.1g}") if own.margin is None else own.margin)
    return np.array(found)


def _chance_of_gain(surrogate: Surrogate, new: Settings, margins: Vector) -> float:
    """The probability that some new result meets the limits and beats each of the best runs by the
    margin in some goal."""
    runs = surrogate.runs
    merits, met = judged(runs.outcomes, surrogate.results(new, _DRAWS))
    for best in runs.merits[runs.best_of(surrogate.allowed)]:
        met &= np.any(merits > best + margins, axis=-1)
    fails = -np.expm1(surrogate.log_chance_of_working(new))
    return float(1 - np.where(met, fails, 1).prod(axis=1).mean())
