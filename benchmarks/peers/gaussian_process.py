"""GPyTorch: Matérn 5/2 with a length scale per column; exact on small tables, else variational."""

import gpytorch
import pandas as pd
import torch
from gpytorch import variational
from gpytorch.distributions import MultivariateNormal
from gpytorch.likelihoods import GaussianLikelihood

from benchmarks.peers.common import Gaussians, Target, encode, standardised

EXACT_ROWS = 2000
INDUCING_POINTS = 384


class Prior(gpytorch.Module):
    def __init__(self, columns: int) -> None:
        super().__init__()
        matern = gpytorch.kernels.MaternKernel(nu=2.5, ard_num_dims=columns)
        # The library's own start, 0.69, leaves no gradient on a wide table.
        matern.lengthscale = columns**0.5
        self.mean = gpytorch.means.ConstantMean()
        self.kernel = gpytorch.kernels.ScaleKernel(matern)

    def forward(self, X: torch.Tensor) -> MultivariateNormal:
        return MultivariateNormal(self.mean(X), self.kernel(X))


class Exact(gpytorch.models.ExactGP):
    def __init__(self, X: torch.Tensor, y: torch.Tensor) -> None:
        super().__init__(X, y, GaussianLikelihood())
        self.prior = Prior(X.shape[1])

    def forward(self, X: torch.Tensor) -> MultivariateNormal:
        return self.prior(X)


class Variational(gpytorch.models.ApproximateGP):
    def __init__(self, points: torch.Tensor) -> None:
        posterior = variational.CholeskyVariationalDistribution(len(points))
        super().__init__(variational.VariationalStrategy(self, points, posterior))
        self.likelihood = GaussianLikelihood()
        self.prior = Prior(points.shape[1])

    def forward(self, X: torch.Tensor) -> MultivariateNormal:
        return self.prior(X)


def fit_exact(X: torch.Tensor, y: torch.Tensor) -> Exact:
    model = Exact(X, y).to(X.dtype)
    evidence = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(100):
        optimiser.zero_grad()
        (-evidence(model(X), y)).backward()
        optimiser.step()
    return model.eval()


def fit_variational(X: torch.Tensor, y: torch.Tensor) -> Variational:
    model = Variational(X[torch.randperm(len(X))[:INDUCING_POINTS]]).to(X.dtype)
    bound = gpytorch.mlls.VariationalELBO(model.likelihood, model, num_data=len(X))
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
    for rows in torch.randint(len(X), (1500, 512)):
        optimiser.zero_grad()
        (-bound(model(X[rows]), y[rows])).backward()
        optimiser.step()
    return model.eval()


@standardised
def predict(X_train: pd.DataFrame, y_train: Target, X_test: pd.DataFrame) -> Gaussians:
    torch.manual_seed(0)
    exact = len(X_train) <= EXACT_ROWS
    dtype = torch.float64 if exact else torch.float32
    X, X_new, y = (torch.tensor(a, dtype=dtype) for a in (*encode(X_train, X_test), y_train))
    # Above 800 rows the library would otherwise turn to approximate solves.
    with gpytorch.settings.max_cholesky_size(EXACT_ROWS):
        model = fit_exact(X, y) if exact else fit_variational(X, y)
        with torch.no_grad():
            observed = model.likelihood(model(X_new))
            return observed.mean.numpy(), observed.variance.numpy()
