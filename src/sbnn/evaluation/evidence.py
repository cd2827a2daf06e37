"""What an evaluation found, in figures and in words."""

import os
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from sbnn.estimator import SBNNRegressor
from sbnn.predictive.scores import COVERAGE, pooled
from sbnn.tables.source import Chunk

OURS = "sbnn"


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What `evaluate` returns. `model` is fitted on all rows, and `scheme` names the folds.

    The test of extrapolation held out the rows with the highest 15% of `edge_column`.
    """

    model: SBNNRegressor
    scheme: str
    edge_column: str | None
    _rows: Chunk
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
        sentences = [
            f"On held-out rows, {_coverage_in_words(self._held_out)}.",
            _race(self._held_out, "on held-out rows"),
        ]
        if self._edge is None:
            return [*sentences, "No column has enough distinct numbers to test extrapolation."]
        where = f"Fitted without the highest 15% of {self.edge_column} and tested there"
        return [
            *sentences,
            f"{where}, {_coverage_in_words(self._edge)}.",
            _race(self._edge, "in extrapolation"),
        ]

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """One self-contained HTML page."""
        from sbnn.evaluation.report import write_report

        write_report(self, path)

    def __repr__(self) -> str:
        return "\n".join([self.scores.to_string(float_format="{:.4g}".format), *self.verdict])


def _by_method(lines: pd.DataFrame) -> pd.DataFrame:
    methods = lines.groupby("method", sort=False)
    return pd.DataFrame({name: asdict(pooled(dict(own.items()))) for name, own in methods}).T


def _coverage_in_words(lines: pd.DataFrame) -> str:
    covered = lines.loc[lines["method"] == OURS, "coverage"]
    slack = max(0.02, 2 * np.sqrt(COVERAGE * (1 - COVERAGE) / len(covered)))
    if covered.mean() < COVERAGE - slack:
        judgement = "they are too narrow"
    else:
        judgement = (
            "they hold, with room to spare" if covered.mean() > COVERAGE + slack else "they hold"
        )
    return f"the 90% intervals covered {covered.mean():.0%} of {len(covered):,} rows: {judgement}"


def _race(lines: pd.DataFrame, where: str) -> str:
    scores = _by_method(lines)
    ours, others = scores.loc[OURS], scores.drop(index=OURS)
    rivals = {"RMSE": ("rmse", -1), "log-likelihood": ("ll", 1), "CRPS": ("crps", -1)}
    losses = []
    for label, (figure, sign) in rivals.items():
        rival = (sign * others[figure]).idxmax()
        if sign * others.at[rival, figure] > sign * ours[figure]:
            losses.append(
                f"{rival} on {label} ({others.at[rival, figure]:.4g} against {ours[figure]:.4g})"
            )
    if losses:
        return f"A baseline beats sbnn {where}: {'; '.join(losses)}."
    rival = others["rmse"].idxmin()
    return (
        f"sbnn beats every baseline {where}, on RMSE, log-likelihood and CRPS. Its RMSE is "
        f"{ours['rmse']:.4g}, against {others.at[rival, 'rmse']:.4g} for the next best, {rival}."
    )
