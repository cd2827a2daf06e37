"""A user's network under a Gaussian last layer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sbnn.errors import InputError
from sbnn.networks.base import Functions, Inputs, Weights
from sbnn.networks.last_layer import GaussianLastLayer
from sbnn.networks.own import Network
from sbnn.numerics.chunks import by_chunks
from sbnn.own.inputs import Form
from sbnn.own.trees import trained, with_trained
from sbnn.shapes import Array, Features

# More features than this are narrowed by a linear layer, as the posterior grows with their square.
_WIDEST = 128
# Inputs go through in chunks of one of these sizes, so that few programs are compiled.
_FEW, _MANY = 16, 256


class Body:
    """The user's network up to its features. Untrained parameters are rebuilt from the `seed`."""

    def __init__(self, network: Network, form: Form, seed: int) -> None:
        self.network, self.form = network, form
        self.params = network.init(jax.random.key(seed % 2**31))
        self._compiled = jax.jit(self)
        self._embed = jax.jit(jax.vmap(lambda x: self._embed_one(self.form.shaped(x))))

    def __call__(self, arrays: Sequence[Array], flat: Array) -> Array:
        params = with_trained(self.params, arrays)
        return jax.vmap(lambda x: self.network.apply(params, x))(self.form.shaped(flat))

    @cached_property
    def start(self) -> list[Array]:
        return trained(self.params)

    @cached_property
    def width(self) -> int:
        one, shape = np.zeros((1, np.prod(self.form.shape)), np.float32), self.form.shape
        try:
            found = jax.eval_shape(self, self.start, one)
        except (TypeError, ValueError, IndexError) as error:
            cause = f"fails on one input, of shape {shape} and type {self.form.dtype}: {error}"
            raise InputError(f"The network's apply {cause}") from error
        if len(getattr(found, "shape", ())) != 2 or not found.shape[1]:
            given = (
                f"the shape {found.shape[1:]}" if hasattr(found, "shape") else type(found).__name__
            )
            raise InputError(
                f"The network must give a vector of features for one input of shape {shape}, but "
                f"it gave {given}."
            )
        return found.shape[1]

    def features(self, arrays: Sequence[Array], flat: Features) -> Features:
        found = _in_chunks(partial(self._compiled, arrays), flat.astype(self.form.dtype))
        if not np.isfinite(found).all():
            raise InputError("The network gave NaN or an infinity among the features of an input.")
        return found

    def embedded(self, flat: Features) -> Features:
        """The vectors on which the prior is defined: `embed` of each input, or the input itself."""
        flat = flat.astype(self.form.dtype)
        found = _in_chunks(self._embed, flat) if self.network.embed else flat.astype(float)
        if not np.isfinite(found).all():
            raise InputError("The network's embed or sample gave NaN or an infinity.")
        return found

    def _embed_one(self, x: Array) -> Array:
        return jnp.ravel(self.network.embed(x) if self.network.embed else x)


def _in_chunks(compiled: Callable[[Features], Array], flat: Features) -> Features:
    def part(rows: slice) -> Features:
        own = flat[rows]
        spare = (_FEW if len(own) <= _FEW else _MANY) - len(own)
        padded = np.pad(own, [(0, spare), (0, 0)])
        return np.asarray(compiled(padded), float)[: len(own)]

    return by_chunks(part, len(flat), _MANY)


body_of = lru_cache(maxsize=8)(Body)


@dataclass(frozen=True)
class Headed(GaussianLastLayer):
    """The body under a Gaussian last layer, as an ensemble of one. Its arrays are stored flat."""

    body: Any = None

    def initial(self, rng: np.random.Generator, inputs: Inputs, members: int) -> Weights:
        weights = {
            f"body{at}": np.asarray(own).reshape(1, 1, -1) for at, own in enumerate(self.body.start)
        }
        wide, width = self.body.width, min(self.body.width, _WIDEST)
        if wide > width:
            weights["narrow"] = rng.standard_normal((1, wide, width)) / wide**0.5
        heads = inputs.outputs * (2 + self.rank)
        weights["last"] = rng.standard_normal((1, width, heads)) * 0.1 / width**0.5
        return weights | {"last_bias": np.zeros((1, 1, heads))}

    def arrays(self, weights: Weights) -> list[Array]:
        return [weights[f"body{at}"] for at in range(len(self.body.start))]

    def functions(
        self, weights: Weights, inputs: Inputs, x: Features, draws: Weights, xp: ModuleType
    ) -> Functions:
        hidden = (self.body if xp is jnp else self.body.features)(self.arrays(weights), x)[None]
        hidden = hidden @ weights["narrow"] if "narrow" in weights else hidden
        return self._heads(hidden @ weights["last"] + weights["last_bias"], inputs, xp)
