"""Trains the transformer example and the same model in PyTorch, from the same weights, on the CPU.

Usage: training.py PROGRAM TEXT [STEPS], where PROGRAM is the example's release build.
It compares the losses, the median time of a step, and the peak of resident memory. PyTorch's does not count its imports.
"""

import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from compare import KEEPS_PAGES

BATCH = 8


def read_weights(path: str) -> dict[str, Any]:
    import torch

    data = Path(path).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    weights = {}
    for name, info in json.loads(data[8:start]).items():
        if name.startswith(("embedding.", "blocks.", "head.")):
            own = bytearray(data[start:][slice(*info["data_offsets"])])
            weights[name] = torch.frombuffer(own, dtype=torch.float32).reshape(info["shape"]).clone().requires_grad_()
    return weights


def train_in_pytorch(mode: str, checkpoint: str, path: str, steps: int) -> None:
    import torch
    from torch.nn import functional

    def block(x: Any, norm: Any, query: Any, key: Any, value: Any, output: Any, norm2: Any, up: Any, down: Any) -> Any:
        h = functional.layer_norm(x, norm.shape, norm)
        heads = (functional.linear(h, w.flatten(0, 1)).unflatten(-1, w.shape[:2]) for w in (query, key, value))
        mixed = functional.scaled_dot_product_attention(*(part.transpose(1, 2) for part in heads), is_causal=True)
        x = x + functional.linear(mixed.transpose(1, 2).flatten(2), output.flatten(1))
        h = functional.linear(functional.layer_norm(x, norm2.shape, norm2), up)
        return x + functional.linear(functional.gelu(h, approximate="tanh"), down)

    def head(x: Any, following: Any, norm: Any, weight: Any) -> Any:
        logits = functional.linear(functional.layer_norm(x, norm.shape, norm), weight)
        return functional.cross_entropy(logits.flatten(0, 1), following.flatten())

    run_block, run_head = (torch.compile(block), torch.compile(head)) if mode == "compiled" else (block, head)
    torch.optim.AdamW([torch.zeros(1, requires_grad=True)])
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, "KiB before")
    w, text = read_weights(checkpoint), torch.tensor(list(Path(path).read_bytes()))
    optimizer, context = torch.optim.AdamW(w.values(), lr=0.001, fused=True), len(w["embedding.positions"])
    fields = [f"attention.{name}" for name in ("norm", "query", "key", "value", "output")]
    fields += [f"mlp.{name}" for name in ("norm", "up", "down")]
    for step in range(steps):
        began = time.perf_counter()
        starts = [(step * BATCH + row) * 2654435761 % (len(text) - context) for row in range(BATCH)]
        rows = torch.stack([text[start : start + context + 1] for start in starts])
        x = functional.embedding(rows[:, :-1], w["embedding.bytes"]) + w["embedding.positions"]
        for layer in range(sum(name.endswith("mlp.up") for name in w)):
            x = run_block(x, *(w[f"blocks.{layer}.{field}"] for field in fields))
        loss = run_head(x, rows[:, 1:], w["head.norm"], w["head.weight"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step + 1}: loss {loss.item():.5f}, {(time.perf_counter() - began) * 1e3:.1f} ms")


def measure(command: list[str], environment: dict[str, str]) -> tuple[list[float], float, float]:
    """The losses, the median milliseconds, and the mebibytes."""
    child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment)
    output = child.stdout.read() if child.stdout else ""
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    steps = re.findall(r"loss (\S+), (\S+) ms", output)
    peak = usage.ru_maxrss - sum(map(int, re.findall(r"(\d+) KiB before", output)))
    return [float(step[0]) for step in steps], statistics.median(float(step[1]) for step in steps), peak / 1024


def environment_of_pytorch() -> dict[str, str]:
    sleef = Path(sys.prefix) / "lib/libsleef.so"
    return KEEPS_PAGES | {"TORCHINDUCTOR_VEC_ISA_OK": "1"} | ({"LD_PRELOAD": str(sleef)} if sleef.exists() else {})


def main(program: str, text: str, steps: str = "50") -> None:
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = f"{folder}/start.safetensors"
        subprocess.run([program, "--steps", "0", "--checkpoint", checkpoint, text], check=True)
        losses, ours, memory = measure([program, "--steps", steps, "--report", "1", text], {"KERNOVA_DEVICE": "cpu"})
        print(f"Kernova: {ours:.0f} ms, {memory:.0f} MiB, loss from {losses[0]} to {losses[-1]}")
        for mode in ("eager", "compiled"):
            command = [sys.executable, __file__, "--pytorch", mode, checkpoint, text, steps]
            theirs, step, memory = measure(command, environment_of_pytorch())
            apart = max(abs(a - b) for a, b in zip(losses, theirs, strict=True))
            print(f"PyTorch, {mode}: {step:.0f} ms ({step / ours:.2f}), {memory:.0f} MiB, losses within {apart:.5f}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--pytorch", mode, checkpoint, text, steps]:
            train_in_pytorch(mode, checkpoint, text, int(steps))
        case [program, text, *rest] if len(rest) <= 1:
            main(program, text, *rest)
        case _:
            sys.exit(__doc__)
