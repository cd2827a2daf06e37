"""The runs so far: measured, pending or failed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from sbnn import limits
from sbnn.encoding.targets import censored_at, split_limits
from sbnn.errors import InputError
from sbnn.experiments.cells import check_percentages, check_results, level_codes, numbers_of, passes
from sbnn.experiments.fronts import unbeaten
from sbnn.experiments.inputs import Input
from sbnn.experiments.outcomes import PASS, Outcome
from sbnn.experiments.space import Settings
from sbnn.parsing.frames import as_frame, find_columns, label_of, loose, refuse
from sbnn.parsing.inferring import Conventions
from sbnn.shapes import Mask, Vector

ROUND, NOTE, CHANCE = "round", "note", "chance_of_limits"
_TYPED = Conventions()
_FAILED = ("failed", "fail")
Results = Float[np.ndarray, "runs outcomes"]


@dataclass(frozen=True, eq=False)
class Runs:
    """`sides` is -1 or 1 where a result is only known to lie below or above its value. The
    `inputs` also have the levels that are retired."""

    table: pd.DataFrame
    inputs: Sequence[Input]
    outcomes: Sequence[Outcome]
    x: Settings
    y: Results
    sides: Int[np.ndarray, "runs outcomes"]
    failed: Mask
    rounds: Vector
    conventions: Conventions

    @property
    def measured(self) -> Mask:
        return ~np.isnan(self.merits).all(axis=1)

    @property
    def pending(self) -> Mask:
        return ~self.measured & ~self.failed

    @property
    def merits(self) -> Float[np.ndarray, "runs goals"]:
        pairs = zip(self.outcomes, self.y.T, strict=True)
        return np.column_stack([own.merit(y) for own, y in pairs if own.is_goal])

    @property
    def within_limits(self) -> Mask:
        """Whether each run meets the limits. For a result like `<0.3`, all it allows must do so."""
        beyond = np.where(self.sides, np.copysign(np.inf, self.sides), self.y)
        ends = zip(self.outcomes, self.y.T, beyond.T, strict=True)
        return np.all([own.meets(near) & own.meets(far) for own, near, far in ends], axis=0)

    @property
    def best(self) -> Mask:
        return self.best_of(np.ones(len(self.y), bool))

    def best_of(self, rows: Mask) -> Mask:
        """The Pareto-optimal `rows` within the limits. A censored result counts as its worst."""
        best = rows & self.within_limits & ~np.isnan(self.merits).any(axis=1)
        signs = np.array([own.sign for own in self.outcomes if own.is_goal])
        sides = self.sides[:, : len(signs)]
        best[best] = unbeaten(np.where((sides != 0) & (sides != signs), -np.inf, self.merits)[best])
        return best


def read_runs(
    given: Any,
    inputs: Sequence[Input],
    outcomes: Sequence[Outcome],
    conventions: Conventions = _TYPED,
) -> Runs:
    table = pd.DataFrame() if given is None else as_frame(given)
    if len(table) > limits.RUNS:
        raise InputError(f"There are {len(table):,} runs; the limit is {limits.RUNS:,}.")
    cells = _cells(table, inputs, outcomes)
    words = cells.map(lambda cell: "" if pd.isna(cell) else label_of(cell)).astype(object)
    used = (words != "").any(axis=1).to_numpy()
    table, cells, words = table[used], cells[used], words[used]

    failed, sides = np.zeros(len(table), bool), np.zeros((len(table), len(outcomes)), int)
    classes: dict[str, pd.Series] = {}
    for at, own in enumerate(outcomes):
        folded = words[own.name].map(str.casefold)
        if own.word or (folded == PASS).any():
            classes[own.name] = words[own.name]
            continue
        check_results(own, words[own.name])
        failed |= (lost := folded.isin(_FAILED).to_numpy())
        cells[own.name], sides[:, at] = split_limits(cells[own.name].mask(lost))
    for varied in (varied for varied in inputs if not varied.levels):
        check_percentages(words[varied.name], [varied.high])
    plain = [own.name for own in inputs if not own.levels]
    plain += [own.name for own in outcomes if own.name not in classes]
    numbers = numbers_of(cells[plain], conventions)
    for own in (own for own in outcomes if own.name in classes):
        # A run that could not be done has not failed a test.
        tested = classes[own.name].mask(
            failed & classes[own.name].map(str.casefold).isin(_FAILED), ""
        )
        numbers[own.name] = passes(replace(own, word=own.word or PASS), tested)
    coded = [level_codes(i, words[i.name]) if i.levels else (i, numbers[i.name]) for i in inputs]
    x = np.array([codes for _, codes in coded], float).T
    y, sides = censored_at(numbers[[own.name for own in outcomes]].to_numpy(float), sides)
    known = [own for own, _ in coded]
    runs = Runs(table, known, outcomes, x, y, sides, failed, _rounds(table), conventions)
    _check(runs, words)
    return runs


def _check(runs: Runs, words: pd.DataFrame) -> None:
    cells = words.mask(words == "")
    unset, first = np.isnan(runs.x).all(axis=1), cells[runs.inputs[0].name]
    refuse(unset, first, "A row with a result needs the settings of its run")
    for own, values in zip(runs.inputs, runs.x.T, strict=True):
        unset = np.isnan(values) & ~runs.measured
        refuse(unset, cells[own.name], "A run without results needs all its settings")
        refuse(own.log & (values < 0), cells[own.name], "A log scale has no negative values")
    for outcome, y, sides in zip(runs.outcomes, runs.y.T, runs.sides.T, strict=True):
        (lower, upper), column = outcome.range, cells[outcome.name]
        outside = ((y < lower) & (sides <= 0)) | ((y > upper) & (sides >= 0))
        rule = f"Correct the result, or widen its range, which is {lower:g} to {upper:g}"
        refuse(outside, column, rule)
        if outcome.kind == "log":
            refuse(y <= 0, column, "On a log scale a result is above 0, or a limit such as <0.01")
        if outcome.kind == "count":
            refuse((sides == 0) & ((y < 0) | (y % 1 > 0)), column, "A count is 0, 1, 2 and so on")


def _cells(
    table: pd.DataFrame, inputs: Sequence[Input], outcomes: Sequence[Outcome]
) -> pd.DataFrame:
    names = [own.name for own in inputs] + [own.name for own in outcomes]
    present = set(map(loose, table.columns))
    # A table of suggestions has predictions but no result columns, so its runs are pending.
    absent = (own for own in outcomes if loose(own.name) not in present)
    unrun = [own.name for own in absent if loose(own.predicted[0]) in present]
    table = table.assign(**dict.fromkeys(unrun)) if table.shape[1] else pd.DataFrame(columns=names)
    return table[find_columns(names, table.columns)].astype(object).set_axis(names, axis=1)


def _rounds(table: pd.DataFrame) -> Vector:
    """Each run's round, or 0 where none is given."""
    given = next((table[name] for name in table if loose(name) == ROUND), np.zeros(len(table)))
    return np.nan_to_num(np.asarray(pd.to_numeric(given, "coerce"), float), posinf=0, neginf=0)
