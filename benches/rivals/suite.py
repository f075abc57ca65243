#!/usr/bin/env python3
"""Times the suite of graphs in turns with eager and compiled PyTorch. docs/reference/performance.md has the set-up."""

import argparse
import statistics
from pathlib import Path

from compare import HERE, Rival, build, duration, measure, pytorch_rival
from graphs import BF16, GRAPHS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", help=f"all by default: {', '.join(sorted({it.name for it in GRAPHS}))}")
    parser.add_argument("--device", default="cpu", help="as in KERNOVA_DEVICE")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--turn", type=float, default=0.05, help="the seconds that each rival has in a round")
    parser.add_argument("--blas", type=Path, help="a Python whose NumPy has another BLAS, as a rival for the matmuls")
    given = parser.parse_args()
    graphs = [graph for graph in GRAPHS if graph.name in given.graphs or not given.graphs]
    if unknown := set(given.graphs) - {graph.name for graph in graphs}:
        parser.error(f"there is no graph named {', '.join(sorted(unknown))}")
    features = [] if given.device == "cpu" else ["cuda" if given.device.startswith("cuda") else "wgpu"]
    rivals = [Rival("Kernova", [build(HERE, "suite", *features)], {"KERNOVA_DEVICE": given.device})]
    rivals += [pytorch_rival(mode, given.device, ["", ""]) for mode in ("eager", "compiled")]
    rivals += [Rival("BLAS", [given.blas, HERE / "blas.py"], {})] if given.blas else []

    print("| Graph | Kernova |", *(f"{rival.name} |" for rival in rivals[1:]))
    print("|---" * (1 + len(rivals)) + "|")
    speedups = {}
    for graph in graphs:
        numbers = graph.numbers()
        tolerance = 1e-2 if numbers[0] == BF16 else 1e-4
        seconds_of, _ = measure(rivals, f"suite/{graph.name}", numbers, given.rounds, given.turn, tolerance)
        ours = seconds_of["Kernova"]
        cells = [f"{seconds_of[rival.name] / ours:.2f}×" if rival.name in seconds_of else "" for rival in rivals[1:]]
        print("|", " | ".join([graph.title, duration(ours), *cells]), "|", flush=True)
        speedups[graph.title] = min(seconds_of["eager"], seconds_of["compiled"]) / ours
    worst = min(speedups, key=speedups.__getitem__)
    # On a CPU without instructions for `bf16`, PyTorch is fifty times as slow, which would flatter the mean.
    mean = statistics.geometric_mean([speedups[it.title] for it in graphs if it.numbers()[0] != BF16] or [1])
    print(
        f"\nAgainst the faster PyTorch, the geometric mean is {mean:.2f}×. The worst is {worst}, {speedups[worst]:.2f}×."
    )


if __name__ == "__main__":
    main()
