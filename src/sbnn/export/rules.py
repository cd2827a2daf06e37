"""NumPy's functions, built only from ONNX operators that ONNX Runtime supports for doubles."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from sbnn.export.graph import BOOL, DOUBLE, INT64
from sbnn.export.traced import Traced, rearranged, shape_of
from sbnn.shapes import Array

Axes = int | tuple[int, ...] | None
# Under this size, a series keeps the digits that adding 1 would lose.
_SMALL = 1e-4


def elementwise(operator: str, *arrays: Array) -> Array:
    shape = np.broadcast_shapes(*map(shape_of, arrays))
    if not math.prod(shape):
        return np.zeros(shape)
    graph = next(array.graph for array in arrays if isinstance(array, Traced))
    names = [
        array.shaped((1,) * (len(shape) - array.ndim) + array.shape).name
        if isinstance(array, Traced)
        else graph.constant(array)
        for array in arrays
    ]
    if operator == "Where":
        names[0] = graph("Cast", names[0], to=BOOL)
    return Traced(graph, graph(operator, *names), shape)


def compared(operator: str, *arrays: Array) -> Array:
    found = elementwise(operator, *arrays)
    return found.mapped("Cast", to=DOUBLE) if found.size else found


def reduced(operator: str, x: Traced, axis: Axes = None, keepdims: bool = False) -> Traced:
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    shape = np.zeros(x.shape, bool).any(axis=axes, keepdims=keepdims).shape
    if math.prod(shape) == x.size:
        return x.shaped(shape)
    name = x.graph(operator, x.name, x.graph.whole(np.add(axes, 1)), keepdims=int(keepdims))
    return Traced(x.graph, name, shape)


def matmul(a: Traced, b: np.ndarray) -> Array:
    """`a @ b`. The graph's rows are merged with those of `a`, so that each matrix in a stack `b`
    takes one product."""
    if b.ndim == 1:
        return matmul(a, b[:, None])[..., 0]
    if not b.size:
        return np.zeros(a.shape[:-1] + b.shape[-1:])
    graph, (inner, width) = a.graph, b.shape[-2:]
    if b.ndim == 2:
        return Traced(graph, graph("MatMul", a.name, graph.constant(b)), (*a.shape[:-1], width))
    stack, rows = math.prod(a.shape[:-2]), a.shape[-2]
    first = graph("Transpose", a.shaped((stack, rows, inner)).name, perm=[1, 0, 2, 3])
    first = graph("Reshape", first, graph.whole([stack, -1, inner]))
    product = graph("MatMul", first, graph.constant(b))
    product = graph("Reshape", product, graph.whole([len(b), -1, rows, width]))
    return Traced(graph, graph("Transpose", product, perm=[1, 0, 2, 3]), (len(b), rows, width))


def lookup(table: np.ndarray, places: Traced, axis: int = 0) -> Array:
    graph, table = places.graph, np.moveaxis(table, axis, 0)
    name = graph("Gather", graph.constant(table), graph("Cast", places.name, to=INT64), axis=0)
    found: Array = Traced(graph, name, places.shape + table.shape[1:])
    return np.moveaxis(found, range(places.ndim, places.ndim + axis), range(axis))


def _any(x: Traced, axis: Axes = None, keepdims: bool = False) -> Array:
    """Always true without an `axis`: code asks that to skip work, which a graph must keep."""
    return True if axis is None else reduced("ReduceMax", x != 0, axis, keepdims)


def _mean(x: Traced, axis: int, keepdims: bool = False) -> Array:
    return reduced("ReduceSum", x, axis, keepdims) / x.shape[axis]


def _sum(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return reduced("ReduceSum", x, axis, keepdims)


def _where(condition: Array, a: Array, b: Array) -> Array:
    return elementwise("Where", condition, a, b)


def _clip(x: Array, min: Array = None, max: Array = None) -> Array:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


def _interp(x: Array, knots: np.ndarray, values: np.ndarray) -> Array:
    widths = np.diff(knots)
    return values[0] + np.clip(x[..., None] - knots[:-1], 0, widths) @ (np.diff(values) / widths)


def _searchsorted(ordered: np.ndarray, values: Traced) -> Array:
    """Binary search, in a table that is padded to a power of two."""
    levels = len(ordered).bit_length()
    padded, below = np.r_[ordered, np.full(2**levels - len(ordered), np.inf)], 0 * (values > 0)
    for step in 2 ** np.arange(levels)[::-1]:
        below = below + step * (lookup(padded, below + (step - 1)) < values)
    return below


def _inner(signature: str, a: Array, b: Array) -> Array:
    return {"...i,...i->...": np.sum}[signature](a * b, axis=-1)


def _logaddexp(a: Array, b: Array) -> Array:
    return np.maximum(a, b) + np.log1p(np.exp(-abs(a - b)))


def _joined(function: Callable[..., Any], arrays: Any, *arguments: Any, **keywords: Any) -> Array:
    keywords.pop("dtype", None)
    return rearranged(lambda *own: function(own, *arguments, **keywords), *arrays)


def _moved(function: Callable[..., Any], x: Traced, *arguments: Any, **keywords: Any) -> Any:
    return rearranged(lambda own: function(own, *arguments, **keywords), x)


_OPERATORS: dict[Any, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
}
_OPERATORS |= {np.maximum: "Max", np.minimum: "Min", np.bitwise_and: "Mul", np.bitwise_or: "Max"}
_UNARY = {np.exp: "Exp", np.log: "Log", np.sqrt: "Sqrt", np.tanh: "Tanh", np.sin: "Sin"}
_UNARY |= {np.absolute: "Abs", np.negative: "Neg", np.floor: "Floor", np.ceil: "Ceil"}
_TESTS = {np.less: "Less", np.less_equal: "LessOrEqual", np.equal: "Equal", np.isnan: "IsNaN"}
_TESTS |= {np.greater: "Greater", np.greater_equal: "GreaterOrEqual"}
NUMPY: dict[Any, Callable[..., Array]] = {
    **{f: partial(elementwise, name) for f, name in (_OPERATORS | _UNARY).items()},
    **{f: partial(compared, name) for f, name in _TESTS.items()},
    **{
        f: partial(_joined, f)
        for f in (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack)
    },
    **{f: partial(_moved, f) for f in (np.reshape, np.moveaxis, np.split, np.tile, np.copy)},
    np.broadcast_to: partial(_moved, np.broadcast_to),
    np.broadcast_arrays: partial(rearranged, np.broadcast_arrays),
    np.asarray: lambda x, dtype: x,
    np.matmul: matmul,
    np.einsum: _inner,
    np.sum: _sum,
    np.max: partial(reduced, "ReduceMax"),
    np.min: partial(reduced, "ReduceMin"),
    np.mean: _mean,
    np.var: lambda x, axis: _mean((x - _mean(x, axis, keepdims=True)) ** 2, axis),
    np.any: _any,
    np.all: lambda x, axis=None: axis is not None and ~_any(x == 0, axis),
    np.where: _where,
    np.clip: _clip,
    np.interp: _interp,
    np.searchsorted: _searchsorted,
    np.logaddexp: _logaddexp,
    np.invert: lambda x: 1 - x,
    np.not_equal: lambda a, b: ~(a == b),
    np.square: lambda x: x * x,
    np.power: lambda x, power: (
        x * x if np.isscalar(power) and power == 2 else elementwise("Pow", x, power)
    ),
    np.cos: lambda x: np.sin(x + np.pi / 2),
    np.divmod: lambda a, b: (np.floor(a / b), a - b * np.floor(a / b)),
    np.isin: lambda x, values: reduce(np.maximum, (x == value for value in values)),
    np.nan_to_num: lambda x, nan=0.0: np.where(np.isnan(x), nan, x),
    np.expm1: lambda x: np.where(abs(x) < _SMALL, x * (1 + x * (0.5 + x / 6)), np.exp(x) - 1),
    np.log1p: lambda x: np.where(abs(x) < _SMALL, x * (1 - x * (0.5 - x / 3)), np.log(1 + x)),
}
