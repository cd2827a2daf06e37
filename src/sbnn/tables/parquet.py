"""Reading a Parquet file, or a folder of them, with the types that were stored."""

from collections.abc import Collection
from importlib import import_module
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import dataset, parquet

from sbnn.errors import InputError
from sbnn.tables.formats import PARQUET, Chunks, RawTable, chunk_rows
from sbnn.tables.frames import check_names, from_arrow

# Columns are streamed through buffers of this size, however large their row group.
_BUFFER = 2**16


def open_parquet(path: Path, expected: Collection[str]) -> RawTable:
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

    def chunks(as_written: bool) -> Chunks:
        row = 1
        for file, own in zip(files, keys, strict=True):
            with parquet.ParquetFile(file, buffer_size=_BUFFER, pre_buffer=False) as opened:
                for batch in filter(
                    len, opened.iter_batches(chunk_rows(len(names)), use_threads=False)
                ):
                    arrays = {n: batch[n].cast(schema.field(n).type) for n in names}
                    arrays |= {name: pa.repeat(own[name], len(batch)) for name in added}
                    frame = pd.DataFrame(
                        {n: (_exact if as_written else from_arrow)(a) for n, a in arrays.items()}
                    )
                    if not as_written:
                        frame = frame.astype(dict.fromkeys(categories & set(names), "category"))
                    yield frame.set_axis(pd.RangeIndex(row, row := row + len(batch)))

    return RawTable([*names, *added], chunks)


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


def _exact(array: pa.Array) -> pd.Series:
    if isinstance(array.type, pa.ExtensionType):
        return from_arrow(array)
    plain = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    return pd.Series(pd.arrays.ArrowExtensionArray(plain))
