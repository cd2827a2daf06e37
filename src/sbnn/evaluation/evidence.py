"""What an evaluation found, in figures and in words."""

import os
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from sbnn.estimator import SBNNRegressor
from sbnn.evaluation.report import OURS, write_report
from sbnn.predictive import COVERAGE, pooled
from sbnn.rows import Rows


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What `evaluate` returns. `model` is fitted on all rows, and `scheme` names the folds.

    The test of extrapolation held out the rows with the highest 15% of `edge_column`.
    """

    model: SBNNRegressor
    scheme: str
    edge_column: str | None
    _rows: Rows
    _held_out: pd.DataFrame
    _edge: pd.DataFrame | None

    @property
    def scores(self) -> pd.DataFrame:
        """`rmse`, `ll`, `crps`, `coverage` and `width` for each method."""
        return _by_method(self._held_out)

    @property
    def extrapolation(self) -> pd.DataFrame | None:
        """The same at the edge, or None if the table has no column to sort by."""
        return None if self._edge is None else _by_method(self._edge)

    @property
    def verdict(self) -> list[str]:
        """The findings, a sentence each."""
        sentences = _findings(self._held_out, "On held-out rows", "on held-out rows")
        if self._edge is None:
            return [*sentences, "No column has enough distinct numbers to test extrapolation."]
        where = f"Fitted without the highest 15% of {self.edge_column} and tested there"
        return sentences + _findings(self._edge, where, "in extrapolation")

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """One self-contained HTML page."""
        write_report(self, self._rows, self._held_out, path)

    def __repr__(self) -> str:
        return "\n".join([self.scores.to_string(float_format="{:.4g}".format), *self.verdict])


def _by_method(lines: pd.DataFrame) -> pd.DataFrame:
    methods = lines.groupby("method", sort=False)
    return pd.DataFrame({name: asdict(pooled(dict(own.items()))) for name, own in methods}).T


def _findings(lines: pd.DataFrame, opening: str, where: str) -> list[str]:
    covered = lines.loc[lines["method"] == OURS, "coverage"]
    slack = max(0.02, 2 * np.sqrt(COVERAGE * (1 - COVERAGE) / len(covered)))
    spare = ", with room to spare" if covered.mean() > COVERAGE + slack else ""
    judgement = "they are too narrow" if covered.mean() < COVERAGE - slack else f"they hold{spare}"
    held = f"the 90% intervals covered {covered.mean():.0%} of {len(covered):,} rows"
    return [f"{opening}, {held}: {judgement}.", _race(lines, where)]


def _race(lines: pd.DataFrame, where: str) -> str:
    scores = _by_method(lines)
    ours, others = scores.loc[OURS], scores.drop(index=OURS)
    rivals = {"RMSE": ("rmse", -1), "log-likelihood": ("ll", 1), "CRPS": ("crps", -1)}
    losses = []
    for label, (figure, sign) in rivals.items():
        rival = (sign * others[figure]).idxmax()
        if sign * others.at[rival, figure] > sign * ours[figure]:
            figures = f"{others.at[rival, figure]:.4g} against {ours[figure]:.4g}"
            losses.append(f"{rival} on {label} ({figures})")
    if losses:
        return f"A baseline beats sbnn {where}: {'; '.join(losses)}."
    rival = others["rmse"].idxmin()
    return (
        f"sbnn beats every baseline {where}, on RMSE, log-likelihood and CRPS. Its RMSE is "
        f"{ours['rmse']:.4g}, against {others.at[rival, 'rmse']:.4g} for the next best, {rival}."
    )
