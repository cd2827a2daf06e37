"""The settings that the ranges, steps and rules allow."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from scipy.linalg import qr
from scipy.optimize import Bounds, milp

from sbnn.experiments.inputs import Input, significant
from sbnn.experiments.logic import Logic
from sbnn.experiments.rules import Condition, Rule
from sbnn.experiments.solver import Solver
from sbnn.shapes import Mask, Values, Vector

# In the inputs' own units.
Settings = Float[np.ndarray, "runs inputs"]
# An inequality whose slack cannot exceed this share of its range is treated as an equality.
_NO_ROOM = 1e-7
_SWEEPS = 40
# Two values are one setting if they differ by less than this share of the range.
_SAME = 1e-3


class Space:
    """The feasible settings. Equalities determine some inputs from the `free` ones, and the other
    linear rules and the ranges of the inputs in them are `walls @ x <= ends`. Settings that break
    `conditions` are dropped or moved."""

    def __init__(
        self, inputs: Sequence[Input], rules: Sequence[Rule], conditions: Sequence[Condition]
    ) -> None:
        self.inputs, self.rules, self.conditions = inputs, rules, conditions
        self._solver, self._logic = Solver(inputs), Logic(inputs)
        self.low, self.high, self.step = self._solver.low, self._solver.high, self._solver.step
        self.numeric: Mask = np.array([not own.levels for own in inputs])
        self._span = self._solver.span
        self._weights, self._bounds = self._solver.scaled(rules)
        self._equal = np.array([rule.relation == "==" for rule in rules], bool)
        self._tied: Mask = np.any(self._weights, axis=0)
        self._solver.refuse_conflicts([*rules, *conditions])
        self._solve_equalities()

    def holding(self, x: Vector, which: Mask) -> "Space":
        """The subspace in which the inputs `which` are fixed at their values in `x`."""
        each = zip(self.inputs, x.tolist(), which, strict=True)
        inputs = [own.held_at(value) if held else own for own, value, held in each]
        return Space(inputs, self.rules, self.conditions)

    def to_unit(self, x: Settings) -> Values:
        return np.column_stack([own.to_unit(x[:, at]) for at, own in enumerate(self.inputs)])

    def from_unit(self, shares: Values) -> Settings:
        x = [own.from_unit(shares[:, at]) for at, own in enumerate(self.inputs)]
        return self._completed(np.column_stack(x))

    def shown(self, x: Settings) -> pd.DataFrame:
        return pd.DataFrame({own.name: own.shown(x[:, at]) for at, own in enumerate(self.inputs)})

    def meets(self, x: Settings, leeway: float = 0.0) -> Mask:
        """Whether each setting meets the ranges and rules, within `leeway` times their spans."""
        over = x @ self._weights.T - self._bounds
        error = 1e-12 * (abs(x) @ abs(self._weights.T)) + leeway
        met = np.all(np.where(self._equal, abs(over), over) <= error, axis=1)
        shares, top = self.to_unit(x), self.to_unit(self.high[None])
        room = leeway * self.numeric + 1e-12
        met &= np.all((-room <= shares) & (shares <= top + room), axis=1)
        terms = self._logic.terms(x) if self.conditions else x
        for condition in self.conditions:
            met &= self._logic.holds(condition.test, terms)
        return met

    def alike(self, a: Settings, b: Settings) -> Bool[np.ndarray, "a b"]:
        """Whether each of `a` is the same setting as each of `b`. One step apart is different."""
        alike = np.ones((len(a), len(b)), bool)
        for own, left, right in zip(self.inputs, a.T, b.T, strict=True):
            if own.step:
                alike &= abs(left[:, None] - right) < own.step / 2
            else:
                alike &= abs(own.to_unit(left)[:, None] - own.to_unit(right)) < _SAME
        return alike

    def sample(self, rng: np.random.Generator, count: int) -> Settings:
        """Unrounded settings, uniform on each input's own scale, by Gibbs sampling."""
        x = np.column_stack([own.draw(rng, count) for own in self.inputs])
        x[:, self._tied] = self.inside[self._tied]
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
        """The settings rounded to their steps. Any that then breaks a rule is dropped or, to keep
        at least `fewest`, moved to the nearest setting that breaks none."""
        rounded = self._rounded(self._completed(self._rounded(x, self.step > -1)), self.step > 0)
        rounded = significant(np.clip(rounded, self.low, self.high))
        kept = self.meets(rounded)
        for at in np.flatnonzero(~kept)[: max(fewest - kept.sum(), 0)]:
            found = self._solver.nearest(rounded[at], [*self.rules, *self.conditions])
            if found is not None:
                rounded[at] = significant(found)
        return rounded[self.meets(rounded)]

    def pool(self, rng: np.random.Generator, count: int, fewest: int) -> Settings:
        """Random feasible settings. No random draw meets `cure == "oven" or minutes == 0` by its
        second half, so some draws are moved to the nearest setting that meets the conditions."""
        x = self.sample(rng, count)
        if not (self.conditions and self.numeric.any()):
            return self.settled(x, fewest)
        return np.r_[self.settled(x[:fewest], fewest), self.settled(x[fewest:])]

    def _rounded(self, x: Settings, which: Mask) -> Settings:
        rounded = [own.rounded(x[:, at]) for at, own in enumerate(self.inputs)]
        return np.where(which, np.column_stack(rounded), x)

    def _completed(self, x: Settings) -> Settings:
        return np.where(self.free, x, self.inside + (x - self.inside) @ self._follow.T)

    def _solve_equalities(self) -> None:
        """Finds the free inputs and how the rest follow. A tight inequality is an equality too."""
        sides = (np.eye(len(self.low)) / self._span)[self._tied]
        walls = np.r_[self._weights, sides, -sides]
        ends = np.r_[self._bounds, sides @ self.high, -sides @ self.low]
        grain, every = self._solver.grain, self._solver.linear(self.rules)
        most = Bounds(0, self._solver.most)
        found = (milp(wall * grain, bounds=most, constraints=every).x for wall in walls)
        furthest = np.reshape([self.low + grain * own for own in found], walls.shape)
        tight = ends - np.sum(walls * furthest, axis=1) < _NO_ROOM
        self.inside = furthest.mean(axis=0) if len(walls) else self.low

        # The inputs that are solved for should have wide ranges, no steps and no log scale.
        awkward = np.array([(own.step > 0) + own.log for own in self.inputs])
        rank = np.linalg.matrix_rank(walls[tight] * self._span) if tight.any() else 0
        given = qr(walls[tight] * self._span * 1e-3**awkward, pivoting=True)[2][:rank]
        self.free: Mask = ~np.isin(np.arange(len(self.low)), given)
        self._follow = np.diag(self.free.astype(float))
        self._follow[given] = -np.linalg.lstsq(walls[tight][:, given], walls[tight] * self.free)[0]
        self.walls, self.ends = walls[~tight], ends[~tight]
