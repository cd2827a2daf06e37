"""An exported graph is traced from the code that predicts. The few steps that cannot be traced,
such as SciPy's search for a root, are marked so that the export can bring its own."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

Step = TypeVar("Step", bound=Callable[..., Any])
Replacements = Mapping[Callable[..., Any], Callable[..., Any]]
_replacements: ContextVar[Replacements] = ContextVar("replacements")


def replaceable(step: Step) -> Step:
    @wraps(step)
    def chosen(*arguments: Any, **keywords: Any) -> Any:
        return _replacements.get({}).get(chosen, step)(*arguments, **keywords)

    return cast(Step, chosen)


@contextmanager
def replaced(replacements: Replacements) -> Iterator[None]:
    token = _replacements.set(replacements)
    try:
        yield
    finally:
        _replacements.reset(token)
