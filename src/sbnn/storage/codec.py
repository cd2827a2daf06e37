"""A fitted model as JSON and named arrays, and back. Only the classes listed here are built."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from sbnn import kernels
from sbnn.errors import InputError, ModelFileError
from sbnn.kernels.base import Expression, Product, Sum, magnitude
from sbnn.likelihoods.calibration import Calibration
from sbnn.likelihoods.cues import Cues
from sbnn.model.blend import Blend
from sbnn.model.model import Model, Summary
from sbnn.model.posterior import Posterior
from sbnn.model.updates import Updated
from sbnn.networks.base import Ensemble, Inputs
from sbnn.networks.last_layer import GaussianLastLayer
from sbnn.networks.mean_field import MeanField
from sbnn.numerics.hats import Hats
from sbnn.predictive import Link, Spread
from sbnn.predictive.conformal import Conformal
from sbnn.predictive.scores import Scores
from sbnn.priors.conditioning import Conditioned
from sbnn.priors.factor import Factor
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.priors.simulator import SimulatedProcess, Simulator
from sbnn.tables.columns import CategoryColumn, DateColumn, NumberColumn
from sbnn.tables.novelty import Novelty
from sbnn.tables.schema import Schema
from sbnn.tables.spelling import Spelling

# These names, and their fields' names, are the file format.
_RECORDS: dict[str, type] = {
    record.__name__: record
    for record in (
        *(Model, Summary, Scores, Updated, Posterior, Blend, Calibration, Cues, Conformal),
        *(Link, Spread, Ensemble, Inputs, Hats, GaussianLastLayer, MeanField),
        *(Conditioned, GaussianProcess, Factor, SimulatedProcess),
        *(Schema, Spelling, NumberColumn, DateColumn, CategoryColumn, Novelty),
    )
}
_KERNELS: dict[str, type] = {
    kernel.__name__: kernel
    for kernel in (Sum, Product, *(getattr(kernels, n) for n in kernels.__all__))
}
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
    if isinstance(value, Simulator):
        return {"simulator": None}
    if isinstance(value, Expression):
        own = "kernel" if _KERNELS.get(name) is type(value) else "own_kernel"
        return {own: name, "fields": each(value.get_params(deep=False))}
    if _RECORDS.get(name) is type(value):
        names = (
            [field.name for field in fields(value)]
            if is_dataclass(value)
            else vars(type(value))["_fields"]
        )
        return {"record": name, "fields": each({field: getattr(value, field) for field in names})}
    if isinstance(value, dict):
        return {"dict": each(value)}
    if isinstance(value, tuple | list | range | np.ndarray):
        items = list(each({str(at): item for at, item in enumerate(value)}).values())
        return {"tuple": items} if isinstance(value, tuple) else items
    raise InputError(f"Cannot save {path}, which is a {name}: a model file holds data, never code.")


def decode(node: Any, arrays: Arrays, parts: Mapping[str, Any]) -> Any:
    """The reverse of `encode`. `parts` has the user's own kernel classes, and `draw`."""

    def each(items: Mapping[str, Any]) -> dict[str, Any]:
        return {name: decode(item, arrays, parts) for name, item in items.items()}

    def part(name: str, what: str) -> Any:
        if name not in parts:
            raise ModelFileError(
                f"The model's prior has {what}, and a model file holds no code. Load it in Python "
                f"with sbnn.load(path, {name}={name})."
            )
        return parts[name]

    match node:
        case list():
            return [decode(item, arrays, parts) for item in node]
        case {"tuple": list(items)}:
            return tuple(decode(items, arrays, parts))
        case {"dict": dict(items)}:
            return each(items)
        case {"float": str(text)}:
            return float(text)
        case {"seconds": seconds}:
            return timedelta(seconds=seconds)
        case {"array": path}:
            return arrays[path]
        case {"simulator": None}:
            return Simulator(part("draw", "a simulator"))
        case {"kernel": name, "fields": dict(items)}:
            return _KERNELS[name](**each(items))
        case {"own_kernel": name, "fields": dict(items)}:
            return part(name, f"a kernel of your own, {name}")(**each(items))
        case {"record": name, "fields": dict(items)}:
            return _RECORDS[name](**each(items))
        case dict():
            raise ValueError(f"unknown entry {list(node)}")
    return node
