"""A network that the user wrote."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sbnn.shapes import Array


@dataclass(frozen=True, eq=False)
class Network:
    """JAX functions from one input, of any shape, to features. sbnn adds the random last layer.

    Parameters
    ----------
    init : `init(key)` gives the parameters, as any pytree. Its arrays of floats are trained.
    apply : `apply(params, x)` gives a vector of features for one input.
    embed : `embed(x)` gives the vector on which the prior is defined, by default the input.
    sample : `sample(key, batch, count)` gives `count` measurement points, shaped like inputs. The
        default is `sbnn.functional.corrupted_points`.
    """

    init: Callable[[Array], Any]
    apply: Callable[[Any, Array], Array]
    embed: Callable[[Array], Array] | None = None
    sample: Callable[[Array, Array, int], Array] | None = None
