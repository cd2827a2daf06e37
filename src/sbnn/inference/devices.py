"""Spreading a step over the devices, and agreeing between the hosts of `jax.distributed`."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from sbnn.errors import SbnnError

T = TypeVar("T")


def describe() -> str:
    kinds = Counter(device.device_kind for device in jax.devices())
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    return ", ".join(f"{count} x {kind}" for kind, count in kinds.items()) + hosts


def place(tree: T, split_axis: int | None = None) -> T:
    """On the devices in single precision: whole on each, or this host's share split over them."""
    spec = PartitionSpec() if split_axis is None else PartitionSpec(*[None] * split_axis, "rows")
    sharding = NamedSharding(Mesh(np.array(jax.devices()), ("rows",)), spec)

    def put(leaf: Any) -> jax.Array:
        array = np.asarray(leaf)
        array = array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
        return jax.make_array_from_process_local_data(sharding, array)

    return jax.tree.map(put, tree)


def gather(work: Callable[[], T]) -> list[T]:
    """Every host's result. A user's error on one host is raised on all, so that none waits."""
    if jax.process_count() == 1:
        return [work()]
    outcome: T | Exception
    try:
        outcome = work()
    except (SbnnError, OSError) as error:
        outcome = error
    # Pickle carries only what the processes of this one run send each other.
    message = np.frombuffer(pickle.dumps(outcome), np.uint8)
    sizes = multihost_utils.process_allgather(np.array(len(message)))
    padded = multihost_utils.process_allgather(np.pad(message, (0, sizes.max() - len(message))))
    outcomes = [
        pickle.loads(data[:size].tobytes()) for data, size in zip(padded, sizes, strict=True)
    ]
    for each in outcomes:
        if isinstance(each, Exception):
            raise each
    return outcomes


@contextmanager
def lost_hosts_named() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if jax.process_count() == 1 or isinstance(error, SbnnError):
            raise
        raise SbnnError(
            f"Training across hosts failed, most likely because one has stopped ({error}). Start "
            "the same fit on every host again, and it resumes from its checkpoint."
        ) from error


def agreed(value: T) -> T:
    """The first host's number, or tuple of numbers, on every host."""
    if jax.process_count() == 1:
        return value
    return jax.tree.map(lambda a: a.item(), multihost_utils.broadcast_one_to_all(value))
