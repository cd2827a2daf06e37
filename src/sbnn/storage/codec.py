"""A tree of values as JSON and named arrays, and back."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from sbnn import kernels
from sbnn.errors import InputError, ModelFileError
from sbnn.kernels.additive import Additive
from sbnn.kernels.base import Expression, Product, Sum, magnitude
from sbnn.likelihoods import LIKELIHOODS, Likelihood
from sbnn.networks.own import Network
from sbnn.parsing.dates import zone_name
from sbnn.priors import Formula, Simulator
from sbnn.storage.schema import attributes, record_of

_KERNELS = {n: getattr(kernels, n) for n in kernels.__all__}
_KERNELS |= {"Sum": Sum, "Product": Product, "Additive": Additive}
Arrays = dict[str, np.ndarray]


def encode(value: Any, path: str, arrays: Arrays) -> Any:
    """JSON for `value`. Each array goes to `arrays`, named by the path that first reaches it."""

    def each(items: Mapping[str, Any]) -> dict[str, Any]:
        return {name: encode(item, f"{path}.{name}", arrays) for name, item in items.items()}

    name = type(value).__name__
    if isinstance(value, timedelta | np.timedelta64):
        return {"seconds": magnitude(value)}
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float | np.generic):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        path = next((known for known, array in arrays.items() if array is value), path)
        arrays[path] = value
        return {"array": path}
    if isinstance(value, pd.DatetimeIndex):
        return {"times": encode(value.as_unit("us").asi8, path, arrays), "zone": zone_name(value)}
    if isinstance(value, pd.Index):
        return {"index": encode(value.to_numpy(), path, arrays)}
    if isinstance(value, Simulator):
        return {"simulator": None}
    if isinstance(value, Network):
        return {"own_network": None}
    if isinstance(value, Formula):
        fields = {"ranges": value.ranges, "departure": value.departure, "estimate": value.estimate}
        return {"formula": value.text, "fields": each(fields)}
    if isinstance(value, Expression):
        own = "kernel" if _KERNELS.get(name) is type(value) else "own_kernel"
        return {own: name, "fields": each(value.get_params(deep=False))}
    if record := record_of(value):
        fields = {field: getattr(value, own) for field, own in attributes(record).items()}
        return {"record": record, "fields": each(fields)}
    if isinstance(value, Likelihood):
        return {"likelihood": value.name}
    if isinstance(value, dict):
        return {"dict": each(value)}
    if isinstance(value, tuple | list | range | np.ndarray):
        items = list(each({str(at): item for at, item in enumerate(value)}).values())
        return {"tuple": items} if isinstance(value, tuple) else items
    raise InputError(f"Cannot save {path}, which is a {name}: a model file holds data, never code.")


def decode(node: Any, arrays: Arrays, parts: Mapping[str, Any], build: Callable[..., Any]) -> Any:
    """`parts` has the user's kernel classes, `draw` and `network`. `build` makes the records."""

    def each(items: Mapping[str, Any]) -> dict[str, Any]:
        return {name: decode(item, arrays, parts, build) for name, item in items.items()}

    def part(name: str, what: str) -> Any:
        if name not in parts:
            raise ModelFileError(
                f"The model has {what}, and a model file holds no code. Load it in Python "
                f"with sbnn.load(path, {name}={name})."
            )
        return parts[name]

    match node:
        case list():
            return [decode(item, arrays, parts, build) for item in node]
        case {"tuple": list(items)}:
            return tuple(decode(items, arrays, parts, build))
        case {"dict": dict(items)}:
            return each(items)
        case {"float": str(text)}:
            return float(text)
        case {"seconds": seconds}:
            return timedelta(seconds=seconds)
        case {"array": path}:
            return arrays[path]
        case {"times": {"array": path}, "zone": zone}:
            return pd.to_datetime(arrays[path].astype("datetime64[us]"), utc=True).tz_convert(zone)
        case {"index": {"array": path}}:
            return pd.Index(arrays[path])
        case {"simulator": None}:
            return Simulator(part("draw", "a simulator"))
        case {"own_network": None}:
            if not isinstance(network := part("network", "a network of your own"), Network):
                raise ModelFileError(
                    f"network must be sbnn.Network(init, apply), not {network!r:.80}."
                )
            return network
        case {"formula": text, "fields": dict(items)}:
            fields = each(items)
            return Formula(text, **fields.pop("ranges")).having(**fields)
        case {"likelihood": name}:
            return LIKELIHOODS[name]
        case {"kernel": name, "fields": dict(items)}:
            return _KERNELS[name](**each(items))
        case {"own_kernel": name, "fields": dict(items)}:
            return part(name, f"a kernel of your own, {name}")(**each(items))
        case {"record": name, "fields": dict(items)}:
            return build(name, each(items))
        case dict():
            raise ValueError(f"unknown entry {list(node)}")
    return node
