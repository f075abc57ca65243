#!/usr/bin/env python3
"""Runs the llama example beside llama.cpp, on the same GGUF files: speed, peak memory and perplexity.

Usage: benches/rivals/llama.py LLAMA_CPP EXECUTABLE [--formats bf16 Q8_0 Q4_0] [--threads 2] [--rounds 5]
       (needs `pip install torch transformers sentencepiece`, to convert the model)

LLAMA_CPP is its source folder, built for this processor:

    cmake -B build && cmake --build build --target llama-bench llama-perplexity llama-quantize

The two programs take turns, and each one's best round counts. llama.cpp also gets the better of its two kinds of
attention, and against our bf16 the better of its bf16 and f16.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FLOATS = ("bf16", "f16")


@dataclass(frozen=True)
class Speed:
    """Tokens per second, and the peak of resident memory."""

    decoding: float
    prompt: float
    mebibytes: float


def run(*command: str | Path) -> tuple[str, str, float]:
    """What a program writes to its two streams, and its peak memory in MiB."""
    with tempfile.TemporaryFile("w+", errors="replace") as out, tempfile.TemporaryFile("w+", errors="replace") as err:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=out, stderr=err).pid, 0)
        out.seek(0)
        err.seek(0)
        if status != 0:
            sys.exit(f"{command[0]} failed:\n{err.read()}")
        return out.read(), err.read(), usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def best(speeds: list[Speed]) -> Speed:
    return Speed(max(s.decoding for s in speeds), max(s.prompt for s in speeds), min(s.mebibytes for s in speeds))


@dataclass(frozen=True)
class Contest:
    llama_cpp: Path
    executable: Path
    model: str
    threads: int

    def tool(self, name: str) -> Path:
        return self.llama_cpp / "build/bin" / f"llama-{name}"

    def file(self, kind: str) -> Path:
        """The model in one format, which llama.cpp's tools make when it is first needed."""
        path = ROOT / "target/gguf" / f"{Path(self.model).name}-{kind}.gguf"
        if not path.is_file():
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(".partial")
            if kind == "bf16":
                converter = self.llama_cpp / "convert_hf_to_gguf.py"
                run(sys.executable, converter, self.folder(), "--outtype", kind, "--outfile", partial)
            else:
                run(self.tool("quantize"), self.file("bf16"), partial, kind)
            partial.rename(path)
        return path

    def folder(self) -> str:
        from huggingface_hub import snapshot_download

        wanted = ["*.json", "*.safetensors", "tokenizer.model"]
        return self.model if Path(self.model).is_dir() else str(snapshot_download(self.model, allow_patterns=wanted))

    def ours(self, kind: str) -> Speed:
        out, _, memory = run(self.executable, "--model", self.file(kind), "--bench", "2")
        runs = json.loads(out)
        return Speed(max(runs["decoding"]), max(runs["prompt"]), memory)

    def theirs(self, kind: str, flash_attention: str) -> Speed:
        options = ["-p", "512", "-n", "128", "-r", "2", "-fa", flash_attention, "-t", str(self.threads), "-o", "json"]
        out, _, memory = run(self.tool("bench"), "-m", self.file(kind), *options)
        prompt, decoding = (max(test["samples_ts"]) for test in json.loads(out))
        return Speed(decoding, prompt, memory)

    def speeds(self, kind: str, rounds: int) -> tuple[Speed, Speed]:
        ours, theirs = [], []
        for _ in range(rounds):
            ours.append(self.ours(kind))
            theirs += [self.theirs(own, flash) for own in (FLOATS if kind in FLOATS else [kind]) for flash in "01"]
        return best(ours), best(theirs)

    def perplexities(self, kind: str, text: Path) -> tuple[float, float]:
        ours, _, _ = run(self.executable, "--model", self.file(kind), "--perplexity", text)
        options = ["-c", "512", "-b", "512", "-t", str(self.threads), "--no-escape"]
        out, err, _ = run(self.tool("perplexity"), "-m", self.file(kind), "-f", text, *options)
        return float(ours), float(re.findall(r"Final estimate: PPL = ([\d.]+)", out + err)[0])


def pair(ours: float, theirs: float, digits: int = 0) -> str:
    return f"{ours:,.{digits}f} / {theirs:,.{digits}f} = {ours / theirs:.{max(digits, 2)}f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("llama_cpp", type=Path)
    parser.add_argument("executable", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a folder or a repository")
    parser.add_argument("--formats", nargs="+", default=["bf16", "Q8_0", "Q4_0", "Q4_K_M"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5, help="0 leaves out speed and memory")
    parser.add_argument("--text", type=Path, help="for the perplexity, which is left out without one")
    given = parser.parse_args()
    os.environ.update(KERNOVA_DEVICE="cpu", KERNOVA_CPU_THREADS=str(given.threads))
    contest = Contest(given.llama_cpp, given.executable.resolve(), given.model, given.threads)

    print("| Ours / llama.cpp | Decoding, tokens/s | Prompt, tokens/s | Peak memory, MiB | Perplexity |")
    print("|---|---|---|---|---|")
    for kind in given.formats:
        cells = [""] * 3
        if given.rounds > 0:
            ours, theirs = contest.speeds(kind, given.rounds)
            cells = [pair(getattr(ours, it), getattr(theirs, it)) for it in ("decoding", "prompt", "mebibytes")]
        cells.append(pair(*contest.perplexities(kind, given.text), digits=3) if given.text else "")
        print("|", " | ".join([kind, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
