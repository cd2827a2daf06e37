"""A table whose columns have roles: the targets, what is known of them, and the inputs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from sbnn.encoding.columns import number_cells
from sbnn.encoding.source import NO_FACTS, Facts, Source, check_some_count, checked_rows
from sbnn.encoding.targets import Label, check_targets
from sbnn.errors import InputError, listed
from sbnn.parsing.frames import warn_of_dropped
from sbnn.parsing.spelling import GAPS, Spelling, Spellings
from sbnn.reading.classes import classes_in, has_truths
from sbnn.reading.table import FileOptions, Table, explained, open_table, side_of
from sbnn.rows import Rows


@dataclass(frozen=True)
class Roles:
    """The role of each column, by name. Without a `task`, words or truth values are classes."""

    targets: tuple[str, ...]
    facts: Facts = NO_FACTS
    ignore: tuple[str, ...] = ()
    task: str | None = None


@contextmanager
def file_source(paths: Sequence[Path], roles: Roles, options: FileOptions) -> Iterator[Source]:
    """The rows of files that share their columns. The first file decides each column's kind."""
    check_targets(roles.targets)
    with ExitStack() as stack:
        tables = [stack.enter_context(open_table(path, roles.targets, options)) for path in paths]
        first, targets = tables[0], tables[0].find(roles.targets)
        facts = Facts(*(name and first.find([name])[0] for name in roles.facts))
        special = [*targets, *filter(None, facts)]
        if len(set(special)) < len(special):
            raise InputError(f"Each role needs different columns, and got {listed(special)}.")
        left_out = {*special, *first.find(first.split(roles.ignore))}
        inputs = [name for name in first.names if name not in left_out]
        classes = classes_in(tables, targets, roles.task)
        kinds = _kinds(first, targets, facts, classes)
        spellings = first.with_targets([] if classes else targets).spellings(
            inputs + special, kinds
        )

        def chunks() -> Iterator[Rows]:
            for table in tables:
                yield from labelled_rows(table, inputs, targets, facts, classes, spellings)

        yield Source(chunks, spellings, "pandas", tuple(targets), classes)


def labelled_rows(
    table: Table,
    inputs: list[str],
    targets: list[str],
    facts: Facts,
    classes: tuple[Label, ...] | None,
    known: Spellings,
) -> Iterator[Rows]:
    """The table's rows in chunks, less those that have no target. `facts` name columns."""
    kinds, numbers = _kinds(table, targets, facts, classes), [] if classes else targets
    sides, dropped, first, counted = list(map(side_of, numbers)), 0, pd.Index([]), 0
    names = list(dict.fromkeys([*inputs, *kinds]))
    for whole in table.with_targets(numbers).frames(names, {**kinds, **known}):
        frame = whole[whole[targets].notna().any(axis=1)]
        dropped, first = dropped + len(whole) - len(frame), first if len(first) else frame.index
        with explained(table.path):
            values = {n: number_cells(frame[n]) for n in numbers if frame[n].dtype.kind in "fm"}
            y, given = frame[targets].assign(**values), Facts(*map(frame.get, facts))
            rows = checked_rows(
                frame[inputs], y, given, classes, frame[sides].to_numpy() if sides else 0
            )
        counted += rows.size
        yield rows
    named = " or ".join(map(repr, targets))
    if not len(first):
        raise InputError(f"{table.path}: there are no rows with a value for {named}.")
    with explained(table.path):
        check_some_count(counted, given, first)
    warn_of_dropped(dropped, f"{named} in {table.path}")


def _kinds(
    table: Table, targets: list[str], facts: Facts, classes: tuple[Label, ...] | None
) -> dict[str, Spelling]:
    words = "text" if GAPS.isdisjoint(classes or ()) else "label"
    kinds = {name: words if classes or has_truths(table, name) else "number" for name in targets}
    kinds |= {name: "label" if name == facts.groups else "number" for name in facts if name}
    return {name: Spelling(kind) for name, kind in kinds.items()}
