"""Tests on settings, with `and`, `or` and `not`, and their form in an integer program.

Each level has an indicator, which makes every simple test a linear one. The *terms* are the inputs,
followed by the indicators of each input's levels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.optimize import LinearConstraint

from sbnn.experiments.inputs import Input
from sbnn.shapes import Mask, Positions, Values, Vector

Terms = Float[np.ndarray, "runs terms"]
# The margin by which `<` must hold, as a share of the range of the difference of its sides.
STRICT = 1e-5


class Linear(NamedTuple):
    """The test `weights @ terms <relation> bound`, where `relation` is "==", "<=" or "<"."""

    weights: Vector
    bound: float
    relation: str

    def negated(self) -> "Test":
        if self.relation == "==":
            below = self._replace(relation="<")
            return AtLeast(1, (below, Linear(-self.weights, -self.bound, "<")))
        return Linear(-self.weights, -self.bound, "<=" if self.relation == "<" else "<")


class AtLeast(NamedTuple):
    """Holds if at least `needed` of its `parts` do: all for `and`, and one for `or`."""

    needed: int
    parts: tuple["Test", ...]

    def negated(self) -> "Test":
        return AtLeast(len(self.parts) - self.needed + 1, tuple(p.negated() for p in self.parts))


Test = Linear | AtLeast


def level_starts(inputs: Sequence[Input]) -> Positions:
    """Where each input's indicators start among the terms, and where the last ones end."""
    return np.cumsum([len(inputs), *(len(own.levels) for own in inputs)])


class Logic:
    def __init__(self, inputs: Sequence[Input]) -> None:
        self._inputs, self._starts = inputs, level_starts(inputs)
        indicators = self._starts[-1] - len(inputs)
        self._low = np.r_[[own.low for own in inputs], np.zeros(indicators)]
        self._high = np.r_[[own.high for own in inputs], np.ones(indicators)]

    def terms(self, x: Values) -> Terms:
        each = (x[:, [at]] == np.arange(len(own.levels)) for at, own in enumerate(self._inputs))
        return np.hstack([x, *each])

    def holds(self, test: Test, terms: Terms) -> Mask:
        if isinstance(test, AtLeast):
            held = sum((self.holds(part, terms) for part in test.parts), np.zeros(len(terms)))
            return held >= test.needed
        weights, bound = self._scaled(test)
        # Rounding may use up to half of the margin of `<`.
        error = STRICT / 2 if test.relation == "<" else 1e-12 * (abs(terms) @ abs(weights))
        over = terms @ weights - bound
        return (abs(over) if test.relation == "==" else over) <= error

    def constraint(self, tests: Sequence[Test]) -> LinearConstraint:
        """The tests as big-M constraints on the terms, and on a binary switch for each test and
        subtest. Where a switch is 1, its test holds (Williams, Model Building in Mathematical
        Programming, chapter 9)."""
        rows: list[tuple[dict[int, float], float, float]] = []
        switches = iter(range(self._starts[-1], 2**62))

        def switch_of(test: Test) -> int:
            switch = next(switches)
            if isinstance(test, AtLeast):
                parts = dict.fromkeys(map(switch_of, test.parts), 1.0)
                rows.append((parts | {switch: -test.needed}, 0, np.inf))
                return switch
            weights, bound = self._scaled(test)
            for side in (1, -1) if test.relation == "==" else (1,):
                # w·t ≤ b + M (1 - switch), where M is the most by which the test can fail.
                most = np.maximum(side * weights * self._low, side * weights * self._high).sum()
                terms = {int(at): side * weights[at] for at in np.flatnonzero(weights)}
                rows.append((terms | {switch: most - side * bound}, -np.inf, most))
            return switch

        for test in tests:
            rows.append(({switch_of(test): 1.0}, 1, 1))
        for at in (at for at, own in enumerate(self._inputs) if own.levels):
            own = range(self._starts[at], self._starts[at + 1])
            rows.append((dict.fromkeys(own, 1.0), 1, 1))
            rows.append(({term: term - own.start for term in own} | {at: -1.0}, 0, 0))
        cells = [(at, *cell) for at, (row, _, _) in enumerate(rows) for cell in row.items()]
        row, column, value = zip(*cells, strict=True)
        _, lower, upper = zip(*rows, strict=True)
        matrix = sparse.csr_array((value, (row, column)), (len(rows), next(switches)))
        return LinearConstraint(matrix, lower, upper)

    def _scaled(self, test: Linear) -> tuple[Vector, float]:
        reach = abs(test.weights) @ (self._high - self._low) or 1.0
        return test.weights / reach, test.bound / reach - STRICT * (test.relation == "<")
