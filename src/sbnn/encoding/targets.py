"""A target's cells: numbers, limits such as `<0.3`, truth values, or the labels of classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sbnn import limits
from sbnn.encoding.categories import UNSEEN, CategoryColumn
from sbnn.errors import InputError, SbnnWarning, listed, warn
from sbnn.parsing.frames import as_column, as_frame, form_of, plain, refuse, unmasked
from sbnn.parsing.inferring import Cells
from sbnn.parsing.spelling import Spelling, is_text, uncategorised
from sbnn.shapes import Vector

Label = str | int | float | bool
# For each sign, the side of the limit on which the truth lies: ±1 inclusive, and ±2 strict.
_SIDES = {"<": -2, "<=": -1, "≤": -1, "=<": -1, ">": 2, ">=": 1, "≥": 1, "=>": 1, "＜": -2, "＞": 2}
LIMIT_SIGN = rf"^\s*({'|'.join(sorted(_SIDES, key=len, reverse=True))})"


class ConstantWarning(SbnnWarning):
    """A target has one value in every row."""


def target_frame(y: Any, index: pd.Index) -> pd.DataFrame:
    """A column for each target, under its name or else its position, and with the rows' labels."""
    if y is None:
        raise InputError("This call requires y to be passed, but the target y is None.")
    if form_of(y) != "array":
        frame = y if isinstance(y, pd.DataFrame) else as_frame(y)
    elif isinstance(y, pd.Series):
        frame = y.to_frame("y" if y.name is None else y.name)
    elif (array := np.asarray(unmasked(y))).ndim == 2 and array.shape[1] != 1:
        frame = pd.DataFrame(array)
    elif array.ndim in (1, 2):
        frame = pd.DataFrame({getattr(y, "name", None) or "y": as_column(array)})
    else:
        raise InputError(f"X has {len(index)} rows, but y has shape {array.shape}.")
    if len(frame) != len(index) or not frame.shape[1]:
        raise InputError(f"X has {len(index)} rows, but y has shape {np.shape(y)}.")
    check_targets(list(frame.columns))
    return pd.DataFrame({name: plain(own) for name, own in frame.set_axis(index).items()})


def check_targets(names: Sequence[object]) -> None:
    if len(names) > limits.TARGETS:
        raise InputError(f"There are {len(names):,} targets; the limit is {limits.TARGETS}.")
    if len(set(map(str, names))) < len(names):
        raise InputError(f"Each target needs a name of its own, but they are {listed(names)}.")


def split_limits(column: pd.Series) -> tuple[pd.Series, Vector]:
    """The cells without any `<` or `>` before them, and the side that each such sign stands for."""
    if not is_text(column) or not column.astype("string").str.contains("[<>≤≥＜＞]").any():
        return column, np.zeros(len(column), np.int8)
    texts = column.astype("string")
    signs = texts.str.extract(LIMIT_SIGN + r"\s*[-+−.,$€£\d]")[0]
    rest = column.astype(object).mask(signs.notna(), texts.str.replace(LIMIT_SIGN, "", regex=True))
    return rest, signs.map(_SIDES).fillna(0).to_numpy(np.int8)


def with_limits(numbers: pd.Series, sides: Vector) -> pd.Series:
    """The reverse of `split_limits`. In exponent form, no point can pass for a thousands mark."""
    if not sides.any():
        return numbers
    signs = pd.Series(sides, numbers.index).map({-2: "<", -1: "<=", 1: ">=", 2: ">"})
    return numbers.astype(object).mask(sides != 0, signs + numbers.map("{:.16e}".format))


def censored_at(y: Vector, sides: Vector) -> tuple[Vector, Vector]:
    """Values and their censoring. `<5` becomes "at most the last float under 5", which matters for
    a count."""
    return np.where(abs(sides) == 2, np.nextafter(y, np.copysign(np.inf, sides)), y), np.sign(sides)


def target_numbers(column: pd.Series) -> tuple[Vector, Vector]:
    """Values with NaN in gaps, and their censoring."""
    if column.dtype.kind in "cmM":
        raise InputError(f"The target {column.name!r} must hold real numbers, not {column.dtype}.")
    column = uncategorised(column)
    if are_truths(column):
        warn(
            f"The target {column.name!r} is true or false, so its mean is the chance of true. "
            "SBNNClassifier is made for that."
        )
        return class_codes(column, (False, True)), np.zeros(len(column), np.int8)
    cells, sides = split_limits(column)
    try:
        values = Spelling("number").read(cells).to_numpy(float)
    except InputError:
        if are_words(column):
            raise words_for_numbers(column) from None
        raise
    return censored_at(values, sides)


def words_for_numbers(column: pd.Series) -> InputError:
    return InputError(
        f"The target {column.name!r} holds text, such as {listed(column.dropna().unique(), 2)}, "
        "and not numbers. To predict classes use SBNNClassifier, or on the command line leave out "
        "--task regress and the options that only numbers take."
    )


def are_words(column: pd.Series) -> bool:
    """Whether most cells are text that is no number, limit or truth value."""
    if column.dtype.kind != "O" or are_truths(column):
        return False
    return Cells(split_limits(column.astype(object))[0]).share("number") < 0.5


def are_truths(labels: Any) -> bool:
    labels = pd.Series(labels)
    if labels.dtype.kind != "O":
        return labels.dtype.kind == "b"
    words = {str(label).strip().casefold() for label in labels.dropna().iloc[:1000].tolist()}
    return bool(words) and words <= {"true", "false"}


def classes_of(targets: pd.DataFrame) -> tuple[Label, ...]:
    """The distinct labels as they are, sorted."""
    if targets.shape[1] > 1:
        raise InputError(f"A classifier takes one target, and y has {targets.shape[1]} columns.")
    column = targets.iloc[:, 0]
    refuse(column.isna().to_numpy(), column, "Each row needs a class, and no NaN")
    labels = pd.Series(column.drop_duplicates().tolist())
    if labels.dtype.kind == "f":
        refuse(np.isinf(column.to_numpy(float)), column, "A class cannot be infinity")
        refuse(
            column.to_numpy(float) % 1 != 0,
            column,
            "Unknown label type: classes are not continuous",
        )
    if labels.dtype.kind not in "biuf" and not all(isinstance(label, str) for label in labels):
        raise InputError(
            f"Unknown label type: the classes in {column.name!r} must be all text or all numbers."
        )
    return check_classes(column.name, sorted(labels.tolist()))


def check_classes(name: object, classes: Sequence[Label]) -> tuple[Label, ...]:
    if len(classes) > limits.CLASSES:
        raise InputError(
            f"The target {name!r} has over {limits.CLASSES} classes, the limit. Group the rare "
            "ones or, if it is a quantity, fit it as numbers."
        )
    return tuple(classes)


def class_codes(column: pd.Series, classes: Sequence[Label]) -> Vector:
    """Each label's position, with NaN in gaps. One with no exact match is matched loosely."""
    codes = pd.Index(classes, object).get_indexer(column.astype(object)).astype(float)
    if (unmatched := codes == UNSEEN).any():
        levels = CategoryColumn("", 0, np.zeros(0), tuple(map(str, classes)))
        codes[unmatched] = levels.cells(column[unmatched])
    refuse(
        codes <= UNSEEN,
        column,
        f"The model's classes are {listed(classes)}, and only a new fit can add one",
    )
    return codes
