"""A user's parameters, of which the arrays of floats are trained and the rest stay fixed."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sbnn.shapes import Array


def trained(params: Any) -> list[Array]:
    return list(filter(_is_trained, jax.tree.leaves(params)))


def with_trained(params: Any, arrays: Sequence[Array]) -> Any:
    """`params`, with its trained arrays replaced by `arrays`."""
    new = iter(arrays)
    return jax.tree.map(
        lambda old: next(new).reshape(old.shape) if _is_trained(old) else old, params
    )


def _is_trained(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray) and jnp.issubdtype(leaf.dtype, jnp.floating)
