"""What can be varied and what is wanted, and from them the runs to do next."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sbnn import limits as stated_limits
from sbnn.errors import InputError, check_count, check_coverage, listed
from sbnn.experiments.batch import choose
from sbnn.experiments.design import spread_out
from sbnn.experiments.inputs import read_inputs
from sbnn.experiments.outcomes import read_outcomes
from sbnn.experiments.rules import read_rules
from sbnn.experiments.runs import CHANCE, NOTE, ROUND, Runs, read_runs
from sbnn.experiments.space import Space
from sbnn.experiments.surrogate import Surrogate, predicted
from sbnn.parsing.frames import loose
from sbnn.settings import seed_from
from sbnn.threads import one_blas_thread

# The settings from which a search starts, and the fewest of them where steps and rules leave few.
_POOL, _FEWEST_IN_POOL = 768, 64
# A model needs a result more than there are inputs, but within these.
_FEWEST_RESULTS = 5, 10


class Campaign:
    """Plans rounds of experiments.

    Parameters
    ----------
    inputs : dict
        For each name, `[low, high]`, or a dict of "low", "high" and perhaps "step" and "log", or a
        dict of "levels".
    goals : dict
        For each measured column, "max", "min" or a value to hit.
    rules : texts such as "a + b + c == 100"
        Linear in the inputs, and met by every suggestion.
    limits : texts such as "slump >= 8"
        On measured columns, and met with a stated chance.
    """

    def __init__(
        self,
        inputs: Mapping[str, Any],
        goals: Mapping[str, str | float],
        rules: Sequence[str] = (),
        limits: Sequence[str] = (),
    ) -> None:
        self.inputs, self.goals, self.rules, self.limits = inputs, goals, rules, limits
        varied, self.outcomes = read_inputs(inputs), read_outcomes(goals, limits)
        names, measured = [own.name for own in varied], [outcome.name for outcome in self.outcomes]
        if both := [name for name in measured if loose(name) in map(loose, names)]:
            advice = "Goals and limits are on measured columns; on an input, give a rule."
            raise InputError(f"{listed(both)} is an input. {advice}")
        self._predicted = [name for outcome in self.outcomes for name in predicted(outcome)]
        self._predicted += [CHANCE] * any(outcome.is_limited for outcome in self.outcomes)
        self.columns = [*names, *measured]
        counts = Counter(map(loose, [*self.columns, *self._predicted, ROUND, NOTE]))
        if taken := [name for name in self.columns if counts[loose(name)] > 1 or not loose(name)]:
            raise InputError(
                f"Rename {listed(taken)}: each column of the sheet needs its own name."
            )
        self.space = Space(varied, read_rules(rules, varied))

    def suggest(
        self, runs: Any = None, n: int = 4, random_state: Any = 0, *, coverage: float = 0.9
    ) -> pd.DataFrame:
        """`n` new settings, each with its predictions and the reason for it.

        A row of `runs` whose goals are all blank is pending, and one with "failed" there could not
        be run. Neither is proposed again.
        """
        known, count, space = self.read(runs), check_count("n", n), self.space
        check_coverage(coverage)
        if count > stated_limits.BATCH:
            raise InputError(f"n is {count:,}; the limit is {stated_limits.BATCH}.")
        rng = np.random.default_rng([seed := seed_from(random_state), len(known.x)])
        with one_blas_thread():
            pool = space.settled(space.sample(rng, _POOL + 4 * count), _FEWEST_IN_POOL + 2 * count)
            if lack := self._lack(known):
                x = spread_out(space, pool, known.x, count)
                notes, figures = [f"fills the space: {lack}"] * len(x), {}
            else:
                surrogate = Surrogate(space, known, seed)
                x, notes = choose(surrogate, pool, count, rng)
                figures = surrogate.predictions(x, coverage) if len(x) else {}
        if len(x) < count:
            raise InputError(f"Asked for {count} runs, but only {len(x)} settings are left to try.")
        columns = {own.name: own.shown(x[:, at]) for at, own in enumerate(space.inputs)}
        columns |= {name: figures.get(name, np.nan) for name in self._predicted}
        return pd.DataFrame(columns | {NOTE: notes, ROUND: int(known.rounds.max(initial=0)) + 1})

    def best(self, runs: Any) -> pd.DataFrame:
        """The measured rows that meet the limits and that no other beats, by the first goal."""
        known = self.read(runs)
        rows = np.flatnonzero(known.best)
        return known.table.iloc[rows[np.argsort(-known.merits[rows, 0], kind="stable")]]

    def read(self, runs: Any) -> Runs:
        """What sbnn's own plots and commands take from a table of runs."""
        return runs if isinstance(runs, Runs) else read_runs(runs, self.space.inputs, self.outcomes)

    def _lack(self, runs: Runs) -> str:
        """Why there can be no model yet, if so."""
        needed = np.clip(self.space.free.sum() + 1, *_FEWEST_RESULTS)
        for own, y in zip(self.outcomes, runs.y.T, strict=True):
            y = y[~np.isnan(y)]
            if len(y) < needed:
                return f"a model needs {needed} results for {own.name}, and there are {len(y)}"
            if not np.ptp(y) and (own.is_goal or not own.meets(y).all()):
                return f"every result for {own.name} is the same"
        return ""
