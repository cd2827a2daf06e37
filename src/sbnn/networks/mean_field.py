"""The paper's network: independent Gaussian weights and biases in every layer."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

from sbnn.networks.base import Functions, Inputs, Weights, moments
from sbnn.shapes import Array, Features

INITIAL_LOG_STD = -2.0


@dataclass(frozen=True)
class MeanField:
    """One hidden layer of ReLUs, sampled `samples` times. Each matrix's last row is its bias."""

    width: int = 50
    samples: int = 32

    def initial(self, rng: np.random.Generator, inputs: Inputs, members: int) -> Weights:
        weights = {"noise": np.full((members, 1, inputs.outputs), -1.0)}
        for name, shape in self._shapes(inputs).items():
            weights[name] = rng.standard_normal((members, *shape)) / np.sqrt(shape[0])
            weights[f"{name}_log_std"] = np.full((members, *shape), INITIAL_LOG_STD)
        return weights

    def draw(self, rng: np.random.Generator, inputs: Inputs, steps: int) -> Weights:
        """Each step reads a random window of one pool, which is far quicker than drawing all."""
        draws = {}
        for name, shape in self._shapes(inputs).items():
            size = shape[0] * shape[1] * self.samples
            windows = sliding_window_view(rng.standard_normal(2 * size, np.float32), size)
            draws[name] = windows[rng.choice(size, steps)].reshape(steps, *shape, self.samples)
        return draws

    def functions(
        self, weights: Weights, inputs: Inputs, x: Features, draws: Weights, xp: ModuleType
    ) -> Functions:
        rows = xp.concatenate([inputs(x, xp), xp.ones((len(x), 1), x.dtype)], axis=1)

        # XLA's sums on a CPU are three times as fast in this layout, one member at a time.
        def sampled(member: int) -> Float[Array, "rows outputs samples"]:
            stds = {name: xp.exp(weights[f"{name}_log_std"][member]) for name in draws}
            first, last = (stds[name][..., None] * draws[name] for name in ("first", "last"))
            random = (rows @ first.reshape(len(first), -1)).reshape(len(x), *first.shape[1:])
            hidden = xp.maximum((rows @ weights["first"][member])[..., None] + random, 0)
            last = (weights["last"][member][..., None] + last).swapaxes(0, 1)
            return xp.stack([(hidden * own[:-1]).sum(axis=1) + own[-1] for own in last], axis=1)

        values = xp.stack([sampled(member) for member in range(len(weights["noise"]))])
        mean, factors = moments(values)
        log_scale = inputs.log_scale(weights["noise"], xp)
        return Functions(mean, factors, xp.broadcast_to(log_scale, mean.shape))

    def _shapes(self, inputs: Inputs) -> dict[str, tuple[int, int]]:
        return {"first": (inputs.width + 1, self.width), "last": (self.width + 1, inputs.outputs)}
