"""The estimator's settings, checked."""

import numbers
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sbnn.errors import InputError, check_count, listed
from sbnn.kernels.base import Expression
from sbnn.likelihoods import LIKELIHOODS
from sbnn.priors import Simulator

# Takes the name of a stage, and the share of it that is done.
Report = Callable[[str, float], None]
PAPER_KL_WEIGHT = 0.24
_RECIPES = ("default", "paper")


@dataclass(frozen=True)
class Settings:
    recipe: str
    prior: Expression | Simulator | None
    likelihood: str
    target_range: tuple[float | None, float | None] | None
    kl_weight: float | None
    batch_size: int | None
    learning_rate: float | None
    max_steps: int | None
    max_time: float | None
    checkpoint: str | Path | None
    seed: int
    started: float = field(default_factory=time.monotonic, repr=False)

    def __post_init__(self) -> None:
        _check_choice("recipe", self.recipe, _RECIPES)
        _check_choice("likelihood", self.likelihood, ("auto", *LIKELIHOODS))
        if not isinstance(self.prior, Expression | Simulator | None):
            raise InputError(f"prior must be a kernel or a priors.Simulator, not {self.prior!r}.")
        for name, least in (("batch_size", 1), ("max_steps", 0)):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least)
        for name in ("kl_weight", "learning_rate", "max_time"):
            value, may_be_zero = getattr(self, name), name == "kl_weight"
            usable = isinstance(value, numbers.Real) and 0 <= float(value) < np.inf
            if value is not None and not (usable and (value or may_be_zero)):
                least_in_words = "of at least zero" if may_be_zero else "above zero"
                raise InputError(f"{name} must be a number {least_in_words}, not {value!r}.")
        if not self.bounds[0] < self.bounds[1]:
            raise InputError(f"target_range must run from low to high, not {self.target_range!r}.")

    @property
    def budget(self) -> dict[str, Any]:
        """What the user has set of the recipe's training."""
        given = {name: getattr(self, name) for name in ("kl_weight", "batch_size", "learning_rate")}
        return {n: v for n, v in (given | {"steps": self.max_steps}).items() if v is not None}

    @property
    def deadline(self) -> float:
        return self.started + (self.max_time or np.inf)

    @property
    def bounds(self) -> tuple[float, float]:
        try:
            low, high = (None, None) if self.target_range is None else self.target_range
            return -np.inf if low is None else float(low), np.inf if high is None else float(high)
        except (TypeError, ValueError) as error:
            wanted = "a pair such as (0, None)"
            raise InputError(
                f"target_range must be {wanted}, not {self.target_range!r}."
            ) from error


def seed_from(random_state: Any) -> int:
    """A seed from whatever scikit-learn users pass, leaving NumPy's global state alone."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return check_count("random_state", random_state, 0) % 2**40


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {listed(choices)}, not {value!r}.")
