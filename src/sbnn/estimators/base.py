"""What the regressor and the classifier share."""

import os
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import wraps
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
import pandas as pd

from sbnn.distributions import Conformal
from sbnn.encoding.source import (
    NO_FACTS,
    Facts,
    Source,
    check_some_count,
    checked_rows,
    memory_source,
)
from sbnn.encoding.targets import target_frame
from sbnn.errors import InputError, listed
from sbnn.estimators.scikit_learn import ScikitLearnProtocol
from sbnn.files import discards_at_end
from sbnn.model.joint import Fit, Joint
from sbnn.model.model import Model
from sbnn.networks.own import Network
from sbnn.own.inputs import network_source
from sbnn.parsing.frames import form_of, loose
from sbnn.priors import Formula
from sbnn.problem import Problem
from sbnn.rows import Rows, side_by_side
from sbnn.settings import Settings, seed_from
from sbnn.shapes import Vector
from sbnn.storage.model_file import write_model
from sbnn.threads import at_most, one_blas_thread

_OF_NUMBERS_ONLY: dict[str, Any] = {
    "recipe": "default",
    "likelihood": "auto",
    "target_range": None,
    "exposure": None,
}
_OF_THE_RUN = ("verbose", "n_jobs")
Method = TypeVar("Method", bound=Callable[..., Any])


def within_n_jobs(method: Method) -> Method:
    @wraps(method)
    def bounded(self: "Estimator", *arguments: Any, **keywords: Any) -> Any:
        with at_most(self.n_jobs):
            return method(self, *arguments, **keywords)

    return cast(Method, bounded)


class Estimator(ScikitLearnProtocol):
    _distils: ClassVar[bool] = True
    frequency_weights: bool
    keep_rows: bool
    network: Network | None
    time: str | int | None
    checkpoint: str | os.PathLike[str] | None
    n_jobs: int | None
    verbose: bool
    random_state: Any

    @within_n_jobs
    def novelty(self, X: Any) -> Vector:
        """How unlike the training rows each row is, from 0 to 1. About 1% of rows like them score
        above 0.99."""
        return self.joint_.novelty.score(self.joint_.schema.cells(X))

    @within_n_jobs
    def novelty_notes(self, X: Any) -> list[str]:
        """For each row that scores above 0.99, the reason in words; for the others, no text."""
        novelty, table = self.joint_.novelty, self.joint_.schema.select(X)
        cells = novelty.schema.cells_of_typed(table)
        return novelty.notes(table, cells, novelty.score(cells))

    @within_n_jobs
    def calibrate(self, X: Any, y: Any) -> Self:
        """Make intervals, or sets of classes, split-conformal on rows that the fit did not see."""
        schema = self.joint_.schema
        (rows, _), models = self._later_problem(X, y, NO_FACTS).as_cells(schema), []
        if rows.censoring.any():
            raise InputError(
                "calibrate needs exact targets: a limit cannot show if an interval holds."
            )
        for at, model in enumerate(self.joint_.models):
            own = rows.output(at).take(~np.isnan(rows.y[:, at]))
            if own.size:
                model = model.widened_for(own)
                model = replace(
                    model, conformal=Conformal.fit(model.predictive(own.x), own.y[:, 0])
                )
            models.append(model)
        return self._adopt(self._fitted.observing_as(models))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which `sbnn.load` reads. It holds data and no code."""
        joint, settings = self.joint_, self.get_params(deep=False) | {"checkpoint": None}
        if not isinstance(self.random_state, int | np.integer):
            settings["random_state"] = None
        for name in (name for name, value in settings.items() if isinstance(value, dict)):
            each = zip(joint.targets, self._settings().of_each(joint.targets), strict=True)
            settings[name] = {str(target): getattr(own, name) for target, own in each}
        write_model(path, self._stored(), settings)

    @property
    def joint_(self) -> Joint:
        """The fitted models of all targets, for sbnn's own use: see docs/architecture.md."""
        if not self.__sklearn_is_fitted__():
            from sklearn.utils.validation import check_is_fitted

            check_is_fitted(self)
        return self._settled()._fitted.joint

    @property
    def with_rows_(self) -> Joint:
        """The exact posterior while the rows are at hand, and else `joint_`."""
        joint = self.joint_
        return self._fitted.exact or joint

    @property
    def without_rows_(self) -> Joint:
        """`joint_` without training rows. A model from an old file is distilled to drop them."""
        if not self.joint_.holds_rows:
            return self.joint_
        from sbnn.distillation.distil import compact

        with one_blas_thread():
            return compact(self.joint_, self._settings())

    @property
    def model_(self) -> Model:
        """The one model of `joint_`, for a task that takes one target."""
        return self.joint_.only

    @property
    def history_(self) -> pd.DataFrame:
        runs = enumerate(self.joint_.models[0].summary.history)
        columns = ["ensemble", "step", "selbo", "expected_log_likelihood", "kl"]
        lines = pd.DataFrame([[at, *line] for at, run in runs for line in run], columns=columns)
        return lines.astype({"ensemble": int, "step": int})

    @property
    def parameters_(self) -> Any:
        if not isinstance(self.joint_.models[0].summary.prior, Formula):
            raise AttributeError("Only a model whose prior is a Formula has parameters_.")
        return self._by_target(lambda model: cast(Formula, model.summary.prior).parameters)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __getstate__(self) -> dict[str, Any]:
        stored = {"_fitted": self._stored()} if self.__sklearn_is_fitted__() else {}
        return vars(self) | stored

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A copy stays in memory, so unlike a pickle it keeps the rows."""
        copy = object.__new__(type(self))
        vars(copy).update(deepcopy(vars(self), memo))
        return copy

    @property
    def _so_far(self) -> Joint:
        """The fit as it stands, without first taking in the rows that wait for an update."""
        return self._fitted.joint if hasattr(self, "_fitted") else self.joint_

    def _stored(self) -> Fit:
        return self._settled()._fitted if self._settings().keep_rows else Fit(self.without_rows_)

    def _settled(self) -> Self:
        """The estimator, after it has taken in any rows that wait for an update."""
        return self

    def _source(self, X: Any, y: Any, facts: Facts, classes: Any = None) -> Source:
        return (memory_source if self.network is None else network_source)(X, y, facts, classes)

    def _fit(self, source: Source, X_query: Any) -> Self:
        problem = Problem(source, self._settings(), X_query)
        if self.checkpoint is not None and not isinstance(self.random_state, int | np.integer):
            raise InputError("A fit can only resume from a checkpoint if random_state is a number.")
        with discards_at_end():
            return self._solve(problem, None)

    def _update(self, X: Any, y: Any, facts: Facts) -> Self:
        return self._solve(self._later_problem(X, y, facts), self._fitted)

    @within_n_jobs
    def _solve(self, problem: Problem, start: Fit | None) -> Self:
        # Imported here, so that loading a model and predicting never start JAX.
        from sbnn.progress import progress_bar
        from sbnn.recipes import stages
        from sbnn.training.devices import lost_hosts_named

        # The matrices are small, and one thread gives the same digits on any number of cores.
        with progress_bar(self.verbose) as report, one_blas_thread(), lost_hosts_named():
            if self._distils:
                return self._adopt(stages.fit(problem, report, start))
            exact = stages.exact_posterior(problem, report)
            return self._adopt(Fit(exact, exact))

    def _later_problem(self, X: Any, y: Any, facts: Facts) -> Problem:
        joint, rows = self._so_far, X if isinstance(X, Rows) else self._read(X, y, facts)
        source = Source(lambda: iter([rows]), {}, joint.schema.form, joint.targets)
        stated = facts.y_std is not None, facts.sample_weight is not None
        return Problem(source, self._settings(), None, *stated)

    def _settings(self) -> Settings:
        given = {n: v for n, v in self.get_params(deep=False).items() if n not in _OF_THE_RUN}
        return Settings(seed=seed_from(given.pop("random_state")), **_OF_NUMBERS_ONLY | given)

    def _adopt(self, fit: Fit) -> Self:
        self._fitted, joint = fit, fit.joint
        self.n_features_in_ = joint.schema.width
        self.scores_ = self._by_target(lambda model: model.summary.scores)
        self.prior_ = self._by_target(lambda model: model.summary.prior)
        self.likelihood_ = self._by_target(lambda model: model.noise.likelihood.kind)
        if joint.schema.form != "array":
            self.feature_names_in_ = np.array(joint.schema.names, object)
        else:
            vars(self).pop("feature_names_in_", None)
        return self

    def _by_target(self, work: Callable[[Model], Any]) -> Any:
        """One answer or, for several targets, a dict of them."""
        found = dict(zip(self._so_far.targets, map(work, self._so_far.models), strict=True))
        return found if len(found) > 1 else found.popitem()[1]

    def _read(self, X: Any, y: Any, facts: Facts) -> Rows:
        """New rows, with `X` as a typed table. Several named targets may come in any order, and
        some may be left out."""
        names, table = self._so_far.targets, self._so_far.schema.select(X)
        given, classes = target_frame(y, table.index), self._so_far.models[0].summary.classes
        wanted, found = ([loose(str(name)) for name in each] for each in (names, given.columns))
        named = len(names) > 1 and form_of(y) != "array" and isinstance(names[0], str)
        if not set(found) <= set(wanted) if named else len(found) != len(wanted):
            raise InputError(f"y has {listed(given.columns)}, but the targets are {listed(names)}.")
        rows = checked_rows(table, given, facts, classes)
        check_some_count(rows.size, facts, table.index)
        if not named:
            return rows
        unmeasured = Rows.of(rows.x, np.full(rows.size, np.nan))
        parts = [rows.output(found.index(name)) if name in found else unmeasured for name in wanted]
        return side_by_side(parts)._replace(weight=rows.weight, group=rows.group)
