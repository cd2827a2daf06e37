"""A deep ensemble in PyTorch: five networks with a Gaussian head, trained as one batch."""

from itertools import pairwise

import pandas as pd
import torch
from torch.nn import functional

from benchmarks.peers.common import Gaussians, Target, encode, standardised

MEMBERS = 5
WIDTH = 128
STEPS_BETWEEN_CHECKS = 100


def initial_layers(columns: int) -> list[torch.Tensor]:
    """Weights and biases in turn, drawn as `torch.nn.Linear` draws them."""
    return [
        ((2 * torch.rand(MEMBERS, rows, outputs) - 1) / inputs**0.5).requires_grad_()
        for inputs, outputs in pairwise([columns, WIDTH, WIDTH, 2])
        for rows in (inputs, 1)
    ]


def forward(layers: list[torch.Tensor], X: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each member's mean and scale at its own rows, `X` being (members, rows, columns)."""
    w1, b1, w2, b2, w3, b3 = layers
    hidden = functional.silu(torch.baddbmm(b1, X, w1))
    hidden = functional.silu(torch.baddbmm(b2, hidden, w2))
    mean, raw_scale = torch.baddbmm(b3, hidden, w3).unbind(-1)
    return mean, functional.softplus(raw_scale) + 1e-3


def losses(layers: list[torch.Tensor], X: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    mean, scale = forward(layers, X)
    return (scale.log() + 0.5 * ((y - mean) / scale) ** 2).mean(dim=1)


def fit(X: torch.Tensor, y: torch.Tensor) -> list[torch.Tensor]:
    """Each member's layers at its best step, judged on its own tenth of the rows."""
    steps, batch_size = (10_000, 128) if len(X) > 3000 else (4000, 64)
    orders = torch.stack([torch.randperm(len(X)) for _ in range(MEMBERS)])
    held_out, kept = orders.tensor_split([max(1, len(X) // 10)], dim=1)
    layers = initial_layers(X.shape[1])
    best, best_loss = [layer.detach().clone() for layer in layers], torch.full((MEMBERS,), 1e30)
    optimiser = torch.optim.AdamW(layers, lr=5e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in range(1, steps + 1):
        rows = kept.gather(1, torch.randint(kept.shape[1], (MEMBERS, batch_size)))
        optimiser.zero_grad()
        losses(layers, X[rows], y[rows]).sum().backward()
        optimiser.step()
        schedule.step()
        if step % STEPS_BETWEEN_CHECKS == 0:
            with torch.no_grad():
                loss = losses(layers, X[held_out], y[held_out])
                better = loss < best_loss
                best_loss[better] = loss[better]
                for saved, layer in zip(best, layers, strict=True):
                    saved[better] = layer[better]
    return best


@standardised
def predict(X_train: pd.DataFrame, y_train: Target, X_test: pd.DataFrame) -> Gaussians:
    torch.manual_seed(0)
    X, X_new, y = (torch.tensor(a).float() for a in (*encode(X_train, X_test), y_train))
    mean, scale = forward(fit(X, y), X_new.expand(MEMBERS, -1, -1))
    return mean.T.numpy(), scale.T.square().numpy()
