"""What a command may replace unasked: only what it wrote itself, and nobody has added to."""

import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from sbnn.errors import InputError, muted
from sbnn.files import check_writable

Ours = Callable[[Path], bool]
# The notes of predictions and forecasts, and the reasons for suggested runs.
_NOTES = re.compile(
    r"|.*(training row|was never seen).*|repeat of a measured row"
    r"|further ahead than any backtest reached|no row falls at .* cycle|an input lies .* history"
    r"|(fills the space:|repeat:|looks for a first run|tests a limit:|explores:|expected to) .*"
)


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


def table_like(header: str, blank: Callable[[str], bool] = lambda name: False) -> Ours:
    """A bare table whose names, joined by line ends, match `header`, whose notes are sbnn's own,
    and which has nothing in the `blank` columns."""

    def is_ours(path: Path) -> bool:
        from sbnn.reading.table import FileOptions, open_table

        try:
            with muted(), open_table(path, (), FileOptions()) as table:
                if table.raw.annotated or not re.fullmatch(header, "\n".join(table.names), re.S):
                    return False
                empty = list(filter(blank, table.names))
                notes = [name for name in table.names if name == "note" and empty][:1]
                notes += [name for name in table.names if name.endswith("_note")][-1:]
                for chunk in table.verbatim():
                    texts = chunk[empty + notes].astype("string").fillna("")
                    typed = texts[notes].stack().unique()
                    if texts[empty].ne("").any(axis=None) or not all(map(_NOTES.fullmatch, typed)):
                        return False
        except InputError:
            return False
        return True

    return is_ours


is_predictions = table_like(r".*_novelty\n[^\n]*_note(\n[^\n]*_in_spec)?")
is_explanation = table_like(r"base\n.*")


def blank_sheet(targets: Collection[str], filled: Collection[str]) -> Ours:
    """A sheet of runs to do, of which only the columns that sbnn has `filled` hold anything."""
    from sbnn.parsing.frames import loose

    ours = set(map(loose, filled)) - set(map(loose, targets))
    predicted = "".join(f"(?=.*{re.escape(name)}_mean)" for name in targets)
    return table_like(f"(?i){predicted}.*", lambda name: loose(name) not in ours)
