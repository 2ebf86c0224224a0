"""Weighted ridge regression, in closed form."""

import numpy as np
import scipy.linalg
import torch
from torch import nn


def ridge(x: np.ndarray, y: np.ndarray, weight: np.ndarray, penalty: float) -> tuple[np.ndarray, float]:
    """Slopes and intercept. `weight` sums to 1."""
    centre, mean, root = weight @ x, weight @ y, np.sqrt(weight)
    a, b = (x - centre) * root[:, None], (y - mean) * root
    wide = len(a) < a.shape[1]  # solve whichever of the two equal systems is smaller
    gram = a @ a.T if wide else a.T @ a
    gram[np.diag_indices_from(gram)] += penalty
    factor = scipy.linalg.cho_factor(gram, check_finite=False)
    slopes = a.T @ scipy.linalg.cho_solve(factor, b) if wide else scipy.linalg.cho_solve(factor, a.T @ b)
    return slopes, float(mean - centre @ slopes)


def robust_ridge(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray, penalty: float
) -> tuple[np.ndarray, float]:
    """With Huber's loss, by reweighting: one odd tool or one wrong label pulls less."""
    slopes, intercept = ridge(x, y, weight, penalty)
    for _ in range(3):
        error = np.abs(x @ slopes + intercept - y)
        tempered = weight / np.maximum(error, 1.5 * np.median(error) + 1e-9)
        slopes, intercept = ridge(x, y, tempered / tempered.sum(), penalty)
    return slopes, intercept


def assign(layer: nn.Linear, weight: np.ndarray, bias: np.ndarray | float) -> None:
    """Give a layer weights that were solved for, not trained."""
    with torch.no_grad():
        layer.weight[:] = torch.as_tensor(weight)
        layer.bias[:] = torch.as_tensor(bias)
