"""The runs so far: measured, pending or failed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from sbnn import limits
from sbnn.encoding.targets import censored_at, split_limits
from sbnn.errors import InputError, ReadingError, listed
from sbnn.experiments.fronts import unbeaten
from sbnn.experiments.inputs import Input
from sbnn.experiments.outcomes import Outcome
from sbnn.experiments.space import Settings
from sbnn.parsing.frames import as_frame, find_columns, label_of, loose, read_texts, refuse
from sbnn.parsing.inferring import Conventions, infer_spellings
from sbnn.parsing.spelling import Spelling, fold
from sbnn.shapes import Mask, Vector

ROUND, NOTE, CHANCE = "round", "note", "chance_of_limits"
_TYPED = Conventions()
_FAILED = ("failed", "fail")
Results = Float[np.ndarray, "runs outcomes"]


@dataclass(frozen=True, eq=False)
class Runs:
    """`sides` is -1 or 1 where a result is only known to lie below or above its value."""

    table: pd.DataFrame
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
        """Of a result such as `<0.3`, every value that it allows must be."""
        beyond = np.where(self.sides, np.copysign(np.inf, self.sides), self.y)
        ends = zip(self.outcomes, self.y.T, beyond.T, strict=True)
        return np.all([own.meets(near) & own.meets(far) for own, near, far in ends], axis=0)

    @property
    def best(self) -> Mask:
        best = self.within_limits & ~np.isnan(self.merits).any(axis=1)
        best[best] = unbeaten(self.merits[best])
        return best


def read_runs(
    given: Any,
    inputs: Sequence[Input],
    outcomes: Sequence[Outcome],
    conventions: Conventions = _TYPED,
) -> Runs:
    table, targets = (
        pd.DataFrame() if given is None else as_frame(given),
        [o.name for o in outcomes],
    )
    if len(table) > limits.RUNS:
        raise InputError(f"There are {len(table):,} runs; the limit is {limits.RUNS:,}.")
    cells = _cells(table, [own.name for own in inputs], targets)
    words = cells.map(lambda cell: "" if pd.isna(cell) else label_of(cell))
    used = (words != "").any(axis=1).to_numpy()
    table, cells, words = table[used], cells[used], words[used]
    failed = words[targets].map(str.casefold).isin(_FAILED).any(axis=1).to_numpy()

    sides = np.zeros((len(table), len(targets)), int)
    for at, name in enumerate(targets):
        cells[name], sides[:, at] = split_limits(cells[name].mask(failed))
    amounts = [own.name for own in inputs if not own.levels]
    numbers = _numbers(cells[[*amounts, *targets]], conventions)
    x = [_codes(own, words[own.name]) if own.levels else numbers[own.name] for own in inputs]
    y, sides = censored_at(numbers[targets].to_numpy(float), sides)
    runs = Runs(
        table, outcomes, np.array(x, float).T, y, sides, failed, _rounds(table), conventions
    )
    for own, values in zip(inputs, runs.x.T, strict=True):
        unset = np.isnan(values) & ~runs.measured
        refuse(unset, cells[own.name], "A run without results needs all its settings")
        refuse(own.log & (values < 0), cells[own.name], "A log scale has no negative values")
    return runs


def _cells(table: pd.DataFrame, inputs: list[str], targets: list[str]) -> pd.DataFrame:
    names, present = [*inputs, *targets], set(map(loose, table.columns))
    # Suggestions that come back as they were given are pending.
    unrun = [n for n in targets if loose(n) not in present and loose(f"{n}_mean") in present]
    table = table.assign(**dict.fromkeys(unrun)) if len(table) else pd.DataFrame(columns=names)
    return table[find_columns(names, table.columns)].astype(object).set_axis(names, axis=1)


def _numbers(cells: pd.DataFrame, conventions: Conventions) -> pd.DataFrame:
    typed = cells.infer_objects()
    spellings = infer_spellings(typed, conventions, dict.fromkeys(typed, Spelling("number")))
    try:
        numbers = read_texts(typed, spellings)
    except ReadingError as error:
        if "missing" not in error.choices:
            raise
        advice = "For a run that could not be done, write failed as its result."
        raise InputError(f"{error.cause} {advice}") from error
    for name, column in numbers.items():
        faulty = np.isinf(column) if column.dtype.kind in "biuf" else column.notna()
        refuse(faulty.to_numpy(), cells[name], "Settings and results are finite numbers")
    return numbers


def _rounds(table: pd.DataFrame) -> Vector:
    """A run without one is of round 0."""
    given = next((table[name] for name in table if loose(name) == ROUND), np.zeros(len(table)))
    return np.nan_to_num(np.asarray(pd.to_numeric(given, "coerce"), float), posinf=0, neginf=0)


def _codes(own: Input, words: pd.Series) -> pd.Series:
    """A sheet may have changed a level's case or punctuation."""
    exact = {label_of(level): at for at, level in enumerate(own.levels)}
    folded = pd.Series(exact).rename(fold)
    known = folded[~folded.index.duplicated(keep=False)].to_dict()
    loosely = words.map(lambda word: known.get(fold(word), np.nan))
    codes = words.map(exact).astype(float).fillna(loosely.astype(float))
    refuse((codes.isna() & (words != "")).to_numpy(), words, f"The levels are {listed(own.levels)}")
    return codes
