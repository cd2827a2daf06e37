"""Writing and reading the file, and telling a damaged, foreign or newer one from a good one."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from sbnn import limits
from sbnn.errors import InputError, ModelFileError
from sbnn.files import FilePath, atomic_path
from sbnn.model.joint import Fit, Joint
from sbnn.model.model import Model
from sbnn.predictor.compact import Compact
from sbnn.processes.sparse import SparsePosterior
from sbnn.storage import schema, version_1, version_2
from sbnn.storage.codec import Arrays, decode, encode

FORMAT_VERSION = 3
_LIMIT = f"the limit of {limits.MODEL_FILE_BYTES:,} bytes for a model file"
_FAULTS = (
    SafetensorError,
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    AttributeError,
    RecursionError,
)
_BUILDERS = {1: version_1.build, 2: version_2.build, 3: schema.build}


def write_model(path: FilePath, model: Any, settings: dict[str, Any]) -> None:
    arrays: Arrays = {}
    content = json.dumps([encode(model, "model", arrays), encode(settings, "settings", arrays)])
    arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
    metadata = {"format": "sbnn", "format_version": str(FORMAT_VERSION), "content": content}
    data = save(arrays, metadata | {"sha256": _checksum(content, arrays)})
    if len(data) > limits.MODEL_FILE_BYTES:
        raise InputError(f"The model takes {len(data):,} bytes, past {_LIMIT}.")
    with atomic_path(path) as scratch:
        scratch.write_bytes(data)


def read_model(path: FilePath, parts: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The model, and the settings of the estimator or forecaster that fitted it."""
    if not Path(path).is_file():
        raise ModelFileError(f"The model file {path} does not exist.")
    if Path(path).stat().st_size > limits.MODEL_FILE_BYTES:
        raise ModelFileError(f"{path} is past {_LIMIT}.")
    with damage_named(path):
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            _check_format(path, metadata)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata["sha256"] != _checksum(metadata["content"], arrays):
            raise ValueError("its checksum does not match")
        build = _BUILDERS[int(metadata["format_version"])]
        model, settings = decode(json.loads(metadata["content"]), arrays, parts, build)
        # Before version 3, a file held the exact posterior alone.
        model = Fit(model, model) if isinstance(model, Joint) else model
        if schema.record_of(model) not in ("fit", "forecaster") or not isinstance(settings, dict):
            raise TypeError("it holds no model")
    if parts and isinstance(model, Fit):
        _check_parts(path, model.joint.models[0])
    return model, settings


@contextmanager
def damage_named(path: FilePath) -> Iterator[None]:
    try:
        yield
    except ModelFileError:
        raise
    except _FAULTS as error:
        cause = f"cut off, damaged, or not an sbnn model file ({error})"
        raise ModelFileError(f"{path} is {cause}.") from error


def _check_parts(path: FilePath, model: Model) -> None:
    """Refuse a network, kernel or simulator other than the fit's. Only under the fit's prior is the
    basis at the inducing points the inverse of `to_basis`."""
    try:
        model.schema.check_code()
    except InputError as error:
        raise ModelFileError(f"The network given is not that of {path}: {error}.") from error
    projections = (own.projections[0] for own in model.layers(Compact))
    parts: list[Any] = [*projections, *model.layers(SparsePosterior)]
    for posterior in parts[:1]:
        inducing = posterior.inducing
        basis = inducing.basis(inducing.points)[:2, :2]
        if not np.allclose(inducing.to_basis[:2, :2] @ basis, np.eye(len(basis)), atol=1e-3):
            raise ModelFileError(f"The code given for {path} is not what its prior was fit with.")


def _check_format(path: FilePath, metadata: dict[str, str]) -> None:
    if metadata.get("format") != "sbnn":
        raise ModelFileError(f"{path} is a safetensors file, but not an sbnn model.")
    version = int(metadata["format_version"])
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, from a newer sbnn. This one reads up to "
            f"version {FORMAT_VERSION}: upgrade sbnn to open it."
        )
    if version < 1:
        raise ValueError(f"there is no format version {version}")


def _checksum(content: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(content.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def format_version(path: FilePath) -> int:
    """The format version of a file that `read_model` accepts."""
    with safe_open(path, "numpy") as file:
        return int(file.metadata()["format_version"])
