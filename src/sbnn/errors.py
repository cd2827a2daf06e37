"""The errors and the warning that sbnn raises on purpose."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_IN_PYTHON = {
    "decimal": "Convert the column to numbers first.",
    "dates": "Convert the column with pandas.to_datetime first, and give it the format.",
    "missing": "Correct the cell, or replace it by None if it marks a gap.",
    "text": "To read the column as categories, give it the category dtype.",
}


class SbnnError(Exception):
    """Base of every error whose message is meant for the user."""


class InputError(SbnnError, ValueError):
    """Data or a setting that cannot be used as given."""


class InputTypeError(InputError, TypeError):
    """Data of a type that cannot be used."""


class ReadingError(InputError):
    """A table that cannot be read as it is. For each setting that may help, `choices` has the
    values to try, so that Python, the command line and the page can each say how."""

    def __init__(self, cause: str, **choices: tuple[Any, ...]) -> None:
        super().__init__(cause)
        self.cause, self.choices = cause, choices

    def __str__(self) -> str:
        return self.worded(_IN_PYTHON)

    def worded(self, ways_on: Mapping[str, str]) -> str:
        return " ".join([self.cause, *(ways_on[each] for each in self.choices if each in ways_on)])


class ModelFileError(SbnnError, ValueError):
    """A model file that is damaged, foreign, or written by a newer release."""


class DivergenceError(SbnnError, RuntimeError):
    """A fit whose numbers stopped being finite."""


class SbnnWarning(UserWarning):
    """Something in the data that deserves a look, though the work went on."""


_muted: ContextVar[tuple[type[SbnnWarning], ...]] = ContextVar("muted", default=())
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def warn(message: str, kind: type[SbnnWarning] = SbnnWarning) -> None:
    if issubclass(kind, _muted.get()):
        return
    if (messages := _collected.get()) is None:
        warnings.warn(message, kind, stacklevel=3)
    elif message not in messages:
        messages.append(message)


@contextmanager
def collected() -> Iterator[list[str]]:
    """Collect the block's warnings in a list, for a user who does not see the terminal."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


@contextmanager
def muted(kind: type[SbnnWarning] = SbnnWarning) -> Iterator[None]:
    """Silence these warnings in this context only. Python's filters would affect every thread."""
    token = _muted.set((*_muted.get(), kind))
    try:
        yield
    finally:
        _muted.reset(token)


def listed(items: Iterable[object], most: int = 12) -> str:
    """Names for a message: quoted, and cut short."""
    names = [repr(item)[:60] for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def check_count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return value.__index__()


def check_coverage(coverage: float) -> float:
    if not 0 < coverage < 1:
        raise InputError(f"The coverage must be between 0 and 1, such as 0.9, not {coverage}.")
    return coverage
