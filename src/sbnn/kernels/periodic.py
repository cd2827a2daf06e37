"""Functions that repeat."""

import copy
from collections.abc import Callable
from datetime import timedelta
from types import ModuleType
from typing import Any

import numpy as np

from sbnn.errors import InputError
from sbnn.kernels.base import Columns, Kernel, Length, Lengths, PerFeature, magnitude
from sbnn.kernels.stationary import RBF
from sbnn.numerics.spectrum import strongest_periods
from sbnn.shapes import Features, Gram, Vector


class Periodic(RBF):
    """Smooth functions that repeat exactly: an RBF on a circle.

    `period` is in the column's units, or a duration for dates. Given, it stays fixed; left out,
    it is fitted. `lengthscale` has no unit: near 1 gives a sine, and smaller gives finer detail.
    """

    _in_column_units = False

    def __init__(
        self,
        period: Length | None = None,
        *,
        lengthscale: Lengths = None,
        amplitude: float | None = None,
        columns: Columns = None,
    ) -> None:
        super().__init__(lengthscale, amplitude=amplitude, columns=columns)
        self.period = period

    def _prepared(self, x: Features, units: PerFeature, y: Vector, in_seconds: bool) -> Kernel:
        if self.period is None:
            found = copy.copy(self)
            periods = strongest_periods(x[:, 0] * units[0], y, 1)
            if not periods:
                raise InputError("Too few rows to find a period. Give it: Periodic(period=...).")
            found.period, found.fitted = periods[0], ("period",)
            return found
        if isinstance(self.period, timedelta | np.timedelta64) != in_seconds:
            wanted = "a duration, such as timedelta(days=7)" if in_seconds else "a number"
            columns = "dates" if in_seconds else "columns that are not all dates"
            raise InputError(f"On {columns} the period must be {wanted}, not {self.period!r}.")
        if isinstance(self.period, str) or not 0 < magnitude(self.period) < np.inf:
            raise InputError(f"The period must be above zero, not {self.period!r}.")
        return self

    def _embed(self, x: Features, units: PerFeature, lengthscales: PerFeature) -> Features:
        return _on_circle(x * (units / magnitude(self.period)), lengthscales, np)

    def _stretched(self, x: Features, lengthscales: Any, xp: ModuleType) -> Features:
        if self.period is None:
            raise InputError("The period cannot be fitted here. Give it: Periodic(period=...).")
        return _on_circle(x / self.period, lengthscales, xp)

    def _with_pullback(self, a: Features) -> tuple[Gram, Callable[[Gram], PerFeature]]:
        gram, pullback = super()._with_pullback(a)
        return gram, lambda gradient: pullback(gradient).reshape(2, -1).sum(axis=0)


def _on_circle(turns: Features, lengthscales: PerFeature, xp: ModuleType) -> Features:
    phase = 2 * np.pi * turns
    return xp.hstack([xp.cos(phase) / lengthscales, xp.sin(phase) / lengthscales])
