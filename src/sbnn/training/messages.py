"""Messages between hosts, as JSON and arrays, so that reading one runs no code that was sent."""

import io
import json
from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sbnn.errors import SbnnError
from sbnn.kernels.settable import Settable

_COLLECTIONS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset, "dict": dict}


def to_bytes(message: Any, shared: Sequence[Any]) -> bytes:
    """Serialises `message`. Every host has the `shared` objects, so only their positions go."""
    nodes: list[Any] = [None] * len(shared)
    # The values are kept, so that no later one can get the same id.
    known = {id(own): (at, own) for at, own in enumerate(shared)}
    arrays: list[np.ndarray] = []

    def place(value: Any) -> int:
        if id(value) not in known:
            nodes.append(_node(value, place, arrays))
            known[id(value)] = len(nodes) - 1, value
        return known[id(value)][0]

    root = place(message)
    text = json.dumps([root, nodes[len(shared) :]]).encode()
    np.savez(file := io.BytesIO(), *arrays, nodes=np.frombuffer(text, np.uint8))
    return file.getvalue()


def from_bytes(data: bytes, shared: Sequence[Any]) -> Any:
    arrays, values = np.load(io.BytesIO(data), allow_pickle=False), list(shared)
    root, nodes = json.loads(arrays["nodes"].tobytes())
    for kind, content in nodes:
        if kind == "array":
            values.append(arrays[f"arr_{content}"])
        else:
            values.append(
                content if kind == "plain" else _built(kind, [values[at] for at in content])
            )
    return values[root]


def _node(value: Any, place: Any, arrays: list[np.ndarray]) -> tuple[str, Any]:
    if value is None or type(value) in (str, int, float, bool):
        return "plain", value
    if type(value) is np.ndarray and value.dtype != object:
        arrays.append(value)
        return "array", len(arrays) - 1
    kind, parts = _taken_apart(value)
    return kind, list(map(place, parts))


def _taken_apart(value: Any) -> tuple[str, Any]:
    kind = type(value)
    if kind in _COLLECTIONS.values():
        return kind.__name__, value.items() if kind is dict else value
    if isinstance(value, pd.Series):
        return "series", [value.to_frame("values"), value.name]
    if isinstance(value, pd.Index):
        return "index", [value.to_series(index=range(len(value)))]
    if isinstance(value, pd.DataFrame):
        table, sink = pa.table(value), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write(table)
        return "frame", [np.frombuffer(sink.getvalue(), np.uint8)]
    if isinstance(value, np.generic | timedelta):
        return "scalar", [np.asarray(value, "m8[us]" if isinstance(value, timedelta) else None)]
    if kind is np.ndarray:
        return "objects", [value.tolist()]
    if kind.__module__.startswith("jax"):
        return "numbers", [np.asarray(value)]
    _class(name := f"{kind.__module__}:{kind.__qualname__}")
    if isinstance(value, tuple):
        return name, value
    state = {
        n: v for n, v in vars(value).items() if not isinstance(getattr(kind, n, 0), cached_property)
    }
    return name, [state, *getattr(value, "args", ())]


def _built(kind: str, parts: list[Any]) -> Any:
    match kind, parts:
        case "series", [frame, name]:
            return frame["values"].rename(name)
        case "index", [series]:
            return pd.Index(series)
        case "frame", [data]:
            return pa.ipc.open_stream(data.tobytes()).read_pandas().copy()
        case "scalar", [array]:
            return array.item() if array.dtype.kind == "m" else array[()]
        case (("objects" | "numbers"), [items]):
            return np.asarray(items, object if kind == "objects" else None)
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](parts)
    # No constructor runs.
    if issubclass(own := _class(kind), tuple):
        return tuple.__new__(own, parts)
    value = (
        Exception.__new__(own, *parts[1:]) if issubclass(own, Exception) else object.__new__(own)
    )
    vars(value).update(parts[0])
    return value


def _class(name: str) -> Any:
    """The class of this name, which must be sbnn's own or a kernel that this program defines."""
    kinds = [Settable]
    for kind in kinds:
        kinds += kind.__subclasses__()
    ours = name.startswith("sbnn.") and not name.startswith("sbnn.__")
    for kind in [*kinds, *([resolve_name(name)] if ours else [])]:
        if isinstance(kind, type) and f"{kind.__module__}:{kind.__qualname__}" == name:
            return kind
    raise SbnnError(f"Hosts send each other only data, and {name} is not a class of sbnn's.")
