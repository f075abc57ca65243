"""Compiles the HIP that KERNOVA_DUMP or KERNOVA_DUMP_VARIANTS has written, for each kind of AMD GPU.

Run it through tests/with-devices, which fetches hiprtc, or pass the folder of ROCm. It needs no GPU.
"""

import argparse
import ctypes
import os
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

TARGETS: dict[str, list[str]] = {
    "gfx90a": ["--offload-arch=gfx90a", "-Dkn_WAVE=64u"],
    "gfx942": ["--offload-arch=gfx942", "-Dkn_WAVE=64u"],
    "gfx1100": ["--offload-arch=gfx1100", "-Dkn_WAVE=32u"],
    "gfx1100-wave64": ["--offload-arch=gfx1100", "-Dkn_WAVE=64u", "-mwavefrontsize64"],
}
# Reading hiprtc's built-in header costs as much as many small kernels do.
BATCH_BYTES = 400_000


class Hiprtc:
    """The compiler of one installation of ROCm."""

    def __init__(self, rocm: Path) -> None:
        self.library = ctypes.CDLL(str(rocm / "lib" / "libhiprtc.so"))

    def compile(self, text: str, flags: list[str]) -> tuple[bytes, str]:
        """Gives the code object, which is empty if the text is refused, and the log."""
        program = ctypes.c_void_p()
        if self.library.hiprtcCreateProgram(ctypes.byref(program), text.encode(), b"batch.hip", 0, None, None):
            return b"", "hiprtcCreateProgram failed"
        options = (ctypes.c_char_p * len(flags))(*(flag.encode() for flag in flags))
        failed = self.library.hiprtcCompileProgram(program, len(flags), options)
        code, log = b"" if failed else self.output(program, "Code"), self.output(program, "ProgramLog")
        self.library.hiprtcDestroyProgram(ctypes.byref(program))
        return code, log.decode(errors="replace").rstrip("\0")

    def output(self, program: ctypes.c_void_p, name: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(self.library, f"hiprtcGet{name}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value + 1)
        getattr(self.library, f"hiprtcGet{name}")(program, buffer)
        return buffer.raw[: size.value]


def distinct(paths: list[Path]) -> list[Path]:
    """Leaves out each file that differs from an earlier one only in its `#line` directives."""
    texts = {re.sub(r"(?m)^#line .*\n", "", path.read_text()): path for path in reversed(paths)}
    return sorted(texts.values())


def batches(paths: list[Path]) -> list[list[Path]]:
    groups: list[list[Path]] = []
    room = 0
    for path in paths:
        if room <= 0:
            groups.append([])
            room = BATCH_BYTES
        groups[-1].append(path)
        room -= path.stat().st_size
    return groups


def refusals(rocm: Path, flags: list[str], paths: list[Path]) -> list[str]:
    """Compiles files together, and halves a batch that fails until the files at fault are alone."""
    texts = [path.read_text().replace('extern "C" __global__', "__global__") for path in paths]
    joined = "".join(f"namespace file{number} {{\n{text}}}\n" for number, text in enumerate(texts))
    code, log = Hiprtc(rocm).compile(joined, flags)
    # Each kernel that became machine code has a descriptor.
    if len(set(re.findall(rb"_ZN\d+file\d+\w+\.kd", code))) == len(paths):
        return []
    if len(paths) == 1:
        return [f"{paths[0]}:\n{log}"]
    middle = len(paths) // 2
    return refusals(rocm, flags, paths[:middle]) + refusals(rocm, flags, paths[middle:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="it and its subfolders are searched")
    parser.add_argument("--rocm", type=Path, default=os.environ.get("KERNOVA_TEST_ROCM", "/opt/rocm"))
    parser.add_argument("--target", choices=TARGETS, action="append", help="the default is all of them")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="give each target every Nth kernel")
    parser.add_argument("--opt-level", choices="0123", default="3")
    arguments = parser.parse_args()
    paths = distinct(sorted(arguments.folder.rglob("*.hip")))
    if not paths:
        parser.error(f"{arguments.folder} holds no .hip file")
    if not (arguments.rocm / "lib" / "libhiprtc.so").exists():
        parser.error(f"{arguments.rocm} holds no lib/libhiprtc.so; install ROCm and name its folder with --rocm")
    if arguments.every < 1:
        parser.error("--every must be at least 1")

    failed = False
    with ProcessPoolExecutor() as pool:
        for offset, target in enumerate(arguments.target or TARGETS):
            started, chosen = time.monotonic(), paths[offset % arguments.every :: arguments.every]
            flags = [*TARGETS[target], f"-O{arguments.opt_level}"]
            jobs = [pool.submit(refusals, arguments.rocm, flags, batch) for batch in batches(chosen)]
            refused = [refusal for job in jobs for refusal in job.result()]
            seconds = time.monotonic() - started
            summary = f"{target}: {len(chosen) - len(refused)} of {len(chosen)} kernels compiled in {seconds:.0f} s"
            print(*refused, summary, sep="\n", flush=True)
            failed |= bool(refused)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
