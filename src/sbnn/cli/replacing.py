"""Without --overwrite, a command replaces only files that sbnn wrote and nobody has edited."""

import hashlib
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import platformdirs

from sbnn.errors import InputError, muted
from sbnn.files import check_writable

Ours = Callable[[Path], bool]
_ANSWERS = re.compile(r"_novelty\n.*_note(\n.*_in_spec)?\Z")


def protect(
    output: Path | None, is_ours: Ours, inputs: Iterable[Path | None], overwrite: bool
) -> None:
    """Refuse an output that cannot be written, or that would replace an input or a user's work."""
    if output is None:
        return
    exists = check_writable(output).exists()
    for path in (path for path in inputs if path and path.exists()):
        if exists and output.samefile(path):
            raise InputError(
                f"The output {output} is also an input, and would be lost. Name another."
            )
        if output.resolve().is_relative_to(path.resolve()) and not overwrite:
            raise InputError(
                f"The output {output} would become a part of the input {path}. Name another."
            )
    if exists and not overwrite and output.stat().st_size and not is_ours(output):
        raise InputError(
            f"{output} exists, and holds results or other work that this command did not write. "
            "Name another file, or give --overwrite."
        )


def _marked(pattern: bytes) -> Ours:
    return lambda path: bool(re.search(pattern, path.read_bytes()))


is_model = _marked(rb'"format": ?"sbnn"')
is_graph = _marked(rb"(?s)\A.{4}sbnn")
is_picture = _marked(rb"Matplotlib")
is_report = _marked(rb"<title>Evaluation of ")


def remember(table: Path | None) -> None:
    """Record the checksum of a table just written, to tell later whether anyone has edited it."""
    with suppress(OSError):
        if table:
            _record(table).parent.mkdir(parents=True, exist_ok=True)
            _record(table).write_text(_checksum(table))


def is_untouched(table: Path) -> bool:
    return _record(table).exists() and _record(table).read_text() == _checksum(table)


def is_predictions(table: Path) -> bool:
    """Whether the table holds only sbnn's predictions. Without a recorded checksum, as when a
    scheduled job starts on a new machine, the header decides."""
    from sbnn.reading.table import FileOptions, open_table

    if _record(table).exists():
        return is_untouched(table)
    with suppress(InputError), muted(), open_table(table, (), FileOptions()) as found:
        return not found.raw.annotated and bool(_ANSWERS.search("\n".join(found.names)))
    return False


def _record(table: Path) -> Path:
    name = hashlib.sha256(bytes(table.resolve())).hexdigest()
    return platformdirs.user_cache_path("sbnn") / "written" / name


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
