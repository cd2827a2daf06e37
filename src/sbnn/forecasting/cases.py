"""A case is one forecast to make. A batch holds cases whose pasts share one covariance matrix."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Bool, Float

from sbnn.forecasting.history import Series
from sbnn.forecasting.structure import Lags, Member, Places, Structure
from sbnn.numerics.linalg import cholesky
from sbnn.shapes import Gram, Positions, Vector

# A batch's arrays of cases by rows have at most this many cells.
_BATCH_CELLS = 500_000
# Each case's later values minus its first value, padded with 0 from its cut on.
Changes = Float[np.ndarray, "*scales cases rows"]
T = TypeVar("T")


class Case(NamedTuple):
    """A forecast of the rows `ahead` of a series, given its first `cut` rows."""

    series: Series
    cut: int
    ahead: Positions

    @classmethod
    def last(cls, series: Series) -> "Case":
        return cls(series, series.seen, np.arange(series.seen, len(series.places)))

    @property
    def leads(self) -> Vector:
        return self.series.places[self.ahead].real - self.series.places[self.cut - 1].real


@dataclass(frozen=True, eq=False)
class Batch:
    """Cases whose past times are each a prefix of `places`, which count from the first row and omit
    it. A shorter past's Cholesky factor is then a leading block of the longest one's."""

    cases: list[Case]
    positions: Positions
    places: Places

    @cached_property
    def cuts(self) -> Positions:
        return np.array([case.cut - 1 for case in self.cases])

    @cached_property
    def seen(self) -> Bool[np.ndarray, "cases rows"]:
        return np.arange(len(self.places)) < self.cuts[:, None]

    @cached_property
    def _lags(self) -> Lags:
        return Lags.between(self.places, self.places)

    def factor(self, structure: Structure, member: Member) -> Gram:
        covariance, _ = structure.covariance(member, self._lags)
        covariance.flat[:: len(covariance) + 1] += structure.noise(member)
        return cholesky(covariance)

    def changes(self, values: Sequence[Vector]) -> Changes:
        changes = np.zeros(self.seen.shape)
        for row, own, cut in zip(changes, values, self.cuts, strict=True):
            row[:cut] = own[1 : cut + 1] - own[0]
        return changes


def batches(cases: Sequence[Case]) -> Iterator[Batch]:
    patterns, keys = defaultdict(list), {}
    for at, case in sorted(enumerate(cases), key=lambda each: -each[1].series.seen):
        if id(case.series) not in keys:
            places = case.series.places[: case.series.seen] - case.series.places[0]
            regular = np.array_equal(places, np.arange(len(places)) * (1 + 1j))
            keys[id(case.series)] = b"" if regular else places.tobytes()
        patterns[keys[id(case.series)]].append(at)
    for waiting in patterns.values():
        while waiting:
            longest = cases[waiting[0]]
            count = max(_BATCH_CELLS // (longest.series.seen + len(longest.ahead)), 1)
            taken, waiting = waiting[:count], waiting[count:]
            own = [cases[at] for at in taken]
            places = longest.series.places[: max(case.cut for case in own)]
            places = places[1:] - places[0] if len(places) > 1 else np.ones(1, complex)
            yield Batch(own, np.array(taken), places)


def spread(items: Sequence[T], count: int) -> list[T]:
    """A random sample of up to `count` items, in order, which is the same at every call."""
    chosen = np.random.default_rng(0).permutation(len(items))[:count]
    return [items[at] for at in np.sort(chosen)]
