"""Whether the target in a file has classes, and which."""

from collections.abc import Sequence

import pandas as pd

from sbnn.encoding.categories import learn_levels, level_counts
from sbnn.encoding.targets import Label, are_truths, check_classes, words_for_numbers
from sbnn.errors import InputError, ReadingError
from sbnn.parsing.inferring import Cells
from sbnn.parsing.spelling import Spelling, is_text
from sbnn.reading.table import Table

# Reading stops early once the target has this many spellings for each class that is allowed.
_SPELLINGS = 10


def classes_in(
    tables: list[Table], targets: list[str], task: str | None
) -> tuple[Label, ...] | None:
    """The target's classes, or None for regression. Without a `task`, a lone target of words or
    truth values has classes."""
    first = tables[0]
    if task != "classify":
        spellings = first.with_targets(targets).spellings(targets, {})
        truths = [name for name in targets if has_truths(first, name)]
        words = [name for name, each in spellings.items() if each.kind in ("text", "label")]
        if task == "regress" or targets[1:] or not words + truths:
            for name in (name for name in words if name not in truths):
                raise words_for_numbers(_head(first, name))
            return None
    if targets[1:]:
        raise InputError("A classifier takes one target.")
    return check_classes(targets[0], _labels(tables, targets[0]))


def has_truths(table: Table, target: str) -> bool:
    return are_truths(_head(table, target))


def _head(table: Table, target: str) -> pd.Series:
    return next(table.frames([target], {target: Spelling("text")}))[target]


def _labels(tables: list[Table], target: str) -> Sequence[Label]:
    """The classes, from a pass over the files. Words that differ only in case are one class, under
    their commonest spelling."""
    first, counts = tables[0], pd.Series(dtype=float)
    as_written = target in first.find(first.options.text)
    head = next(first.frames([target], {target: Spelling("label")}))[target]
    if not as_written and Cells(head.astype(object)).has_na_among_codes():
        cause = f"{first.path}: In the target {target!r}, 'NA' may be a class or a gap."
        raise ReadingError(cause, missing=("NA",), text=(target,))
    for table in tables:
        for frame in table.frames([target], {target: Spelling("label" if as_written else "text")}):
            own = frame[target].astype(object).value_counts()
            counts = pd.concat([counts, own]).groupby(level=0, sort=False).sum()
            check_classes(target, counts.index[: len(counts) // _SPELLINGS])
    labels = pd.Series(counts.sort_values(ascending=False).index.tolist(), name=target)
    if not (is_text(labels) and len(labels)):
        return sorted(labels.convert_dtypes().tolist())
    labels = labels.astype("category") if as_written else labels
    return learn_levels(target, labels, level_counts(labels), many=False).levels
