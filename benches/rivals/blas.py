#!/usr/bin/env python3
"""Serves the suite's plain matmuls with whichever BLAS this Python's NumPy has."""

from collections.abc import Callable
from typing import Any

import numpy
from serving import described, serve


def prepare(name: str, sizes: list[int]) -> Callable[[], Any] | None:
    if name not in ("suite/matmul", "suite/matmul_f64"):
        return None
    a, b = (numbers.astype(numpy.float64 if kind else numpy.float32) for kind, numbers in described(sizes))
    result = a @ b
    return lambda: numpy.matmul(a, b, out=result)


if __name__ == "__main__":
    serve(prepare, numpy.ravel, lambda: None)
