"""Sharing work among a bounded number of threads."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import Context, ContextVar, copy_context
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from sbnn.errors import InputError

T = TypeVar("T")
# With more threads than this, Python's global interpreter lock leaves nothing to gain.
_MOST = 8
_bound: ContextVar[int | None] = ContextVar("bound", default=None)
_nested = ContextVar("nested", default=False)


def available() -> int:
    return 1 if _nested.get() else _bound.get() or _cores()


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST)


def is_bounded() -> bool:
    return _bound.get() is not None


@contextmanager
def at_most(jobs: int | None) -> Iterator[None]:
    """Limit the block to `jobs` threads. As in scikit-learn, -1 is all cores and -2 all but one."""
    if jobs is not None and not (isinstance(jobs, Integral) and jobs):
        raise InputError(f"n_jobs must be a whole number other than 0, not {jobs!r}.")
    if jobs is None or jobs == -1:
        yield
        return
    token = _bound.set(jobs if jobs > 0 else max(_cores() + 1 + jobs, 1))
    try:
        with one_blas_thread():
            yield
    finally:
        _bound.reset(token)


def pool_of(count: int) -> ThreadPoolExecutor:
    """A pool whose threads inherit the caller's context variables, and start no more threads."""
    return ThreadPoolExecutor(max(count, 1), initializer=_enter, initargs=(copy_context(),))


def _enter(context: Context) -> None:
    for variable, value in context.items():
        variable.set(value)
    _nested.set(True)


def in_threads(work: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """As `map`, but shared among the available threads."""
    calls = list(zip(*arguments, strict=True))
    if (count := min(available(), len(calls))) < 2:
        return [work(*call) for call in calls]
    with pool_of(count) as pool:
        return list(pool.map(lambda call: work(*call), calls))


class _Blas:
    """BLAS's thread limit is process-wide, so the first user sets it and the last restores it."""

    lock, users, limit = threading.Lock(), 0, ExitStack()
    libraries = staticmethod(cache(ThreadpoolController))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _Blas.lock:
        if not _Blas.users:
            _Blas.limit.enter_context(_Blas.libraries().limit(limits=1, user_api="blas"))
        _Blas.users += 1
    try:
        yield
    finally:
        with _Blas.lock:
            _Blas.users -= 1
            if not _Blas.users:
                _Blas.limit.close()
