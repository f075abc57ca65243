"""SwiGLU on NumPy's arrays of float32 or float64."""

import numpy as np

from . import _native


def swiglu(gate: np.ndarray, up: np.ndarray) -> np.ndarray:
    """`silu(gate) * up`, for arrays of one shape and type."""
    return np.from_dlpack(_native.forward(gate, up))


def swiglu_backward(gate: np.ndarray, up: np.ndarray, grad: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of `gate` and `up`, given that of the result."""
    of_gate, of_up = _native.backward(gate, up, grad)
    return np.from_dlpack(of_gate), np.from_dlpack(of_up)
