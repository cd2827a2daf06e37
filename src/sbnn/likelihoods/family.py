"""The form that all noise shares: a mixture whose parts are linear in the cues."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sbnn.likelihoods import cues

LOGIT, OFFSET, LOG_VARIANCE = range(3)
Coefficients = Float[np.ndarray, "3 components cues"]


class Family(NamedTuple):
    """Coefficients `base + θ @ directions`, with a standard normal prior on θ.

    `grain` is the least variance of a component, in squared steps of a rounded target.
    """

    base: Coefficients
    directions: list[Coefficients]
    heavy_tails: bool = False
    grain: float = 1 / 12


def constant(
    logits: Iterable[float], offsets: Iterable[float], log_variances: Iterable[float]
) -> Coefficients:
    values = np.array([list(logits), list(offsets), list(log_variances)])
    return values[..., None] * (np.arange(cues.COUNT) == cues.ONE)


def direction(part: int, cue: int, sizes: Iterable[float]) -> Coefficients:
    """Moves one part of each component with one cue, by that component's size."""
    return np.einsum("p,k,c->pkc", np.eye(3)[part], np.array(list(sizes)), np.eye(cues.COUNT)[cue])


def along_levels(part: int, sizes: Iterable[float]) -> list[Coefficients]:
    """A random walk over the levels' hats, so that neighbouring levels stay alike."""
    each = np.array([direction(part, cue, list(sizes)) for cue in cues.LEVELS])
    steps = [np.tril(np.ones(len(each)))[at] - (at + 1) / len(each) for at in range(len(each) - 1)]
    return [np.tensordot(step, each, 1) for step in steps]


class Components(NamedTuple):
    """`offsets` have had their weighted mean taken off: noise has a mean of zero."""

    weights: Float[np.ndarray, "components rows"]
    offsets: Float[np.ndarray, "components rows"]
    variances: Float[np.ndarray, "components rows"]


def components(coefficients: Coefficients, row_cues: Float[np.ndarray, "rows cues"]) -> Components:
    logits, offsets, log_variances = coefficients @ row_cues.T
    weights = np.exp(logits - logits.max(axis=0))
    weights /= weights.sum(axis=0)
    offsets = offsets - np.sum(weights * offsets, axis=0)
    return Components(weights, offsets, np.exp(np.clip(log_variances, -40, 40)))
