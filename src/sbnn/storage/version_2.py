"""Reading files of format version 2: their records are converted to the present classes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace as Record
from typing import Any

import numpy as np

from sbnn.distributions import Link
from sbnn.encoding.novelty import Novelty
from sbnn.model.model import Model, Seen
from sbnn.numerics.boxes import Box
from sbnn.numerics.linalg import squared_distances
from sbnn.predictor.predictor import Predictor
from sbnn.processes.blend import Blend
from sbnn.processes.calibrated import Calibrated, VarianceMap
from sbnn.shapes import Cells, Features, Vector
from sbnn.storage import schema


@dataclass(frozen=True)
class LinkByQuadrature(Link):
    """The link of old files, whose variance is a few percent off far from the training rows."""

    exact_variance = False


def as_released(link: Link) -> Link:
    return LinkByQuadrature(**vars(link)) if type(link) is Link else link


@dataclass(frozen=True, eq=False, kw_only=True)
class NoveltyByRows(Novelty):
    """The novelty of old files, by the mean distance to the nearest few `reference` rows."""

    reference: Cells
    neighbours: int
    clusters: Any = field(default=None, kw_only=True)

    def without_rows(self) -> Novelty:
        novelty = Novelty.learn(self.schema, self.reference, self.weights**2, len(self.reference))
        return replace(novelty, low=self.low, high=self.high)

    def including(self, cells: Cells) -> Novelty:
        return self.without_rows().including(cells)

    @property
    def made_up_rows(self) -> Cells:
        return self.reference

    def _distances(self, weighted: Features) -> Vector:
        squares = squared_distances(weighted, self._weighted_reference)
        return np.sqrt(np.sort(squares, axis=1)[:, : self.neighbours]).mean(axis=1)

    @cached_property
    def _weighted_reference(self) -> Features:
        return self.schema.features(self.reference) * self.weights


def build(record: str, fields: dict[str, Any]) -> Any:
    if record in _CHANGED:
        return _CHANGED[record](**fields)
    return schema.build("novelty_by_rows" if record == "novelty" else record, fields)


def _model(
    rows: Any, believed: Any, stand_ins: Any, posterior: Any, kept: Any = None, **rest: Any
) -> Model:
    rest["link"] = as_released(rest["link"])
    return Model(
        posterior, **rest, seen=Seen(rest["novelty"].reference, rows, believed, stand_ins, kept)
    )


def _imputed(base: Any, table: Any, **rest: Any) -> Predictor:
    """Version 2 wrapped a function in its effects, its reversion and its calibration, in turn."""
    if isinstance(base, Calibrated):
        base, rest["calibration"] = base.base, base.variances
    while isinstance(base, Record):
        base, rest = base.base, rest | base.part
    return Predictor(base, table, **rest)


def _blend(low: Vector, high: Vector, fade_rate: Vector, **rest: Any) -> Blend:
    return Blend(box=Box(low, high, fade_rate), **rest)


_CHANGED: dict[str, Any] = {
    "model": _model,
    "imputed": _imputed,
    "blend": _blend,
    "structure": lambda **fields: schema.build(
        "structure", fields | {"spikes": (0,) * 5, "sharpest": np.inf}
    ),
    "calibrated": lambda base, **knots: Calibrated(base, VarianceMap(**knots)),
    "levelled": lambda base, effects: Record(base=base, part={"effects": effects}),
    "reverting": lambda base, **box: Record(base=base, part={"reversion": Box(**box)}),
}
