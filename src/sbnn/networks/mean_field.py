"""The paper's network: independent Gaussian weights and biases in every layer."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from sbnn.networks.base import Functions, Inputs, Weights, positive_log
from sbnn.shapes import Features

_INITIAL_LOG_STD = -2.0


@dataclass(frozen=True)
class MeanField:
    """One hidden layer of ReLUs, seen through `samples` functions. Biases are a last column."""

    width: int = 50
    samples: int = 32

    def initial(self, rng: np.random.Generator, inputs: Inputs, members: int) -> Weights:
        weights = {"sigma": np.full((members, 1), -1.0)}
        for name, shape in self._shapes(inputs).items():
            weights[name] = rng.standard_normal((members, *shape)) / np.sqrt(shape[-1])
            weights[f"{name}_log_std"] = np.full((members, *shape), _INITIAL_LOG_STD)
        return weights

    def draw_noise(self, rng: np.random.Generator, inputs: Inputs, steps: int) -> Weights:
        """Each step picks its samples from one pool, which costs a sixth of drawing them all."""
        pool = np.broadcast_to(np.arange(8 * self.samples), (steps, 8 * self.samples))
        picks = rng.permuted(pool, axis=1)[:, : self.samples]
        first, last = (
            rng.standard_normal((pool.shape[1], *s), np.float32)
            for s in self._shapes(inputs).values()
        )
        return {"first": first[picks], "last": last[picks]}

    def functions(
        self, weights: Weights, inputs: Inputs, x: Features, noise: Weights, xp: ModuleType
    ) -> Functions:
        first, last = (
            weights[name][:, None] + xp.exp(weights[f"{name}_log_std"])[:, None] * noise[name]
            for name in ("first", "last")
        )
        # All samples' units side by side, so that the first layer is one matrix product.
        rows = xp.concatenate([inputs(x, xp), xp.ones((len(x), 1), x.dtype)], axis=1)
        hidden = xp.maximum(first.reshape(-1, rows.shape[1]) @ rows.T, 0).reshape(
            *first.shape[:3], len(x)
        )
        values = (last[..., None, :-1] @ hidden)[..., 0, :] + last[..., -1:]
        mean = values.mean(axis=1)
        factors = (values - mean[:, None]).swapaxes(1, 2) / values.shape[1] ** 0.5
        log_sigma = positive_log(weights["sigma"], inputs.least_sigma, xp)
        return Functions(mean, factors, xp.broadcast_to(log_sigma, mean.shape))

    def _shapes(self, inputs: Inputs) -> dict[str, tuple[int, ...]]:
        return {"first": (self.width, inputs.width + 1), "last": (self.width + 1,)}
