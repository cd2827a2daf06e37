"""Arrays nested in named tuples and dicts. This is `jax.tree` without the second that JAX takes to
start."""

from collections.abc import Callable
from typing import Any, TypeVar

from sbnn.shapes import Array

T = TypeVar("T")


def mapped(work: Callable[[Array], Array], tree: T) -> T:
    nested: Any = tree
    if isinstance(tree, dict):
        nested = {name: mapped(work, part) for name, part in sorted(tree.items())}
    elif isinstance(tree, tuple):
        nested = type(tree)(*(mapped(work, part) for part in tree))
    elif tree is not None:
        nested = work(tree)
    return nested


def leaves(tree: object) -> list[Array]:
    found: list[Array] = []
    mapped(found.append, tree)
    return found
