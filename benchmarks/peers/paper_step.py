"""The step of `from_paper`, written in eager PyTorch: the same sizes, and the same arithmetic."""

import torch

SAMPLES, WIDTH, BATCH, POINTS, KL_WEIGHT, JITTER = 32, 50, 16, 5, 0.24, 0.01


def stein_score(samples: torch.Tensor) -> torch.Tensor:
    distances = torch.pdist(samples) ** 2
    bandwidth = distances.median()
    gram = torch.exp(-0.5 * torch.cdist(samples, samples) ** 2 / bandwidth)
    values, vectors = torch.linalg.eigh(gram)
    kept = values.cumsum(0) > 0.01 * values.sum()
    pull = (gram @ samples - gram.sum(1, keepdim=True) * samples) / bandwidth
    return vectors @ ((kept / values.clamp(min=1e-6))[:, None] * (vectors.T @ pull))


def train(X: torch.Tensor, y: torch.Tensor, steps: int) -> None:
    shapes = [(X.shape[1] + 1, WIDTH), (WIDTH + 1, 1)]
    means = [(torch.randn(shape) / shape[0] ** 0.5).requires_grad_() for shape in shapes]
    log_stds = [torch.full(shape, -2.0, requires_grad=True) for shape in shapes]
    raw_sigma = torch.tensor(-1.0, requires_grad=True)
    optimiser = torch.optim.Adam([*means, *log_stds, raw_sigma], lr=2e-4)
    low, high, lengthscale = X.min(0).values, X.max(0).values, X.shape[1] ** 0.5
    for _ in range(steps):
        rows = torch.randint(len(X), (BATCH,))
        x = torch.cat([X[rows], low + (high - low) * torch.rand(POINTS, X.shape[1])])
        first, last = (
            m + s.exp() * torch.randn(SAMPLES, *m.shape)
            for m, s in zip(means, log_stds, strict=True)
        )
        f = (torch.relu(x @ first[:, :-1] + first[:, -1:]) @ last[:, :-1] + last[:, -1:])[..., 0]
        sigma = 0.1 + torch.nn.functional.softplus(raw_sigma)
        fit = -(sigma.log() + 0.5 * ((f[:, :BATCH] - y[rows]) / sigma) ** 2).mean()
        draws = f + JITTER * torch.randn_like(f)
        with torch.no_grad():
            prior = torch.exp(-0.5 * (torch.cdist(x.double(), x.double()) / lengthscale) ** 2)
            factor = torch.linalg.cholesky(prior + JITTER**2 * torch.eye(len(x)))
            gap = stein_score(draws) + torch.cholesky_solve(draws.T.double(), factor).T.float()
        optimiser.zero_grad()
        (KL_WEIGHT / BATCH * (gap * draws).sum(1).mean() - fit).backward()
        optimiser.step()
