"""The direction of a step. The loop scales it by the learning rate."""

from functools import partial
from typing import NamedTuple

import jax
import optax
from optax.contrib import MuonDimensionNumbers, scale_by_muon


class Optimiser(NamedTuple):
    """Adam with decoupled weight decay. Layers between two hidden ones use Muon instead."""

    decay: float = 0.0

    def build(self) -> optax.GradientTransformation:
        adam = optax.scale_by_adam(b2=0.99 if self.decay else 0.999)
        # The matrices are the last two axes. Muon's moves are brought to the size of Adam's.
        axes = partial(jax.tree.map, lambda _: MuonDimensionNumbers(1, 2))
        sized = optax.stateless_with_tree_map(lambda move, _: 0.2 * move.shape[-1] ** 0.5 * move)
        muon = scale_by_muon(ns_steps=3, beta=0.9, weight_dimension_numbers=axes)
        parts = {False: adam, True: optax.chain(muon, sized)}
        direction = optax.partition(parts, lambda own: {n: n.startswith("hidden") for n in own})
        return optax.chain(direction, optax.add_decayed_weights(self.decay))
