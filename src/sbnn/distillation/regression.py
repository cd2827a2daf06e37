"""Fitting the network by weighted least squares. It is NumPy, so nothing is compiled."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg import eigh

from sbnn.distillation.soap import Matrix, Soap
from sbnn.predictor.network import Encoder, Heads, Network, smooth_abs
from sbnn.shapes import Features

Signs = Float[np.ndarray, " units"]
_BATCH = 256
# The loss for too small a variance is this many times that for too large a one.
_COST_OF_NARROWING = 3.0
# The learning rate at a width of 64, and its factor for the last layer, whose noise would dominate.
_LEARNING_RATE, _OF_THE_LAST = 2e-2, 0.3


class Examples(NamedTuple):
    """The loss is Σ weights · (network(x) - targets)²."""

    x: Features
    targets: Heads
    weights: Heads


def untrained(
    encoder: Encoder, examples: Examples, widths: tuple[int, ...], rng: np.random.Generator
) -> Network:
    """A randomly initialised network that predicts the targets' weighted mean."""
    inputs = encoder(examples.x[:1000], np.dtype(np.float32))
    sizes = pairwise([inputs.shape[1], *widths])
    weights = [rng.standard_normal(shape) * 0.7 / np.sqrt(shape[0]) for shape in sizes]
    weights[0] *= 0.5 * np.sqrt(inputs.shape[1] / (inputs.var(axis=0).sum() + 1e-3))
    biases = [rng.standard_normal(widths[0]) - inputs.mean(axis=0) @ weights[0]]
    biases += [-1.5 * matrix.sum(axis=0) for matrix in weights[1:]]
    mean = np.average(examples.targets, axis=0, weights=examples.weights)
    return Network(encoder, (*weights, np.zeros((widths[-1], len(mean)))), (*biases, mean))


def trained(
    start: Network,
    examples: Examples,
    steps: int,
    rng: np.random.Generator,
    directions: Signs | None = None,
    rate: float = 1.0,
) -> Network:
    """Train the network, keeping its mean monotone in each input with a sign in `directions`."""
    # The inputs are centred and turned to their principal axes, and the targets are standardised.
    # All of that is folded back into the weights at the end.
    inputs = start.encoder(examples.x, np.dtype(np.float32))
    inputs -= (centre := inputs.mean(axis=0))
    axes = _principal_axes(inputs) if directions is None else np.eye(len(centre), dtype=np.float32)
    inputs = inputs @ axes
    mean = np.average(examples.targets, axis=0, weights=examples.weights)
    squares = np.average((examples.targets - mean) ** 2, axis=0, weights=examples.weights)
    scale = np.sqrt(squares) + 1e-12
    targets = ((examples.targets - mean) / scale).astype(np.float32)
    precisions = examples.weights * scale**2
    precisions = (precisions / precisions.mean()).astype(np.float32)

    layers = [np.vstack(pair) for pair in zip(start.weights, start.biases, strict=True)]
    layers[0] = np.vstack([axes.T @ start.weights[0], start.biases[0] + centre @ start.weights[0]])
    layers[-1][-1] -= mean
    layers[-1] /= scale
    layers = [layer.astype(np.float32) for layer in layers]
    optimisers = [Soap(layer.shape) for layer in layers]
    if directions is None:
        # The inputs are on their principal axes already, so SOAP skips its costliest rotation.
        optimisers[0] = Soap(layers[0].shape, turns_inputs=False)
    signs = None if directions is None else _monotone_signs(directions, layers)

    rates = np.full(len(layers), rate * _LEARNING_RATE * min(64 / start.widths[0], 1))
    rates[-1] *= _OF_THE_LAST

    for step in range(steps):
        rows = rng.integers(len(inputs), size=_BATCH)
        batch = inputs[rows], targets[rows], precisions[rows]
        if signs is None:
            gradients = _gradients(layers, *batch)
        else:
            flips = list(map(_flips, layers, signs))
            gradients = _gradients(list(map(np.multiply, layers, flips)), *batch)
            gradients = list(map(np.multiply, gradients, flips))
        sizes = (rates * min((step + 1) / 20, 1) * (1 - step / steps)).tolist()
        for layer, optimiser, gradient, size in zip(
            layers, optimisers, gradients, sizes, strict=True
        ):
            layer -= size * optimiser.step(gradient)

    if signs is not None:
        layers = [layer * _flips(layer, sign) for layer, sign in zip(layers, signs, strict=True)]
    first = axes @ layers[0][:-1]
    layers[0] = np.vstack([first, layers[0][-1] - centre @ first])
    layers[-1] = layers[-1] * scale
    layers[-1][-1] += mean
    weights, biases = (tuple(layer[part] for layer in layers) for part in (slice(-1), -1))
    return Network(start.encoder, weights, biases)


def _principal_axes(inputs: Features) -> Matrix:
    """The principal axes of centred inputs, except those along which they do not vary."""
    some = inputs[:: 1 + len(inputs) // 20_000]
    if len(some) < some.shape[1]:
        # If X Xᵀ u = λ u, then Xᵀ u / √λ is an axis. A tiny λ is only single precision's rounding.
        variances, scores = eigh(some @ some.T, driver="evd")
        kept = variances >= 1e-6 * variances[-1]
        return some.T @ (scores[:, kept] / np.sqrt(variances[kept]))
    # Working in place saves gigabytes when there are thousands of features.
    scatter = (some.T @ some).astype(float, order="F")
    variances, axes = eigh(scatter, overwrite_a=True, driver="evd")
    return axes[:, variances >= 1e-10 * variances[-1]].astype(np.float32)


def _gradients(
    layers: list[Matrix], inputs: Features, targets: Heads, weights: Heads
) -> list[Matrix]:
    """The loss's gradient for each layer, by backpropagation. A layer's last row is its bias."""
    activations, slopes = [inputs], []
    for layer in layers[:-1]:
        z = activations[-1] @ layer[:-1] + layer[-1]
        root = smooth_abs(z)
        activations.append(z + root)
        slopes.append(activations[-1] / root)
    misses = activations[-1] @ layers[-1][:-1] + layers[-1][-1] - targets
    error, gradients = weights * misses, []
    of_variances = error[:, error.shape[1] // 2 : -1]
    of_variances[of_variances < 0] *= _COST_OF_NARROWING
    for layer in reversed(layers):
        gradients.append(np.vstack([activations.pop().T @ error, error.sum(axis=0)]))
        if slopes:
            error = error @ layer[:-1].T * slopes.pop()
    return gradients[::-1]


def _monotone_signs(directions: Signs, layers: list[Matrix]) -> list[Matrix]:
    """The sign that each weight must have, or NaN if it is free. Hidden units in turn rise with the
    monotone inputs, fall with them, or ignore them. A weight has the sign of its two ends' product,
    so every path to a mean rises. A falling unit with a negative weight is concave, so any rising
    shape can be built (Runje and Shankaranarayana, 2023)."""
    hidden = [np.resize([1, -1, 0], layer.shape[1]) for layer in layers[:-1]]
    heads = layers[-1].shape[1]
    means = np.arange(heads) < heads // 2
    signs = []
    for before, after in pairwise([directions, *hidden, means]):
        free = (before == 0)[:, None] | (~means if after is means else False)
        of_weights = np.where(free, np.nan, np.outer(before, after))
        signs.append(np.vstack([of_weights, np.full(len(after), np.nan)]).astype(np.float32))
    return signs


def _flips(layer: Matrix, signs: Matrix) -> Matrix:
    """Factors that give each weight its sign. Clipping instead would undo SOAP's descent."""
    return np.where(np.isnan(signs), 1, np.where(layer < 0, -signs, signs))
