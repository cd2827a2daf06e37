"""What an evaluation found, in figures and in words."""

import os
from dataclasses import asdict, dataclass
from functools import cached_property

import pandas as pd

from sbnn.distributions import pooled
from sbnn.estimators import Estimator
from sbnn.evaluation.pictures import OURS
from sbnn.evaluation.regions import Regions, regions_of
from sbnn.evaluation.report import write_report
from sbnn.evaluation.verdict import comparison, is_useful, opening, weak_spots
from sbnn.rows import Rows


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What `evaluate` returns. `model` is fitted on all rows, and `scheme` names the folds.

    The test of extrapolation held out the rows with the highest 15% of `edge_column`.
    """

    model: Estimator
    scheme: str
    edge_column: str | None
    _rows: Rows
    _held_out: pd.DataFrame
    _edge: pd.DataFrame | None

    @property
    def scores(self) -> pd.DataFrame:
        """`rmse`, `ll`, `crps`, `coverage` and `width` for each method, and for classes `log_loss`
        and `accuracy` too. Several targets are the outer part of the index."""
        return self._table(self._held_out)

    @property
    def extrapolation(self) -> pd.DataFrame | None:
        """The `scores` of the extrapolation test, or None if there is no column to sort by."""
        return None if self._edge is None else self._table(self._edge)

    @property
    def verdict(self) -> list[str]:
        """The findings, in everyday words."""
        found = []
        for at, lines in self._held_out.groupby("target"):
            name, edge = str(self.model.joint_.targets[at]), self._edge
            own = list(opening(lines, name))
            if is_useful(lines):
                edge = None if edge is None else edge[edge["target"] == at]
                own += weak_spots(self.regions[at], edge, self.edge_column)
            found += [*own, comparison(lines)]
        return found

    @property
    def useful(self) -> bool:
        """Whether every target is predicted clearly better than by guessing."""
        return all(is_useful(lines) for _, lines in self._held_out.groupby("target"))

    @cached_property
    def regions(self) -> dict[int, Regions]:
        """The importance of the columns and the coverage along them, keyed by target position."""
        joint, ours = self.model.joint_, self._held_out[self._held_out["method"] == OURS]
        cells = joint.schema.cells_of_typed(self._rows.x)
        return {at: regions_of(joint.models[at], cells, own) for at, own in ours.groupby("target")}

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one self-contained HTML page."""
        write_report(self, self._rows, self._held_out, path)

    def __repr__(self) -> str:
        return "\n".join([*self.verdict, "", self.scores.to_string(float_format="{:.4g}".format)])

    def _by_target(self, lines: pd.DataFrame) -> dict[str, pd.DataFrame]:
        return {str(self.model.joint_.targets[at]): own for at, own in lines.groupby("target")}

    def _table(self, lines: pd.DataFrame) -> pd.DataFrame:
        table = pd.concat({name: _by_method(own) for name, own in self._by_target(lines).items()})
        return table if self.model.joint_.targets[1:] else table.droplevel(0)


def _by_method(lines: pd.DataFrame) -> pd.DataFrame:
    methods = lines.groupby("method", sort=False)
    return pd.DataFrame({name: asdict(pooled(dict(own.items()))) for name, own in methods}).T
