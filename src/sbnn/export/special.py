"""SciPy's special functions from arithmetic, exponentials and logarithms, to about nine digits."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from onnx import TensorProto
from scipy import special

from sbnn.export.traced import Traced
from sbnn.shapes import Array

_NODES, _WEIGHTS = (np.polynomial.legendre.leggauss(32) + np.c_[[1, 0]]) / 2
# A density is integrated until its logarithm has fallen by this much.
_NATS = 25
# As its second parameter grows this large, a beta distribution becomes a gamma.
_VAST = 1e18
_HALVINGS = 36
# `erfcx(z) / t` is smooth in `t = 3 / (3 + z)`, as a polynomial in `2 t - 1`.
_ERFCX = Chebyshev.interpolate(lambda u: special.erfcx(6 / (1 + u) - 3) * 2 / (1 + u), 20)


def log_ndtr(x: Array) -> Array:
    t = 3 / (3 + abs(x) / np.sqrt(2))
    powers = _ERFCX.convert(kind=Polynomial).coef[::-1]
    series = reduce(lambda total, own: total * (2 * t - 1) + own, powers)
    beyond = np.log(t * series / 2) - x * x / 2
    return np.where(x < 0, beyond, np.log1p(-np.exp(beyond)))


def rough_erf(x: Array) -> Array:
    """The error function in single precision: good to seven decimals, and far quicker."""
    single = x.mapped("Cast", to=TensorProto.FLOAT)
    return single.mapped("Erf").mapped("Cast", to=TensorProto.DOUBLE)


def ndtri(chance: Array) -> Array:
    score = least_reaching(log_ndtr, np.log(np.minimum(chance, 1 - chance)), 0 * chance - 40, 0)
    return np.where(chance < 0.5, score, -score)


def owens_t(h: Array, a: Array) -> Array:
    """Owen's T function by quadrature, for `a` up to 1."""
    squares = 1 + (a[..., None] * _NODES) ** 2
    return a / (2 * np.pi) * ((np.exp(-0.5 * h[..., None] ** 2 * squares) / squares) @ _WEIGHTS)


def betainc(a: Array, b: Array, x: Array) -> Array:
    """The regularised incomplete beta function, by quadrature on the logit scale. A recurrence adds
    1 to each parameter, which makes both tails short."""
    a, b = a + 0 * b, b + 0 * a
    x, total = np.clip(x, 1e-300, 1 - 1e-16), a + b + 2
    # Mirrored so that the mode is under one half, where the log density keeps its digits.
    side, lesser = np.where(a < b, 1, -1), np.minimum(a, b) + 1

    def log_density(logits: Array) -> Array:
        """The log density relative to the mode's, at `logits` measured from the mode."""
        own, share = lesser[..., None], (lesser / total)[..., None]
        return own * logits - total[..., None] * np.log1p(share * np.expm1(logits))

    def area(end: Array) -> Array:
        return end * (np.exp(log_density(end[..., None] * _NODES)) @ _WEIGHTS)

    spread = np.sqrt(2 * _NATS * (1 / (a + 1) + 1 / (b + 1)))
    low, high = -spread - _NATS / lesser, spread + _NATS / (total - lesser)
    logit = side * (np.log(x * (b + 1) / (a + 1)) - np.log1p(-x))
    below, whole = area(np.clip(logit, low, high)) - area(low), area(high) - area(low)
    step = np.exp(log_density(np.minimum(logit, 700)[..., None])[..., 0] - np.log(x * (1 - x)))
    step *= (b / (a + b) - x) / (total - 1)
    return (np.where(a < b, below, whole - below) + step) / whole


def log_softmax(x: Array, axis: int) -> Array:
    shifted = x - x.max(axis=axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))


def least_reaching(
    rising: Callable[[Array], Array],
    level: Array,
    low: Array,
    high: Array,
    halvings: int = _HALVINGS,
) -> Array:
    """The least point at which the function `rising` reaches `level`, by bisection in a loop."""
    graph = low.graph
    half: Array = (high - low) / 2
    # This is `high`, but with a value for each row even where that is a constant.
    start: Array = low + 2 * half

    def halved(turn: str, state: str) -> str:
        upper = Traced(graph, state, start.shape)
        share = graph("Pow", graph.constant(0.5), graph("Cast", turn, to=TensorProto.DOUBLE))
        step = Traced(graph, graph("Mul", half.name, share), start.shape)
        return (upper - step * (rising(upper - step) >= level)).name

    return Traced(graph, graph.loop(graph.whole(halvings), start.name, halved), start.shape)


SCIPY: dict[Any, Callable[..., Array]] = {
    special.log_ndtr: log_ndtr,
    special.ndtr: lambda x: np.exp(log_ndtr(x)),
    special.ndtri: ndtri,
    special.owens_t: owens_t,
    special.betainc: betainc,
    special.gammainc: lambda a, x: betainc(a, _VAST, x / (_VAST + x)),
}
