"""Bayesian linear regression, as in Bayesian DQN (Azizzadenesheli et al., arXiv 1802.04412)."""

import torch
from torch import Tensor


def linear_posterior(
    gram: Tensor, moment: Tensor, prior_variance: float, noise_variance: float
) -> tuple[Tensor, Tensor]:
    """The Gaussian over w, where y = wᵀφ + noise and w's prior is centred on 0.

    Args:
        gram: ``(..., D, D)``, the sum of φφᵀ over the samples.
        moment: ``(..., D)``, the sum of φy.

    Returns:
        The ``(..., D)`` mean, and a ``(..., D, D)`` root R of the covariance: Σ = RRᵀ.
    """
    identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    precision_root = torch.linalg.cholesky(gram / noise_variance + identity / prior_variance)
    mean = torch.cholesky_solve(moment.unsqueeze(-1) / noise_variance, precision_root)
    return mean.squeeze(-1), torch.linalg.solve_triangular(precision_root.mT, identity, upper=True)
