"""A table whose columns have roles: the target, its known error, groups, and the inputs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sbnn.errors import InputError
from sbnn.rows import Rows
from sbnn.tables.columns import number_cells
from sbnn.tables.formats import Chunks
from sbnn.tables.frames import warn_of_dropped
from sbnn.tables.reading import FileOptions, Table, explained, open_table
from sbnn.tables.source import Source, checked_rows
from sbnn.tables.spelling import Spelling, Spellings


@dataclass(frozen=True)
class Roles:
    target: str
    y_std: str | None = None
    groups: str | None = None
    ignore: tuple[str, ...] = ()


@contextmanager
def file_source(paths: Sequence[Path], roles: Roles, options: FileOptions) -> Iterator[Source]:
    """The rows of files that share their columns. The first file decides each column's kind."""
    with ExitStack() as stack:
        tables = [stack.enter_context(open_table(path, [roles.target], options)) for path in paths]
        named = roles.target, roles.y_std, roles.groups
        target, y_std, groups = (name and tables[0].find([name])[0] for name in named)
        assert target is not None
        special = [name for name in (target, y_std, groups) if name]
        if len(set(special)) < len(special):
            raise InputError("The target, --y-std and --groups must be different columns.")
        left_out = {*special, *tables[0].find(_split_lists(roles.ignore, tables[0].names))}
        inputs = [name for name in tables[0].names if name not in left_out]
        kinds = {name: Spelling("label" if name == groups else "number") for name in special}
        spellings = tables[0].spellings(inputs + special, kinds)

        def chunks() -> Iterator[Rows]:
            for table in tables:
                for frame in with_target(table, inputs + special, kinds | spellings, target):
                    with explained(table.path):
                        y = number_cells(frame[target])
                        errors, labels = frame.get(y_std), frame.get(groups)
                        chunk = checked_rows(frame[inputs], y, errors, labels, y_std or "")
                    yield chunk

        yield Source(chunks, spellings, "pandas", target)


def renamed_frames(table: Table, columns: Sequence[str], known: Spellings) -> Chunks:
    """`columns`, under those very names, however the file spells them."""
    found = table.find(columns)
    expected = {there: known[n] for n, there in zip(columns, found, strict=True) if n in known}
    for frame in table.frames(found, table.spellings(found, expected)):
        yield frame.set_axis(columns, axis=1)


def with_target(table: Table, columns: Sequence[str], known: Spellings, target: str) -> Chunks:
    """The same, without the rows that have no target."""
    dropped = kept = 0
    for frame in renamed_frames(table, columns, known):
        labelled = frame[frame[target].notna()]
        dropped, kept = dropped + len(frame) - len(labelled), kept + len(labelled)
        yield labelled
    if not kept:
        raise InputError(f"{table.path}: there are no rows with a value for {target!r}.")
    warn_of_dropped(dropped, f"{target!r} in {table.path}")


def _split_lists(given: Sequence[str], names: Sequence[str]) -> list[str]:
    """`a,b` means two columns, unless one has that very name."""
    lists = ([text] if text in names else text.split(",") for text in given)
    return [part.strip() for parts in lists for part in parts]
