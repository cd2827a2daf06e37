"""An array that records what NumPy is asked to do with it.

Code is traced on one row, so every shape is known. In the graph each value has one more axis
before those, for the rows. All are doubles, and a truth value is 0 or 1.
"""

import math
from collections.abc import Callable
from functools import partialmethod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from sbnn.export.graph import BOOL, DOUBLE, INT64, Graph
from sbnn.shapes import Array

# For each of NumPy's or SciPy's functions, what it does to traced arrays.
RULES: dict[Any, Callable[..., Array]] = {}


class Traced(NDArrayOperatorsMixin):
    dtype = np.dtype(float)

    def __init__(self, graph: Graph, name: str, shape: tuple[int, ...]) -> None:
        self.graph, self.name, self.shape = graph, name, tuple(shape)

    def __array_ufunc__(self, ufunc: Any, _: str, *inputs: Array, out: Any = None) -> Array:
        result = RULES[ufunc](*inputs)
        if out and isinstance(out[0], Traced):
            out[0].name = result.name
        return result

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Array:
        if function is np.zeros:
            return self.spread(np.zeros(*arguments))
        return RULES[function](*arguments, **keywords)

    def __bool__(self) -> bool:
        raise TypeError("A graph cannot branch on a row's values.")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, at: Any) -> Array:
        """A traced mask selects among the graph's rows, and the result is traced as one row."""
        if not isinstance(at, Traced):
            return rearranged(lambda own: own[at], self)
        rest = self.shape[at.ndim :]
        picked = self.graph("Gather", self._stacked(rest), at._true_rows(), axis=0)
        return Traced(self.graph, picked, (1, *rest))

    def __setitem__(self, at: Any, values: Array) -> None:
        def assigned(own: np.ndarray, given: np.ndarray) -> np.ndarray:
            own[at] = given
            return own

        if not isinstance(at, Traced):
            self.name = rearranged(assigned, self, values).name
            return
        graph, rows = self.graph, self.graph("Unsqueeze", at._true_rows(), self.graph.whole([1]))
        changed = graph("ScatterND", self._stacked(self.shape[at.ndim :]), rows, values.name)
        self.name = graph("Reshape", changed, graph.whole([-1, *self.shape]))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Array:
        return self.transpose()

    @property
    def mT(self) -> Array:
        return self.swapaxes(-1, -2)

    def _moved(self, method: str, *arguments: Any) -> Array:
        return rearranged(lambda own: getattr(own, method)(*arguments), self)

    def _by(self, function: Callable[..., Array], *arguments: Any, **keywords: Any) -> Array:
        return function(self, *arguments, **keywords)

    reshape, ravel = partialmethod(_moved, "reshape"), partialmethod(_moved, "ravel")
    transpose, swapaxes = partialmethod(_moved, "transpose"), partialmethod(_moved, "swapaxes")
    sum, mean, var = (
        partialmethod(_by, np.sum),
        partialmethod(_by, np.mean),
        partialmethod(_by, np.var),
    )
    max, any, clip = (
        partialmethod(_by, np.max),
        partialmethod(_by, np.any),
        partialmethod(_by, np.clip),
    )

    def astype(self, dtype: Any, order: str = "K") -> "Traced":
        return self if dtype is float else self.mapped("Cast", to=INT64).mapped("Cast", to=DOUBLE)

    def mapped(self, operator: str, **attributes: Any) -> "Traced":
        return Traced(self.graph, self.graph(operator, self.name, **attributes), self.shape)

    def shaped(self, shape: tuple[int, ...]) -> "Traced":
        if shape == self.shape:
            return Traced(self.graph, self.name, shape)
        reshaped = self.graph("Reshape", self.name, self.graph.whole([0, *shape]))
        return Traced(self.graph, reshaped, shape)

    def spread(self, values: Array, dtype: type = float) -> "Traced":
        """The constant `values`, repeated for each of the graph's rows."""
        graph, ones = self.graph, self.graph.whole([1] * np.ndim(values))
        shape = graph("Concat", graph("Shape", self.name, end=1), ones, axis=0)
        name = graph("Expand", graph.constant([values], dtype), shape)
        return Traced(graph, name, np.shape(values))

    def _stacked(self, rest: tuple[int, ...]) -> str:
        return self.graph("Reshape", self.name, self.graph.whole([-1, 1, *rest]))

    def _true_rows(self) -> str:
        graph, flat = self.graph, self.graph.whole([-1])
        mask = graph("Cast", graph("Reshape", self.name, flat), to=BOOL)
        return graph("Squeeze", graph("NonZero", mask), graph.whole([0]))


def rearranged(move: Callable[..., Any], *arrays: Array) -> Any:
    """Trace a `move` that only copies elements: NumPy applies it to their positions, which the
    graph then gathers. That is slow, so a copy of a copy is gathered from the first source."""
    first = next(array for array in arrays if isinstance(array, Traced))
    graph, sources, positions = first.graph, list[Array](), []
    for array in arrays:
        parts, places = _origin(array)
        positions.append(np.asarray(places + sum(part.size for part in sources)))
        sources += parts
    starts = np.cumsum([0, *(source.size for source in sources)])

    def gathered(places: np.ndarray) -> Array:
        if not places.size:
            return np.zeros(places.shape)
        used = np.unique(np.searchsorted(starts, places, "right") - 1)
        parts = [sources[at] for at in used]
        names = [(part if isinstance(part, Traced) else first.spread(part)).name for part in parts]
        name = graph("Concat", *names, axis=1) if names[1:] else names[0]
        pool = np.concatenate([np.arange(starts[at], starts[at + 1]) for at in used])
        if np.array_equal(places.ravel(), pool):
            return Traced(graph, name, pool.shape).shaped(places.shape)
        among = np.searchsorted(pool, places)
        # Gather copies each element by a call of its own, and takes several times as long.
        each_row = Traced(graph, name, pool.shape).spread(among.ravel(), np.int32)
        name = graph("GatherElements", name, each_row.name, axis=1)
        found = Traced(graph, name, each_row.shape).shaped(places.shape)
        graph.origins[found.name] = parts, among
        return found

    moved = move(*positions)
    return list(map(gathered, moved)) if isinstance(moved, list | tuple) else gathered(moved)


def _origin(array: Array) -> tuple[list[Array], np.ndarray]:
    """Flat arrays, and the positions of this one's elements when those are joined."""
    if isinstance(array, Traced) and array.name in array.graph.origins:
        return array.graph.origins[array.name]
    flat = array.shaped((array.size,)) if isinstance(array, Traced) else np.ravel(array)
    return [flat], np.arange(flat.size).reshape(shape_of(array))


def shape_of(array: Array) -> tuple[int, ...]:
    return array.shape if isinstance(array, Traced) else np.shape(array)
