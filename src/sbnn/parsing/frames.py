"""Whatever table or vector the user passes, as pandas or NumPy."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from sbnn import limits
from sbnn.errors import InputError, InputTypeError, listed, warn
from sbnn.parsing.spelling import Spelling, Spellings, tidy
from sbnn.shapes import Mask, Vector


def form_of(X: Any) -> str:
    """The name of the library that a data frame comes from, or "array"."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return frame.implementation.value if isinstance(frame, nw.DataFrame) else "array"


def as_frame(X: Any) -> pd.DataFrame:
    """A pandas view with text for names. An array's columns are x0, x1 and so on."""
    if isinstance(X, pd.DataFrame):
        frame = X.set_axis([str(name) for name in X.columns], axis=1)
        for at in (at for at, dtype in enumerate(X.dtypes) if isinstance(dtype, pd.ArrowDtype)):
            frame.isetitem(at, plain(frame.iloc[:, at]))
    elif (records := records_in(X)) is not None:
        records = [{str(key): cell for key, cell in record.items()} for record in records]
        spelt = {loose(name): name for own in reversed(records) for name in own}
        names = list(dict.fromkeys([*records[0], *spelt.values()]))
        frame = from_records(records, names, names).infer_objects()
    elif form_of(X) != "array":
        columns = nw.from_native(X, eager_only=True).iter_columns()
        frame = pd.DataFrame({column.name: _as_pandas(column) for column in columns})
    else:
        array = as_array(X)
        frame = pd.DataFrame(array, columns=[f"x{i}" for i in range(array.shape[1])], copy=False)
    check_names(list(frame.columns))
    return frame


def plain(column: pd.Series) -> pd.Series:
    """With pandas' own types in place of Arrow's."""
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column
    values = without_decimals(column.array.__arrow_array__()).to_pandas(date_as_object=False)
    return values.set_axis(column.index).rename(column.name)


def without_decimals(array: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert decimals to floats by way of text, which gives the nearest float."""
    return array.cast(pa.string()).cast(pa.float64()) if pa.types.is_decimal(array.type) else array


def unmasked(values: Any) -> Any:
    """A masked array with gaps where it is masked, and anything else as it is."""
    if not np.ma.is_masked(values):
        return values.data if np.ma.isMaskedArray(values) else values
    return values.astype(float if values.dtype.kind in "biuf" else object).filled(np.nan)


def records_in(X: Any) -> Sequence[Mapping[Any, Any]] | None:
    """A dict of single values is one record, and a list of dicts is several."""
    # One of SciPy's sparse formats is a dict too.
    if hasattr(X, "nnz"):
        return None
    if isinstance(X, Mapping) and not any(map(pd.api.types.is_list_like, X.values())):
        return [X]
    return X if isinstance(X, list) and X and all(isinstance(own, Mapping) for own in X) else None


def from_records(
    records: Sequence[Mapping[Any, Any]], names: Collection[str], needed: Collection[str]
) -> pd.DataFrame:
    """The columns with these `names`. A record that lacks a `needed` one is refused, since a
    misspelt key would pass for a gap."""
    columns: dict[str, list[Any]] = {name: [] for name in names}
    for row, record in enumerate(records):
        exact = all(name in record for name in names)
        alike = {} if exact else {loose(str(key)): key for key in record}
        for name, column in columns.items():
            key = name if name in record else alike.get(loose(name), name)
            if key not in record and name in needed:
                raise InputError(
                    f"Missing column {name!r} in row {row}. For a gap, give it as null."
                )
            column.append(record.get(key))
    return pd.DataFrame(columns, dtype=object)


def as_array(X: Any) -> np.ndarray:
    if type(X) is np.ndarray and X.dtype.kind in "iuf" and X.ndim == 2 and X.shape[1]:
        return X
    from sklearn.utils.validation import check_array

    try:
        return check_array(unmasked(X), dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    except TypeError as error:
        raise InputTypeError(str(error)) from error
    except ValueError as error:
        raise InputError(str(error)) from error


def as_column(array: np.ndarray) -> np.ndarray:
    from sklearn.utils.validation import column_or_1d

    return column_or_1d(array, warn=True)


def in_form(frame: pd.DataFrame, form: str) -> Any:
    """The reverse of `as_frame`."""
    if form in ("array", "pandas"):
        return frame.to_numpy() if form == "array" else frame
    columns = {n: c.to_numpy() if c.dtype.kind == "f" else c.tolist() for n, c in frame.items()}
    return nw.from_dict(columns, backend=import_module(form)).to_native()


def as_vector(values: Any, name: str, rows: int) -> Vector:
    """One number for each row, with NaN in gaps."""
    array = np.asarray(unmasked(values))
    if array.shape not in ((rows,), (rows, 1)):
        raise InputError(f"X has {rows} rows, but {name} has shape {array.shape}.")
    if array.dtype.kind in "cmM":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.")
    column = pd.Series(as_column(array) if array.ndim == 2 else array, name=name)
    return Spelling("number").read(column).to_numpy(float)


def finite_vector(values: Any, name: str, rows: int) -> Vector:
    vector = as_vector(values, name, rows)
    for fault, found in (("gaps (NaN)", np.isnan(vector)), ("infinite values", np.isinf(vector))):
        if found.any():
            raise InputError(
                f"{name} has {fault} in {found.sum()} of {len(vector)} rows, first at position "
                f"{found.argmax()}. Drop or correct those rows."
            )
    return vector


def refuse(faulty: Mask, column: pd.Series, rule: str) -> None:
    """Raise an error that states the `rule` and names the first `faulty` cell, if there is one."""
    if faulty.any():
        cell, row = column.iloc[faulty.argmax()], column.index[faulty.argmax()]
        shown = "no value" if pd.isna(cell) else repr(cell) if isinstance(cell, str) else f"{cell}"
        raise InputError(f"{rule}, but {column.name!r} has {shown[:60]} in row {row}.")


def warn_of_dropped(count: int, lacking: str) -> None:
    if count:
        warn(f"Dropped {count:,} row{'s' * (count > 1)} without a value for {lacking}.")


def check_names(names: Sequence[str]) -> None:
    if len(names) > limits.COLUMNS:
        raise InputError(f"The table has {len(names):,} columns; the limit is {limits.COLUMNS:,}.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Several columns have the same name: {listed(repeated)}. Rename them.")


def loose(name: str) -> str:
    """A name without the case and spacing that differ from one export to the next."""
    return " ".join(name.replace("_", " ").casefold().split()).removeprefix("#").lstrip() or name


def label_of(value: Any) -> str:
    """A value as a label, so that `1`, `1.0` and `"1"` give the same text."""
    whole = isinstance(value, float) and value % 1 == 0
    return tidy(str(int(value) if whole else value))


def find_columns(wanted: Iterable[str], present: Iterable[str]) -> list[str]:
    """The name that each wanted column has among those present."""
    wanted, present = list(wanted), dict.fromkeys(present)
    alike: dict[str, list[str]] = {}
    for name in present.keys() - set(wanted):
        alike.setdefault(loose(name), []).append(name)
    found = {name: [name] if name in present else alike.get(loose(name), []) for name in wanted}
    if absent := [name for name in wanted if len(found[name]) != 1]:
        raise InputError(f"Missing column {listed(absent)}. The table has {listed(present, 30)}.")
    return [found[name][0] for name in wanted]


def read_texts(frame: pd.DataFrame, spellings: Spellings) -> pd.DataFrame:
    """`frame` with each column that has a spelling read by it."""
    if not spellings:
        return frame
    columns = {n: spellings[n].read(c) if n in spellings else c for n, c in frame.items()}
    return pd.DataFrame(columns, index=frame.index)


def _as_pandas(column: nw.Series[Any]) -> pd.Series:
    """A column of another library's data frame, with its time zone or its categories kept."""
    dtype = column.dtype
    fits = dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128) and not column.null_count()
    if dtype.is_numeric() and not fits:
        return pd.Series(column.cast(nw.Float64).to_numpy())
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.Series(utc).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    if fits or dtype in (nw.Datetime, nw.Date, nw.Duration):
        return pd.Series(column.to_numpy())
    categorical = dtype in (nw.Categorical, nw.Enum)
    return pd.Series(column.to_list(), dtype="category" if categorical else object)
