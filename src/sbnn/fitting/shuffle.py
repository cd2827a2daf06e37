"""All of a host's rows in random order, in memory or on disk."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import numpy as np
from jaxtyping import Float

from sbnn.errors import InputError

# A row's cells, then its latent target, known variance, censored side and fold.
Records = Float[np.ndarray, "rows fields"]
_BUCKET_BYTES = 2**26


class Shuffled(Protocol):
    def window(self, start: int, count: int) -> Records:
        """`count` consecutive rows, going round again after the last."""


class InMemory:
    def __init__(self, records: Records) -> None:
        self.records = records

    def window(self, start: int, count: int) -> Records:
        return self.records[(start + np.arange(count)) % len(self.records)]


class OnDisk:
    """Rows are dealt to buckets at random and each bucket is shuffled, so memory stays flat."""

    def __init__(
        self, folder: Path, chunks: Iterable[Records], shape: tuple[int, int], seed: int
    ) -> None:
        self.path, self.fields, rng = folder / "rows", shape[1], np.random.default_rng(seed)
        buckets = [folder / str(at) for at in range(1 + 8 * shape[0] * shape[1] // _BUCKET_BYTES)]
        for records in chunks:
            dealt = rng.integers(len(buckets), size=len(records))
            for at, bucket in enumerate(buckets):
                _append(bucket, records[dealt == at])
        for bucket in buckets:
            records = np.fromfile(bucket).reshape(-1, self.fields)
            bucket.unlink()
            _append(self.path, rng.permutation(records))
        self.rows = self.path.stat().st_size // (8 * self.fields)

    def window(self, start: int, count: int) -> Records:
        parts = []
        while count:
            start %= self.rows
            rows = min(count, self.rows - start)
            parts.append(
                np.fromfile(self.path, count=rows * self.fields, offset=8 * start * self.fields)
            )
            start, count = start + rows, count - rows
        return np.concatenate(parts).reshape(-1, self.fields)


def _append(path: Path, records: Records) -> None:
    try:
        with path.open("ab") as file:
            file.write(np.ascontiguousarray(records).data)
    except OSError as error:
        raise InputError(
            f"Cannot write the shuffled rows to {path.parent}: {error.strerror}. Free some space, "
            "or point TMPDIR at a larger disk."
        ) from error
