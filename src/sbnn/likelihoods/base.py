"""What defines a likelihood. `expectations.py` and `sites.py` derive the rest from it."""

from types import ModuleType
from typing import ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float

from sbnn.distributions import Link, Predictive
from sbnn.likelihoods import covariates
from sbnn.rows import Rows
from sbnn.shapes import Array, Mask, Values

LIKELIHOODS: dict[str, "Likelihood"] = {}
# A likelihood's own parameters at each row, such as a log variance or a dispersion.
Noise = Float[Array, "*members rows parameters"]
Latent = Float[Array, "*members rows outputs"]
PerRow = Float[Array, "*members rows"]


class Gaussians(NamedTuple):
    """The mean and variance of the latent functions at each row."""

    mean: Latent
    variance: Latent


class Form(NamedTuple):
    """A model of the noise for calibration: `start + θ @ directions @ covariates`, with a standard
    normal prior on θ. A target rounded to steps of 1 adds the variance `rounding`."""

    start: Float[np.ndarray, " parameters"]
    directions: Float[np.ndarray, "free parameters covariates"]
    rounding: float = 1 / 12


class Likelihood:
    """How a row's target arises from `outputs` latent functions. It holds nothing that is fitted.

    A subclass sets `name`, and writes `log_density` and `predictive`. The other methods suit a
    target that can be any number. `xp` is the array module: NumPy or `jax.numpy`.
    """

    name: ClassVar[str]
    # The name that users give, by default `name`. The fit chooses among the variants of one kind.
    kind: ClassVar[str]
    outputs: int = 1
    # Its support in words, for messages.
    support: ClassVar[str] = "numbers"
    # Whether the target is the function plus noise, whose variance is fitted with the prior.
    additive: ClassVar[bool] = False
    # Whether its functions are logits of classes. They share a kernel, and fade far from the rows.
    classifies: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            cls.kind = vars(cls).get("kind", cls.name)
            LIKELIHOODS[cls.name] = cls()

    def __eq__(self, other: object) -> bool:
        """By value, since it is part of the key of a compiled program."""
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(type(self))

    def log_density(self, rows: Rows, f: Latent, noise: Noise, xp: ModuleType) -> PerRow:
        """`log p(y | f)`. In a batch, `rows.censoring` is None if no row can be censored."""
        raise NotImplementedError

    def predictive(self, rows: Rows, f: Gaussians, noise: Noise, link: Link) -> Predictive:
        """The distribution of new observations at `rows`, in the user's units."""
        raise NotImplementedError

    def admits(self, y: Values) -> Values:
        """Whether each value lies in the support."""
        return np.ones(y.shape, bool)

    def links(self, rows: Rows, lower: float, upper: float) -> list[Link]:
        """The scales on which `log_density` may read the target. The prior's fit picks one."""
        return [Link(lower=lower, upper=upper)]

    def first_sites(self, rows: Rows) -> Rows:
        """A rough value of each latent function at each row, from the row alone."""
        return rows

    def noise(self, log_scale: Latent, xp: ModuleType) -> Noise:
        """The parameters before calibration, from the networks' or the prior's noise scale."""
        return log_scale

    def forms(self, log_scale: float, rows: Rows, f: Gaussians) -> list[Form]:
        """The noise models to try on held-out rows, given `f` and the residuals' log scale."""
        start, wider = (self.noise(np.full((1, self.outputs), log_scale + s), np) for s in (0, 0.5))
        return [Form(start[0], covariates.scaling(wider[0] - start[0]))]


def readable(likelihood: Likelihood, rows: Rows) -> Mask:
    """Which rows the likelihood can take. Their targets must lie in its support, only additive
    noise allows a known error, and a class cannot be censored."""
    y, side, error = rows.y[:, 0], rows.censoring[:, 0], rows.known_error[:, 0]
    # The support must reach below an upper limit. It always reaches above a lower one.
    probe = np.select([side > 0, side < 0], [1, np.where(y < 0, -1, np.ceil(y))], y)
    refused = ((error > 0) & (not likelihood.additive)) | ((side != 0) & likelihood.classifies)
    return np.isnan(y) | (likelihood.admits(probe) & ~refused)
