"""Times contenders in turns."""

import math
import os
import statistics
import threading
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from native import Contender

# A turn is a batch to warm up, then so many batches of at least these seconds.
CPU_BATCHES, CPU_SECONDS = 3, 0.0015
GPU_BATCHES, GPU_SECONDS = 1, 0.004


def repeated(call: Callable[[], object]) -> Callable[[int], None]:
    def run(runs: int) -> None:
        for _ in range(runs):
            call()

    return run


def call_seconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=50, repeat=10)) / 50


def other_threads() -> set[int]:
    return {*map(int, os.listdir("/proc/self/task"))} - {threading.get_native_id()}


def is_running(thread: int) -> bool:
    with suppress(OSError):  # it may have ended
        return Path(f"/proc/self/task/{thread}/stat").read_text().rpartition(") ")[2][0] == "R"
    return False


@contextmanager
def quiet_cores() -> Iterator[None]:
    """Waits until the last contender's threads have stopped spinning. Then keeps the caller's core
    to itself, as a woken thread may share it for longer than a turn lasts."""
    deadline = time.perf_counter() + 0.3
    while any(map(is_running, other_threads())) and time.perf_counter() < deadline:
        time.sleep(0.0005)
    cores = os.sched_getaffinity(0)
    own = {min(cores)}
    for thread in other_threads():
        with suppress(OSError):
            os.sched_setaffinity(thread, cores - own or cores)
    os.sched_setaffinity(0, own)
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def seconds_per_run(contender: Contender, runs: int) -> float:
    start = time.perf_counter()
    contender.run(runs)
    return (time.perf_counter() - start) / runs


@contextmanager
def quickest_core(launch: Contender) -> Iterator[None]:
    """Keeps the caller on the core that launches kernels fastest just now. A launch is mostly the
    host's work, which takes half as long again on a core that is shared or far from the device."""
    cores = os.sched_getaffinity(0)

    def seconds_on(core: int) -> float:
        os.sched_setaffinity(0, {core})
        launch.run(20)
        return seconds_per_run(launch, 100)

    try:
        os.sched_setaffinity(0, {min(cores, key=seconds_on)})
        yield
    finally:
        os.sched_setaffinity(0, cores)


def turn(contender: Contender, on_gpu: bool, grain: int) -> float:
    """The seconds of one call. Calls come in multiples of `grain`."""
    batches, seconds = (GPU_BATCHES, GPU_SECONDS) if on_gpu else (CPU_BATCHES, CPU_SECONDS)
    with nullcontext() if on_gpu else quiet_cores():
        runs = grain
        while (each := seconds_per_run(contender, runs)) * runs < seconds / 2:
            runs *= 4
        if each > 50 * seconds and not on_gpu:
            return each  # too long for a warm cache or a waking thread to matter
        runs = grain * math.ceil(seconds / each / grain)
        batches = 1 if each > 4 * seconds else batches
        taken = statistics.median(seconds_per_run(contender, runs) for _ in range(batches))
        contender.run(0)
        return taken


def race(contenders: list[Contender], rounds: int, on_gpu: bool, grain: int = 1) -> list[float]:
    """The median time of the first, over interleaved rounds. Each other's is that times the median
    of its ratios to the first, round by round, as a machine's speed may change between rounds. It
    drops out once it is far behind the best of the rest, or behind a contender of its own name."""
    times: list[list[float]] = [[] for _ in contenders]
    ratios: list[list[float]] = [[] for _ in contenders]

    def is_behind(each: Contender, taken: list[float], done: int) -> bool:
        rest = [(other.name, min(t)) for other, t in zip(contenders, times, strict=True)][1:]
        if min(taken) > (2 if done == 1 else 1.2) * min(t for name, t in rest if name == each.name):
            return True
        return not on_gpu and min(taken) > (3 if done == 1 else 1.5) * min(t for _, t in rest)

    for done in range(rounds):
        for each, taken, against_first in zip(contenders, times, ratios, strict=True):
            if done == 0 or each is contenders[0] or not is_behind(each, taken, done):
                taken.append(turn(each, on_gpu, grain))
                against_first.append(taken[-1] / times[0][-1])
    return [statistics.median_low(times[0]) * statistics.median_low(each) for each in ratios]
