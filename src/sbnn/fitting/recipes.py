"""Two configurations of the one engine: the default, and the paper's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sbnn.fitting.prior import default_kernel, T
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


class Kind(NamedTuple):
    """One team of networks. `knots` is the number of hat functions for a column."""

    method: Method
    knots: int = 0


@dataclass(frozen=True)
class Recipe:
    """With `folds`, member k never sees fold k, and the conditioned prior joins the posterior."""

    kernel: Expression
    kinds: tuple[Kind, ...]
    members: int
    folds: int
    steps: int
    batch_size: int
    learning_rate: float
    kl_weight: float = PAPER_KL_WEIGHT
    networks_alone: bool = False


def default(rows: int) -> Recipe:
    """Plain inputs suit a smooth function and hats a jagged one, so held-out rows weigh both."""
    if rows <= LARGE_ROWS:
        method = Method(GaussianLastLayer(width=T("WIDTH",64)), gaussian_kl, Optimiser(T("WD", 0.05), orthogonal=bool(T("MUON",1))))
        steps = 50 * int(np.clip(rows // 10, 6, T("CALLS", 26))) * (rows >= _FEWEST_ROWS_FOR_NETWORKS)
        return Recipe(default_kernel(), (Kind(method), Kind(method, T("KNOTS", 17))), 8, 8, steps, T("B", 64), T("LR", 1.2e-2), T("KL", 0.24))
    # With many rows, members differ little, and the time is better spent on wider ones.
    members, width, decay = (4, 64, 0.1) if rows < 20_000 else (2, 128, 0.03)
    smooth, sharp = (
        Method(GaussianLastLayer(3, width, smooth=smooth), gaussian_kl, Optimiser(decay, orthogonal=True))
        for smooth in (True, False)
    )
    steps = 50 * round(T("CALLS", 36) * (max(rows, 10_000) / 10_000) ** 0.25)
    batch_size = T("B", 256) if rows < 200_000 else 512
    return Recipe(default_kernel(), (Kind(smooth), Kind(sharp, 17)), members, 16, steps, batch_size, 1.2e-2)


def paper(rows: int) -> Recipe:
    network = MeanField(width=50 if rows <= LARGE_ROWS else 100)
    steps = min(2000 * -(-rows // 16), 40_000)
    return Recipe(RBF(), (Kind(Method(network, stein_kl, Optimiser())),), 1, 0, steps, 16, 2e-4)


RECIPES: dict[str, Callable[[int], Recipe]] = {"default": default, "paper": paper}
