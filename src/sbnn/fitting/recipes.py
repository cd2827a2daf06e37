"""Two configurations of the one engine: the default, and the paper's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sbnn.fitting.prior import default_kernel
from sbnn.inference.kl import gaussian_kl, stein_kl
from sbnn.inference.optimiser import Optimiser
from sbnn.inference.selbo import Method
from sbnn.kernels import RBF
from sbnn.kernels.base import Expression
from sbnn.networks.last_layer import GaussianLastLayer
from sbnn.networks.mean_field import MeanField

PAPER_KL_WEIGHT = 0.24
LARGE_ROWS = 3000
_FEWEST_ROWS_FOR_NETWORKS = 16
_KNOTS = 17


class Kind(NamedTuple):
    """One team of networks. `knots` is the number of hat functions for a column."""

    method: Method
    knots: int = 0


@dataclass(frozen=True)
class Recipe:
    """With `folds`, member k never sees fold k, and the conditioned prior joins the posterior.

    `networks_alone` leaves that prior out again, for the ablation.
    """

    kernel: Expression
    kinds: tuple[Kind, ...]
    members: int
    folds: int
    steps: int
    batch_size: int
    learning_rate: float = 1.2e-2
    kl_weight: float = PAPER_KL_WEIGHT
    networks_alone: bool = False


def default(rows: int) -> Recipe:
    """Plain inputs suit a smooth function and hats a jagged one, so held-out rows weigh both."""
    if rows <= LARGE_ROWS:
        method = Method(GaussianLastLayer(), gaussian_kl, Optimiser(0.05, orthogonal=True))
        steps = 50 * int(np.clip(rows // 10, 6, 26)) * (rows >= _FEWEST_ROWS_FOR_NETWORKS)
        kinds = Kind(method), Kind(method, _KNOTS)
        return Recipe(default_kernel(), kinds, members=8, folds=8, steps=steps, batch_size=64)
    # With many rows, members differ little, and the time is better spent on wider ones.
    members, width, decay = (4, 64, 0.1) if rows < 20_000 else (2, 128, 0.03)
    smooth, sharp = (
        Method(
            GaussianLastLayer(3, width, smooth=smooth),
            gaussian_kl,
            Optimiser(decay, orthogonal=True),
        )
        for smooth in (True, False)
    )
    steps = 50 * round(36 * (max(rows, 10_000) / 10_000) ** 0.25)
    batch_size = 256 if rows < 200_000 else 512
    kinds = Kind(smooth), Kind(sharp, _KNOTS)
    return Recipe(default_kernel(), kinds, members, folds=16, steps=steps, batch_size=batch_size)


def paper(rows: int) -> Recipe:
    network = MeanField(width=50 if rows <= LARGE_ROWS else 100)
    steps = min(2000 * -(-rows // 16), 40_000)
    kinds = (Kind(Method(network, stein_kl, Optimiser())),)
    return Recipe(RBF(), kinds, members=1, folds=0, steps=steps, batch_size=16, learning_rate=2e-4)


RECIPES: dict[str, Callable[[int], Recipe]] = {"default": default, "paper": paper}
