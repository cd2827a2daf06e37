"""The paper's network: independent Gaussian weights and biases in every layer."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from sbnn.networks.base import Functions, Inputs, Weights, positive_log
from sbnn.shapes import Features

_INITIAL_LOG_STD = -2.0


@dataclass(frozen=True)
class MeanField:
    """One hidden layer of ReLUs, seen through `samples` functions. Biases are a last row."""

    width: int = 50
    samples: int = 32

    def initial(self, rng: np.random.Generator, inputs: Inputs, members: int) -> Weights:
        weights = {"sigma": np.full((members, 1), -1.0)}
        for name, shape in self._shapes(inputs).items():
            weights[name] = rng.standard_normal((members, *shape)) / np.sqrt(shape[0])
            weights[f"{name}_log_std"] = np.full((members, *shape), _INITIAL_LOG_STD)
        return weights

    def draw_noise(self, rng: np.random.Generator, inputs: Inputs, steps: int) -> Weights:
        shapes = self._shapes(inputs).items()
        return {name: rng.standard_normal((steps, self.samples, *s), np.float32) for name, s in shapes}

    def functions(
        self, weights: Weights, inputs: Inputs, x: Features, noise: Weights, xp: ModuleType
    ) -> Functions:
        first, last = (
            weights[name][:, None] + xp.exp(weights[f"{name}_log_std"])[:, None] * noise[name]
            for name in ("first", "last")
        )
        hidden = xp.maximum(inputs(x, xp) @ first[..., :-1, :] + first[..., -1:, :], 0)
        values = (hidden * last[..., None, :-1]).sum(axis=-1) + last[..., -1:]
        mean = values.mean(axis=1)
        factors = (values - mean[:, None]).swapaxes(1, 2) / values.shape[1] ** 0.5
        log_sigma = positive_log(weights["sigma"], inputs.least_sigma, xp)
        return Functions(mean, factors, xp.broadcast_to(log_sigma, mean.shape))

    def _shapes(self, inputs: Inputs) -> dict[str, tuple[int, ...]]:
        return {"first": (inputs.width + 1, self.width), "last": (self.width + 1,)}
