"""Observation models. A file here with a named subclass of `Likelihood` adds one."""

import pkgutil
from collections.abc import Sequence
from importlib import import_module
from itertools import accumulate, pairwise

from sbnn.likelihoods.base import LIKELIHOODS, Gaussians, Likelihood, Noise

__all__ = ["LIKELIHOODS", "Gaussians", "Likelihood", "Noise", "of_kind", "output_slices"]
__all__ += ["real_noises"]

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def of_kind(kind: str) -> list[Likelihood]:
    """The variants of a likelihood that the user has named, the plainest first."""
    return [each for each in LIKELIHOODS.values() if each.kind == kind]


def real_noises() -> list[Likelihood]:
    """The likelihoods of a real number: "auto" trains with the first, and calibrates them all."""
    return [LIKELIHOODS[name] for name in ("heteroscedastic", "gaussian", "student-t", "mixture")]


def output_slices(likelihoods: Sequence[Likelihood]) -> list[slice]:
    """The slice of the latent functions that belongs to each target."""
    ends = accumulate((each.outputs for each in likelihoods), initial=0)
    return [slice(*pair) for pair in pairwise(ends)]
