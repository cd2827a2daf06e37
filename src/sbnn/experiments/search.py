"""Maximising a score from many starting points, within the rules."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize

from sbnn.experiments.space import Settings, Space
from sbnn.shapes import Mask, Values, Vector

Score = Callable[[Settings], Vector]
# The solver's work grows with the cube of starts times inputs.
_STARTS, _MOST_COORDINATES, _ITERATIONS = 8, 120, 25
_WALKS = 3
_NUDGE = 1e-5
# SLSQP's first step is as long as the gradient, so each range is stretched to this length.
_STRETCH = 10.0


def summits(score: Score, space: Space, ranked: Settings) -> Settings:
    """Local maxima that meet the rules, from starts among `ranked`, which has the best first."""
    movable = space.free & space.numeric & (space.high > space.low)
    if not movable.any():
        return _walked(score, space, ranked[:_WALKS])
    count = int(np.clip(_MOST_COORDINATES // movable.sum(), 2, _STARTS))
    found = _climbed(score, space, _apart(space, ranked, count), movable)
    found = space.settled(found, len(found))
    if space.step.any() and len(found):
        found = np.r_[found, _walked(score, space, found[[score(found).argmax()]])]
    # The starts shared one step length and were then rounded, so the best is refined alone.
    if (smooth := movable & (space.step == 0)).any() and len(found):
        last = _climbed(score, space, found[[score(found).argmax()]], smooth)
        found = np.r_[found, space.settled(last, 1)]
    return found


def _apart(space: Space, ranked: Settings, count: int) -> Settings:
    """The best `count` settings, leaving out any that lies close to a better one."""
    places = space.to_unit(ranked := ranked[: 30 * count])
    distances = np.array([abs(places - own).max(axis=1) for own in places])
    return ranked[~np.tril(distances < 0.15, -1).any(axis=1)][:count]


def _walked(score: Score, space: Space, starts: Settings) -> Settings:
    """Every setting visited by a greedy walk from each start through its best neighbours."""
    seen = [starts]
    for x, height in zip(starts, score(starts), strict=True):
        for _ in space.inputs:
            seen.append(near := space.settled(_neighbours(space, x)))
            if not len(near) or (heights := score(near)).max() <= height:
                break
            x, height = near[heights.argmax()], heights.max()
    return np.unique(np.vstack(seen), axis=0)


def _neighbours(space: Space, x: Vector) -> Settings:
    """The settings that differ from `x` in one input, by one step or by its level."""
    found = []
    for at, own in enumerate(space.inputs):
        steps = x[at] + own.step * np.array([-1, 1])
        for value in (
            np.arange(own.low, own.high + 1) if own.levels else steps[: 2 * bool(own.step)]
        ):
            found.append(np.where(np.arange(len(x)) == at, value, x))
    return np.reshape(found, (-1, len(x)))


def _climbed(score: Score, space: Space, starts: Settings, movable: Mask) -> Settings:
    """Optimises all starts as one problem, so that one call of the model gives all gradients."""
    origins, moves = space.to_unit(starts), np.eye(len(movable))[movable]
    nudges = _NUDGE * np.r_[0 * moves[:1], moves]

    def nudged(coordinates: Vector) -> Settings:
        """Each start's setting, and then that with each coordinate nudged."""
        places = origins * ~movable + coordinates.reshape(len(starts), -1) @ moves / _STRETCH
        return space.from_unit((places[:, None] + nudges).reshape(-1, len(movable)))

    def slopes(values: Values) -> tuple[Values, Values]:
        values = values.reshape(len(starts), len(nudges), -1)
        return values[:, 0], (values[:, 1:] - values[:, :1]) / (_NUDGE * _STRETCH)

    def loss(coordinates: Vector) -> tuple[float, Vector]:
        values, gradients = slopes(score(nudged(coordinates)))
        return -values.sum(), -gradients.ravel()

    def room(coordinates: Vector) -> tuple[Values, Values]:
        return slopes(space.ends - nudged(coordinates) @ space.walls.T)

    walls = {"type": "ineq", "fun": lambda at: room(at)[0].ravel()}
    walls["jac"] = lambda at: block_diag(*room(at)[1].mT)
    start = _STRETCH * origins[:, movable].ravel().clip(0, 1)
    found = minimize(
        loss,
        start,
        method="SLSQP",
        jac=True,
        bounds=[(0, _STRETCH)] * len(start),
        constraints=[walls] * bool(len(space.ends)),
        options={"maxiter": _ITERATIONS, "ftol": 1e-3},
    )
    return nudged(found.x if np.isfinite(found.x).all() else start)[:: len(nudges)]
