"""Samplers of measurement points, for inputs of any shape."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Shaped

Batch = Shaped[Array, "rows *shape"]
# An axis shorter than this, such as that of colours, is not spliced, reversed or rolled.
_SHORTEST_AXIS = 5
# The least and the most noise, in standard deviations of the inputs.
_NOISE = 0.1, 3.0


def uniform_points(key: Array, low: Array, high: Array, count: int) -> Batch:
    """Uniform points in the box from `low` to `high`, which have the shape of one input."""
    return jax.random.uniform(key, (count, *jnp.shape(low)), minval=low, maxval=high)


def corrupted_points(key: Array, batch: Batch, count: int) -> Batch:
    """Altered inputs from the `batch`: two spliced or averaged, or one with noise. Images and
    sequences are also reversed or rolled. Integer inputs are never averaged or given noise."""
    keys = jax.random.split(key, count)
    return jax.vmap(_corrupted, (0, None, 0))(keys, jnp.asarray(batch), jnp.arange(count))


def _corrupted(key: Array, batch: Batch, turn: Array) -> Array:
    # One call for all the uniform numbers, since each call takes long to compile.
    first, second, share, way, reach = jax.random.uniform(key, (5,))
    a, b = (batch[(own * len(batch)).astype(int) % len(batch)] for own in (first, second))
    share = 0.3 + 0.4 * share
    axes = [at for at, size in enumerate(a.shape) if size >= _SHORTEST_AXIS] or [0]
    whole = not jnp.issubdtype(a.dtype, jnp.floating)
    # A vector of floats is taken as a table's row, whose columns have units of their own.
    ordered = whole or a.ndim > 1
    along = [_along(a, b, axis, share)[: 3 if ordered else 1] for axis in axes]
    kinds = list(jnp.array(along)[(way * len(axes)).astype(int) % len(axes)])
    if not whole:
        spread = batch.std(axis=None if ordered else 0)
        size = _NOISE[0] * (_NOISE[1] / _NOISE[0]) ** reach
        noise = size * spread * jax.random.normal(jax.random.fold_in(key, 1), a.shape)
        kinds += [share * a + (1 - share) * b, a + noise]
    return jnp.stack(kinds)[turn % len(kinds)].astype(a.dtype)


def _along(a: Array, b: Array, axis: int, share: Array) -> list[Array]:
    """`a` spliced with `b`, `a` reversed, and `a` rolled."""
    cut = (share * a.shape[axis]).astype(int)
    before = jax.lax.broadcasted_iota(int, a.shape, axis) < cut
    return [jnp.where(before, a, b), jnp.flip(a, axis), jnp.roll(a, cut, axis)]
