"""The estimator's settings, checked."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd

from sbnn.encoding.columns import exposure_cells
from sbnn.encoding.learning import Declared
from sbnn.errors import InputError, check_count, listed
from sbnn.kernels.base import Columns, Expression
from sbnn.likelihoods import LIKELIHOODS, of_kind
from sbnn.likelihoods.base import readable
from sbnn.networks.own import Network
from sbnn.parsing.frames import find_columns, refuse
from sbnn.priors import Formula, Stated
from sbnn.priors.parsing import parse_prior
from sbnn.rows import Rows

# Takes the name of a stage, and the share of it that is done.
Report = Callable[[str, float], None]
Range = tuple[float | None, float | None]
PAPER_KL_WEIGHT = 0.24
_RECIPES = ("default", "paper")


@dataclass(frozen=True)
class Settings:
    recipe: str
    prior: Stated | None
    likelihood: str | Mapping[Any, str]
    target_range: Range | Mapping[Any, Range] | None
    exposure: str | int | None
    time: str | int | None
    increasing: Columns
    decreasing: Columns
    frequency_weights: bool
    kl_weight: float | None
    batch_size: int | None
    learning_rate: float | None
    max_steps: int | None
    max_time: float | None
    keep_rows: bool
    checkpoint: str | Path | None
    seed: int
    network: Network | None = field(default=None, repr=False)
    started: float = field(default_factory=monotonic, repr=False)

    def __post_init__(self) -> None:
        _check_choice("recipe", self.recipe, _RECIPES)
        if not isinstance(self.likelihood, Mapping):
            kinds = dict.fromkeys(each.kind for each in LIKELIHOODS.values())
            _check_choice("likelihood", self.likelihood, ("auto", *kinds))
        for name in ("exposure", "time"):
            if not isinstance(getattr(self, name), str | int | np.integer | None):
                raise InputError(f"{name} is the name of a column of X, or its position.")
        if not all(isinstance(each, str | int | np.integer) for each, _ in self._directions):
            raise InputError("increasing and decreasing list columns of X, by name or position.")
        if self.monotone and self.max_steps == 0:
            raise InputError("A monotone mean comes from the networks, so max_steps cannot be 0.")
        if not isinstance(self.prior, Stated | None):
            kinds = "a kernel, a priors.Formula or a priors.Simulator"
            raise InputError(f"prior must be {kinds}, not {self.prior!r}.")
        if isinstance(self.prior, Formula) and (self.monotone or self.recipe == "paper"):
            raise InputError("A formula takes the default recipe, and no increasing or decreasing.")
        for name, least in (("batch_size", 1), ("max_steps", 0)):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least)
        for name in ("kl_weight", "learning_rate", "max_time"):
            value, may_be_zero = getattr(self, name), name == "kl_weight"
            usable = isinstance(value, numbers.Real) and 0 <= float(value) < np.inf
            if value is not None and not (usable and (value or may_be_zero)):
                least_in_words = "of at least zero" if may_be_zero else "above zero"
                raise InputError(f"{name} must be a number {least_in_words}, not {value!r}.")
        for name in ("frequency_weights", "keep_rows"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if not isinstance(self.target_range, Mapping):
            bounds_of(self.target_range)
        if self.network is not None:
            self._check_network()

    def _check_network(self) -> None:
        if not isinstance(self.network, Network):
            raise InputError(
                f"network must be sbnn.Network(init, apply), not {self.network!r:.80}."
            )
        refusals = {
            "only a kernel as its prior": not isinstance(self.prior, Expression | None),
            "the default recipe": self.recipe != "default",
            "max_steps of at least 1": self.max_steps == 0,
            "no exposure or time": (self.exposure, self.time) != (None, None),
            "no increasing or decreasing": self.monotone,
            "no keep_rows or frequency_weights": self.keep_rows or self.frequency_weights,
        }
        for refusal in (words for words, applies in refusals.items() if applies):
            raise InputError(f"A network of your own takes {refusal}.")

    def of_each(self, targets: Sequence[Any]) -> list["Settings"]:
        """The settings for each target, with its own likelihood and range."""
        each: list[dict[str, Any]] = [{} for _ in targets]
        for name, default in (("likelihood", "auto"), ("target_range", None)):
            if isinstance(given := getattr(self, name), Mapping):
                names = list(map(str, targets))
                keys = (
                    names[k] if k in range(len(names)) and k not in targets else str(k)
                    for k in given
                )
                found = dict(zip(find_columns(keys, names), given.values(), strict=True))
                for own, target in zip(each, names, strict=True):
                    own[name] = found.get(target, default)
        return [replace(self, **own) for own in each]

    def admit(self, rows: Rows, targets: Sequence[Any]) -> Rows:
        """Refuse any row of a typed table that breaks a setting, and drop the rows whose exposure
        is 0."""
        exposed, timed = (_name_in(rows.x, each) for each in (self.exposure, self.time))
        exposure = np.ones(rows.size) if exposed is None else exposure_cells(rows.x[exposed])
        if timed is not None:
            refuse(rows.x[timed].isna().to_numpy(), rows.x[timed], "Every row needs a time")
        for at, settings in enumerate(self.of_each(targets)):
            own, (lower, upper) = rows.output(at), settings.bounds
            y, side = pd.Series(own.y[:, 0], rows.x.index, name=targets[at]), own.censoring[:, 0]
            if len(outside := y[((y < lower) & (side <= 0)) | ((y > upper) & (side >= 0))]):
                raise InputError(
                    f"The target {y.name!r} has the value {outside.iloc[0]:g}, outside "
                    f"target_range ({lower:g}, {upper:g}), in row {outside.index[0]}. Correct it, "
                    "or widen the range."
                )
            refuse(
                (exposure == 0) & (abs(own.y[:, 0]) > 0) & (side >= 0),
                y,
                "With no exposure the target must be 0",
            )
            for likelihood in of_kind(str(settings.likelihood))[:1]:
                rule = f"The likelihood {likelihood.kind!r} takes {likelihood.support}"
                if own.known_error.any() and not likelihood.additive:
                    raise InputError(f"{rule}, and no y_std.")
                refuse(~readable(likelihood, own), y, rule)
        return rows if exposure.all() else rows.take(exposure > 0)

    def declared(self, table: pd.DataFrame) -> Declared:
        directions: dict[Any, int] = {}
        for column, sign in self._directions:
            if directions.setdefault(name := _name_in(table, column), sign) != sign:
                raise InputError(f"Column {name!r} cannot be both increasing and decreasing.")
        return Declared(_name_in(table, self.exposure), _name_in(table, self.time), directions)

    def halved(self) -> "Settings":
        """A copy whose `max_time` is half of the time that is left."""
        now = monotonic()
        return replace(
            self, started=now, max_time=self.max_time and max(self.deadline - now, 1e-9) / 2
        )

    @property
    def monotone(self) -> bool:
        return bool(self._directions)

    @property
    def _directions(self) -> list[tuple[Any, int]]:
        given = {1: self.increasing, -1: self.decreasing}
        lists = {
            sign: np.array(own, object).ravel() for sign, own in given.items() if own is not None
        }
        return [(column, sign) for sign, own in lists.items() for column in own]

    @property
    def budget(self) -> dict[str, Any]:
        """The training settings that the user gave, which override the recipe's."""
        given = {name: getattr(self, name) for name in ("kl_weight", "batch_size", "learning_rate")}
        # No networks are trained under a formula, as they would stray from its exact form.
        given["steps"] = 0 if isinstance(self.prior, Formula) else self.max_steps
        return {n: v for n, v in given.items() if v is not None}

    @property
    def deadline(self) -> float:
        return self.started + (self.max_time or np.inf)

    @property
    def bounds(self) -> tuple[float, float]:
        return bounds_of(self.target_range)


def bounds_of(target_range: Any) -> tuple[float, float]:
    try:
        low, high = (None, None) if target_range is None else target_range
        bounds = -np.inf if low is None else float(low), np.inf if high is None else float(high)
    except (TypeError, ValueError) as error:
        wanted = "a pair such as (0, None)"
        raise InputError(f"target_range must be {wanted}, not {target_range!r}.") from error
    if not bounds[0] < bounds[1]:
        raise InputError(f"target_range must run from low to high, not {target_range!r}.")
    return bounds


def prior_from(text: str | None) -> Stated | None:
    return None if text is None else parse_prior(text)


def seed_from(random_state: Any) -> int:
    """A seed from whatever scikit-learn users pass, leaving NumPy's global state alone."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return check_count("random_state", random_state, 0) % 2**40


def _name_in(table: pd.DataFrame, column: str | int | None) -> str | None:
    if column is None or isinstance(column, str):
        return column and find_columns([column], table.columns)[0]
    if not 0 <= column < table.shape[1]:
        raise InputError(f"There is no column {column}: the table has {table.shape[1]}.")
    return table.columns[column]


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {listed(choices)}, not {value!r}.")
