"""Sharing work among a bounded number of threads."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import Context, ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
# Past this, Python's lock leaves nothing to gain.
_MOST = 8
_bound: ContextVar[int | None] = ContextVar("bound", default=None)
_nested = ContextVar("nested", default=False)


def available() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return 1 if _nested.get() else _bound.get() or min(cores or 1, _MOST)


def is_bounded() -> bool:
    return _bound.get() is not None


@contextmanager
def at_most(jobs: int | None) -> Iterator[None]:
    """As in scikit-learn, -1 is all the cores and -2 all but one."""
    if jobs is None or jobs == -1:
        yield
        return
    token = _bound.set(jobs if jobs > 0 else max((os.cpu_count() or 1) + 1 + jobs, 1))
    try:
        with one_blas_thread():
            yield
    finally:
        _bound.reset(token)


def pool_of(count: int) -> ThreadPoolExecutor:
    """Its threads start no more of their own, and share the caller's context, such as any bound."""
    return ThreadPoolExecutor(max(count, 1), initializer=_enter, initargs=(copy_context(),))


def _enter(context: Context) -> None:
    for variable, value in context.items():
        variable.set(value)
    _nested.set(True)


def in_threads(work: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """As `map`."""
    calls = list(zip(*arguments, strict=True))
    if (count := min(available(), len(calls))) < 2:
        return [work(*call) for call in calls]
    with pool_of(count) as pool:
        return list(pool.map(lambda call: work(*call), calls))


class _Blas:
    """Its limit is process-wide, so the first user sets it and the last restores it."""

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
