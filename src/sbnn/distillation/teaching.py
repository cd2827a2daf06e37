"""Teach a compact function at measurement points, check it at others, and go on until it agrees
with its teacher."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from time import monotonic
from typing import NamedTuple

import numpy as np

from sbnn.distillation import regression
from sbnn.distillation.encoding import encoder_for, input_directions
from sbnn.distillation.inheritance import Inheritance
from sbnn.distillation.points import CHECKED, Surroundings
from sbnn.distillation.projecting import candidates_among, projections
from sbnn.distillation.teacher import Measured, Teacher, heads_of, joined
from sbnn.encoding.novelty import Novelty
from sbnn.numerics.boxes import Box
from sbnn.predictor.compact import Compact
from sbnn.predictor.network import Network
from sbnn.shapes import Values


class Stage(NamedTuple):
    """A stage of teaching: its added points, and the network's widths and steps. It runs only while
    the divergence is `above` this, in nats. One of 0.01 adds about 1% to the error."""

    points: int
    widths: tuple[int, ...]
    steps: int
    above: float


STAGES = (
    Stage(2000, (32, 32), 500, 0.002),
    Stage(12_000, (64, 64, 64), 1200, 0.002),
    Stage(30_000, (64, 64, 64), 3500, 0.012),
    Stage(40_000, (128, 128, 128), 6000, 0.022),
    Stage(60_000, (128, 128, 128), 16_000, 0.05),
)
_CORRECTING = Stage(8000, (64, 64, 64), 800, 0.0), Stage(20_000, (64, 64, 64), 2500, 0.02)
# A divergence under this many nats, summed over all the rows, is too small for them to detect.
_UNNOTICED = 1.5
# Away from the rows the teacher is itself a guess, and the divergence has this weight.
_AWAY = 0.1
# Distances past the rows, as shares of their range: inside the network's box, and beyond it.
_JUST_OUTSIDE, _FAR = (0.005, 0.5), (0.5, 10.0)
# Standard deviations past which a row no longer stretches the box. Real long tails reach 100, and
# a slip of a hundred million would swamp the network's single precision.
_WILD = 1000.0
# Above this signal-to-noise ratio, a network alone is not accurate enough. It then learns a
# correction to the projections, if they leave under this share of the signal's variance.
_PRECISE, _LEFT_TO_CORRECT = 300.0, 0.01
# Projections with fewer inducing points than this cost little to evaluate.
_FEW_POINTS = 64
# Teaching stops if a stage with a wide network leaves over this share of the divergence.
_STALLED = 0.8
# The factor on the learning rate of a network that has been trained before.
_GOING_ON = 0.5
# A cap on a stage's points times features. It keeps the widest tables within 6 GB.
_STAGE_CELLS = 20_000_000


@dataclass(frozen=True, eq=False)
class Distiller:
    teacher: Teacher
    around: Surroundings
    novelty: Novelty
    inheritance: Inheritance
    rng: np.random.Generator
    deadline: float

    def taught(self, start: Compact | None) -> tuple[Compact, float]:
        """The best student, and the variance by which it misses the teacher's mean."""
        points = self._measured(STAGES[0].points)
        student = self._projected(points)
        network = start.network if start and start.corrects == student.corrects else None
        # An update may have chosen a likelihood with another number of outputs.
        if network and len(network.biases[-1]) != points.heads().shape[1]:
            network = None
        # Projections are not monotone, so a monotone student always needs a network.
        so_far = student if student.slopes is None else None
        return self._through(
            _stages_for(network), replace(student, network=network), points, so_far
        )

    def corrected(self, before: Compact) -> tuple[Compact, float]:
        """As `taught`, for a teacher that is `before` conditioned on more rows. The student learns
        only the change."""
        points = self._measured(STAGES[0].points)
        student = replace(self._projected(points, lean=True), original=before.original or before)
        network = before.network if before.original else None
        return self._through(_CORRECTING, replace(student, network=network), points, None)

    def _through(
        self, stages: Sequence[Stage], student: Compact, points: Measured, best: Compact | None
    ) -> tuple[Compact, float]:
        least = self._divergence(best) if best else np.inf
        for stage in stages:
            enough = max(stage.above, _UNNOTICED / len(self.around.rows))
            if least < enough or (best and best.network and monotonic() > self.deadline):
                break
            if stage.points > STAGES[0].points:
                points = joined(points, self._measured(stage.points))
            student = replace(student, network=self._trained(student, points, stage))
            divergence, before = self._divergence(student), least
            if divergence < least or not best:
                best, least = student, divergence
            if stage in STAGES[3:] and divergence > _STALLED * before:
                break
        assert best
        as_teacher = replace(self.teacher, predictor=replace(self.teacher.predictor, function=best))
        return best, self._near.added_variance(as_teacher.at(self._near.x))

    def _projected(self, points: Measured, lean: bool = False) -> Compact:
        """A student with no network yet. The network will correct the projections if the noise is
        nearly nil, the prior is stated or they are cheap, and will otherwise replace them. `lean`
        projections serve only the far field and the covariance."""
        schema, inheritance, near = self.around.schema, self.inheritance, self._near
        free, signal_to_noise = (
            schema.directions is None,
            np.mean(near.mean.var(axis=0) / near.total),
        )
        needed = free and not lean and bool(signal_to_noise > _PRECISE or inheritance.stated)
        if signal_to_noise > _PRECISE and not lean:
            points = joined(points, self._measured(STAGES[1].points // 2))
        far = self.teacher.at(self.around.outside(self.rng, CHECKED // 2, _FAR))
        made_up = replace(self.around, rows=self.novelty.made_up_rows)
        candidates = self.teacher.at(candidates_among(made_up, self.novelty.clusters, self.rng))
        found = projections(self.teacher, inheritance, candidates, points, far, needed, self.rng)
        slopes = None if free else self._slopes()
        student = Compact(found, self._box, None, False, inheritance.network_share, slopes)
        left = np.mean((student.mean(near.x) - near.mean) ** 2 / near.total)
        suffice = signal_to_noise > _PRECISE and left < _LEFT_TO_CORRECT * signal_to_noise
        cheap = sum(len(each.weights) for each in found) < _FEW_POINTS
        return replace(student, corrects=free and bool(suffice or inheritance.stated or cheap))

    def _trained(self, student: Compact, points: Measured, stage: Stage) -> Network:
        schema, network, rate = self.around.schema, student.network, _GOING_ON
        targets = points.heads()
        if student.original or student.corrects:
            targets -= heads_of(student.original or replace(student, network=None), points.x)
        examples = regression.Examples(points.x, targets, points.training_weights())
        if network is None or network.widths != stage.widths:
            prior, embedding = self.inheritance.priors[0], self.inheritance.embedding
            encoder = encoder_for(self.around, prior, embedding, self._box, len(points.x))
            network, rate = regression.untrained(encoder, examples, stage.widths, self.rng), 1.0
        monotone = student.slopes is not None
        directions = input_directions(network.encoder, schema) if monotone else None
        network = regression.trained(network, examples, stage.steps, self.rng, directions, rate)
        # Single precision halves a large network's cost, but its rounding could break monotonicity.
        return (
            network.in_double_precision()
            if monotone or stage.widths == STAGES[0].widths
            else network
        )

    def _divergence(self, student: Compact) -> float:
        return self._near.divergences(student).sum() + _AWAY * self._away.divergences(student).sum()

    def _measured(self, count: int) -> Measured:
        around, rng = self.around, self.rng
        count = min(count, _STAGE_CELLS // len(around.relevance))
        between = around.between(rng, count // 8)
        outside = around.outside(rng, count // 5, _JUST_OUTSIDE)
        near = around.near(rng, count - len(between) - len(outside))
        return self.teacher.at(self._box.nearest(np.vstack([near, between, outside])))

    @cached_property
    def _near(self) -> Measured:
        return self.teacher.at(self.around.untaught(self.rng))

    @cached_property
    def _away(self) -> Measured:
        between = self.around.between(self.rng, CHECKED // 2)
        outside = self.around.outside(self.rng, CHECKED // 2, _JUST_OUTSIDE)
        return self.teacher.at(np.vstack([between, outside]))

    @cached_property
    def _box(self) -> Box:
        schema, x = self.around.schema, self.around.features
        if not schema.whitening:
            x = np.vstack([x, schema.features(np.array([self.novelty.low, self.novelty.high]))])
        low, high = x.min(axis=0).clip(-_WILD), x.max(axis=0).clip(None, _WILD)
        margin = np.where(schema.roles == "value", _JUST_OUTSIDE[1] * (high - low), np.inf)
        return Box(low - margin, high + margin, self.inheritance.fade_rate)

    def _slopes(self) -> Values:
        """The teacher's mean slope along each monotone feature, past each end of the box."""
        directions, box, x = self.around.schema.slopes, self._box, self.around.features[:100]
        mean = self.teacher.predictor.function.mean
        slopes = np.zeros((2, len(directions), self.teacher.predictor.outputs))
        for at in np.flatnonzero(directions):
            width, along = box.high[at] - box.low[at] + 1e-9, np.arange(len(directions)) == at
            for side, (end, step) in enumerate([(box.low[at], -width), (box.high[at], width)]):
                rise = mean(np.where(along, end + step, x)) - mean(np.where(along, end, x))
                slopes[side, at] = rise.mean(axis=0) / step
        return np.where(slopes * directions[:, None] > 0, slopes, 0)


def _stages_for(network: Network | None) -> list[Stage]:
    """The stages to run. A network from before an update starts with a short one at its width."""
    if network is None:
        return list(STAGES)
    first = next(at for at, stage in enumerate(STAGES) if stage.widths == network.widths)
    short = STAGES[min(first, 1)]._replace(widths=network.widths, above=STAGES[0].above)
    return [short, *STAGES[first + 1 :]]
