"""The settings that the ranges, steps and rules allow."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import qr
from scipy.optimize import Bounds, LinearConstraint, milp

from sbnn.errors import InputError, listed
from sbnn.experiments.inputs import Input, significant
from sbnn.experiments.rules import Rule
from sbnn.shapes import Mask, Values, Vector

# In the inputs' own units.
Settings = Float[np.ndarray, "runs inputs"]
# Shares of a rule's reach: the room that `<` leaves, and that under which it holds as an equality.
_STRICT, _NO_ROOM = 1e-5, 1e-7
_SWEEPS = 40
# Two values are one setting if they differ by less than this share of the range.
_SAME = 1e-3
_SOLVER_SECONDS = 10


class Space:
    """Equalities give some inputs from the `free` ones. The other rules, and the ranges of the
    inputs so given, are `walls @ x <= ends`."""

    def __init__(self, inputs: Sequence[Input], rules: Sequence[Rule]) -> None:
        self.inputs, self.rules = inputs, rules
        self.low, self.high, self.step = np.array([(i.low, i.high, i.step) for i in inputs]).T
        self.numeric: Mask = np.array([not own.levels for own in inputs])
        self._span = np.where(self.high > self.low, self.high - self.low, 1)
        weights = np.reshape([rule.weights for rule in rules], (-1, len(inputs)))
        reach = abs(weights) @ self._span
        strict = _STRICT * np.array([rule.relation == "<" for rule in rules])
        self._weights = weights / reach[:, None]
        self._bounds = np.array([rule.bound for rule in rules]) / reach - strict
        self._equal = np.array([rule.relation == "==" for rule in rules], bool)
        self._tied: Mask = np.any(weights, axis=0)
        self._refuse_conflicts()
        self._solve_equalities()

    def to_unit(self, x: Settings) -> Values:
        return np.column_stack([own.to_unit(x[:, at]) for at, own in enumerate(self.inputs)])

    def from_unit(self, shares: Values) -> Settings:
        x = [own.from_unit(shares[:, at]) for at, own in enumerate(self.inputs)]
        return self._completed(np.column_stack(x))

    def meets(self, x: Settings, leeway: float = 0.0) -> Mask:
        """The ranges and the rules, give or take the `leeway` as a share of their reach."""
        over = x @ self._weights.T - self._bounds
        error = 1e-12 * (abs(x) @ abs(self._weights.T)) + leeway
        inside = (abs(self.to_unit(x) - 0.5) <= 0.5 + leeway + 1e-12).all(axis=1)
        return inside & np.all(np.where(self._equal, abs(over), over) <= error, axis=1)

    def alike(self, a: Settings, b: Settings) -> Bool[np.ndarray, "a b"]:
        """Whether they are one setting. A step apart is always another."""
        alike = np.ones((len(a), len(b)), bool)
        for own, left, right in zip(self.inputs, a.T, b.T, strict=True):
            if own.step:
                alike &= abs(left[:, None] - right) < own.step / 2
            else:
                alike &= abs(own.to_unit(left)[:, None] - own.to_unit(right)) < _SAME
        return alike

    def sample(self, rng: np.random.Generator, count: int) -> Settings:
        """Evenly over each input's own scale, by Gibbs sampling. They are yet to be rounded."""
        x = np.column_stack([own.draw(rng, count) for own in self.inputs])
        x[:, self._tied] = self._inside[self._tied]
        for at in np.tile(np.flatnonzero(self._tied & self.free), _SWEEPS):
            own, rates = self.inputs[at], self.walls @ self._follow[:, at]
            moved = abs(rates) * self._span[at] > _NO_ROOM
            stops = x[:, [at]] + (self.ends[moved] - x @ self.walls[moved].T) / rates[moved]
            low = stops[:, rates[moved] < 0].max(axis=1, initial=own.low)
            high = stops[:, rates[moved] > 0].min(axis=1, initial=own.high)
            low, high = own.to_unit(low), own.to_unit(high)
            x[:, at] = own.from_unit(low + (high - low) * rng.random(count))
            x = self._completed(x)
        return x

    def settled(self, x: Settings, fewest: int = 0) -> Settings:
        """On their steps. Where that breaks a rule they are dropped or, to make up the `fewest`,
        moved to the nearest setting that breaks none."""
        rounded = self._rounded(self._completed(self._rounded(x, self.step > -1)), self.step > 0)
        rounded = significant(np.clip(rounded, self.low, self.high))
        kept = self.meets(rounded)
        for at in np.flatnonzero(~kept)[: max(fewest - kept.sum(), 0)]:
            if (found := self._nearest(rounded[at], np.ones(len(self.rules), bool))) is not None:
                rounded[at] = significant(found)
        return rounded[self.meets(rounded)]

    def _rounded(self, x: Settings, which: Mask) -> Settings:
        rounded = [own.rounded(x[:, at]) for at, own in enumerate(self.inputs)]
        return np.where(which, np.column_stack(rounded), x)

    def _completed(self, x: Settings) -> Settings:
        return np.where(self.free, x, self._inside + (x - self._inside) @ self._follow.T)

    @cached_property
    def _grain(self) -> Vector:
        return np.where(self.step > 0, self.step, self._span)

    def _nearest(self, x: Vector, rules: Mask) -> Vector | None:
        """On the steps and within these rules, by the sum of distances."""
        count, start = len(x), (x - self.low) / self._grain
        eye, none = np.eye(count), np.zeros(count)
        apart = LinearConstraint(np.block([[eye, -eye], [-eye, -eye]]), ub=np.r_[start, -start])
        found = milp(
            np.r_[none, self._grain / self._span],
            integrality=np.r_[self.step > 0, none],
            bounds=Bounds(0, np.r_[self._most + 1e-9 * (self.step > 0), none + np.inf]),
            constraints=[apart, self._constraint(rules, count)],
            options={"time_limit": _SOLVER_SECONDS, "mip_rel_gap": 0.2},
        ).x
        if found is None:
            return None
        steps = np.where(self.step > 0, np.rint(found[:count]), found[:count])
        return np.clip(self.low + self._grain * steps, self.low, self.high)

    @cached_property
    def _most(self) -> Vector:
        return (self.high - self.low) / self._grain

    def _constraint(self, rules: Mask, padding: int = 0) -> LinearConstraint:
        """On the number of grains above each low."""
        weights, upper = self._weights[rules], (self._bounds - self._weights @ self.low)[rules]
        rows = np.pad(weights * self._grain, [(0, 0), (0, padding)])
        # The solver's tolerance is absolute, and must stay well below a step.
        return LinearConstraint(
            1e3 * rows, np.where(self._equal[rules], 1e3 * upper, -np.inf), 1e3 * upper
        )

    def _refuse_conflicts(self) -> None:
        """Names a set of rules that cannot all be met, and of which none can be spared."""
        middle, clashing = (self.low + self.high) / 2, np.ones(len(self.rules), bool)
        if self._nearest(middle, clashing) is not None:
            return
        for at in range(len(clashing)):
            clashing[at] = False
            clashing[at] = self._nearest(middle, clashing) is not None
        texts = dict.fromkeys(rule.text for rule in compress(self.rules, clashing))
        within = "ranges and steps" if np.any(self._weights[clashing] * self.step) else "ranges"
        rules = (
            f"rules {listed(texts)} cannot all"
            if len(texts) > 1
            else f"rule {listed(texts)} cannot"
        )
        raise InputError(f"The {rules} be met within the inputs' {within}.")

    def _solve_equalities(self) -> None:
        """An inequality that leaves no room is an equality too."""
        sides = (np.eye(len(self.low)) / self._span)[self._tied]
        walls = np.r_[self._weights, sides, -sides]
        ends = np.r_[self._bounds, sides @ self.high, -sides @ self.low]
        every, most = self._constraint(np.ones(len(self.rules), bool)), Bounds(0, self._most)
        found = (milp(wall * self._grain, bounds=most, constraints=every).x for wall in walls)
        furthest = np.reshape([self.low + self._grain * own for own in found], walls.shape)
        tight = ends - np.sum(walls * furthest, axis=1) < _NO_ROOM
        self._inside = furthest.mean(axis=0) if len(walls) else self.low

        # Those that follow from the rest should be wide, and free of steps and log scales.
        awkward = np.array([(own.step > 0) + own.log for own in self.inputs])
        rank = np.linalg.matrix_rank(walls[tight] * self._span) if tight.any() else 0
        given = qr(walls[tight] * self._span * 1e-3**awkward, pivoting=True)[2][:rank]
        self.free: Mask = ~np.isin(np.arange(len(self.low)), given)
        self._follow = np.diag(self.free.astype(float))
        self._follow[given] = -np.linalg.lstsq(walls[tight][:, given], walls[tight] * self.free)[0]
        self.walls, self.ends = walls[~tight], ends[~tight]
