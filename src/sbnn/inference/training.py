"""Running the compiled loop: feeding it, scheduling it, and keeping its best weights."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from sbnn.errors import DivergenceError
from sbnn.inference import devices
from sbnn.inference.checkpoints import Checkpoint
from sbnn.inference.measurement import Sampler
from sbnn.inference.selbo import Batch, Method, State, Step, take_steps
from sbnn.networks.base import Ensemble, Inputs, Weights

STEPS_PER_CALL = 50
_WARM_UP_STEPS = 20
_CHECKS = 60
# Shares of the run after which a team may give up, or may stop for want of progress.
_PILOT, _PATIENCE = 0.2, 0.4


class Progress(NamedTuple):
    """All that a checkpoint holds. `share` is how much of the schedule has been used."""

    state: State
    best: Weights
    least_error: float = np.inf
    best_share: float = 0.0
    calls: int = 0
    share: float = 0.0


@dataclass(frozen=True, eq=False)
class Team:
    """Members of one kind, trained side by side. Each call's draws depend on its number alone.

    With `held_out_error`, the rate follows a cosine and the best weights are kept. A team whose
    error is above `hopeless` after a pilot gives up.
    """

    method: Method
    inputs: Inputs
    members: int
    batches: Callable[[int], Batch]
    sampler: Sampler
    steps: int
    learning_rate: float
    kl_weight: float
    seed: int
    held_out_error: Callable[[Ensemble], float] | None = None
    hopeless: float = np.inf

    def train(
        self, deadline: float, checkpoint: Checkpoint | None, report: Callable[[float], None]
    ) -> Ensemble:
        progress = self._start(checkpoint)
        inputs, state = devices.place((self.inputs, progress.state))
        calls = -(-self.steps // STEPS_PER_CALL)
        upcoming, pace = self.draw(progress.calls, progress.share), 0.0
        while progress.share < 1:
            state = take_steps(self.method, inputs, state, upcoming)
            started, done = time.monotonic(), progress.calls + 1
            # Under a deadline the schedule runs on the clock, and so still ends at a low rate.
            in_time = (1 - progress.share) * pace / max(deadline - started, 1e-9) if pace else 0
            hurried = 1.0 if started > deadline else progress.share + in_time
            share = devices.agreed(max(done / calls, hurried))
            upcoming = self.draw(done, share)
            progress = progress._replace(state=jax.device_get(state), calls=done, share=share)
            if share >= 1 or done % (1 + calls // _CHECKS) == 0:
                progress = self._judge(progress)
            if checkpoint:
                checkpoint.save(progress)
            pace = time.monotonic() - started
            report(min(progress.share, 1.0))
        return self.ensemble(progress.best)

    def initial_state(self) -> State:
        rng = np.random.default_rng(self.seed)
        drawn = self.method.network.initial(rng, self.inputs, self.members)
        weights = {name: array.astype(np.float32) for name, array in drawn.items()}
        shapes = jax.eval_shape(self.method.optimiser.build().init, weights)
        return State(weights, jax.tree.map(lambda s: np.zeros(s.shape, s.dtype), shapes))

    def draw(self, call: int, share: float) -> Step:
        """What one call of the compiled loop reads, on the devices."""
        rng, batch = np.random.default_rng([self.seed, call]), self.batches(call)
        index = call * STEPS_PER_CALL + np.arange(STEPS_PER_CALL)
        rate = self.learning_rate * (index < self.steps)
        if self.held_out_error:
            at = np.minimum(share + np.arange(STEPS_PER_CALL) / self.steps, 1)
            rate *= np.minimum((index + 1) / _WARM_UP_STEPS, 1) * (1 + np.cos(np.pi * at)) / 2
        measurements = self.sampler.draw(rng, np.asarray(batch.x))
        noise = self.method.network.draw_noise(rng, self.inputs, STEPS_PER_CALL)
        shared = devices.place((measurements, noise, np.full(STEPS_PER_CALL, self.kl_weight), rate))
        rows = devices.place(batch[:4], split_axis=1)
        return Step(Batch(*rows, devices.place(batch.trains, split_axis=2)), *shared)

    def ensemble(self, weights: Weights) -> Ensemble:
        network, rng = self.method.network, np.random.default_rng([self.seed, 0, 1])
        draws = network.draw_noise(rng, self.inputs, 4).items()
        noise = {name: np.concatenate(values) for name, values in draws}
        return Ensemble(
            network, self.inputs, {n: np.asarray(w, float) for n, w in weights.items()}, noise
        )

    def _start(self, checkpoint: Checkpoint | None) -> Progress:
        state = self.initial_state()
        fresh = Progress(state, state.weights)
        # Only the first host keeps checkpoints, so the hosts need no shared disk.
        found = devices.gather(lambda: checkpoint.restore(fresh) if checkpoint else fresh)[0]
        return Progress(found.state, found.best, *(np.asarray(value).item() for value in found[2:]))

    def _judge(self, progress: Progress) -> Progress:
        weights = progress.state.weights
        if not all(np.abs(array).max() < 1e4 for array in weights.values()):
            raise DivergenceError(
                f"Training diverged within {progress.calls * STEPS_PER_CALL} steps: the weights "
                f"grew without bound. Lower learning_rate, which is {self.learning_rate:g}."
            )
        if not self.held_out_error:
            return progress._replace(best=weights)
        error = devices.agreed(self.held_out_error(self.ensemble(weights)))
        if error < progress.least_error:
            progress = progress._replace(best=weights, least_error=error, best_share=progress.share)
        hopeless = progress.share >= _PILOT and progress.least_error > self.hopeless
        settled = progress.share - progress.best_share >= _PATIENCE
        return progress._replace(share=1.0) if hopeless or settled else progress
