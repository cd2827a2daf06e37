"""What every kernel shares: its settings, and sums and products."""

import inspect
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import reduce
from operator import add, mul
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Float

from sbnn.kernels.settable import Settable
from sbnn.numerics.chunks import by_chunks
from sbnn.numerics.linalg import inverse_factor, pivoted_cholesky
from sbnn.shapes import Array, Features, Gram, Vector

Columns = str | int | Sequence[str | int] | None
Length = float | timedelta | np.timedelta64
Lengths = Length | Sequence[Length] | None
PerFeature = Float[np.ndarray, " features"]
FeatureMap = Callable[[Features], Float[np.ndarray, "rows count"]]


class Expression(Settable):
    """A kernel, or a sum or product of kernels."""

    def __add__(self, other: "Expression") -> "Expression":
        return Sum(self, other) if isinstance(other, Expression) else NotImplemented

    def __mul__(self, other: "Expression") -> "Expression":
        return Product(self, other) if isinstance(other, Expression) else NotImplemented

    def _products(self) -> list[list["Kernel"]]:
        """The expression multiplied out: a sum of products of kernels."""
        raise NotImplementedError

    def gram(self, a: Array, b: Array, xp: ModuleType = np) -> Gram:
        """The Gram matrix of raw arrays, with the settings as given and 1 for any left out. `xp` is
        NumPy or JAX's."""

        def factor(kernel: "Kernel") -> Gram:
            columns: Any = slice(None) if kernel.columns is None else np.ravel(kernel.columns)
            size, length = (
                1.0 if s is None else xp.asarray(s) for s in (kernel.amplitude, kernel.lengthscale)
            )
            left, right = (kernel._stretched(x[:, columns], length, xp) for x in (a, b))
            return size**2 * kernel._between(left, right, xp)

        return reduce(add, (reduce(mul, map(factor, term)) for term in self._products()))


class Kernel(Expression):
    """Subclass this and write `evaluate` for a kernel of your own.

    `columns` are names or positions, and default to all. `lengthscale`, in the columns' units,
    and `amplitude`, in the target's, are where the fit starts. To have further positive settings
    fitted, take them in `__init__` and name them in `fitted`.
    """

    fitted: tuple[str, ...] = ()
    _in_column_units: ClassVar[bool] = True
    _fits_lengthscale: ClassVar[bool] = True

    def __init__(
        self,
        lengthscale: Lengths = None,
        *,
        amplitude: float | None = None,
        columns: Columns = None,
    ) -> None:
        self.lengthscale = lengthscale
        self.amplitude = amplitude
        self.columns = columns

    def evaluate(self, a: Features, b: Features) -> Gram:
        """The covariance of each row of `a` with each of `b`, at an amplitude of 1.

        Each column has had its training mean taken off, and been divided by its length scale.
        """
        raise NotImplementedError(f"{type(self).__name__} must define evaluate(a, b).")

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self).__init__).parameters
        shown = {name: _show(getattr(self, name)) for name in defaults if name in vars(self)}
        changed = (f"{n}={text}" for n, text in shown.items() if text != _show(defaults[n].default))
        return f"{type(self).__name__}({', '.join(changed)})"

    def _products(self) -> list[list["Kernel"]]:
        return [[self]]

    def _prepared(self, x: Features, units: PerFeature, y: Vector, in_seconds: bool) -> "Kernel":
        """The kernel with its settings checked, and a start for any that the data must give."""
        return self

    def _embed(self, x: Features, units: PerFeature, lengthscales: PerFeature) -> Features:
        """The inputs of `evaluate`, from features whose unit is `units` in the user's units."""
        return x / lengthscales

    def _stretched(self, x: Features, lengthscales: Any, xp: ModuleType) -> Features:
        return x / lengthscales

    def _between(self, a: Features, b: Features, xp: ModuleType) -> Gram:
        """`evaluate` without in-place operations, so that JAX can trace it."""
        return self.evaluate(a, b)

    def _diagonal(self, a: Features) -> Vector:
        return by_chunks(lambda rows: self.evaluate(a[rows], a[rows]).diagonal(), len(a), 128)

    def _with_pullback(self, a: Features) -> tuple[Gram, Callable[[Gram], PerFeature] | None]:
        """`evaluate(a, a)`, and its vector-Jacobian product for the log length scales.

        Without the map, the fit takes finite differences.
        """
        return self.evaluate(a, a), None

    def _random_features(self, rng: np.random.Generator, count: int, a: Features) -> FeatureMap:
        """`count` random functions whose products average to the kernel, around the rows `a`."""
        reach = np.ptp(a, axis=0) * rng.choice([0.0, 0.3, 1.5], (1500, 1))
        points = a[rng.integers(len(a), size=1500)] + reach * rng.standard_normal(reach.shape)
        gram = self.evaluate(points, points)
        kept, factor = pivoted_cholesky(gram, 1e-10 * gram.diagonal().max(), len(points))
        weights = inverse_factor(factor).T @ rng.standard_normal((len(kept), count))
        return lambda x: self.evaluate(x, points[kept]) @ weights


class Sum(Expression):
    def __init__(self, left: Expression, right: Expression) -> None:
        self.left = left
        self.right = right

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"

    def _products(self) -> list[list[Kernel]]:
        return self.left._products() + self.right._products()


class Product(Expression):
    def __init__(self, left: Expression, right: Expression) -> None:
        self.left = left
        self.right = right

    def __repr__(self) -> str:
        sides = (self.left, self.right)
        return " * ".join(f"({s!r})" if isinstance(s, Sum) else repr(s) for s in sides)

    def _products(self) -> list[list[Kernel]]:
        return [a + b for a in self.left._products() for b in self.right._products()]


def magnitude(length: Any) -> float:
    """A number as it is, and a duration in seconds."""
    if isinstance(length, np.timedelta64):
        return float(length / np.timedelta64(1, "s"))
    return length.total_seconds() if isinstance(length, timedelta) else float(length)


def _show(value: Any) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return f"[{', '.join(map(_show, value))}]"
    if isinstance(value, timedelta | np.timedelta64):
        seconds = magnitude(value)
        unit, size = next((u, s) for u, s in _DURATIONS if seconds >= s or s == 1)
        return f"timedelta({unit}={seconds / size:.6g})"
    return f"{value:.6g}" if isinstance(value, float) else repr(value)


_DURATIONS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
