"""The nearest setting that meets the rules, by an integer program."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from sbnn.errors import InputError, listed
from sbnn.experiments.inputs import Input
from sbnn.experiments.logic import STRICT, Logic
from sbnn.experiments.rules import Condition, Rule
from sbnn.shapes import Vector

_SECONDS, _TIMED_OUT = 10, 1
# The solver's tolerance is absolute and must stay well below a step, so constraints are scaled up.
_MAGNIFIED = 1e3


class Solver:
    """Each input is measured from its low in units of `grain`: its step, or else its range."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self.low, self.high, self.step = np.array([(i.low, i.high, i.step) for i in inputs]).T
        self.span = np.where(self.high > self.low, self.high - self.low, 1)
        self.grain = np.where(self.step > 0, self.step, self.span)
        self.most = (self.high - self.low) / self.grain
        self._numeric, self._logic = np.array([not own.levels for own in inputs]), Logic(inputs)

    def scaled(self, rules: Sequence[Rule]) -> tuple[np.ndarray, Vector]:
        """The rules' weights and bounds, each divided by the range of its rule's left side."""
        weights = np.reshape([rule.weights for rule in rules], (-1, len(self.low)))
        reach = abs(weights) @ self.span
        strict = STRICT * np.array([rule.relation == "<" for rule in rules])
        return weights / reach[:, None], np.array([rule.bound for rule in rules]) / reach - strict

    def linear(self, rules: Sequence[Rule], padding: int = 0) -> LinearConstraint:
        weights, bounds = self.scaled(rules)
        rows = _MAGNIFIED * np.pad(weights * self.grain, [(0, 0), (0, padding)])
        upper = _MAGNIFIED * (bounds - weights @ self.low)
        return LinearConstraint(
            rows, np.where([r.relation == "==" for r in rules], upper, -np.inf), upper
        )

    def nearest(self, x: Vector, rules: Sequence[Rule | Condition]) -> Vector | None:
        """The feasible setting nearest to `x` in L1 distance, where a change of level costs most.
        The unknowns are the inputs in grains, then the conditions' switches, then the distances."""
        count, start = len(x), (x - self.low) / self.grain
        tests = [rule.test for rule in rules if isinstance(rule, Condition)]
        logical = [self._in_grains(self._logic.constraint(tests))] if tests else []
        switches = logical[0].A.shape[1] - 2 * count if tests else 0
        other_levels = np.r_[1 - self._logic.terms(x[None])[0, count:], np.zeros(switches)]
        amounts = self.grain / self.span * (self._numeric | (not tests))
        eye, blank = np.eye(count), np.zeros((count, switches))
        apart = np.block([[eye, blank, -eye], [-eye, blank, -eye]])
        linear = self.linear([rule for rule in rules if isinstance(rule, Rule)], switches + count)
        none, ones = np.zeros(count), np.ones(switches)
        found = milp(
            np.r_[none, 2 * other_levels[:switches], amounts],
            integrality=np.r_[self.step > 0, ones, none],
            bounds=Bounds(0, np.r_[self.most + 1e-9 * (self.step > 0), ones, none + np.inf]),
            constraints=[LinearConstraint(apart, ub=np.r_[start, -start]), linear, *logical],
            options={"time_limit": _SECONDS, "mip_rel_gap": 0.2},
        )
        if found.x is None and found.status == _TIMED_OUT:
            raise InputError(
                f"The search for a setting that meets the rules was stopped after {_SECONDS} "
                "seconds. There may be one. Give the inputs finer steps or none, or fewer rules."
            )
        if found.x is None:
            return None
        grains = np.where(self.step > 0, np.rint(found.x[:count]), found.x[:count])
        return np.clip(self.low + self.grain * grains, self.low, self.high)

    def refuse_conflicts(self, rules: Sequence[Rule | Condition]) -> None:
        """If the rules cannot all be met, raises an error naming a minimal conflicting set."""
        if self.nearest(self.low, rules) is not None:
            return
        for rule in rules:
            others = [other for other in rules if other is not rule]
            rules = rules if self.nearest(self.low, others) is not None else others
        texts = dict.fromkeys(rule.text for rule in rules)
        stepped = any(isinstance(r, Rule) and np.any(r.weights * self.step) for r in rules)
        within = "ranges and steps" if stepped else "ranges"
        within += " and levels" * any(isinstance(rule, Condition) for rule in rules)
        named = (
            f"rules {listed(texts)} cannot all"
            if texts.keys() - {rules[0].text}
            else f"rule {listed(texts)} cannot"
        )
        raise InputError(f"The {named} be met within the inputs' {within}.")

    def _in_grains(self, on_terms: LinearConstraint) -> LinearConstraint:
        count = len(self.low)
        of_inputs, rest = on_terms.A[:, :count], on_terms.A[:, count:]
        matrix = _MAGNIFIED * sparse.hstack([of_inputs * self.grain, rest, 0 * of_inputs])
        lower, upper = _MAGNIFIED * (np.array([on_terms.lb, on_terms.ub]) - of_inputs @ self.low)
        return LinearConstraint(matrix, lower, upper)
