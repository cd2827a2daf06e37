"""Running the compiled loop: feeding it, scheduling it, and keeping its best weights."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float, Int

from sbnn.errors import DivergenceError
from sbnn.likelihoods import output_slices
from sbnn.networks.base import Inputs, Weights
from sbnn.numerics.chunks import slices
from sbnn.numerics.trees import mapped
from sbnn.processes.ensemble import Ensemble, Ensembles
from sbnn.rows import Rows
from sbnn.shapes import Array, Vector
from sbnn.threads import is_bounded
from sbnn.training import devices, uncompiled
from sbnn.training.checkpoints import Checkpoint
from sbnn.training.measurement import Sampler
from sbnn.training.optimiser import State
from sbnn.training.step import Method, Step, Terms

T = TypeVar("T")
STEPS_PER_CALL = 50
# Training gets this share of the time left before a deadline, and calibration gets the rest.
TRAINING_SHARE = 0.8
_WARM_UP_STEPS = 20
_CHECKS = 40
# Shares of the run: before a hopeless one is abandoned, and without progress before it stops.
_PILOT, _PATIENCE = 0.2, 0.25
# A relative fall in the error that is smaller than this does not count as progress.
_LEAST_GAIN = 2e-3
# For each call: the steps taken so far, then the means of the SELBO and its two terms.
History = Float[np.ndarray, "calls 4"]
Errors = Float[np.ndarray, "targets members"]


def constant(step: Vector, share: Vector) -> Vector:
    return np.ones(len(step))


def cosine(step: Vector, share: Vector) -> Vector:
    """A warm-up, then a cosine decay by `share`, which follows the clock if time is short."""
    return np.minimum((step + 1) / _WARM_UP_STEPS, 1) * (1 + np.cos(np.pi * share)) / 2


class Budget(NamedTuple):
    steps: int
    batch_size: int
    learning_rate: float
    kl_weight: float
    schedule: Callable[[Vector, Vector], Vector]
    compiled: bool = True
    # Steps in one compiled loop. In a loop, XLA's convolutions on a CPU take five times as long.
    looped: int = STEPS_PER_CALL


class EarlyStopping(NamedTuple):
    """`errors` gives each member's held-out error. A mean above `hopeless` ends training early."""

    errors: Callable[[Ensemble], Errors]
    hopeless: Float[np.ndarray, " targets"]


class Progress(NamedTuple):
    """All that a checkpoint holds. Each target has its own `best` weights, along a first axis.
    `share` is how much of the schedule has been used, `best_share` is its value at the last clear
    gain, and `marks` are the mean errors at that point."""

    state: State
    best: Weights
    least_errors: Errors
    marks: Float[np.ndarray, " targets"]
    history: History
    best_share: float = 0.0
    share: float = 0.0


@dataclass(frozen=True, eq=False)
class Trainer:
    """Trains an ensemble's members side by side. Each call's draws depend on its number alone."""

    method: Method
    start: Ensemble
    held_out: Int[np.ndarray, " members"]
    batches: Callable[[int], Rows]
    sampler: Sampler
    budget: Budget
    seed: int
    stopping: EarlyStopping | None = None
    forward: bool = False

    def train(
        self, deadline: float, checkpoint: Checkpoint | None, report: Callable[[float], None]
    ) -> tuple[Ensembles, History]:
        """An ensemble for each target, with that target's outputs alone."""
        progress, steps = self._start(checkpoint), self.budget.steps
        inputs, state = self._placed(self.start.inputs), self._placed(progress.state)
        calls = -(-steps // STEPS_PER_CALL)
        upcoming, pace = self.draw(len(progress.history), progress.share), 0.0
        while progress.share < 1:
            started, done = time.monotonic(), len(progress.history) + 1
            state, terms = self._take_steps(inputs, state, upcoming)
            # Under a deadline the schedule runs on the clock, and so still ends at a low rate.
            in_time = (1 - progress.share) * pace / max(deadline - started, 1e-9) if pace else 0
            hurried = 1.0 if started > deadline else progress.share + in_time
            share = float(devices.agreed(max(done / calls, hurried)))
            upcoming = self.draw(done, share)
            line = np.r_[min(done * STEPS_PER_CALL, steps), np.mean(terms, (1, 2))]
            history = np.vstack([progress.history, line])
            progress = progress._replace(
                state=mapped(np.asarray, state), history=history, share=share
            )
            if share >= 1 or done % (1 + calls // _CHECKS) == 0:
                progress = self._judge(progress)
            if checkpoint:
                checkpoint.save(progress)
            pace = time.monotonic() - started
            report(min(progress.share, 1.0))
        outputs = enumerate(output_slices(self.method.likelihoods))
        best = (
            ({name: each[at] for name, each in progress.best.items()}, own) for at, own in outputs
        )
        return tuple(
            self.ensemble(weights).of_outputs(own) for weights, own in best
        ), progress.history

    def draw(self, call: int, share: float) -> Step:
        """What one call of the compiled loop reads."""
        rng, batch = np.random.default_rng([self.seed, call]), self.batches(call)
        ahead, budget = np.arange(STEPS_PER_CALL), self.budget
        step, shares = call * STEPS_PER_CALL + ahead, np.minimum(share + ahead / budget.steps, 1)
        drawn = Step(
            None,  # type: ignore[arg-type]
            np.tile(self.held_out, (STEPS_PER_CALL, 1)),
            self.sampler(rng, batch.x),
            self.method.network.draw(rng, self.start.inputs, STEPS_PER_CALL),
            np.full(STEPS_PER_CALL, budget.kl_weight),
            budget.learning_rate * (step < budget.steps) * budget.schedule(step, shares),
            np.full(STEPS_PER_CALL, self.forward),
        )
        return self._placed(drawn)._replace(batch=self._placed(batch, split_axis=1))

    def ensemble(self, weights: Weights) -> Ensemble:
        """The ensemble with these weights. Any random weights keep four steps' worth of draws."""
        network, rng = self.method.network, np.random.default_rng([self.seed, 0, 1])
        drawn = network.draw(rng, self.start.inputs, 4)
        draws = {name: np.concatenate(steps, -1) for name, steps in drawn.items()}
        doubles = {name: np.asarray(array, float) for name, array in weights.items()}
        return Ensemble(network, self.start.inputs, doubles, draws)

    def _take_steps(self, inputs: Inputs, state: State, steps: Step) -> tuple[State, Terms]:
        """A compiled call returns at once, and runs while the next call's rows are drawn."""
        if not self.budget.compiled:
            return uncompiled.take_steps(self.method, inputs, state, steps)
        import jax

        from sbnn.training.selbo import take_steps, take_steps_in_one_thread

        take, parts = take_steps_in_one_thread if is_bounded() else take_steps, []
        if self.budget.looped == STEPS_PER_CALL:
            taken = take(self.method, inputs, state, steps)
            return jax.block_until_ready(taken) if is_bounded() else taken
        for some in slices(STEPS_PER_CALL, self.budget.looped):
            state, terms = take(self.method, inputs, state, mapped(itemgetter(some), steps))
            parts.append(terms)
        return state, Terms(*np.concatenate(parts, axis=1))

    def _placed(self, tree: T, split_axis: int | None = None) -> T:
        tree = mapped(_in_single_precision, tree)
        return devices.place(tree, split_axis) if self.budget.compiled else tree

    def _start(self, checkpoint: Checkpoint | None) -> Progress:
        weights = {name: array.astype(np.float32) for name, array in self.start.weights.items()}
        errors = np.full((len(self.method.likelihoods), len(self.held_out)), np.inf)
        best = {name: np.stack([array] * len(errors)) for name, array in weights.items()}
        fresh = Progress(State.at(weights), best, errors, errors[:, 0], np.zeros((0, 4)))
        # Only the first host keeps checkpoints, so the hosts need no shared disk.
        found = devices.on_first_host(lambda: checkpoint.restore(fresh) if checkpoint else fresh)
        return found._replace(best_share=float(found.best_share), share=float(found.share))

    def _judge(self, progress: Progress) -> Progress:
        weights, share = progress.state.weights, progress.share
        if not all(np.abs(array).max() < 1e4 for array in weights.values()):
            raise DivergenceError(
                f"Training diverged within {progress.history[-1, 0]:.0f} steps: the weights grew "
                f"without bound. Lower learning_rate, which is {self.budget.learning_rate:g}."
            )
        if not self.stopping:
            return progress._replace(best={name: own[None] for name, own in weights.items()})
        # A member's step is chosen on the other folds, so that its own stays a fair test.
        others = self.held_out[:, None] != self.held_out
        others |= ~others.any()
        errors = devices.agreed(self.stopping.errors(self.ensemble(weights))) @ others
        errors /= others.sum(axis=1)
        better, least = errors < progress.least_errors, np.fmin(errors, progress.least_errors)
        best = {
            n: np.where(better[..., None, None], own, progress.best[n])
            for n, own in weights.items()
        }
        gained = np.any(least.mean(axis=1) < (1 - _LEAST_GAIN) * progress.marks)
        marks, best_share = (
            (least.mean(axis=1), share) if gained else (progress.marks, progress.best_share)
        )
        hopeless = share >= _PILOT and np.all(least.mean(axis=1) > self.stopping.hopeless)
        share = 1.0 if hopeless or share - best_share >= _PATIENCE else share
        return Progress(progress.state, best, least, marks, progress.history, best_share, share)


def _in_single_precision(array: Array) -> Array:
    array = np.asarray(array)
    return array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
