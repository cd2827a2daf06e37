"""Spreading a step over the devices, and agreeing between the hosts of `jax.distributed`."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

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

    alone = jax.device_count() == 1

    def put(leaf: Any) -> Any:
        array = np.asarray(leaf)
        array = array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
        # With one device, the compiled call takes NumPy's arrays faster by itself.
        return array if alone else jax.make_array_from_process_local_data(sharding, array)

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
    outcomes = [pickle.loads(padded[at, :size].tobytes()) for at, size in enumerate(sizes)]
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


def agreed(value: Any) -> Any:
    """The first host's numbers, on every host."""
    if jax.process_count() == 1:
        return value
    return np.asarray(multihost_utils.broadcast_one_to_all(value), float)


def on_first_host(work: Callable[..., T], *arguments: object) -> T:
    """Done once and sent to the others, since hosts can differ in their last digits."""
    return cast(T, gather(lambda: None if jax.process_index() else work(*arguments))[0])
