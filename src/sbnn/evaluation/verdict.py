"""What an evaluation found, in everyday words."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sbnn.distributions import COVERAGE
from sbnn.evaluation.pictures import OURS
from sbnn.evaluation.regions import Regions

# A method is ahead if its loss is lower by two standard errors and by this share of the constant
# baseline's loss. So two nearly perfect methods tie.
_WORTH_SAYING = 0.005
_NAMES = {"constant": "plain guessing", "linear": "a linear model"}


def is_useful(lines: pd.DataFrame) -> bool:
    return _is_ahead(lines, OURS, "constant")


def opening(lines: pd.DataFrame, target: str) -> Iterator[str]:
    """Whether the model is of use, how far off it is, and whether its intervals hold."""
    classes = "correct" in lines
    guess = "by how common each class is" if classes else "its average"
    if is_useful(lines):
        yield f"The model is of use: it predicts {target} clearly better than guessing {guess}."
    else:
        yield f"The model is of no use: it predicts {target} no better than guessing {guess}."
    ours, guessed = (_miss(_of(lines, method)) for method in (OURS, "constant"))
    if classes:
        yield f"On new rows it named the right class for {ours}, and guessing did for {guessed}."
    else:
        yield f"On new rows it was typically off by {ours}, and guessing by {guessed}."
    promise = (
        "Each row gets a set of classes that should hold the true one 90% of the time."
        if classes
        else "Each row gets an interval that should hold the true value 90% of the time."
    )
    covered, judgement = _coverage(lines)
    yield f"{promise} They did so for {covered:.0%} of {len(_of(lines, OURS)):,} rows: {judgement}."


def weak_spots(regions: Regions, edge: pd.DataFrame | None, column: str | None) -> Iterator[str]:
    parts = regions.parts.items()
    if short := [
        f"{name} is {own['name']}" for name, each in parts for own in each if own["short"]
    ]:
        yield f"Do not trust the 90% where {', or where '.join(short)}: it held less often there."
    if edge is None or edge.empty:
        yield "How it does beyond your rows is untested, as no column has enough distinct numbers."
        return
    (covered, judgement), miss = _coverage(edge), _miss(_of(edge, OURS))
    trust = "Do not trust it beyond your rows. " * (judgement == "they are too narrow")
    result = (
        f"named the right class for {miss}" if "correct" in edge else f"was typically off by {miss}"
    )
    yield (
        f"{trust}Fitted without the highest 15% of {column} and tested there, it {result}, and its "
        f"90% held for {covered:.0%}."
    )


def comparison(lines: pd.DataFrame) -> str:
    rivals = [method for method in lines["method"].unique() if method != OURS]
    if ahead := [method for method in rivals if _is_ahead(lines, method, OURS)]:
        best = min(ahead, key=lambda method: _losses(_of(lines, method)).mean())
        return f"Of the other methods that were tried, {_NAMES.get(best, best)} did clearly better."
    if all(_is_ahead(lines, OURS, method) for method in rivals):
        return "It did clearly better than a linear model and gradient boosting, too."
    return "Neither a linear model nor gradient boosting did clearly better."


def _of(lines: pd.DataFrame, method: str) -> pd.DataFrame:
    return lines[lines["method"] == method]


def _losses(own: pd.DataFrame) -> np.ndarray:
    """Weighted squared errors, of the value or of the chances. A censored row has none."""
    return np.nan_to_num(own["squared_error"].to_numpy()) * own["weight"].to_numpy()


def _is_ahead(lines: pd.DataFrame, method: str, other: str) -> bool:
    ours, theirs = _of(lines, method), _of(lines, other)
    gains = _losses(theirs) - _losses(ours)
    least = _WORTH_SAYING * _losses(_of(lines, "constant")).mean()
    return bool(gains.mean() > max(least, 2 * gains.std() / np.sqrt(len(gains))))


def _miss(own: pd.DataFrame) -> str:
    """The accuracy or the mean absolute error, as text."""
    if "correct" in own:
        return f"{np.average(own['correct'], weights=own['weight']):.1%}"
    exact = own.dropna(subset="squared_error")
    miss = (
        np.average(exact["squared_error"] ** 0.5, weights=exact["weight"]) if len(exact) else np.nan
    )
    return f"{float(f'{miss:.2g}'):,.12g}"


def _coverage(lines: pd.DataFrame) -> tuple[float, str]:
    ours = _of(lines, OURS)
    covered, weights = np.average(ours["coverage"], weights=ours["weight"]), ours["weight"]
    slack = max(0.02, 2 * np.sqrt(COVERAGE * (1 - COVERAGE) * (weights**2).sum()) / weights.sum())
    spare = ", with room to spare" if covered > COVERAGE + slack else ""
    return covered, "they are too narrow" if covered < COVERAGE - slack else f"they hold{spare}"
