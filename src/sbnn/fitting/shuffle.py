"""All of a host's rows in random order, in memory or on disk."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbnn.encoding.source import Source
from sbnn.errors import InputError
from sbnn.files import scratch_folder
from sbnn.fitting.dataset import Dataset
from sbnn.fitting.effects import Keys
from sbnn.fitting.outliers import comparable
from sbnn.fitting.sample import random_keys
from sbnn.numerics.chunks import by_chunks
from sbnn.rows import Rows, side_by_side
from sbnn.shapes import Values
from sbnn.training import devices

_BUCKET_BYTES = 2**26


class InMemory(NamedTuple):
    rows: Rows

    def window(self, start: int, count: int) -> Rows:
        return self.rows.take((start + np.arange(count)) % self.rows.size)


class OnDisk:
    """About `count` rows on disk, with the fields of `like`. They are dealt to buckets at random
    and each bucket is shuffled, so the memory needed does not grow with them."""

    def __init__(self, folder: Path, like: Rows, count: int) -> None:
        self.path = folder / "rows"
        self.record = np.dtype(
            [(n, a.dtype, a.shape[1:]) for n, a in like._asdict().items() if a is not None]
        )
        buckets = 1 + count * self.record.itemsize // _BUCKET_BYTES
        self.buckets = [folder / str(at) for at in range(buckets)]

    def fill(self, chunks: Iterable[Rows], seed: int) -> None:
        # The rows are moved as plain bytes, which NumPy does several times faster than records.
        rng, plain = np.random.default_rng(seed), np.dtype((np.void, self.record.itemsize))
        for rows in chunks:
            records = np.rec.fromarrays(
                [part for part in rows if part is not None], self.record
            ).view(plain, np.ndarray)
            dealt = rng.integers(len(self.buckets), size=rows.size)
            for at, bucket in enumerate(self.buckets):
                _append(bucket, records[dealt == at])
        for bucket in self.buckets:
            records = np.fromfile(bucket, plain)
            bucket.unlink()
            _append(self.path, records[rng.permutation(len(records))])

    def window(self, start: int, count: int) -> Rows:
        parts, size = [], self.record.itemsize
        while count:
            start %= self.path.stat().st_size // size
            parts.append(np.fromfile(self.path, self.record, count, offset=start * size))
            start, count = start + len(parts[-1]), count - len(parts[-1])
        names = self.record.names or ()
        return Rows(**{name: np.concatenate([part[name] for part in parts]) for name in names})


# `window` gives rows of cells, with NaN for an outlying target and any effects of levels as an
# offset. It wraps around after the last row.
Shuffled = InMemory | OnDisk


@contextmanager
def shuffled(
    source: Source, datasets: Sequence[Dataset], seed: int, needed: bool = True
) -> Iterator[Shuffled]:
    host, hosts, first = devices.host(), devices.hosts(), datasets[0]
    sample = inlying_rows(datasets)
    if first.sample.size == first.total or not needed:
        yield InMemory(sample.take(slice(host, None, hosts)))
        return
    with scratch_folder() as folder:
        rows = OnDisk(folder, sample, first.total)
        chunks = (_with_effects(*chunk, datasets) for chunk in streamed(source, datasets, seed))
        devices.gather(lambda: rows.fill(chunks, seed))
        yield rows


def inlying_rows(datasets: Sequence[Dataset]) -> Rows:
    """The sample's rows with all targets side by side, and NaN for each that is not an inlier."""
    rows, inliers = side_by_side([d.sample for d in datasets]), [d.inliers for d in datasets]
    return _with_effects(*_where(rows, datasets[0].keys, np.column_stack(inliers)), datasets)


def _where(rows: Rows, keys: Keys, inliers: Values) -> tuple[Rows, Keys]:
    some = inliers.any(axis=1)
    return rows._replace(y=np.where(inliers, rows.y, np.nan)).take(some), keys[some]


def _with_effects(rows: Rows, keys: Keys, datasets: Sequence[Dataset]) -> Rows:
    if not (schema := datasets[0].schema).coded.size:
        return rows
    codes = by_chunks(lambda part: schema.features(rows.x[part])[:, schema.coded], rows.size)
    each = [data.effects.of(codes, keys) for data in datasets if data.effects]
    weight = rows.weight * np.mean([own.weight for own in each], axis=0)
    return rows._replace(offset=np.hstack([own.offset for own in each]), weight=weight)


def streamed(source: Source, datasets: Sequence[Dataset], seed: int) -> Iterator[tuple[Rows, Keys]]:
    """This host's inliers, as cells."""
    first, start, (low, high) = datasets[0], 0, np.transpose(list(map(_inlying_range, datasets)))
    folds = pd.Series(first.sample.fold).groupby(first.sample.group).first()
    for rows in source.chunks():
        own = random_keys(start, rows.size, seed, devices.host())
        keys = np.where(rows.group, rows.group, own)
        start, known = start + rows.size, folds.index.get_indexer(keys)
        fold = np.where(known < 0, (keys % first.folds).astype(np.int8), folds.to_numpy()[known])
        cells, weight = first.schema.cells_of_typed(rows.x), rows.weight / first.weight_unit
        fold = fold if first.cuts is None else first.stretches(cells)
        y = comparable(first.schema, rows := rows._replace(x=cells, fold=fold, weight=weight))
        yield _where(rows, own, (low <= y) & (y <= high))


def _inlying_range(data: Dataset) -> tuple[float, float]:
    """The range of the inliers. The sample holds the most extreme targets, so any other row can
    take the verdict of the nearest sampled one."""
    every = comparable(data.schema, data.sample)
    y, strays = every[data.inliers], every[~data.inliers]
    low = (y.min() + strays.max(initial=-np.inf, where=strays < y.min())) / 2
    return low, (y.max() + strays.min(initial=np.inf, where=strays > y.max())) / 2


def _append(path: Path, records: np.ndarray) -> None:
    try:
        with path.open("ab") as file:
            file.write(records.tobytes())
    except OSError as error:
        raise InputError(
            f"Cannot write the shuffled rows to {path.parent}: {error.strerror}. Free some space, "
            "or point TMPDIR at a larger disk."
        ) from error
