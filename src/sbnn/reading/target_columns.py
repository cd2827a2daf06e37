"""What the targets in a file hold: classes, truth values, or numbers with limits among them."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from sbnn.encoding.categories import learn_levels, level_counts
from sbnn.encoding.targets import Label, are_truths, check_classes, split_limits, words_for_numbers
from sbnn.errors import InputError
from sbnn.parsing.spelling import Spelling, is_text, uncategorised
from sbnn.reading.formats import Chunks
from sbnn.reading.table import Table

# A file may spell each class in so many ways before its target is refused unread.
_SPELLINGS = 10


def classes_in(
    tables: list[Table], targets: list[str], task: str | None
) -> tuple[Label, ...] | None:
    """Without a `task`, a lone target of words or truth values has classes."""
    if task != "classify":
        spellings = with_limits(tables[0], targets).spellings(targets, {})
        truths = [name for name in targets if has_truths(tables[0], name)]
        words = [name for name, each in spellings.items() if each.kind in ("text", "label")]
        if task == "regress" or targets[1:] or not words + truths:
            for name in (name for name in words if name not in truths):
                raise words_for_numbers(_head(tables[0], name))
            return None
    if targets[1:]:
        raise InputError("A classifier takes one target.")
    return check_classes(targets[0], _labels(tables, targets[0]))


def has_truths(table: Table, target: str) -> bool:
    return are_truths(_head(table, target))


def with_limits(table: Table, targets: Sequence[str]) -> Table:
    """With each `<` or `>` in a target moved to the column `side_of` it."""
    found = dict(zip(targets, table.find(targets), strict=True))

    def chunks(as_written: bool) -> Chunks:
        for chunk in table.raw.chunks(as_written):
            split = {t: split_limits(uncategorised(chunk[name])) for t, name in found.items()}
            columns = {found[target]: cells for target, (cells, _) in split.items()}
            columns |= {side_of(target): sides for target, (_, sides) in split.items()}
            yield pd.concat(
                [chunk.drop(columns=list(found.values())), pd.DataFrame(columns)], axis=1
            )

    names = [*table.names, *map(side_of, found)]
    return replace(table, raw=table.raw._replace(names=names, chunks=chunks))


def side_of(target: str) -> str:
    """A name that no file has."""
    return f"\0{target}"


def _head(table: Table, target: str) -> pd.Series:
    return next(table.renamed([target], {target: Spelling("text")}))[target]


def _labels(tables: list[Table], target: str) -> Sequence[Label]:
    """From a pass over the files. Of words that differ only in case, the commonest stands for
    all."""
    counts = pd.Series(dtype=float)
    for table in tables:
        for frame in table.renamed([target], {target: Spelling("text")}):
            own = frame[target].astype(object).value_counts()
            counts = pd.concat([counts, own]).groupby(level=0, sort=False).sum()
            check_classes(target, counts.index[: len(counts) // _SPELLINGS])
    labels = pd.Series(counts.sort_values(ascending=False).index.tolist(), name=target)
    if not (is_text(labels) and len(labels)):
        return sorted(labels.convert_dtypes().tolist())
    keeps_case = target in tables[0].find(tables[0].options.text)
    labels = labels.astype("category") if keeps_case else labels
    return learn_levels(target, labels, level_counts(labels), many=False).levels
