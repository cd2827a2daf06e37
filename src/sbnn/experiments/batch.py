"""Choosing a batch, one run after another, each allowing for those before it."""

import numpy as np

from sbnn.experiments.acquisition import log_worth_of_repeats
from sbnn.experiments.fronts import Merits, unbeaten
from sbnn.experiments.improvement import Improvement, contenders, judged
from sbnn.experiments.search import summits
from sbnn.experiments.space import Settings
from sbnn.experiments.surrogate import Posterior, Surrogate
from sbnn.shapes import Mask, Vector

# A run whose settings came out this share of their reach beyond a range or a rule still counts.
_LEEWAY = 0.02
_NEARBY = 256


def choose(
    surrogate: Surrogate, pool: Settings, count: int, rng: np.random.Generator
) -> tuple[Settings, list[str]]:
    """Up to `count` runs, each with the reason. The search starts from the best of the `pool`."""
    space, runs, outcomes = surrogate.space, surrogate.runs, surrogate.outcomes
    # A run that today's rules forbid informs the model, but is not there to be beaten.
    allowed = space.meets(np.where(np.isnan(runs.x), pool[0], runs.x), _LEEWAY)
    done = np.unique(runs.x[runs.measured & allowed], axis=0)
    posterior = surrogate.posterior(done)
    merits, met = judged(outcomes, posterior.mean)
    front = merits[met][unbeaten(merits[met])]
    reference = _reference(surrogate, front)
    best = done[contenders(outcomes, posterior, surrogate.seed)]
    worth = _worth_of_repeats(surrogate, posterior, merits, met)
    # A record that looks like a slip may be the discovery, and one more run settles that.
    records = surrogate.doubted(done) & space.alike(done, runs.x[runs.best]).any(axis=1)
    worth[records] = np.inf
    pool = np.r_[pool, space.settled(_nearby(surrogate, np.r_[best, done[records]], pool, rng))]
    chosen, reasons = pool[:0], []
    for _ in range(count):
        gain = Improvement(surrogate, np.r_[best, runs.x[runs.pending], chosen], reference)
        barred = np.r_[runs.x[~runs.measured], chosen]
        gains = gain(pool)
        found = summits(gain, space, pool[np.argsort(-gains)])
        pool, gains = np.r_[pool, found], np.r_[gains, gain(found)]
        same = space.alike(pool, done)
        again = np.where(same, worth, -np.inf).max(axis=1, initial=-np.inf)
        gains = np.where(same.any(axis=1), again, gains)
        if not len(left := np.flatnonzero(~space.alike(pool, barred).any(axis=1))):
            break
        chosen = np.r_[chosen, pool[[at := left[gains[left].argmax()]]]]
        reasons.append(_reason(surrogate, chosen[-1:], front, same[at].any(), gains[at]))
    return chosen, reasons


def _reference(surrogate: Surrogate, front: Merits) -> Vector:
    """A goal counts from one spread below its worst value on the front, or from its own limit."""
    if not len(front):
        measured = surrogate.runs.x[surrogate.runs.measured]
        front = judged(surrogate.outcomes, surrogate.posterior(measured).mean)[0]
    goals = surrogate.outcomes[: front.shape[1]]
    least = [min(goal.merit(np.array([goal.low, goal.high]))) for goal in goals]
    return np.maximum(front.min(axis=0) - 1, least)


def _worth_of_repeats(
    surrogate: Surrogate, posterior: Posterior, merits: Merits, met: Mask
) -> Vector:
    """A run that misses the limits is no rival, and has no worth."""
    merits = np.where(met[:, None], merits, merits.min(initial=0) - 10)
    each = zip(merits.T, posterior.variance, posterior.noise, strict=False)
    return np.where(met, np.max([log_worth_of_repeats(*own, 1.0) for own in each], 0), -np.inf)


def _nearby(
    surrogate: Surrogate, best: Settings, pool: Settings, rng: np.random.Generator
) -> Settings:
    """The best runs, and points part of the way from them to others, which meet the rules too."""
    if not len(best := best[~np.isnan(best).any(axis=1)]):
        return best
    starts, shares = rng.choice(best, _NEARBY), 10 ** rng.uniform(-2, -0.3, (_NEARBY, 1))
    moves = shares * (rng.choice(pool, _NEARBY) - starts) * surrogate.space.numeric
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
    if not unbeaten(np.r_[merits, front])[0]:
        return "explores: uncertain, and could be among the best"
    return "expected to " + ("beat the best run" if merits.size == 1 else "add to the best runs")
