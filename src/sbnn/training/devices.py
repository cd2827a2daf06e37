"""Spreading a step over the devices, and agreeing between the hosts of `jax.distributed`."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from sbnn.errors import SbnnError
from sbnn.likelihoods import LIKELIHOODS
from sbnn.numerics.trees import mapped
from sbnn.training.messages import from_bytes, to_bytes

T = TypeVar("T")
_code: ContextVar[tuple[Callable[..., Any], ...]] = ContextVar("code", default=())


def hosts() -> int:
    """Only a program that has imported JAX can have joined others. Small fits never import it."""
    return sys.modules["jax"].process_count() if "jax" in sys.modules else 1


def host() -> int:
    return sys.modules["jax"].process_index() if hosts() > 1 else 0


def counts(compiled: bool) -> tuple[int, int]:
    """The number of devices that a run uses: on this host, and on all hosts."""
    if not compiled:
        return 1, 1
    import jax

    return jax.local_device_count(), jax.device_count()


def describe(compiled: bool) -> str:
    if not compiled:
        return "1 x cpu"
    import jax

    kinds = Counter(device.device_kind for device in jax.devices())
    where = f" on {hosts()} hosts" if hosts() > 1 else ""
    return ", ".join(f"{count} x {kind}" for kind, count in kinds.items()) + where


def place(tree: T, split_axis: int | None = None) -> T:
    """Puts `tree` on the devices: a copy on each, or split over them along `split_axis`."""
    import jax
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    if jax.device_count() == 1:
        # On one device it is faster to pass NumPy arrays straight to the compiled call.
        return tree
    spec = PartitionSpec() if split_axis is None else PartitionSpec(*[None] * split_axis, "rows")
    sharding = NamedSharding(Mesh(np.array(jax.devices()), ("rows",)), spec)
    return mapped(partial(jax.make_array_from_process_local_data, sharding), tree)


def gather(work: Callable[[], T]) -> list[T]:
    """Every host's result. A user's error on one host is raised on all, so that none waits."""
    if hosts() == 1:
        return [work()]
    from jax.experimental import multihost_utils

    outcome: T | Exception
    try:
        outcome = work()
    except (SbnnError, OSError) as error:
        outcome = error if isinstance(error, SbnnError) else SbnnError(str(error))
    shared = [*LIKELIHOODS.values(), *_code.get()]
    message = np.frombuffer(to_bytes(outcome, shared), np.uint8)
    sizes = multihost_utils.process_allgather(np.array(len(message)))
    padded = multihost_utils.process_allgather(np.pad(message, (0, sizes.max() - len(message))))
    outcomes = [from_bytes(padded[at, :size].tobytes(), shared) for at, size in enumerate(sizes)]
    for each in outcomes:
        if isinstance(each, Exception):
            raise each
    return outcomes


@contextmanager
def with_own(*code: Callable[..., Any]) -> Iterator[None]:
    """Code is never sent, so where a result refers to these functions, each host takes its own."""
    token = _code.set(code)
    try:
        yield
    finally:
        _code.reset(token)


@contextmanager
def lost_hosts_named() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if hosts() == 1 or isinstance(error, SbnnError):
            raise
        raise SbnnError(
            f"Training across hosts failed, most likely because one has stopped ({error}). Start "
            "the same fit on every host again, and it resumes from its checkpoint."
        ) from error


def agreed(value: Any) -> Any:
    """The first host's numbers, on every host."""
    if hosts() == 1:
        return value
    from jax.experimental import multihost_utils

    return np.asarray(multihost_utils.broadcast_one_to_all(value), float)


def on_first_host(work: Callable[..., T], *arguments: object) -> T:
    """Runs `work` on the first host and shares the result, since hosts can round differently."""
    return cast(T, gather(lambda: None if host() else work(*arguments))[0])
