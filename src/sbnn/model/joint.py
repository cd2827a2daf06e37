"""The models of all the targets of one fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jaxtyping import Float

from sbnn.encoding.novelty import Novelty
from sbnn.encoding.schema import Schema
from sbnn.errors import InputError, listed
from sbnn.model.model import Model, in_parts
from sbnn.model.monotone import monotone
from sbnn.shapes import Cells, Values

TargetDraws = Float[np.ndarray, "rows targets draws"]
# Ranking needs at least this many draws. If fewer are asked for, the rest are discarded.
_RANKED = 256


@dataclass(frozen=True, eq=False)
class Joint:
    """A model for each of `targets`, with the `correlation` between their errors' normal scores.

    The models were trained together, and one target's function may be built on another's.
    """

    models: tuple[Model, ...]
    targets: tuple[Any, ...]
    correlation: Float[np.ndarray, "targets targets"] = field(default_factory=lambda: np.eye(1))

    @property
    def schema(self) -> Schema:
        return self.models[0].schema

    @property
    def novelty(self) -> Novelty:
        """The novelty detector of the target that was measured in the most rows."""
        return max(self.models, key=lambda model: len(model.novelty.ranked)).novelty

    @property
    def only(self) -> Model:
        """The single model, for a task that cannot take several targets."""
        if self.models[1:]:
            raise InputError(
                f"This takes a model of one target, and got one of {listed(self.targets)}."
            )
        return self.models[0]

    @property
    def holds_rows(self) -> bool:
        return self.models[0].seen is not None

    def functions(self, count: int, seed: int) -> Callable[[Cells], TargetDraws]:
        free = self._gaussian_functions(count, seed)
        if self.schema.directions is None:
            return free
        each = [
            monotone(model, lambda cells, at=at: free(cells)[:, at])  # type: ignore[misc]
            for at, model in enumerate(self.models)
        ]
        return lambda cells: np.stack([draws(cells) for draws in each], axis=1)

    def _gaussian_functions(self, count: int, seed: int) -> Callable[[Cells], TargetDraws]:
        if not self.models[1:]:
            alone = self.models[0].functions(count, seed)
            return lambda cells: alone(cells)[:, None]
        samplers, scales = zip(
            *(model._scores(count, seed + at) for at, model in enumerate(self.models)), strict=True
        )

        def part(cells: Cells) -> TargetDraws:
            predictives = [model.predictive(cells) for model in self.models]
            scores = self._correlated(predictives, [sampler(cells) for sampler in samplers])[0]
            return np.stack(
                [
                    p._functions(scale * z)
                    for p, scale, z in zip(predictives, scales, scores, strict=True)
                ],
                1,
            )

        return in_parts(part)

    def observations(self, cells: Cells, count: int, seed: int) -> TargetDraws:
        """Each target's own draws, reordered to have the ranks of correlated normal draws (Iman and
        Conover, 1982). The normal draws are s · f + √(1 - s²) · e, for the function's score f, the
        noise's score e, and the function's share s of the standard deviation."""
        if not self.models[1:]:
            return self.models[0].observations(cells, count, seed)[:, None]
        drawn, rng = max(count, _RANKED), self.models[0]._generator(cells, seed)
        samplers = [model._scores(count, seed + at)[0] for at, model in enumerate(self.models)]

        def part(cells: Cells) -> TargetDraws:
            predictives = [model.predictive(cells) for model in self.models]
            shape = (len(self.models), len(cells), drawn)
            functions = self._mixed(rng.standard_normal(shape))
            noise = self._mixed(rng.standard_normal(shape))
            functions[..., :count] = self._correlated(
                predictives, [sampler(cells) for sampler in samplers]
            )[1]
            shares = np.array([p.model_std() / np.maximum(p.std(), 1e-300) for p in predictives])[
                ..., None
            ]
            ranks = (
                (shares * functions + np.sqrt(np.maximum(1 - shares**2, 0)) * noise)
                .argsort()
                .argsort()
            )
            draws = np.sort([p._observe(p._scores(drawn, rng), rng) for p in predictives])
            return np.take_along_axis(draws, ranks[..., :count], -1).swapaxes(0, 1)

        return in_parts(part)(cells)

    def _correlated(
        self, predictives: list[Any], scores: list[Values]
    ) -> tuple[list[Values], Values]:
        """Correlate the targets' scores z. Also return, for each target, the combination of its
        scores that its expected value follows.

        That combination is u = loadingsᵀ z. Across targets it becomes u' = C^(1/2) u, for their
        correlation C, and each z gains loadings · (u' - u).
        """
        loadings = [
            p._loadings(z.shape[1])[..., None] for p, z in zip(predictives, scores, strict=True)
        ]
        apart = np.array([np.sum(own * z, axis=1) for own, z in zip(loadings, scores, strict=True)])
        moves = (mixed := self._mixed(apart)) - apart
        return [
            z + own * move[:, None] for z, own, move in zip(scores, loadings, moves, strict=True)
        ], mixed

    def _mixed(self, independent: Values) -> Values:
        values, vectors = np.linalg.eigh(self.correlation)
        return np.tensordot(vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T, independent, 1)


@dataclass(frozen=True, eq=False)
class Fit:
    """The `joint` model that predicts and, while the rows are kept, the `exact` one from which it
    was distilled. If nothing was distilled, they are the same model."""

    joint: Joint
    exact: Joint | None = None

    def observing_as(self, models: Sequence[Model]) -> "Fit":
        """The same fit, with these models' noise, links and conformal calibration."""

        def changed(joint: Joint) -> Joint:
            each = (
                replace(old, noise=new.noise, link=new.link, conformal=new.conformal)
                for old, new in zip(joint.models, models, strict=True)
            )
            return replace(joint, models=tuple(each))

        return Fit(changed(self.joint), self.exact and changed(self.exact))
