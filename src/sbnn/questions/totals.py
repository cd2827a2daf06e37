"""The sum of new observations, overall or by segment.

Means are added up exactly. The spread comes from joint draws at a sample of each segment's rows,
so time is linear in the rows and memory is flat. A small segment is drawn in full.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from sbnn.encoding.novelty import FLAG
from sbnn.errors import InputError, check_coverage, warn
from sbnn.estimators import Estimator
from sbnn.model.joint import Joint
from sbnn.model.model import Model
from sbnn.numerics.chunks import slices
from sbnn.parsing.frames import as_frame
from sbnn.questions.segments import ALL, in_order, labels_of, without_gaps
from sbnn.shapes import Cells, Positions, Values, Vector

# A classifier has a sum for each class, and any other model has one.
Sums = Float[np.ndarray, "segments sums"]
_ROWS_AT_ONCE, _DRAWN_TOGETHER = 65_536, 256
# The size of the sample of rows: overall, and at least in each segment.
_SAMPLED, _OF_A_SEGMENT = 4096, 256
# With this many draws, an interval's coverage is off by about one percentage point.
_DRAWS = 1000
# A warning is given if more than this share of the rows is novel.
_NOVEL = 0.1
# Some rows' cells, the labels of their segments, and those of any groups.
Piece = tuple[Cells, pd.DataFrame, pd.DataFrame | None]


def total(
    model: Estimator, X: Any, by: Any = None, coverage: float = 0.9, *, groups: Any = None
) -> pd.DataFrame:
    """`rows`, and the `mean`, `lower` and `upper` of the sum of new observations at `X`.

    `by` is a column, a list of columns or an array of labels, and gives a row for each segment.
    Classes, or several targets, are the outer part of the index. After a fit with groups, rows that
    share one of `groups` share its effect.
    """
    # Inputs with more than two axes, for a user's network, have no columns for `by` to name.
    named = np.zeros((len(X), 1)) if getattr(X, "ndim", 2) > 2 else X
    schema, table = model.joint_.schema, as_frame(named)
    labels = labels_of(named, [] if by is None else by)
    units = None if groups is None else labels_of(named, groups)

    def piece(rows: slice) -> Piece:
        cells = schema.cells(
            X[rows] if named is not X or isinstance(X, np.ndarray) else table.iloc[rows]
        )
        return cells, labels.iloc[rows], None if units is None else units.iloc[rows]

    return total_of(model.joint_, map(piece, slices(len(table), _ROWS_AT_ONCE)), coverage)


def total_of(joint: Joint, pieces: Iterable[Piece], coverage: float) -> pd.DataFrame:
    chances = 0.5 + check_coverage(coverage) * np.array([-0.5, 0.5])
    tallies, segments, names = list(map(_Tally, joint.models)), dict[tuple, int](), []
    for cells, labels, groups in (piece for piece in pieces if len(piece[0])):
        names, keys = list(labels), [(ALL,)]
        codes = np.zeros(len(cells), int)
        if names:
            grouped = without_gaps(labels.set_axis(range(len(names)), axis=1))
            codes = grouped.groupby(list(grouped), sort=False, observed=True).ngroup().to_numpy()
            keys = list(
                grouped.iloc[np.unique(codes, return_index=True)[1]].itertuples(False, None)
            )
        codes = np.array([segments.setdefault(key, len(segments)) for key in keys])[codes]
        units = None if groups is None else pd.util.hash_pandas_object(groups, index=False)
        for tally in tallies:
            tally.add(cells, codes, len(segments), units)
    if segments and groups is not None and not any(model.group_share for model in joint.models):
        warn("The model has no effect that a group's rows share, so groups changes nothing.")
    if not segments:
        raise InputError("There are no rows to add up.")
    index = pd.MultiIndex.from_tuples(list(segments), names=names or [None])
    order = [segments[key] for key in sorted(segments, key=lambda key: [*map(in_order, key)])]
    frames = [frame.set_axis(index).iloc[order] for own in tallies for frame in own.frames(chances)]
    if (novel := tallies[0].novel) > _NOVEL:
        warn(f"About {novel:.0%} of the rows are unlike the training rows.")
    if (keys := joint.models[0].summary.classes or joint.targets)[1:]:  # type: ignore[assignment]
        table = pd.concat(frames, keys=keys)
        return table if names else table.droplevel(1)
    return frames[0] if names[1:] else frames[0].set_axis(frames[0].index.get_level_values(0))


@dataclass
class _Tally:
    """Each segment's rows and means so far, and a priority sample (Duffield et al., 2007).

    A row's priority is its size over a uniform number. With `bar` the highest priority that its
    segment has dropped, a row that is kept stands for max(1, bar / size) rows.
    """

    model: Model
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    sums: pd.DataFrame = field(default_factory=pd.DataFrame)
    bars: Vector = field(default_factory=lambda: np.zeros(0))
    kept: pd.DataFrame = field(default_factory=pd.DataFrame)
    cells: Cells | None = None

    def add(self, cells: Cells, segment: Positions, count: int, units: pd.Series | None) -> None:
        means, size = _means_and_sizes(self.model, cells)
        sums = pd.DataFrame(means).assign(rows=1).groupby(segment).sum()
        self.sums = sums.add(self.sums, fill_value=0) if len(self.sums) else sums
        self.bars = np.r_[self.bars, np.zeros(count - len(self.bars))]

        priority = size / self.rng.random(len(size))
        rows = pd.DataFrame({"segment": segment, "size": size, "priority": priority})
        rows = rows if units is None else rows.assign(unit=units.to_numpy())
        entering = priority > self.bars[segment]
        rows = pd.concat([self.kept, rows[entering]], ignore_index=True)
        cells = np.vstack([cells[:0] if self.cells is None else self.cells, cells[entering]])
        rows = rows.sort_values("priority", ascending=False)
        stays = (np.arange(len(rows)) < _SAMPLED) | (
            rows.groupby("segment").cumcount() < _OF_A_SEGMENT
        )
        np.maximum.at(self.bars, rows["segment"][~stays], rows["priority"][~stays])
        self.kept = rows[stays].sort_values("segment", kind="stable")
        self.cells = cells[self.kept.index]

    def _weights(self, kept: pd.DataFrame) -> Vector:
        return np.maximum(self.bars[kept["segment"]] / kept["size"].to_numpy(), 1)

    @property
    def novel(self) -> float:
        assert self.cells is not None
        flagged = self.model.novelty.score(self.cells) > FLAG
        return np.average(flagged, weights=self._weights(self.kept))

    def frames(self, chances: Vector) -> list[pd.DataFrame]:
        rows, means = self.sums["rows"].to_numpy(int), self.sums.drop(columns="rows").to_numpy()
        draw, segment = self.model.functions_and_observations(_DRAWS), self.kept["segment"]
        # Whole segments are drawn together, a few hundred rows at a time.
        firsts = np.searchsorted(segment, np.arange(len(rows)))
        starts = firsts[np.unique(firsts // _DRAWN_TOGETHER, return_index=True)[1]]
        parts = map(slice, starts, [*starts[1:], len(segment)])
        errors = (
            np.quantile(self._errors(draw, own), chances, -1, method="nearest") for own in parts
        )
        ends = means + np.concatenate(list(errors), axis=1)

        model, count = self.model, rows[:, None]
        bounds = (0, 1) if model.summary.classes else (model.link.lower, model.link.upper)
        ends = np.clip(ends, count * bounds[0], count * bounds[1])
        if model.summary.classes or model.predictive(model.schema.typical[:1]).whole:
            ends = np.rint(ends) + 0.0
        each = zip(means.T, *ends.swapaxes(1, 2), strict=True)
        return [pd.DataFrame({"rows": rows, "mean": m, "lower": a, "upper": b}) for m, a, b in each]

    def _errors(self, draw: Callable[[Cells], tuple[Values, Values]], part: slice) -> Values:
        """Draws of these segments' sums, less their means.

        With sampling weights w, the function's error is Σ w f. That counts a row's own variance v
        w² times instead of w times, so Σ (w² - w) v is removed. The summed noise of rows with w > 1
        is drawn from a gamma that matches its second and third cumulants.
        """
        assert self.cells is not None
        kept, cells = self.kept.iloc[part], self.cells[part]
        weights = self._weights(kept)
        share = self.model.group_share if "unit" in kept else 0.0
        sums = []
        for rows in slices(len(kept), _DRAWN_TOGETHER):
            members = np.unique(kept["segment"])[:, None] == kept["segment"].to_numpy()[rows]
            (functions, observations), w = draw(cells[rows]), weights[rows]
            noise = observations - functions
            errors = functions - _means_and_sizes(self.model, cells[rows])[0][..., None]
            if share:
                effects = np.array([_group_effect(unit) for unit in kept["unit"].iloc[rows]])[
                    :, None
                ]
                errors += np.sqrt(share) * noise.std(axis=-1, keepdims=True) * effects
                noise *= np.sqrt(1 - share)
            squares = noise**2
            terms = (
                (w, errors),
                (w == 1, noise),
                (w**2 - w, errors.var(axis=-1, keepdims=True)),
                (w * (w > 1), squares.mean(axis=-1, keepdims=True)),
                (w * (w > 1), (squares * noise).mean(axis=-1, keepdims=True)),
            )
            sums.append([np.tensordot(members * factor, own, 1) for factor, own in terms])
        errors, noise, excess, second, third = (np.sum(own, 0) for own in zip(*sums, strict=True))
        variance = np.var(errors, axis=-1, keepdims=True) + 1e-300
        errors *= np.sqrt(np.clip(1 - excess / variance, 1 / weights.max(), 1))
        return errors + noise + _skewed(second, third, self.rng)


def _group_effect(unit: int) -> Vector:
    return np.random.default_rng([1, unit]).standard_normal(_DRAWS)


def _skewed(variance: Values, third: Values, rng: np.random.Generator) -> Values:
    """Draws of mean 0 with these cumulants. A gamma of shape k has the skewness 2 / √k."""
    skewness = third / (variance**1.5 + 1e-300)
    shape = 4 / np.maximum(skewness**2, 1e-6)
    standard = (rng.gamma(shape, size=(*shape.shape[:-1], _DRAWS)) - shape) / np.sqrt(shape)
    return np.sqrt(variance) * np.where(skewness < 0, -standard, standard)


def _means_and_sizes(model: Model, cells: Cells) -> tuple[Sums, Vector]:
    """Each row's mean, and a size for sampling that grows with what it adds to a sum's error."""
    if model.summary.classes:
        return model.chances(cells).mean(), np.ones(len(cells))
    means = model.mean(cells)
    additive = model.noise.likelihood.additive and not model.link.knee
    sizes = model.schema.exposure(cells) if additive else abs(means)
    return means[:, None], np.maximum(sizes, 1e-300)
