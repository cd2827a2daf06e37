"""Reading a Parquet file, or a folder of them, with the types that were stored."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from sbnn.errors import InputError
from sbnn.numerics.chunks import slices
from sbnn.parsing.frames import check_names, without_decimals
from sbnn.reading.formats import PARQUET, Chunks, RawTable, chunk_rows

# Columns are streamed through buffers of this size, however large their row group.
_BUFFER, _COLUMNS_AT_ONCE = 2**16, 128
# Typed cells take less memory than text, so a chunk holds this many times more of them.
_LARGER = 4
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def open_parquet(path: Path, scratch: Path, expected: Collection[str]) -> RawTable:
    """Open the table. Folder names such as `year=2024` and a named pandas index become columns."""
    # This import registers the type of pandas' periods with Arrow.
    import_module("pandas.core.arrays.arrow.extension_types")
    files = _files(path)
    schemas = [parquet.read_schema(file) for file in files]
    stored = schemas[0].pandas_metadata or {}
    check_names(schemas[0].names)
    schema = pa.unify_schemas(schemas, promote_options="permissive").remove_metadata()
    for file, own in zip(files, schemas, strict=True):
        if lacking := set(schema.names) - set(own.names):
            raise InputError(f"{file.name} lacks the column {min(lacking)!r}, which others have.")
    keys = _partitions(path, files)
    ranges = [_named_range(own) for own in schemas]
    names = [n for n in schema.names if not n.startswith("__index_level_") or n in expected]
    added = [name for name in (*keys[0], *ranges[0]) if name not in names]
    # Parquet keeps categories of numbers as plain numbers.
    categories = {
        own["field_name"]
        for own in stored.get("columns", ())
        if own["pandas_type"] == "categorical"
    }
    categories |= {name for name in keys[0] if _are_codes([own[name].as_py() for own in keys])}

    kept = pa.schema([schema.field(name) for name in names])
    readers = [_reader(file, names, scratch / str(at)) for at, file in enumerate(files)]

    def chunks(as_written: bool) -> Chunks:
        row = 1
        for read, key, index in zip(readers, keys, ranges, strict=True):
            first = row
            for table in filter(len, read()):
                table, rows = table.cast(kept), slice(row - first, row - first + len(table))
                for name in added:
                    cells = (
                        pa.repeat(key[name], len(table))
                        if name in key
                        else pa.array(index[name][rows])
                    )
                    table = table.append_column(name, cells)
                frame = _exact(table) if as_written else _typed(table, categories)
                yield frame.set_axis(pd.RangeIndex(row, row := row + len(table)))

    return RawTable([*names, *added], chunks)


def _reader(file: Path, names: list[str], scratch: Path) -> Callable[[], Iterator[pa.Table]]:
    """A function that streams the file. Arrow holds megabytes for each column that it streams, so a
    wide file's columns are first copied to `scratch`, some at a time."""

    def batches(some: list[str]) -> Iterator[pa.RecordBatch]:
        with parquet.ParquetFile(file, buffer_size=_BUFFER, pre_buffer=False) as opened:
            yield from opened.iter_batches(
                _LARGER * chunk_rows(len(names)), columns=some, use_threads=False
            )

    if len(names) <= _COLUMNS_AT_ONCE:
        return lambda: map(pa.table, batches(names))
    parts = {f"{scratch}-{own.start}": names[own] for own in slices(len(names), _COLUMNS_AT_ONCE)}
    for part, some in parts.items():
        stored = parquet.read_schema(file)
        with (
            pa.OSFile(part, "wb") as copy,
            pa.ipc.new_stream(copy, pa.schema(map(stored.field, some))) as stream,
        ):
            for batch in batches(some):
                stream.write(batch)

    def read() -> Iterator[pa.Table]:
        with ExitStack() as stack:
            streams = [pa.ipc.open_stream(stack.enter_context(pa.OSFile(part))) for part in parts]
            for pieces in zip(*streams, strict=True):
                yield pa.table([column for own in pieces for column in own.columns], names)

    return read


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / "_delta_log").exists():
        raise InputError(
            "It is a Delta table, whose files also hold rows that were changed or deleted. Export "
            "its present rows as Parquet."
        )
    # Spark and others start their side files with . or _, and Hive gives its data files no ending.
    inside = (
        f for f in path.rglob("*") if not any(p[0] in "._" for p in f.relative_to(path).parts)
    )
    files = sorted(f for f in inside if f.is_file() and f.suffix.lower() in (*PARQUET, ""))
    if not files:
        raise InputError("It is a folder with no Parquet files. Name a file.")
    return files


def _partitions(path: Path, files: list[Path]) -> list[dict[str, pa.Scalar]]:
    """For each file, the values in its folders' names. They are whole numbers, or else text."""
    parts = ([p.partition("=") for p in file.parent.parts[len(path.parts) :]] for file in files)
    each = [{name: unquote(text) for name, sign, text in own if sign} for own in parts]
    columns = {}
    for name in dict.fromkeys(name for own in each for name in own):
        texts = pa.array(
            [own.get(name) if own.get(name) != _NO_VALUE else None for own in each], "string"
        )
        whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in texts.drop_null().tolist())
        columns[name] = texts.cast("int64") if whole else texts
    return [{name: own[at] for name, own in columns.items()} for at in range(len(files))]


def _are_codes(values: list[object]) -> bool:
    """Whether the values are digits that were kept as text, as postcodes with leading zeros are."""
    return all(own is None or (isinstance(own, str) and own.isdigit()) for own in values)


def _named_range(schema: pa.Schema) -> dict[str, range]:
    """Any named index that pandas stored only as a start, a stop and a step."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    named = (own for own in indexes if isinstance(own, dict) and own["name"] is not None)
    return {str(own["name"]): range(own["start"], own["stop"], own["step"]) for own in named}


def _typed(table: pa.Table, categories: set[str]) -> pd.DataFrame:
    frame = pa.table(list(map(without_decimals, table.columns)), table.column_names).to_pandas(
        date_as_object=False
    )
    return frame.assign(
        **{name: frame[name].astype("category") for name in categories & set(frame)}
    )


def _exact(table: pa.Table) -> pd.DataFrame:
    def dtype(kind: pa.DataType) -> pd.ArrowDtype | None:
        return None if isinstance(kind, pa.ExtensionType) else pd.ArrowDtype(kind)

    plain = [
        column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        for column in table.columns
    ]
    return pa.table(plain, table.column_names).to_pandas(types_mapper=dtype)
