"""Finds where the chain hangs, with scipy and the gradient from module.c."""

import numpy as np
import spring
from numpy.typing import NDArray
from scipy.optimize import minimize


def energy_and_slope(height: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
    slope = np.zeros_like(height)
    return spring.energy(height, slope), slope


for bead, height in enumerate(minimize(energy_and_slope, np.zeros(5), jac=True).x):
    print(f"bead {bead} hangs at {height:.4f}")
