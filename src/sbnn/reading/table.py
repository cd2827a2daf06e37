"""A user's file as typed columns, with whatever goes wrong said in the user's terms."""

import csv
import lzma
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from gzip import BadGzipFile
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa

from sbnn.encoding.targets import split_limits
from sbnn.errors import InputError, ReadingError
from sbnn.files import scratch_folder
from sbnn.parsing.frames import find_columns, read_texts
from sbnn.parsing.inferring import Conventions, infer_spellings
from sbnn.parsing.spelling import Spelling, Spellings, is_text, uncategorised
from sbnn.reading import formats
from sbnn.reading.delimited import STANDARD_INPUT, open_text
from sbnn.reading.formats import Chunks
from sbnn.reading.parquet import open_parquet
from sbnn.reading.spreadsheets import open_spreadsheet

_SAMPLED_CELLS, _FIRST_ROWS = 20_000, 1000
_DAMAGED = pa.ArrowException, csv.Error, BadGzipFile, EOFError, lzma.LZMAError, zlib.error


@dataclass(frozen=True)
class FileOptions:
    """What a file cannot say of itself. `text` names columns to read as categories. Rows
    that are only `planned` have no readings yet."""

    sheet: str | None = None
    encoding: str = "utf-8-sig"
    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    planned: bool = False


@dataclass(frozen=True)
class Table:
    """An open file. Columns go by the caller's names, however the file spells them, and `targets`
    may hold limits such as `<5`. Empty rows are skipped or, with `records`, read as gaps."""

    path: Path
    raw: formats.RawTable
    options: FileOptions
    targets: Sequence[str] = ()
    records: bool = False
    _samples: dict[str, pd.Series] = field(default_factory=dict)
    _settled: dict[str, Spellings] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return self.raw.names

    @property
    def conventions(self) -> Conventions:
        given = self.options
        return Conventions(given.decimal, given.dates, given.missing, True, self.raw.separator)

    def find(self, wanted: Sequence[str]) -> list[str]:
        with explained(self.path):
            return find_columns(wanted, self.names)

    def split(self, given: Sequence[str]) -> list[str]:
        """`a,b` means two columns, unless one has that very name."""
        lists = ([text] if text in self.names else text.split(",") for text in given)
        return [part.strip() for parts in lists for part in parts]

    def spellings(self, columns: Sequence[str], known: Spellings) -> dict[str, Spelling]:
        found = dict(zip(columns, self.find(columns), strict=True))
        asked, as_text = set(found.values()), self.find(self.options.text)
        labels = {name: Spelling("label") for name in columns if found[name] in as_text}
        with explained(self.path):
            self.check(found.values())
            if (first := next(filter(len, self._chunks(self.names)), None)) is None:
                raise InputError("It has a header, but no rows.")
            self._sample([name for name in found.values() if name not in self._samples], first)
            cells = {n: self._samples[there].rename(n) for n, there in found.items()}
            cells |= {
                n: split_limits(uncategorised(cells[n]))[0] for n in self.targets if n in cells
            }
            others = (first[name][:_FIRST_ROWS] for name in self.names if name not in asked)
            return infer_spellings(cells, self.conventions, {**labels, **known}, others)

    def frames(self, columns: Sequence[str], known: Spellings) -> Chunks:
        """The columns in typed chunks. A target's `<` or `>` moves to the column `side_of` it."""
        # The spellings are kept, since a fit goes over its file several times.
        if (asked := repr((columns, known, self.targets))) not in self._settled:
            self._settled[asked] = self.spellings(columns, known)
        found, spellings = self.find(columns), self._settled[asked]
        with explained(self.path):
            for chunk in self._chunks(found):
                cells = dict(chunk.set_axis(columns, axis=1).items())
                for name in set(self.targets) & set(columns):
                    cells[name], cells[side_of(name)] = split_limits(uncategorised(cells[name]))
                yield read_texts(pd.DataFrame(cells), spellings)

    def whole(self, columns: Sequence[str], known: Spellings) -> pd.DataFrame:
        return pd.concat(self.frames(columns, known))

    def labels(self, columns: Sequence[str]) -> Chunks:
        """The columns as text, as they are written, so that a code keeps its leading zeros."""
        return self.frames(columns, dict.fromkeys(columns, Spelling("label")))

    def verbatim(self) -> Chunks:
        """Every row and column as the file has it."""
        with explained(self.path):
            yield from self.raw.chunks(True)

    def as_written(self) -> pd.DataFrame:
        """The rows of data in one frame of Python's values, with None in a typed file's gaps."""
        whole = pd.concat([*self.verbatim()] or [pd.DataFrame(columns=self.names)]).astype(object)
        whole = whole[~whole.index.isin(self._skipped)]
        return whole.where(whole.notna(), None)

    def with_targets(self, targets: Sequence[str]) -> "Table":
        self.check_unmerged(targets)
        return replace(self, targets=targets)

    def check_unmerged(self, targets: Sequence[str]) -> None:
        for name in self.raw.merged.keys() & self.find(targets):
            raise InputError(
                f"{self.path}: Cell {self.raw.merged[name]} of the target {name!r} is merged over "
                "several rows. Unmerge it, and give each row its own result or leave it blank."
            )

    def check(self, columns: Collection[str]) -> None:
        for name in self.raw.faults.keys() & columns:
            raise InputError(self.raw.faults[name])

    @property
    def _skipped(self) -> list[int]:
        return [*self.raw.summaries, *(() if self.records else self.raw.empty)]

    def _chunks(self, columns: Sequence[str]) -> Chunks:
        skipped = pd.Index(self._skipped)
        for chunk in self.raw.chunks(False):
            yield (chunk[~chunk.index.isin(skipped)] if len(skipped) else chunk)[list(columns)]

    def _sample(self, columns: list[str], first: pd.DataFrame) -> None:
        """Sample each column: its first rows, and distinct texts from all through the file."""
        rows = 100 + _SAMPLED_CELLS // len(self.names)
        self._samples.update({name: first[name][:rows] for name in columns})
        texts = [name for name in columns if is_text(first[name])]
        # Where most cells differ, taking every nth is as good as dropping repeats, and far faster.
        varied = {name for name in texts if 2 * self._samples[name].astype(str).nunique() > rows}
        later: dict[str, list[pd.Series]] = {name: [] for name in texts}
        for at, chunk in enumerate(islice(self._chunks(texts), None if texts else 0)):
            for name, cells in chunk.iloc[0 if at else rows :].items():
                cells = cells if name in varied else cells[~cells.astype("string").duplicated()]
                # Later chunks give ever fewer, so that the sample hardly grows with the file.
                later[name].append(cells.iloc[:: 1 + len(cells) // (100 + rows // (at + 1))].copy())
        for name in texts:
            self._samples[name] = pd.concat([self._samples[name], *later[name]])


def side_of(target: str) -> str:
    """The name of the column for a target's `<` and `>` signs, which no file can clash with."""
    return f"\0{target}"


@contextmanager
def open_table(path: Path, expected: Collection[str], options: FileOptions) -> Iterator[Table]:
    """`expected` are names that the header should hold. `path` is local, and never a pattern."""
    if path != STANDARD_INPUT and not path.exists():
        raise InputError(f"{path} does not exist.")
    with scratch_folder() as folder:
        with explained(path):
            if path.is_dir() or path.suffix.lower() in formats.PARQUET:
                raw = open_parquet(path, folder, expected)
            elif path.suffix.lower() in formats.SPREADSHEETS:
                raw = open_spreadsheet(path, expected, options.sheet, options.planned)
            else:
                raw = open_text(path, folder / "rows", expected, options.encoding)
        yield Table(path, raw, options)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except ReadingError as error:
        raise ReadingError(f"{path}: {error.cause}", **error.choices) from error
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error
    except UnicodeError as error:
        cause = f"{path} is not text in the expected encoding ({error})."
        raise ReadingError(cause, encoding=("cp1252", "utf-16")) from error
    except _DAMAGED as error:
        raise InputError(f"{path} cannot be read as a table: {error!s:.300}") from error
