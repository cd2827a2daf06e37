"""A table whose columns have roles: the targets, what is known of them, and the inputs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from sbnn.errors import InputError
from sbnn.rows import Rows
from sbnn.tables import targets as target_cells
from sbnn.tables.columns import CategoryColumn, number_cells
from sbnn.tables.formats import Chunks
from sbnn.tables.frames import warn_of_dropped
from sbnn.tables.reading import FileOptions, Table, explained, open_table
from sbnn.tables.source import NO_FACTS, Facts, Source, checked_rows
from sbnn.tables.spelling import Spelling, Spellings, is_text
from sbnn.tables.targets import Label

# A file may spell each class in so many ways before its target is refused unread.
_SPELLINGS = 10


@dataclass(frozen=True)
class Roles:
    """`facts` name columns. Without a `task`, a target of text or truth values has classes."""

    targets: tuple[str, ...]
    facts: Facts = NO_FACTS
    ignore: tuple[str, ...] = ()
    task: str | None = None


@contextmanager
def file_source(paths: Sequence[Path], roles: Roles, options: FileOptions) -> Iterator[Source]:
    """The rows of files that share their columns. The first file decides each column's kind."""
    target_cells.check_targets(roles.targets)
    with ExitStack() as stack:
        tables = [stack.enter_context(open_table(path, roles.targets, options)) for path in paths]
        first, facts = (
            tables[0],
            Facts(*(name and tables[0].find([name])[0] for name in roles.facts)),
        )
        targets, special = first.find(roles.targets), [name for name in facts if name]
        if len({*targets, *special}) < len(targets + special):
            raise InputError(
                "The targets, --y-std, --groups and their kin must be different columns."
            )
        left_out = {*targets, *special, *first.find(_split_lists(roles.ignore, first.names))}
        inputs = [name for name in first.names if name not in left_out]
        classes = _classes(tables, targets, roles.task)
        kinds = _kinds(first, targets, facts, classes)
        spellings = _with_limits(first, targets, classes).spellings([*inputs, *kinds], kinds)

        def chunks() -> Iterator[Rows]:
            for table in tables:
                yield from labelled_rows(table, inputs, targets, facts, classes, spellings)

        yield Source(chunks, spellings, "pandas", tuple(targets), classes)


def labelled_rows(
    table: Table,
    inputs: Sequence[str],
    targets: Sequence[str],
    facts: Facts,
    classes: tuple[Label, ...] | None,
    known: Spellings,
) -> Iterator[Rows]:
    """Without the rows that have no target. `facts` name columns."""
    kinds, dropped, kept = _kinds(table, targets, facts, classes), 0, 0
    sides = [_side_of(name) for name in targets if not classes]
    limited, names = (
        _with_limits(table, targets, classes),
        list(dict.fromkeys([*inputs, *kinds, *sides])),
    )
    for whole in renamed_frames(limited, names, {**kinds, **known}):
        frame = whole[whole[list(targets)].notna().any(axis=1)]
        dropped, kept = dropped + len(whole) - len(frame), kept + len(frame)
        with explained(table.path):
            y = frame[list(targets)].apply(
                lambda own: own if classes or own.dtype.kind in "bO" else number_cells(own)
            )
            given = Facts(*map(frame.get, facts))
            rows = checked_rows(
                frame[list(inputs)], y, given, classes, frame[sides].to_numpy() if sides else 0
            )
        yield rows
    named = " or ".join(map(repr, targets))
    if not kept:
        raise InputError(f"{table.path}: there are no rows with a value for {named}.")
    warn_of_dropped(dropped, f"{named} in {table.path}")


def renamed_frames(table: Table, columns: Sequence[str], known: Spellings) -> Chunks:
    """`columns`, under those very names, however the file spells them."""
    found = table.find(columns)
    expected = {there: known[n] for n, there in zip(columns, found, strict=True) if n in known}
    for frame in table.frames(found, table.spellings(found, expected)):
        yield frame.set_axis(columns, axis=1)


def _kinds(
    table: Table, targets: Sequence[str], facts: Facts, classes: object
) -> dict[str, Spelling]:
    kinds = {name: "text" if classes or _are_truths(table, name) else "number" for name in targets}
    kinds |= {name: "label" if name == facts.groups else "number" for name in facts if name}
    return {name: Spelling(kind) for name, kind in kinds.items()}


def _head(table: Table, target: str) -> pd.Series:
    return next(renamed_frames(table, [target], {target: Spelling("text")}))[target]


def _are_truths(table: Table, target: str) -> bool:
    return target_cells.are_truths(_head(table, target))


def _classes(tables: list[Table], targets: list[str], task: str | None) -> tuple[Label, ...] | None:
    """From a pass over the target, if it has any. Labels that differ only in case are one class."""
    first, limited = tables[0], _with_limits(tables[0], targets, None)
    spellings = {} if task == "classify" else limited.spellings(targets, {})
    words = [name for name, each in spellings.items() if each.kind in ("text", "label")]
    words += [name for name in targets if _are_truths(first, name)]
    if task != "classify" and (task == "regress" or targets[1:] or not words):
        for name in (name for name in words if not _are_truths(first, name)):
            raise target_cells.words_for_numbers(_head(first, name))
        return None
    if targets[1:]:
        raise InputError("A classifier takes one target.")
    counts, (target,) = pd.Series(dtype=float), targets
    for table in tables:
        for frame in renamed_frames(table, targets, {target: Spelling("text")}):
            own = frame[target].astype(object).value_counts()
            counts = pd.concat([counts, own]).groupby(level=0, sort=False).sum()
            target_cells.check_classes(target, counts.index[: len(counts) // _SPELLINGS])
    labels = pd.Series(counts.sort_values(ascending=False).index.tolist(), name=target)
    if is_text(labels) and len(labels):
        labels = labels.astype("category") if target in first.find(first.options.text) else labels
        return target_cells.check_classes(target, CategoryColumn.learn(target, labels).levels)
    return target_cells.check_classes(target, sorted(labels.convert_dtypes().tolist()))


def _side_of(target: str) -> str:
    """A name that no file has."""
    return f"\0{target}"


def _with_limits(table: Table, targets: Sequence[str], classes: object) -> Table:
    """With each `<` or `>` in a target moved to a column of its own."""
    found = {} if classes else dict(zip(targets, table.find(targets), strict=True))

    def chunks(as_text: bool) -> Chunks:
        for chunk in table.raw.chunks(as_text):
            chunk = chunk.copy(deep=False)
            for target, name in found.items():
                chunk[name], chunk[_side_of(target)] = target_cells.split_limits(chunk[name])
            yield chunk

    names = [*table.names, *map(_side_of, found)]
    return replace(table, raw=table.raw._replace(names=names, chunks=chunks))


def _split_lists(given: Sequence[str], names: Sequence[str]) -> list[str]:
    """`a,b` means two columns, unless one has that very name."""
    lists = ([text] if text in names else text.split(",") for text in given)
    return [part.strip() for parts in lists for part in parts]
