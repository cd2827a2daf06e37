"""What can be varied and what is wanted, and from them the runs to do next."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sbnn import limits as stated_limits
from sbnn.errors import InputError, check_count, check_coverage, listed
from sbnn.experiments.batch import Batch, Planner
from sbnn.experiments.design import spread_out
from sbnn.experiments.findings import Findings, findings
from sbnn.experiments.inputs import read_inputs
from sbnn.experiments.outcomes import read_outcomes
from sbnn.experiments.rules import read_rules, texts_of
from sbnn.experiments.runs import CHANCE, NOTE, ROUND, Runs, read_runs
from sbnn.experiments.space import Settings, Space
from sbnn.experiments.surrogate import Surrogate
from sbnn.parsing.frames import loose
from sbnn.settings import seed_from
from sbnn.threads import one_blas_thread

# The number of random settings from which a search starts, and the fewest after rules drop some.
_POOL, _FEWEST_IN_POOL = 768, 64
# A model needs one more result than there are free inputs, clipped to this range.
_FEWEST_RESULTS = 5, 10
# A whole batch is planned for this many of the most promising values of the shared inputs.
_SHARED_TRIED = 4


class Round(NamedTuple):
    """The `new` runs, and a function that gives the `findings`, or None before there is a model."""

    new: pd.DataFrame
    findings: Callable[[], Findings | None]


class Campaign:
    """Plans rounds of experiments.

    Parameters
    ----------
    inputs : dict
        For each name, `[low, high]`, or a dict of "low", "high" and perhaps "step" and "log", or a
        dict of "levels". Those are a list, or a frame of levels and numbers that describe them.
    goals : dict
        For each measured column, "max", "min", "pass" or a value to hit; or a dict of that "aim"
        and perhaps a "range", a "kind" and a "margin".
    rules : texts such as "a + b + c == 100" or 'not (base == "KOH" and heat > 90)'
        On the inputs, and met by every suggestion.
    limits : texts such as "slump >= 8" or 'clean == "pass"'
        On measured columns, and met with a stated chance.
    shared : names of inputs
        Each has one value for a whole batch.
    """

    def __init__(
        self,
        inputs: Mapping[str, Any],
        goals: Mapping[str, Any],
        rules: Sequence[str] = (),
        limits: Sequence[str] = (),
        shared: Sequence[str] = (),
    ) -> None:
        self.inputs, self.goals, self.rules, self.limits = inputs, goals, rules, limits
        self.shared = shared
        varied, self.outcomes = read_inputs(inputs), read_outcomes(goals, limits)
        names, measured = [own.name for own in varied], [outcome.name for outcome in self.outcomes]
        if both := [name for name in measured if loose(name) in map(loose, names)]:
            advice = "Goals and limits are on measured columns; on an input, give a rule."
            raise InputError(f"{listed(both)} is an input. {advice}")
        self._predicted = [name for outcome in self.outcomes for name in outcome.predicted]
        self._predicted += [CHANCE] * any(outcome.is_limited for outcome in self.outcomes)
        self.columns = [*names, *measured]
        counts = Counter(map(loose, [*self.columns, *self._predicted, ROUND, NOTE]))
        if taken := [name for name in self.columns if counts[loose(name)] > 1 or not loose(name)]:
            raise InputError(
                f"Rename {listed(taken)}: each column of the sheet needs its own name."
            )
        self.space = Space(varied, *read_rules(rules, varied))
        held = set(map(loose, texts_of(shared, "shared")))
        if unknown := held - set(map(loose, names)):
            raise InputError(f"shared has {listed(unknown)}, but the inputs are {listed(names)}.")
        self._shared = np.array([loose(name) in held for name in names])

    def suggest(
        self, runs: Any = None, n: int = 4, random_state: Any = 0, *, coverage: float = 0.9
    ) -> pd.DataFrame:
        """`n` new settings, each with its predictions and the reason for it.

        A row of `runs` whose goals are all blank is pending, and one with "failed" there could not
        be run. Neither is proposed again.
        """
        return self.plan(runs, check_count("n", n), random_state, coverage).new

    def review(
        self, runs: Any, n: int = 4, random_state: Any = 0, *, coverage: float = 0.9
    ) -> Findings:
        """Which inputs matter, the best setting by the model, and the chance that the `n` runs
        which `suggest` would give beat the best by a margin."""
        known = self.read(runs)
        if not (found := self.plan(known, check_count("n", n), random_state, coverage).findings()):
            raise InputError(f"There is nothing to review yet: {self._lack(known)}.")
        return found

    def plan(self, runs: Any, count: int, random_state: Any, coverage: float) -> Round:
        """Both `suggest` and `review`, from one fit."""
        known, space = self.read(runs), self.space
        check_coverage(coverage)
        if count > stated_limits.BATCH:
            raise InputError(f"n is {count:,}; the limit is {stated_limits.BATCH}.")
        rng = np.random.default_rng([seed := seed_from(random_state), len(known.x)])
        with one_blas_thread():
            pool = _pool(space, count, rng)
            model = None if self._lack(known) else Surrogate(space, known, seed)
            batch = (
                self._batch(model, pool, count, rng)
                if model
                else self._design(known, pool, count, rng)
            )
            figures = model.predictions(batch.x, coverage) if model and len(batch.x) else {}
        if len(batch.x) < count:
            left = f"only {len(batch.x)} settings are left to try"
            shared = " with one value of each shared input" * bool(self._shared.any())
            raise InputError(f"Asked for {count} runs, but {left}{shared}.")
        columns: dict[str, Any] = {name: figures.get(name, np.nan) for name in self._predicted}
        columns |= {NOTE: batch.reasons, ROUND: int(known.rounds.max(initial=0)) + 1}

        def found() -> Findings | None:
            with one_blas_thread():
                return findings(model, pool, batch.x, coverage) if model else None

        return Round(space.shown(batch.x).assign(**columns), found)

    def best(self, runs: Any) -> pd.DataFrame:
        """The measured rows that meet the limits and that no other beats, sorted by first goal."""
        known = self.read(runs)
        rows = np.flatnonzero(known.best)
        return known.table.iloc[rows[np.argsort(-known.merits[rows, 0], kind="stable")]]

    def read(self, runs: Any) -> Runs:
        """A table of runs, parsed and checked, as sbnn's own plots and commands use it."""
        return runs if isinstance(runs, Runs) else read_runs(runs, self.space.inputs, self.outcomes)

    def _design(self, runs: Runs, pool: Settings, count: int, rng: np.random.Generator) -> Batch:
        space, largest = self.space, pool[:0]
        ranked = spread_out(space, pool, runs.x, _FEWEST_IN_POOL) if self._shared.any() else pool
        for _, own in self._choices(pool, ranked, count, rng):
            largest = max(largest, spread_out(space, own, runs.x, count), key=len)
            if len(largest) == count:
                break
        return Batch(largest, [f"fills the space: {self._lack(runs)}"] * len(largest), 0.0)

    def _batch(
        self, model: Surrogate, pool: Settings, count: int, rng: np.random.Generator
    ) -> Batch:
        planner, batches = Planner(model), list[Batch]()
        ranked = pool[np.argsort(-planner.gain(pool[:0])(pool))] if self._shared.any() else pool
        for space, own in self._choices(pool, ranked, count, rng):
            batches.append(planner.batch(space, own, count, rng))
            if sum(len(batch.x) == count for batch in batches) == _SHARED_TRIED:
                break
        return max(batches, key=lambda batch: (len(batch.x), batch.worth))

    def _choices(
        self, pool: Settings, ranked: Settings, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[Space, Settings]]:
        """For each value of the shared inputs, in `ranked` order, its subspace and a pool."""
        if not self._shared.any() or not len(ranked):
            yield self.space, pool
            return
        firsts = np.unique(ranked[:, self._shared], axis=0, return_index=True)[1]
        for x in ranked[np.sort(firsts)[:_FEWEST_IN_POOL]]:
            space = self.space.holding(x, self._shared)
            yield space, np.r_[x[None], _pool(space, count, rng)]

    def _lack(self, runs: Runs) -> str:
        """The reason why no model can be fitted yet, or "" if one can."""
        needed = np.clip(self.space.free.sum() + 1, *_FEWEST_RESULTS)
        for own, y in zip(self.outcomes, runs.y.T, strict=True):
            y = y[~np.isnan(y)]
            if len(y) < needed:
                return f"a model needs {needed} results for {own.name}, and there are {len(y)}"
            if not np.ptp(y) and (own.is_goal or not own.meets(y).all()):
                return f"every result for {own.name} is the same"
        return ""


def _pool(space: Space, count: int, rng: np.random.Generator) -> Settings:
    return space.pool(rng, _POOL + 4 * count, _FEWEST_IN_POOL + 2 * count)
