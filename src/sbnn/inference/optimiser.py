"""The direction of a step. The loop scales it by the learning rate."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Float

from sbnn.networks.base import Weights


class Optimiser(NamedTuple):
    """Adam with decoupled weight decay. With `orthogonal`, hidden layers use Muon instead."""

    decay: float = 0.0
    orthogonal: bool = False

    def build(self) -> optax.GradientTransformation:
        direction = optax.scale_by_adam(b2=0.99 if self.decay else 0.999)
        if self.orthogonal:
            orthogonalise = optax.stateless(lambda moves, _: jax.tree.map(_orthogonalised, moves))
            muon = optax.chain(optax.trace(0.9, nesterov=True), orthogonalise)
            direction = optax.partition({False: direction, True: muon}, _is_hidden)
        return optax.chain(direction, optax.add_decayed_weights(self.decay))


def _is_hidden(weights: Weights) -> dict[str, bool]:
    return {name: name.startswith("hidden") for name in weights}


def _orthogonalised(move: Float[Array, "members a b"]) -> Float[Array, "members a b"]:
    """Singular values pushed toward 1 by Newton-Schulz steps (Jordan, 2024), at Adam's size."""
    move /= jnp.sqrt(jnp.sum(move**2, axis=(1, 2), keepdims=True)) + 1e-12
    for _ in range(3):
        gram = move @ move.mT
        move = 3.4445 * move + (2.0315 * gram @ gram - 4.775 * gram) @ move
    return 0.2 * move.shape[-1] ** 0.5 * move
