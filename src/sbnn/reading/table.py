"""A user's file as typed columns, with whatever goes wrong said in the user's terms."""

import csv
import lzma
import tempfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from gzip import BadGzipFile
from pathlib import Path

import pandas as pd
import pyarrow as pa

from sbnn.errors import InputError
from sbnn.parsing.frames import find_columns, read_texts
from sbnn.parsing.inferring import AmbiguousError, Conventions, infer_spellings, proven_by
from sbnn.parsing.spelling import GAPS_AMONG_NUMBERS, Spelling, Spellings, is_text
from sbnn.reading import formats
from sbnn.reading.delimited import STANDARD_INPUT, open_text
from sbnn.reading.formats import Chunks
from sbnn.reading.parquet import open_parquet
from sbnn.reading.spreadsheets import open_spreadsheet

_INSPECTED_CELLS = 200_000
_DAMAGED = pa.ArrowException, csv.Error, BadGzipFile, EOFError, lzma.LZMAError, zlib.error


@dataclass(frozen=True)
class FileOptions:
    """What a file cannot say of itself. `text` names columns to read as categories."""

    sheet: str | None = None
    encoding: str = "utf-8-sig"
    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()


@dataclass(frozen=True)
class Table:
    path: Path
    raw: formats.RawTable
    options: FileOptions

    @property
    def names(self) -> list[str]:
        return self.raw.names

    @property
    def conventions(self) -> Conventions:
        options = self.options
        return Conventions(
            options.decimal, options.dates, options.missing, True, self.raw.separator
        )

    def find(self, wanted: Sequence[str]) -> list[str]:
        with explained(self.path):
            return find_columns(wanted, self.names)

    def split(self, given: Sequence[str]) -> list[str]:
        """`a,b` means two columns, unless one has that very name."""
        lists = ([text] if text in self.names else text.split(",") for text in given)
        return [part.strip() for parts in lists for part in parts]

    def spellings(self, columns: Sequence[str], known: Spellings) -> dict[str, Spelling]:
        """From the first rows; a column that those leave open is looked at in full."""
        labels = dict.fromkeys(self.find(self.options.text), Spelling("label"))
        known, chunks, conventions = {**known, **labels}, self._chunks(columns), self.conventions
        with explained(self.path):
            if (first := next(chunks, None)) is None:
                raise InputError("It has a header, but no rows.")
            head = first.iloc[: 100 + _INSPECTED_CELLS // len(columns)]
            try:
                found = infer_spellings(head, conventions, known)
                unsettled = [name for name, own in found.items() if self._is_open(head[name], own)]
            except AmbiguousError:
                found, unsettled = {}, [name for name in columns if is_text(head[name])]
                others = next(self.raw.chunks(False)).drop(columns=list(columns)).iloc[:1000]
                conventions = replace(conventions, proven=proven_by(others))
            if unsettled and (
                not found or len(first) > len(head) or next(chunks, None) is not None
            ):
                sample = head.reset_index(drop=True).to_dict("series") | self._spread(unsettled)
                found = infer_spellings(pd.DataFrame(sample), conventions, known)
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
        """Every column as the file has it, in the same chunks as `frames`."""
        with explained(self.path):
            yield from self.raw.chunks(True)

    def as_written(self) -> pd.DataFrame:
        """The same in one frame of Python's values, with None in the gaps of a typed file."""
        whole = pd.concat([*self.verbatim()] or [pd.DataFrame(columns=self.names)]).astype(object)
        return whole.where(whole.notna(), None)

    def _chunks(self, columns: Sequence[str]) -> Chunks:
        for name in self.raw.faults.keys() & columns:
            raise InputError(self.raw.faults[name])
        yield from (chunk[list(columns)] for chunk in self.raw.chunks(False))

    def _is_open(self, head: pd.Series, spelling: Spelling) -> bool:
        """Whether later rows may show a form that these do not, and that would be misread."""
        if not is_text(head):
            return False
        if head.dropna().astype(str).str.strip().str.casefold().isin(GAPS_AMONG_NUMBERS).all():
            return True
        if spelling.kind == "date":
            return "/" in spelling.marks and not spelling.order
        unmarked = not set(spelling.marks) & set(".,") and self.raw.separator != ","
        return spelling.kind == "number" and (
            unmarked or (":" in spelling.marks and not spelling.order)
        )

    def _spread(self, columns: Sequence[str]) -> dict[str, pd.Series]:
        """Distinct cells from the whole file, of bounded number."""
        kept = dict.fromkeys(columns, pd.Series(dtype=object))
        most = 1000 + _INSPECTED_CELLS // len(columns)
        for chunk in self._chunks(columns):
            for name, column in chunk.items():
                own = pd.Series(column.unique(), dtype=object)
                # Each chunk keeps a share, so that a sorted file shows its whole range.
                own = pd.concat([kept[name], own.iloc[:: 1 + len(own) // most]]).drop_duplicates()
                kept[name] = own.iloc[:: 1 + len(own) // (2 * most)].reset_index(drop=True)
        return kept


@contextmanager
def open_table(path: Path, expected: Collection[str], options: FileOptions) -> Iterator[Table]:
    """`expected` are names that the header should hold. `path` is local, and never a pattern."""
    if path != STANDARD_INPUT and not path.exists():
        raise InputError(f"{path} does not exist.")
    with tempfile.TemporaryDirectory(prefix="sbnn-") as folder:
        with explained(path):
            if path.is_dir() or path.suffix.lower() in formats.PARQUET:
                raw = open_parquet(path, Path(folder), expected)
            elif path.suffix.lower() in formats.SPREADSHEETS:
                raw = open_spreadsheet(path, expected, options.sheet)
            else:
                raw = open_text(path, Path(folder, "rows"), expected, options.encoding)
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
    except _DAMAGED as error:
        raise InputError(f"{path} cannot be read as a table: {error!s:.300}") from error
