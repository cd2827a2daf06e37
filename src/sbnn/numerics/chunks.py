"""Working through many rows a piece at a time, so that memory stays flat."""

from collections.abc import Callable

import numpy as np

from sbnn.shapes import Values

CHUNK_ROWS = 2048
_TILE = 16


def slices(rows: int, size: int = CHUNK_ROWS) -> list[slice]:
    """Consecutive slices that cover `rows`; one empty slice if there are none."""
    return [slice(start, start + size) for start in range(0, max(rows, 1), size)]


def by_chunks(work: Callable[[slice], Values], rows: int, size: int = CHUNK_ROWS) -> Values:
    return np.concatenate([work(piece) for piece in slices(rows, size)])


def in_whole_tiles(x: Values) -> Values:
    """`x` with rows of zeros added, so that single-precision BLAS rounds alike in any batch."""
    return np.vstack([x, np.zeros((-len(x) % _TILE, x.shape[1]))])
