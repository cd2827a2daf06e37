"""Choosing a batch, one run after another, each allowing for those before it."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from sbnn.experiments.acquisition import log_worth_of_repeats
from sbnn.experiments.fronts import Merits, unbeaten
from sbnn.experiments.improvement import Improvement, Posterior, contenders, judged
from sbnn.experiments.search import Score, summits
from sbnn.experiments.space import Settings, Space
from sbnn.experiments.surrogate import Surrogate
from sbnn.shapes import Mask, Vector

_NEARBY = 256


class Batch(NamedTuple):
    """Runs, each with its reason. `worth` is the log of what they are expected to add together."""

    x: Settings
    reasons: list[str]
    worth: float


class Planner:
    def __init__(self, surrogate: Surrogate) -> None:
        space, runs, outcomes = surrogate.space, surrogate.runs, surrogate.outcomes
        self._surrogate = surrogate
        self._done = np.unique(runs.x[runs.measured & surrogate.allowed], axis=0)
        posterior = surrogate.posterior(self._done)
        merits, met = judged(outcomes, posterior.mean)
        self._front = merits[met][unbeaten(merits[met])]
        self._reference = _reference(surrogate, self._front)
        self._best = self._done[contenders(outcomes, posterior, surrogate.seed)]
        self._worth = _worth_of_repeats(surrogate, posterior, merits, met)
        # A best result that looks like a mistake may be real, and a repeat settles that.
        records = space.alike(self._done, runs.x[runs.best]).any(axis=1)
        records &= surrogate.doubted(self._done)
        self._worth[records] = np.inf
        self._leaders = np.r_[self._best, self._done[records]]

    def batch(self, space: Space, pool: Settings, count: int, rng: np.random.Generator) -> Batch:
        """Up to `count` runs in this `space`. The search starts from the best of the `pool`."""
        surrogate, runs = self._surrogate, self._surrogate.runs
        pool = np.r_[pool, space.settled(_nearby(space, self._leaders, pool, rng))]
        chosen, reasons, worths = pool[:0], [], [-np.inf]
        for _ in range(count):
            gain = self.gain(chosen)
            gains = gain(pool)
            found = summits(gain, space, pool[np.argsort(-gains)])
            pool, gains = np.r_[pool, found], np.r_[gains, gain(found)]
            same = surrogate.space.alike(pool, self._done)
            again = np.where(same, self._worth, -np.inf).max(axis=1, initial=-np.inf)
            gains = np.where(same.any(axis=1), again, gains)
            barred = np.r_[runs.x[~runs.measured | runs.failed], chosen]
            if not len(left := np.flatnonzero(~surrogate.space.alike(pool, barred).any(axis=1))):
                break
            chosen = np.r_[chosen, pool[[at := left[gains[left].argmax()]]]]
            reasons.append(_reason(surrogate, chosen[-1:], self._front, same[at].any(), gains[at]))
            worths.append(gains[at])
        return Batch(chosen, reasons, float(logsumexp(worths)))

    def gain(self, chosen: Settings) -> Score:
        """The log of what one more run is expected to add to those `chosen`."""
        model = self._surrogate
        rivals = np.r_[self._best, model.runs.x[model.runs.pending], chosen]
        gain = Improvement(model.posterior, model.outcomes, rivals, self._reference, model.seed)
        return lambda x: gain(x) + model.log_chance_of_working(x)


def _reference(surrogate: Surrogate, front: Merits) -> Vector:
    """The hypervolume's reference point: 1 below the front's worst merit, or the goal's limit."""
    if not len(front):
        measured = surrogate.runs.x[surrogate.runs.measured]
        front = judged(surrogate.outcomes, surrogate.posterior(measured).mean)[0]
    goals = surrogate.outcomes[: front.shape[1]]
    least = [min(goal.merit(np.array([goal.low, goal.high]))) for goal in goals]
    return np.maximum(front.min(axis=0) - 1, least)


def _worth_of_repeats(
    surrogate: Surrogate, posterior: Posterior, merits: Merits, met: Mask
) -> Vector:
    """The log value of repeating each run, which is -inf for one that misses the limits."""
    merits = np.where(met[:, None], merits, merits.min(initial=0) - 10)
    each = zip(merits.T, posterior.variance, posterior.noise, strict=False)
    return np.where(met, np.max([log_worth_of_repeats(*own) for own in each], 0), -np.inf)


def _nearby(space: Space, best: Settings, pool: Settings, rng: np.random.Generator) -> Settings:
    """The best runs, and points part of the way from them to others, which meet the rules too."""
    if not len(best := best[~np.isnan(best).any(axis=1)]):
        return best
    starts, shares = rng.choice(best, _NEARBY), 10 ** rng.uniform(-2, -0.3, (_NEARBY, 1))
    moves = shares * (rng.choice(pool, _NEARBY) - starts) * space.numeric
    return np.r_[best, starts + moves]


def _reason(surrogate: Surrogate, x: Settings, front: Merits, repeated: bool, gain: float) -> str:
    merits, (met,) = judged(surrogate.outcomes, surrogate.posterior(x).mean)
    if repeated and gain == np.inf:
        return "repeat: its result is the best, but lies so far from the rest that it may be a slip"
    if repeated:
        return "repeat: measuring it again says more than a new run would"
    if not len(front):
        return "looks for a first run within the ranges, rules and limits"
    if not met:
        return "tests a limit: it would be among the best if it meets it"
    runs = surrogate.runs
    if merits.size == 1 and np.any(runs.best & np.isin(runs.y[:, 0], _ideal(surrogate))):
        return (
            "no run can beat the best so far, so it looks for a setting that is surer to match it"
        )
    if not unbeaten(np.r_[merits, front])[0]:
        return "explores: uncertain, and could be among the best"
    return "expected to " + ("beat the best run" if merits.size == 1 else "add to the best runs")


def _ideal(surrogate: Surrogate) -> float:
    """The best result that the first goal can have."""
    goal, bounds = surrogate.runs.outcomes[0], surrogate.scales[0].bounds
    return bounds[goal.sign > 0] if goal.value is None else goal.value
