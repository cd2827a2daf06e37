"""The compact model's network, and the encoding of its inputs."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sbnn.numerics.arrays import lookup
from sbnn.numerics.chunks import in_whole_tiles
from sbnn.numerics.replacing import replaceable
from sbnn.shapes import Features, Values

Heads = Float[np.ndarray, "rows heads"]
Matrices = tuple[Float[np.ndarray, "inputs units"], ...]
Biases = tuple[Float[np.ndarray, " units"], ...]


class Embedding(NamedTuple):
    """Embeds the levels whose codes are the features at `coded`. A code below its column's entry in
    `embedded` has its own row of `table`, and the column's other codes share the next row."""

    coded: Int[np.ndarray, " coded"]
    embedded: Int[np.ndarray, " coded"]
    table: Float[np.ndarray, "levels dimensions"]

    @property
    def width(self) -> int:
        return len(self.coded) * self.table.shape[1]

    def __call__(self, x: Features) -> Float[np.ndarray, "rows width"]:
        codes = x[:, self.coded]
        places = np.where((codes >= 0) & (codes < self.embedded), codes, self.embedded)
        firsts = np.cumsum(self.embedded + 1) - self.embedded - 1
        return lookup(self.table, (firsts + places).astype(int)).reshape(len(x), self.width)


@dataclass(frozen=True, eq=False)
class Encoder:
    """The inputs: the features at `reads` times `scales`, then ramps, then the `embedding`.

    The `ramped` features have ramps that rise from 0 to 1, from `starts` at their `slopes`: the
    piecewise linear encoding of Gorishniy et al. (2022).
    """

    reads: Int[np.ndarray, " read"]
    scales: Float[np.ndarray, " read"]
    ramped: Int[np.ndarray, " ramped"]
    starts: Float[np.ndarray, "ramped ramps"]
    slopes: Float[np.ndarray, "ramped ramps"]
    embedding: Embedding

    def __call__(self, x: Features, dtype: np.dtype) -> Float[np.ndarray, "rows inputs"]:
        # With the rows on the last axis, every operation runs over contiguous memory.
        columns = x.T.astype(dtype, order="C")
        read, ramps = len(self.reads), self.starts.size
        width = read + ramps + self.embedding.width
        inputs = np.empty((width, len(x)), dtype)
        np.multiply(columns[self.reads], self.scales[:, None], out=inputs[:read])
        rises = inputs[read : read + ramps].reshape(*self.starts.shape, len(x))
        np.subtract(columns[self.ramped, None], self.starts[..., None], out=rises)
        rises *= self.slopes[..., None]
        rises.clip(0, 1, out=rises)
        if self.embedding.width:
            inputs[read + ramps :] = self.embedding(x).T
        return inputs.T


@dataclass(frozen=True, eq=False)
class Network:
    """A multilayer perceptron. Its hidden layers work in the precision of their `weights`."""

    encoder: Encoder
    weights: Matrices
    biases: Biases

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(map(len, self.biases[:-1]))

    def in_double_precision(self) -> "Network":
        return replace(self, weights=tuple(matrix.astype(float) for matrix in self.weights))

    @replaceable
    def __call__(self, x: Features) -> Heads:
        hidden = self.encoder(in_whole_tiles(x), self.weights[0].dtype)
        for matrix, bias in zip(self.weights[:-1], self.biases, strict=False):
            hidden = hidden @ matrix
            hidden += bias
            hidden += smooth_abs(hidden)
        return hidden[: len(x)].astype(float) @ self.weights[-1] + self.biases[-1]


def smooth_abs(z: Values) -> Values:
    """√(z² + 1). Added to z it is squareplus (Barron, 2021), a smooth ReLU with no exponential."""
    root = np.square(z)
    root += 1
    return np.sqrt(root, out=root)
