"""What an evaluation found, in figures and in words."""

import os
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from sbnn.distributions import COVERAGE, pooled
from sbnn.estimators import Estimator
from sbnn.evaluation.pictures import OURS
from sbnn.evaluation.report import write_report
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
        and `accuracy` too. Several targets are a first level of the index."""
        return self._table(self._held_out)

    @property
    def extrapolation(self) -> pd.DataFrame | None:
        """The same at the edge, or None if the table has no column to sort by."""
        return None if self._edge is None else self._table(self._edge)

    @property
    def verdict(self) -> list[str]:
        """The findings, a sentence each."""
        sentences = self._findings(self._held_out, "On held-out rows", "on held-out rows")
        if self._edge is None:
            return [*sentences, "No column has enough distinct numbers to test extrapolation."]
        where = f"Fitted without the highest 15% of {self.edge_column} and tested there"
        return sentences + self._findings(self._edge, where, "in extrapolation")

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """One self-contained HTML page."""
        write_report(self, self._rows, self._held_out, path)

    def __repr__(self) -> str:
        return "\n".join([self.scores.to_string(float_format="{:.4g}".format), *self.verdict])

    def _by_target(self, lines: pd.DataFrame) -> dict[str, pd.DataFrame]:
        return {str(self.model.joint_.targets[at]): own for at, own in lines.groupby("target")}

    def _table(self, lines: pd.DataFrame) -> pd.DataFrame:
        table = pd.concat({name: _by_method(own) for name, own in self._by_target(lines).items()})
        return table if self.model.joint_.targets[1:] else table.droplevel(0)

    def _findings(self, lines: pd.DataFrame, opening: str, where: str) -> list[str]:
        several, found = len(self.model.joint_.targets) > 1, []
        for name, own in self._by_target(lines).items():
            found += [
                f"{name}: " * several + each for each in (_held(own, opening), _race(own, where))
            ]
        return found


def _by_method(lines: pd.DataFrame) -> pd.DataFrame:
    methods = lines.groupby("method", sort=False)
    return pd.DataFrame({name: asdict(pooled(dict(own.items()))) for name, own in methods}).T


def _held(lines: pd.DataFrame, opening: str) -> str:
    ours = lines[lines["method"] == OURS]
    covered, weights = np.average(ours["coverage"], weights=ours["weight"]), ours["weight"]
    slack = max(0.02, 2 * np.sqrt(COVERAGE * (1 - COVERAGE) * (weights**2).sum()) / weights.sum())
    spare = ", with room to spare" if covered > COVERAGE + slack else ""
    judgement = "they are too narrow" if covered < COVERAGE - slack else f"they hold{spare}"
    kind = "sets of classes" if "correct" in lines else "intervals"
    return f"{opening}, the 90% {kind} covered {covered:.0%} of {len(ours):,} rows: {judgement}."


def _race(lines: pd.DataFrame, where: str) -> str:
    scores = _by_method(lines)
    ours, others = scores.loc[OURS], scores.drop(index=OURS)
    rivals = {"RMSE": ("rmse", -1), "log-likelihood": ("ll", 1), "CRPS": ("crps", -1)}
    if "correct" in lines:
        rivals = {"log loss": ("log_loss", -1), "Brier score": ("crps", -1)}
    losses = []
    for label, (figure, sign) in rivals.items():
        rival = (sign * others[figure]).fillna(0).idxmax()
        if sign * others.at[rival, figure] > sign * ours[figure]:
            figures = f"{others.at[rival, figure]:.4g} against {ours[figure]:.4g}"
            losses.append(f"{rival} on {label} ({figures})")
    if losses:
        return f"A baseline beats sbnn {where}: {'; '.join(losses)}."
    (*labels, last), (figure, _) = rivals, next(iter(rivals.values()))
    rival = others[figure].fillna(0).idxmin()
    return (
        f"sbnn beats every baseline {where}, on {', '.join(labels)} and {last}. Its {labels[0]} is "
        f"{ours[figure]:.4g}, against {others.at[rival, figure]:.4g} for the next best, {rival}."
    )
