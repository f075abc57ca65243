#!/usr/bin/env python3
"""Times Kernova in turns with PyTorch, candle, CubeCL and ONNX Runtime. docs/reference/performance.md has the set-up."""

import argparse
import atexit
import math
import os
import signal
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
RIVALS = "eager", "compiled", "candle", "cubecl", "onnxruntime"
# Without these, the rivals pay for new pages on every call.
KEEPS_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}


@dataclass(frozen=True)
class Work:
    name: str
    title: str
    # The standard sizes, other ones, and ten times the standard work.
    sizes: tuple[tuple[int, ...], ...]
    # The bytes that it must move if its ceiling is the copy, or else its operations.
    ceiling: str
    amount: Callable[..., float]


def passes(count: int) -> Callable[..., float]:
    return lambda *sizes: 4 * count * math.prod(sizes)


def training(batch: int, inputs: int, hidden: int, outputs: int) -> float:
    return 2 * batch * hidden * (2 * inputs + 3 * outputs)


def attending(heads: int, length: int, width: int) -> float:
    return 2 * heads * length * length * width


SQUARE = (4096, 4096), (20_000, 771), (40_960, 4096)
LONG = (1 << 24,), (10_000_003,), (10 << 24,)
CEILINGS = (
    Work("copy", "Copy", ((1 << 24,),) * 3, "copy", passes(2)),
    Work("fma", "Multiply-adds", ((1 << 16, 512),) * 3, "fma", lambda length, turns: 24 * length * turns),
)
WORKS = (
    Work("gelu", "Bias + GELU + residual", SQUARE, "copy", passes(3)),
    Work("swiglu", "SwiGLU + RMS norm", ((5000, 3000), (1000, 11_008), (50_000, 3000)), "copy", passes(3)),
    Work("softmax", "Softmax", SQUARE, "copy", passes(2)),
    Work("layer_norm", "Layer norm", SQUARE, "copy", passes(2)),
    Work("adamw", "AdamW", LONG, "copy", passes(7)),
    Work("saxpy", "Saxpy", LONG, "copy", passes(3)),
    Work("saxpy", "Tiny launches", ((16,), (1000,), (160,)), "copy", passes(3)),
    Work("transpose", "Transpose", SQUARE, "copy", passes(2)),
    Work("matmul", "Matmul", ((1024,) * 3, (1500, 700, 901), (2206,) * 3), "fma", lambda *s: 2 * math.prod(s)),
    Work(
        "conv2d",
        "Conv2d 3×3",
        ((8, 64, 64, 56), (5, 96, 160, 29), (80, 64, 64, 56)),
        "fma",
        lambda batch, inputs, outputs, side: 18 * batch * inputs * outputs * side * side,
    ),
    Work("attention", "Causal attention", ((12, 1024, 64), (8, 777, 80), (12, 3238, 64)), "fma", attending),
    Work("train", "MLP training step", ((64, 784, 256, 10), (100, 500, 300, 20), (640, 784, 256, 10)), "fma", training),
    Work("gpt2", "distilgpt2", ((8, 32), (100, 16), (8, 320)), "copy", lambda _, tokens: 4 * 81.1e6 * tokens),
    Work("resnet", "ResNet-18", ((1, 224), (3, 160), (10, 224)), "fma", lambda n, side: 72_300 * n * side * side),
)


def convolving(batch: int, inputs: int, outputs: int, side: int, window: int, stride: int, groups: int) -> float:
    return 2 * batch * inputs / groups * outputs * (window * math.ceil(side / stride)) ** 2


def convolution(title: str, *sizes: int) -> Work:
    return Work("convolution", title, (sizes,), "fma", convolving)


def gradients(title: str, *sizes: int) -> Work:
    return Work("convolution_gradients", title, (sizes,), "fma", lambda *s: 2 * convolving(*s))


# Shapes that take other schedules than those above. They have only standard sizes.
MORE = (
    convolution("Conv2d 1×1", 4, 64, 256, 56, 1, 1, 1),
    convolution("Conv2d 3×3, stride 2", 4, 64, 128, 56, 3, 2, 1),
    convolution("Conv2d 7×7 of 3 channels", 4, 3, 64, 224, 7, 2, 1),
    convolution("Depthwise 3×3", 4, 96, 96, 56, 3, 1, 96),
    convolution("Depthwise 7×7", 4, 384, 384, 14, 7, 1, 384),
    convolution("A 5×5 filter on one image", 1, 1, 1, 1024, 5, 1, 1),
    gradients("Conv2d's gradients", 4, 64, 64, 56, 3, 1, 1),
    gradients("The same at a stride of 2", 4, 64, 128, 56, 3, 2, 1),
    gradients("The same, depthwise", 4, 96, 96, 56, 3, 1, 96),
    Work(
        "max_pooling", "Max pooling and its gradient", ((8, 64, 112, 3, 2),), "copy", lambda *s: passes(3)(*s[:3], s[2])
    ),
    Work("batch_norm", "Batch norm of images", ((16, 64, 56, 56),), "copy", passes(2)),
    Work("batch_norm", "Batch norm of rows", ((4096, 256),), "copy", passes(2)),
    Work("softmax", "Softmax of short rows", ((200_000, 10),), "copy", passes(2)),
    Work("softmax", "Softmax of rows of 64", ((250_000, 64),), "copy", passes(2)),
    Work("softmax", "Softmax over a vocabulary", ((300, 50_257),), "copy", passes(2)),
    Work("matmul", "Matrix times column", ((4096, 4096, 1),), "copy", passes(1)),
    Work("matmul", "Points times 3×3", ((100_000, 3, 3),), "copy", lambda rows, *_: passes(6)(rows)),
)


class Rival:
    """A process that speaks the protocol of `protocol/src/lib.rs`."""

    def __init__(self, name: str, command: list[str | Path], environment: dict[str, str]) -> None:
        self.name = name
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | environment)
        atexit.register(self.process.send_signal, signal.SIGCONT)

    def ask(self, *words: object) -> list[float]:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        print(*words, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"{self.name} ended while it was asked to {' '.join(map(str, words))}")
        # Its threads would go on spinning for a fifth of a second, in the next rival's time.
        self.process.send_signal(signal.SIGSTOP)
        return [float(word) for word in answer.split()]


def build(folder: Path, package: str, *features: str) -> Path:
    cargo = ["cargo", "build", "--release", "--quiet", "--package", package, "--features", ",".join(features)]
    # candle picks its vector code when it is compiled. Kernova needs no such flag, and gets none.
    flags = {"RUSTFLAGS": "-C target-cpu=native"} if package == "candle" else {}
    target = HERE / "target" / package
    subprocess.run([*cargo, "--target-dir", target], cwd=folder, check=True, env=os.environ | flags)
    return target / "release" / package


def pytorch_rival(mode: str, device: str, folders: list[str]) -> Rival:
    environment = KEEPS_PAGES | {"TORCHINDUCTOR_VEC_ISA_OK": "1"}
    for sleef in Path(sys.prefix).glob("lib/libsleef.so"):
        environment["LD_PRELOAD"] = str(sleef)
    command: list[str | Path] = [sys.executable, HERE / "pytorch.py", mode, "mps" if device == "metal" else device]
    return Rival(mode, [*command, *folders], environment)


def start(names: list[str], device: str, needs_models: bool, ours: Path | None, earlier: Path | None) -> list[Rival]:
    folders = ["", ""]
    if needs_models:
        from huggingface_hub import snapshot_download

        models = "distilbert/distilgpt2", "timm/resnet18.a1_in1k"
        folders = [snapshot_download(model, allow_patterns=["config.json", "model.safetensors"]) for model in models]
    features = [] if device == "cpu" else ["cuda" if device.startswith("cuda") else "wgpu"]
    rivals = [Rival("Kernova", [ours or build(HERE, "ours", *features), *folders], {"KERNOVA_DEVICE": device})]
    for name in names:
        if name == "earlier" and earlier:
            rivals.append(Rival(name, [earlier, *folders], {"KERNOVA_DEVICE": device}))
        elif name == "candle":
            rivals.append(Rival(name, [build(HERE, name)], KEEPS_PAGES))
        elif name == "onnxruntime":
            rivals.append(Rival(name, [sys.executable, HERE / "onnx_runtime.py", *folders], KEEPS_PAGES))
        elif name == "cubecl":
            rivals.append(Rival(name, [build(HERE / name, "cubecl-rival")], {}))
        else:
            rivals.append(pytorch_rival(name, device, folders))
    return rivals


def measure(
    rivals: list[Rival], name: str, sizes: tuple[int, ...], rounds: int, turn_seconds: float, tolerance: float = 1e-4
) -> tuple[dict[str, float], float]:
    """The median seconds of each rival that has this work, and Kernova's peak bytes."""
    results = {rival: result for rival in rivals if (result := rival.ask("prepare", name, *sizes))}
    ours = results[rivals[0]]
    for rival, theirs in results.items():
        error = max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
        if not error <= tolerance * max(map(abs, theirs)):
            sys.exit(f"{name}: {rival.name} and Kernova differ by {error}")
    calls = dict.fromkeys(results, 1)
    for rival in 3 * list(results):
        calls[rival] = max(1, round(turn_seconds / rival.ask("time", calls[rival])[0]))
    turns: dict[Rival, list[list[float]]] = {rival: [] for rival in results}
    for _ in range(rounds):
        for rival in results:
            turns[rival].append(rival.ask("time", calls[rival]))
    medians = {rival.name: statistics.median(turn[0] for turn in own) for rival, own in turns.items()}
    return medians, turns[rivals[0]][-1][1]


def duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 0.9995e-3 else (1e3, "ms") if seconds < 0.9995 else (1, "s")
    return f"{seconds * scale:.3g} {unit}"


def chart(path: Path, speedups: dict[str, float]) -> None:
    unit, left, height = 480 / max(*speedups.values(), 1), 170, 24 * len(speedups) + 30
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}" font-family="sans-serif" font-size="13">',
        f'<rect width="720" height="{height}" fill="white"/>',
    ]
    for row, (title, speedup) in enumerate(speedups.items()):
        top, width, colour = 24 * row + 6, speedup * unit, "#2b7bba" if speedup >= 1 else "#9aa5ae"
        lines.append(f'<text x="{left - 8}" y="{top + 14}" text-anchor="end">{title}</text>')
        lines.append(f'<rect x="{left}" y="{top}" width="{width:.0f}" height="18" fill="{colour}"/>')
        lines.append(f'<text x="{left + max(width, unit) + 6:.0f}" y="{top + 14}">{speedup:.2f}×</text>')
    lines.append(f'<path d="M{left + unit:.0f} 2V{height - 22}" stroke="black" stroke-dasharray="3 3"/>')
    lines.append(f'<text x="{left + unit:.0f}" y="{height - 7}" text-anchor="middle">PyTorch</text>')
    path.write_text("\n".join([*lines, "</svg>\n"]), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", help=f"all by default: {', '.join(work.name for work in WORKS)}")
    parser.add_argument("--device", default="cpu", help="as for Device::open")
    parser.add_argument("--rivals", nargs="*", choices=RIVALS, help="by default PyTorch, and on the CPU candle too")
    parser.add_argument("--sizes", choices=["standard", "other", "tenfold"], default="standard")
    parser.add_argument("--more", action="store_true", help="time other layers and shapes instead")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--turn", type=float, default=0.1, help="the seconds that each rival has in a round")
    parser.add_argument("--ours", type=Path, help="the package `ours`, built already, for a machine without Rust")
    parser.add_argument("--earlier", type=Path, help="the package `ours` from another commit, as one more rival")
    parser.add_argument("--chart", type=Path, help="write the speed-ups over PyTorch there, as SVG")
    given = parser.parse_args()
    if given.more and given.sizes != "standard":
        parser.error("the works of --more have only standard sizes")
    works = [work for work in (MORE if given.more else WORKS) if work.name in given.works or not given.works]
    if unknown := set(given.works) - {work.name for work in works}:
        parser.error(f"there is no work named {', '.join(sorted(unknown))}")
    names = list(RIVALS[: 3 if given.device == "cpu" else 2]) if given.rivals is None else given.rivals
    names += ["earlier"] if given.earlier else []
    needs_models = any(work.name in ("gpt2", "resnet") for work in works)
    rivals = start(names, given.device, needs_models, given.ours, given.earlier)
    which = ["standard", "other", "tenfold"].index(given.sizes)

    rates = {}
    for work in CEILINGS:
        seconds = min(measure(rivals, work.name, work.sizes[which], given.rounds, given.turn)[0].values())
        rates[work.name] = work.amount(*work.sizes[which]) / seconds
    print(
        f"Ceilings: a copy moves {rates['copy'] / 1e9:.1f} GB/s, and multiply-adds do {rates['fma'] / 1e9:.0f} GFLOP/s.\n"
    )
    print("| Work | Sizes | Kernova | Of ceiling | Peak MiB |", *(f"{name} |" for name in names))
    print("|---" * (5 + len(names)) + "|")
    speedups = {}
    for work in works:
        sizes = work.sizes[which]
        seconds_of, peak = measure(rivals, work.name, sizes, given.rounds, given.turn)
        ours = seconds_of["Kernova"]
        share = work.amount(*sizes) / ours / rates[work.ceiling]
        cells = [
            work.title,
            "×".join(map(str, sizes)),
            duration(ours),
            f"{share:.0%} {work.ceiling}",
            f"{peak / 2**20:.0f}",
        ]
        cells += [f"{duration(seconds_of[n])} ({seconds_of[n] / ours:.2f}×)" if n in seconds_of else "" for n in names]
        print("|", " | ".join(cells), "|", flush=True)
        if pytorch := [seconds_of[name] for name in RIVALS[:2] if name in seconds_of]:
            speedups[work.title] = min(pytorch) / ours
    if given.chart and speedups:
        chart(given.chart, speedups)


if __name__ == "__main__":
    main()
