"""A user's file as typed columns, with whatever goes wrong said in the user's terms."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pandas as pd

from sbnn.errors import InputError, warn
from sbnn.tables import formats, spelling
from sbnn.tables.formats import Chunks
from sbnn.tables.frames import find_columns, read_texts
from sbnn.tables.spelling import Conventions, Spelling, Spellings, infer_spellings, is_text

_INSPECTED_CELLS = 200_000
_SUMMARIES = r"(?i)\s*(?:grand |sub-?)?(?:totals?|sum|average|mean):?\s*"


@dataclass(frozen=True)
class FileOptions:
    """What a file cannot say of itself. `text` names columns to read as categories."""

    sheet: str | None = None
    encoding: str = "utf-8-sig"
    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()

    @property
    def conventions(self) -> Conventions:
        return Conventions(self.decimal, self.dates, self.missing, strict=True)


@dataclass(frozen=True)
class Table:
    path: Path
    raw: formats.RawTable
    options: FileOptions

    @property
    def names(self) -> list[str]:
        return self.raw.names

    def find(self, wanted: Sequence[str]) -> list[str]:
        with explained(self.path):
            return find_columns(wanted, self.names)

    def split(self, given: Sequence[str]) -> list[str]:
        """`a,b` means two columns, unless one has that very name."""
        lists = ([text] if text in self.names else text.split(",") for text in given)
        return [part.strip() for parts in lists for part in parts]

    def spellings(self, columns: Sequence[str], known: Spellings) -> dict[str, Spelling]:
        """From the first rows; a column that those leave open is looked at in full."""
        options, conventions = self.options, self.options.conventions
        labels = dict.fromkeys(self.find(options.text), Spelling("label"))
        known = {**known, **labels}
        with explained(self.path):
            head = next(self._chunks(columns), None)
            if head is None:
                raise InputError("It has a header, but no rows.")
            head = head.iloc[: 100 + _INSPECTED_CELLS // len(columns)]
            texts = {name: column.dropna() for name, column in head.items() if is_text(column)}
            open_columns = [n for n, c in texts.items() if not c.astype(str).str.strip().any()]
            try:
                found = infer_spellings(head, conventions, known)
            except spelling.AmbiguousDatesError:
                found, open_columns = {}, list(columns)
            if open_columns:
                found |= infer_spellings(self._distinct(open_columns), conventions, known)
        return found | {name: labels[name] for name in labels if name in columns}

    def frames(self, columns: Sequence[str], spellings: Spellings) -> Chunks:
        with explained(self.path):
            for chunk in self._chunks(columns):
                yield read_texts(chunk, spellings)

    def renamed(self, columns: Sequence[str], known: Spellings) -> Chunks:
        """`columns`, under those very names, however the file spells them."""
        found = self.find(columns)
        expected = {there: known[n] for n, there in zip(columns, found, strict=True) if n in known}
        for frame in self.frames(found, self.spellings(found, expected)):
            yield frame.set_axis(columns, axis=1)

    def whole(self, columns: Sequence[str], known: Spellings) -> pd.DataFrame:
        return pd.concat(self.frames(columns, self.spellings(columns, known)))

    def verbatim(self) -> Chunks:
        """Every column as the text that it is, in the same chunks as `frames`."""
        with explained(self.path):
            yield from self.raw.chunks(True)

    def _chunks(self, columns: Sequence[str]) -> Chunks:
        return (chunk[list(columns)] for chunk in self.raw.chunks(False))

    def _distinct(self, columns: Sequence[str]) -> pd.DataFrame:
        """A spread of each column's cells from the whole file, of bounded size."""
        kept = pd.DataFrame()
        for chunk in self._chunks(columns):
            kept = pd.concat([kept, chunk]).drop_duplicates()
            kept = kept.iloc[:: 1 + kept.size // _INSPECTED_CELLS]
        return kept


@contextmanager
def open_table(path: Path, expected: Collection[str], options: FileOptions) -> Iterator[Table]:
    """`expected` are names that the header should hold. `path` is one local file."""
    if not path.is_file():
        fault = "is a folder, not a file" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {fault}.")
    with tempfile.TemporaryDirectory(prefix="sbnn-") as folder:
        with explained(path):
            if path.suffix.lower() in formats.PARQUET:
                raw = formats.open_parquet(path, Path(folder))
            elif path.suffix.lower() in formats.SPREADSHEETS:
                raw = _without_trimmings(formats.open_spreadsheet(path, expected, options.sheet))
            else:
                text = formats.open_text(path, Path(folder), expected, options.encoding)
                raw = _without_trimmings(text)
        yield Table(path, raw, options)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is not text in the expected encoding ({error}). Name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16."
        ) from error
    except duckdb.Error as error:
        cause = " ".join(str(error).split("Possible")[0].split())[:400]
        raise InputError(f"{path} cannot be read as a table. {cause}") from error


def _without_trimmings(raw: formats.RawTable) -> formats.RawTable:
    """Without a row of units under the header, or a row of totals at the end."""

    def chunks(as_text: bool) -> Chunks:
        source = raw.chunks(as_text)
        if (held := next(source, None)) is None:
            return
        if _is_units_row(held):
            warn(f"Row {held.index[0]} looks like a row of units, and is left out.")
            held = held.iloc[1:]
        for chunk in source:
            yield held
            held = chunk
        summaries = held.iloc[-20:, 0].str.fullmatch(_SUMMARIES)
        if len(held) > 2 and summaries.iloc[-1] and summaries.sum() == 1:
            row = f"Row {held.index[-1]} ({held.iat[-1, 0]!r})"
            warn(f"{row} looks like a summary, and is left out.")
            held = held.iloc[:-1]
        yield held

    return raw._replace(chunks=chunks)


def _is_units_row(chunk: pd.DataFrame) -> bool:
    """Judged by two or more columns of numbers, none of which starts with a number or a gap."""
    top = chunk.iloc[:20].astype(object)
    digits = top.map(lambda cell: cell.strip().lstrip("+-.,$€£(")[:1].isdigit())
    numeric = digits.iloc[1:].mean() > 0.5
    words = Spelling("text").read(top.iloc[0][numeric].rename("")).dropna()
    return bool(words.nunique() > 1 or words.str.match(r"[\[(]").any()) and not digits.iloc[0].any()
