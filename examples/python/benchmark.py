"""Times SwiGLU on the CPU, from Python and from Rust in turns. Each time includes dropping the results."""

import time
from collections.abc import Callable

import numpy as np
import torch
from kernova_swiglu import _native
from kernova_swiglu import numpy as for_numpy
from kernova_swiglu import torch as for_torch

SECONDS_FOR_A_ROW = 4.0
# The first calls of a turn bring its memory back into the caches.
CALLS_IN_A_TURN = 5


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def compare(size: int) -> None:
    arrays = list(np.random.default_rng(0).standard_normal((3, size), dtype=np.float32))
    baseline = _native.Baseline(*arrays)
    gate, up, grad = (torch.tensor(array) for array in arrays)
    leaves = gate.detach().requires_grad_(), up.detach().requires_grad_()
    result = for_torch.swiglu(*leaves)
    # This is how PyTorch's engine calls a node. The last row also starts the engine, which a model does once a step.
    node = torch.no_grad()(result.grad_fn.apply)
    rows: list[tuple[str, bool, bool, Callable[[], object]]] = [
        ("NumPy, forward", True, False, lambda: for_numpy.swiglu(arrays[0], arrays[1])),
        ("NumPy, backward", False, True, lambda: for_numpy.swiglu_backward(*arrays)),
        ("PyTorch, inference", True, False, lambda: for_torch.swiglu(gate, up)),
        ("PyTorch, forward", True, False, lambda: for_torch.swiglu(*leaves)),
        ("PyTorch, backward", False, True, lambda: node(grad)),
        ("PyTorch, both passes", True, True, lambda: torch.autograd.grad(for_torch.swiglu(*leaves), leaves, grad)),
    ]
    for name, forward, backward, call in rows:
        rust = python = float("inf")
        end = time.perf_counter() + SECONDS_FOR_A_ROW
        while time.perf_counter() < end:
            rust = min(rust, *(baseline.seconds(forward, backward) for _ in range(CALLS_IN_A_TURN)))
            python = min(python, *(seconds(call) for _ in range(CALLS_IN_A_TURN)))
        print(f"{size >> 20:7}M  {name:20} {1e3 * rust:8.3f}  {1e3 * python:9.3f}  {rust / python:7.0%}")


if __name__ == "__main__":
    print("elements  call                  Rust ms  Python ms  of Rust")
    for size in (1 << 20, 1 << 24):
        compare(size)
