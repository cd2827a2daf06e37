"""What the regressor and the classifier share."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from importlib import import_module
from numbers import Integral
from typing import Any, Self, TypeVar, cast

import numpy as np
import pandas as pd

from sbnn.distributions import Conformal
from sbnn.encoding.source import NO_FACTS, Facts, Source, check_some_count, checked_rows
from sbnn.encoding.targets import target_frame
from sbnn.errors import InputError, listed
from sbnn.model.joint import Joint
from sbnn.model.model import Model
from sbnn.parsing.frames import form_of, loose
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
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            raise InputError(f"n_jobs must be a whole number other than 0, not {self.n_jobs!r}.")
        with at_most(self.n_jobs):
            return method(self, *arguments, **keywords)

    return cast(Method, bounded)


class Estimator:
    get_params: Callable[..., dict[str, Any]]
    set_params: Callable[..., Self]
    fit: Callable[..., Self]
    time: str | int | None
    checkpoint: str | os.PathLike[str] | None
    n_jobs: int | None
    verbose: bool
    random_state: Any

    @within_n_jobs
    def novelty(self, X: Any) -> Vector:
        """From 0 to 1. About 1% of rows like the training rows score above 0.99."""
        return self._best_measured.novelty.score(self.joint_.schema.cells(X))

    @within_n_jobs
    def novelty_notes(self, X: Any) -> list[str]:
        """For each row that scores above 0.99, the reason in words; for the others, no text."""
        model, table = self._best_measured, self.joint_.schema.select(X)
        cells = model.schema.cells_of_typed(table)
        return model.novelty.notes(table, cells, model.novelty.score(cells))

    @within_n_jobs
    def calibrate(self, X: Any, y: Any) -> Self:
        """Make intervals, or sets of classes, split-conformal on rows that the fit did not see."""
        (rows, _), models = self._admitted(self._read(X, y, NO_FACTS)), []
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
        return self._adopt(replace(self.joint_, models=tuple(models)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which `sbnn.load` reads. It holds data and no code."""
        joint, settings = self.joint_, self.get_params(deep=False) | {"checkpoint": None}
        if not isinstance(self.random_state, int | np.integer):
            settings["random_state"] = None
        for name in (name for name, value in settings.items() if isinstance(value, dict)):
            each = zip(joint.targets, self._settings().of_each(joint.targets), strict=True)
            settings[name] = {str(target): getattr(own, name) for target, own in each}
        write_model(path, joint, settings)

    @property
    def joint_(self) -> Joint:
        """What sbnn's own tasks read of a fit: see docs/architecture.md."""
        if not self.__sklearn_is_fitted__():
            from sklearn.utils.validation import check_is_fitted

            check_is_fitted(self)
        return self._joint

    @property
    def model_(self) -> Model:
        """The same, for a task that takes one target."""
        if self.joint_.models[1:]:
            raise InputError(
                f"This takes a model of one target, and got one of {listed(self.joint_.targets)}."
            )
        return self.joint_.models[0]

    @property
    def history_(self) -> pd.DataFrame:
        runs = enumerate(self.joint_.models[0].summary.history)
        columns = ["ensemble", "step", "selbo", "expected_log_likelihood", "kl"]
        lines = pd.DataFrame([[at, *line] for at, run in runs for line in run], columns=columns)
        return lines.astype({"ensemble": int, "step": int})

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_joint")

    @property
    def _best_measured(self) -> Model:
        return max(self.joint_.models, key=lambda model: len(model.novelty.ranked))

    @within_n_jobs
    def _fit(self, source: Source, X_query: Any) -> Self:
        settings = self._settings()
        if self.checkpoint is not None and not isinstance(self.random_state, int | np.integer):
            raise InputError("A fit can only resume from a checkpoint if random_state is a number.")
        # Imported here, so that loading a model and predicting never start JAX.
        from sbnn.progress import progress_bar
        from sbnn.training.devices import lost_hosts_named

        recipe = import_module(f"sbnn.recipes.{settings.recipe}")
        admitted = replace(
            source,
            chunks=lambda: (settings.admit(rows, source.targets) for rows in source.chunks()),
        )
        # The matrices are small, and one thread gives the same digits on any number of cores.
        with progress_bar(self.verbose) as report, one_blas_thread(), lost_hosts_named():
            return self._adopt(recipe.fit(admitted, X_query, settings, report))

    @within_n_jobs
    def _update(self, X: Any, y: Any, facts: Facts) -> Self:
        """A fact that was not given is as in an average row of the fit."""
        from sbnn.recipes.updating import update

        rows, labels = self._admitted(X if isinstance(X, Rows) else self._read(X, y, facts))
        models, exposure = self.joint_.models, self.joint_.schema.exposure(rows.x)
        for at, model in enumerate(models) if facts.y_std is None else ():
            slope = model.link.slope(np.nan_to_num(rows.y[:, at]) / exposure)
            rows.known_error[:, at] = model.noise.known_error * exposure * slope
        if facts.sample_weight is not None:
            rows = rows._replace(weight=rows.weight / models[0].summary.weight_unit)
        with one_blas_thread():
            return self._adopt(update(self.joint_, rows, labels, self._settings()))

    def _settings(self) -> Settings:
        given = {n: v for n, v in self.get_params(deep=False).items() if n not in _OF_THE_RUN}
        return Settings(seed=seed_from(given.pop("random_state")), **_OF_NUMBERS_ONLY | given)

    def _adopt(self, joint: Joint) -> Self:
        self._joint = joint
        self.n_features_in_ = len(joint.schema.names)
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
        found = dict(zip(self.joint_.targets, map(work, self.joint_.models), strict=True))
        return found if len(found) > 1 else found.popitem()[1]

    def _read(self, X: Any, y: Any, facts: Facts) -> Rows:
        """As a typed table. Several named targets may come in any order, and some may be left
        out."""
        names, table = self.joint_.targets, self.joint_.schema.select(X)
        given, classes = target_frame(y, table.index), self.joint_.models[0].summary.classes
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

    def _admitted(self, rows: Rows) -> tuple[Rows, pd.Index]:
        """As cells, and their labels."""
        schema, settings = self.joint_.schema, self._settings()
        exposure, time = (
            at if at is None else schema.columns[at].name for at in (schema.exposed, schema.time)
        )
        rows = replace(settings, exposure=exposure, time=time).admit(rows, self.joint_.targets)
        if not rows.size:
            raise InputError("There are no rows to take in.")
        return rows._replace(x=schema.cells_of_typed(rows.x)), rows.x.index
