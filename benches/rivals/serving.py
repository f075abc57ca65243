"""The inputs of every benchmark, as in `numbers.rs`, and the loop of the protocol in `protocol/src/lib.rs`."""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy

SAMPLES, PERIOD = 64, 1_000_003


def numbers(seed: int, *shape: int) -> Any:
    mixed = numpy.arange(PERIOD, dtype=numpy.uint32) ^ numpy.uint32(seed * 0x632BE5AB % 2**32)
    mixed *= numpy.uint32(0x9E3779B9)
    mixed = ((mixed ^ (mixed >> 15)) * numpy.uint32(0x85EBCA6B)) >> 8
    return numpy.resize(mixed, shape).astype(numpy.float32) / 2**21 - 4


def described(description: list[int]) -> Iterator[tuple[int, Any]]:
    """The kind and the numbers of each input of a graph of the suite."""
    seed = 0
    while description:
        kind, rank, *rest = description
        seed, description = seed + 1, rest[rank:]
        yield kind, numbers(seed, *rest[:rank]) / 4


def serve(prepare: Callable[[str, list[int]], Any], flatten: Callable[[Any], Any], wait: Callable[[], None]) -> None:
    call: Any = None
    for line in sys.stdin:
        match line.split():
            case ["prepare", name, *sizes]:
                call = None
                call = prepare(name, [int(size) for size in sizes])
                result = flatten(call()) if call else []
                places = [at * (len(result) - 1) // (SAMPLES - 1) for at in range(SAMPLES)] if call else []
                print(*(float(result[place]) for place in places), flush=True)
                del result
            case ["time", calls]:
                start = time.perf_counter()
                for _ in range(int(calls)):
                    call()
                wait()
                print((time.perf_counter() - start) / int(calls), 0, flush=True)
