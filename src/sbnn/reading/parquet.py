"""Reading a Parquet file, or a folder of them, with the types that were stored."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import dataset, parquet

from sbnn.errors import InputError
from sbnn.numerics.chunks import slices
from sbnn.parsing.frames import check_names, without_decimals
from sbnn.reading.formats import PARQUET, Chunks, RawTable, chunk_rows

# Columns are streamed through buffers of this size, however large their row group.
_BUFFER, _COLUMNS_AT_ONCE = 2**16, 128
# Typed cells take less memory than text, so a chunk has this many times as many.
_LARGER = 4


def open_parquet(path: Path, scratch: Path, expected: Collection[str]) -> RawTable:
    """Folders named as `year=2024` are a column. pandas' index is one only if it has a name."""
    # Teaches Arrow the type of pandas' periods.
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
    names = [n for n in schema.names if not n.startswith("__index_level_") or n in expected]
    added = [name for name in keys[0] if name not in names]
    # Parquet keeps categories of numbers as plain numbers.
    categories = {
        own["field_name"]
        for own in stored.get("columns", ())
        if own["pandas_type"] == "categorical"
    }

    kept = pa.schema([schema.field(name) for name in names])
    readers = [_reader(file, names, scratch / str(at)) for at, file in enumerate(files)]

    def chunks(as_written: bool) -> Chunks:
        row = 1
        for read, own in zip(readers, keys, strict=True):
            for table in filter(len, read()):
                table = table.cast(kept)
                for name in added:
                    table = table.append_column(name, pa.repeat(own[name], len(table)))
                frame = _exact(table) if as_written else _typed(table, categories)
                yield frame.set_axis(pd.RangeIndex(row, row := row + len(table)))

    return RawTable([*names, *added], chunks)


def _reader(file: Path, names: list[str], scratch: Path) -> Callable[[], Iterator[pa.Table]]:
    """Arrow holds megabytes for each column that it streams. So a wide file's columns are copied to
    `scratch`, some at a time."""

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
    inside = (file for file in sorted(path.rglob("*")) if file.suffix.lower() in PARQUET)
    # Spark and others keep their own files under such names.
    files = [
        f
        for f in inside
        if f.is_file() and not any(p[0] in "._" for p in f.relative_to(path).parts)
    ]
    if not files:
        raise InputError("It is a folder with no Parquet files. Name a file.")
    return files


def _partitions(path: Path, files: list[Path]) -> list[dict[str, pa.Scalar]]:
    if not path.is_dir():
        return [{}]
    found = dataset.dataset(
        list(map(str, files)), partitioning="hive", partition_base_dir=str(path)
    )
    each = [dataset.get_partition_keys(own.partition_expression) for own in found.get_fragments()]
    fields = [field for field in found.schema if any(field.name in own for own in each)]
    return [{f.name: pa.scalar(own.get(f.name), f.type) for f in fields} for own in each]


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
