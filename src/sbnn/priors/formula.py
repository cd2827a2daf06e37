"""A formula with unknown parameters, as a prior. Its text is parsed, and never run."""

import ast
import copy
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import ndtri, stdtrit

from sbnn.errors import InputError, listed
from sbnn.kernels.base import Expression
from sbnn.shapes import Array, Gram, Parameters, Values

_OPERATORS: dict[type, Callable[..., Array]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: lambda x: x,
}
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tanh", "abs")},
    "log10": lambda x: np.log(x) / np.log(10),
    "log2": lambda x: np.log(x) / np.log(2),
    "min": np.minimum,
    "max": np.maximum,
}
_OF_TWO = ("min", "max")
_TOKEN = re.compile(r"\^|`.*?`|(?<![\w.])[^\W\d][\w.]*(?![\w.]|\s*\()")
_LONGEST = 2000
# The upper quantile of a stated range and of a parameter's interval, which both hold 90%.
_TOP = 0.95
# The nats of evidence that a kernel must add. One that is not needed does so once in about 30 fits.
_ASKED_FOR = 3.0


class Estimate(NamedTuple):
    """The Student-t posterior of the parameters, each as a standard score under its prior.

    `spreads` are the scores' standard deviations between groups, and `gain` is the log evidence
    that an added kernel contributes.
    """

    mean: Parameters
    covariance: Gram
    degrees: float
    spreads: Parameters
    levels: tuple[str, ...]
    group_means: Float[np.ndarray, "levels parameters"]
    group_deviations: Float[np.ndarray, "levels parameters"]
    gain: float = 0.0


class Formula:
    """The expected target is this formula of the columns and of unknown parameters.

    Each keyword gives a parameter its plausible range, on a log scale if that is positive and
    spans a decade. Add a kernel, as in `Formula(...) + Matern()`, to allow a smooth departure.
    """

    departure: Expression | None = None
    estimate: Estimate | None = None

    def __init__(self, text: str, /, **ranges: tuple[float, float]) -> None:
        self.text, self._tree = text, _parsed(text)
        self.ranges = {name: _checked_range(name, pair) for name, pair in ranges.items()}
        names = _names(self._tree)
        if not ranges:
            raise InputError("A formula needs a parameter with its range, such as top=(50, 400).")
        if unused := [name for name in ranges if name not in names]:
            raise InputError(f"The formula {text!r} does not use the parameter {listed(unused)}.")
        self.names, self.columns = names, [name for name in names if name not in (*ranges, "pi")]

    def __add__(self, kernel: Expression) -> Self:
        if not isinstance(kernel, Expression):
            return NotImplemented
        return self.having(self.departure + kernel if self.departure else kernel, None)

    __radd__ = __add__

    def __repr__(self) -> str:
        ranges = (f"{name}=({low:.12g}, {high:.12g})" for name, (low, high) in self.ranges.items())
        departure = f" + {self.departure!r}" if self.departure else ""
        return f"Formula({self.text!r}, {', '.join(ranges)}){departure}"

    def having(self, departure: Expression | None, estimate: Estimate | None) -> Self:
        changed = copy.copy(self)
        changed.departure, changed.estimate = departure, estimate
        return changed

    def __call__(self, columns: list[Array], scores: Array) -> Array:
        """The formula's value, given the parameters' standard scores on the last axis."""
        values = dict(zip(self.ranges, self.parameters_at(scores), strict=True))
        with np.errstate(all="ignore"):
            named = dict(zip(self.columns, columns, strict=True))
            return _value(self._tree, {"pi": np.pi} | named | values)

    def parameters_at(self, scores: Array) -> list[Array]:
        """The parameters at these standard scores of their normal or log-normal priors."""
        found = []
        for at, (logarithmic, centre, deviation) in enumerate(self._normals):
            with np.errstate(over="ignore"):
                value = centre + deviation * scores[..., at]
                found.append(np.exp(value) if logarithmic else value)
        return found

    def scaled(self, scores: Values, factors: Values) -> Values:
        """The scores that the parameters would have if they were multiplied by `factors`."""
        logarithmic, centres, deviations = np.transpose(self._normals)
        zeros = -centres / deviations
        on_log_scale = scores + np.log(factors) / deviations
        return np.where(logarithmic, on_log_scale, zeros + factors * (scores - zeros))

    def sizes(self, scores: Parameters) -> Parameters:
        """Each parameter's distance from 0, in its prior's standard deviations."""
        return abs(self.scaled(scores, np.full(len(scores), 2)) - scores)

    @property
    def _normals(self) -> list[tuple[bool, float, float]]:
        """For each parameter's prior: whether it is log-normal, and its normal mean and spread."""
        found = []
        for low, high in self.ranges.values():
            logarithmic = 0 < 10 * low <= high
            low, high = np.log([low, high]) if logarithmic else (low, high)
            found.append((logarithmic, (low + high) / 2, (high - low) / (2 * ndtri(_TOP))))
        return found

    @property
    def parameters(self) -> pd.DataFrame:
        """Each fitted parameter's best value as `mean`, and the ends of its 90% interval."""
        return self._table(self._fitted.mean, np.sqrt(self._fitted.covariance.diagonal()))

    @property
    def correlation(self) -> pd.DataFrame:
        """The parameters' posterior correlations, with each on its own plain or log scale."""
        covariance, names = self._fitted.covariance, list(self.ranges)
        deviations = np.sqrt(covariance.diagonal())
        return pd.DataFrame(covariance / np.outer(deviations, deviations), names, names)

    @property
    def between_groups(self) -> pd.DataFrame | None:
        """The range in which 90% of groups have each parameter."""
        mean, spreads = self._fitted.mean, self._fitted.spreads
        return self._table(mean, spreads) if spreads.any() else None

    @property
    def by_group(self) -> pd.DataFrame | None:
        """Each group's own parameters, if the groups are a column of X too."""
        own = self._fitted
        tables = map(self._table, own.group_means, own.group_deviations)
        return pd.concat(tables, keys=own.levels, names=["group"]) if own.levels else None

    @property
    def departs(self) -> bool:
        """Whether the added kernel raises the log evidence by more than 3 nats."""
        return self._fitted.gain > _ASKED_FOR

    @property
    def _fitted(self) -> Estimate:
        if self.estimate is None:
            raise AttributeError("Only a fitted formula has this. Read it from model.prior_.")
        return self.estimate

    def _table(self, mean: Parameters, deviations: Parameters) -> pd.DataFrame:
        scores = mean + stdtrit(self._fitted.degrees, _TOP) * np.outer([0, -1, 1], deviations)
        names = pd.Index(self.ranges, name="parameter")
        return pd.DataFrame(self.parameters_at(scores), names, ["mean", "lower", "upper"])


def _parsed(text: str) -> ast.expr:
    """Parse a formula, in which backticks quote any name and `^` is a power."""
    if not isinstance(text, str) or len(text) > _LONGEST:
        raise InputError(f"A formula is a text of at most {_LONGEST:,} characters.")
    # Names become strings, so that `lambda` and `Sepal.Length` are names like any other.
    source = _TOKEN.sub(_quoted, " ".join(text.splitlines()))
    try:
        tree = ast.parse(source.strip(), mode="eval").body
        with np.errstate(all="ignore"):
            _value(tree, dict.fromkeys(_names(tree), np.float64(1)))
    except InputError:
        raise
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError) as error:
        raise InputError(
            f"Cannot read the formula {text[:200]!r}: {error}. Write its right side alone, and put "
            "a name with spaces in backticks."
        ) from error
    return tree


def _quoted(token: re.Match[str]) -> str:
    return "**" if token[0] == "^" else f"({token[0].strip('`')!r})"


def _names(node: ast.AST) -> list[str]:
    match node:
        case ast.Constant(str(name)):
            return [name]
    parts = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return list(dict.fromkeys(name for part in parts for name in _names(part)))


def _value(node: ast.expr, named: Mapping[str, Any]) -> Values:
    match node:
        case ast.Constant(str(name)):
            return named[name]
        case ast.Constant(int(number) | float(number)):
            return np.array(float(number))
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(operand, named))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(left, named), _value(right, named))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            if len(arguments) == 1 + (name in _OF_TWO):
                return _FUNCTIONS[name](*(_value(each, named) for each in arguments))
    raise InputError(
        f"A formula cannot hold {ast.unparse(node)[:80]!r}. It takes numbers, names, + - * / ^, "
        f"and the functions {', '.join(_FUNCTIONS)}."
    )


def _checked_range(name: str, pair: Any) -> tuple[float, float]:
    try:
        low, high = map(float, pair)
    except (TypeError, ValueError, OverflowError):
        low = high = np.nan
    if isinstance(pair, str) or not -np.inf < low < high < np.inf:
        raise InputError(
            f"The parameter {name!r} needs a finite range from low to high, such as (0, 10), not "
            f"{pair!r}."
        )
    return low, high
