#!/usr/bin/env python3
"""Times the release builds of some programs after an edit, and then the programs themselves.

Each is built as a user's crate is: outside the workspace, with Cargo's default profile.
"""

import argparse
import math
import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
MANIFEST = """[package]
name = "programs"
edition = "2024"

[dependencies]
kernova = {{ path = "{runtime}", default-features = false }}

[workspace]
"""
PROGRAM = """#![allow(dead_code)]
mod timing;
use kernova::prelude::*;
{items}
fn main() -> kernova::Result<()> {{
    let x = timing::numbers(&[256, 256])?;
    timing::time("{name}", &|| {{ {call} }})
}}
"""


def kernel(name: str, lines: str) -> str:
    items = f"#[kernel]\nfn long(x: &[f32], y: &mut [f32]) {{\nlet i = global_id();\n{lines}\n}}"
    call = "let mut y = Tensor::zeros(x.device(), [256, 256])?; long(&x, &mut y)?; Ok(y)"
    return PROGRAM.format(items=items, name=name, call=call)


def loads(name: str, size: int) -> str:
    lines = "".join(f"a += x[(a as usize + {k}) % 7];\n" for k in range(size))
    return kernel(name, f"let mut a = x[i];\n{lines}y[i] = a;")


def mixing(name: str, size: int) -> str:
    lines = "".join(f"h = (h ^ (h >> {k % 13 + 7})).wrapping_mul({2 * k + 2_654_435_761});\n" for k in range(size))
    return kernel(name, f"let mut h = x[i].to_bits();\n{lines}y[i] = (h >> 8) as f32;")


def arms(name: str, size: int) -> str:
    lines = "".join(f"{k} => {k * k % 97}.5,\n" for k in range(size))
    return kernel(name, f"y[i] = x[i] + match i % {size + 1} {{\n{lines}_ => 0.0,\n}};")


def softmaxes(name: str, size: int) -> str:
    items = "graph! { fn long(x: f32[A, B]) -> f32[A, B] {\nlet h = x;\n"
    return PROGRAM.format(items=items + size * "let h = h.softmax(B) + x;\n" + "h } }", name=name, call="long(&x)")


FAMILIES: dict[Callable[[str, int], str], tuple[int, ...]] = {
    loads: (25, 50, 100),
    mixing: (60, 250, 500),
    arms: (100, 256),
    softmaxes: (4, 8, 16),
}


def source(name: str) -> str:
    family, _, size = name.partition("_")
    for write in FAMILIES:
        if write.__name__ == family and size.isdigit():
            return write(name, int(size))
    if not (HERE / f"{name}.rs").exists():
        sys.exit(f"there is no program named {name}")
    return (HERE / f"{name}.rs").read_text(encoding="utf-8")


@dataclass(frozen=True)
class Crate:
    folder: Path

    @staticmethod
    def prepare(commit: str | None) -> "Crate":
        """A crate whose dependencies are built, from the working tree or from a commit."""
        folder, project = ROOT / "target" / "build-times" / (commit or "present"), ROOT
        (folder / "src").mkdir(parents=True, exist_ok=True)
        if commit and not (project := folder / "kernova").exists():
            subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, project], check=True)
            subprocess.run(["git", "checkout", "--quiet", commit], cwd=project, check=True)
        manifest = MANIFEST.format(runtime=(project / "runtime").as_posix())
        (folder / "Cargo.toml").write_text(manifest + 'exclude = ["kernova"]\n', encoding="utf-8")
        shutil.copy(project / "Cargo.lock", folder)
        shutil.copy(HERE / "timing.rs", folder / "src")
        crate = Crate(folder)
        crate.build("fn main() {}")
        return crate

    def build(self, text: str) -> float:
        """Gives the CPU-seconds of all the processes that took part."""
        (self.folder / "src" / "main.rs").write_text(text, encoding="utf-8")
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(
            ["cargo", "build", "--release", "--quiet", "--target-dir", "target"], cwd=self.folder, check=True
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    def run(self) -> dict[str, tuple[float, float]]:
        """The seconds and the checksum of each call in the program that was built last."""
        output = subprocess.check_output(self.folder / "target" / "release" / "programs", text=True)
        return {name: (float(seconds), float(total)) for name, seconds, total in map(str.split, output.splitlines())}


def run_in_turns(crates: list[Crate], rounds: int) -> dict[str, list[float]]:
    """The fewest seconds of each call, for each crate. The crates' results must agree."""
    turns = [[crate.run() for crate in crates] for _ in range(rounds)]
    for call, (_, total) in turns[0][0].items():
        if not math.isclose(total, turns[0][-1][call][1], rel_tol=1e-4):
            sys.exit(f"{call} gives {total} now, and gave {turns[0][-1][call][1]}")
    return {call: [min(turn[at][call][0] for turn in turns) for at in range(len(crates))] for call in turns[0][0]}


def print_row(name: str, figures: list[float], form: str) -> None:
    ratio = [f"{figures[1] / figures[0]:.2f}×"] if len(figures) > 1 else []
    print("|", " | ".join([name, *map(form.format, figures), *ratio]), "|", flush=True)


def main() -> None:
    names = ["kernels", "graphs", "transformer", "methods", "functions"]
    names += [f"{write.__name__}_{n}" for write, sizes in FAMILIES.items() for n in sizes]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=names, help=f"by default {', '.join(names)}; any size serves")
    parser.add_argument("--against", metavar="COMMIT", help="also build with this commit of Kernova")
    parser.add_argument("--rounds", type=int, default=5, help="how often each program runs")
    given = parser.parse_args()
    sources = {name: source(name) for name in given.programs}
    os.environ.pop("CARGO_INCREMENTAL", None)
    crates = [Crate.prepare(None), *([Crate.prepare(given.against)] if given.against else [])]
    columns = ["Now", *([given.against, "Gain"] if given.against else [])]

    calls: dict[str, list[float]] = {}
    print("| Build, in CPU-seconds |", " | ".join(columns), "|\n" + "|---" * (1 + len(columns)) + "|")
    for name, text in sources.items():
        print_row(name, [crate.build(text) for crate in crates], "{:.1f}")
        calls |= run_in_turns(crates, given.rounds)
    print("\n| Call, in µs |", " | ".join(columns), "|\n" + "|---" * (1 + len(columns)) + "|")
    for name, seconds in calls.items():
        print_row(name, [1e6 * each for each in seconds], "{:.0f}")


if __name__ == "__main__":
    main()
