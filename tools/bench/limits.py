"""The least time that the hardware allows for some operations and bytes, from measured rates."""

import ctypes as c
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from native import Case, RawStep, declare
from targets import PRODUCTS
from timing import quiet_cores

Limit = Callable[[Case, RawStep], float]  # seconds
# Traffic is measured on no more than this, which no cache holds.
MOST_BYTES = 1 << 28


def operations(case: Case, step: RawStep) -> float:
    """Without a convolution's products with its padding, which a kernel may skip."""
    count: float = step.operations
    p = case.params
    for axis in range(2 * (case.op == "conv2d")):
        outputs = np.arange(case.reference.bits.shape[1 + axis]) * p["stride"][axis]
        taps = np.add.outer(outputs, np.arange(p["kernel"][axis]) * p["dilation"][axis])
        taps -= p["pad"][axis]
        count *= float(np.mean((taps >= 0) & (taps < p["input"][1 + axis])))
    return count


def cpu_limit(modules: Path, threads: int, wide: bool) -> tuple[Limit, str]:
    """That of one thread, or of all and a round trip between two, whichever is less."""
    library = c.CDLL(str(modules / "libbench-limits.so"))
    measure = declare(library, "limit_operations", c.c_double, c.c_int32, c.c_bool, c.c_int32)
    traffic = declare(
        library, "limit_traffic", c.c_double, c.c_int64, c.c_int64, c.c_bool, c.c_int32
    )
    measure(4, wide, threads)  # starts the threads
    rates = {(size, n): 0.0 for size in (4, 2, 1) for n in {1, threads}}
    # The best of some tries, and of more while another process seems to hold a core.
    for tries in range(1, 21):
        with quiet_cores():
            rates = {
                (size, n): max(rate, measure(size, wide, n)) for (size, n), rate in rates.items()
            }
        if tries >= 2 and all(
            rates[size, threads] > 0.8 * threads * rates[size, 1] for size, _ in rates
        ):
            break
    with quiet_cores():
        trip = declare(library, "limit_round_trip", c.c_double)() if threads > 1 else 0
        memory = MOST_BYTES / traffic(MOST_BYTES, 0, wide, threads)

    def limit(case: Case, step: RawStep) -> float:
        dtype = case.params["dtype"]
        size = 1 if dtype[0] in "qi" else 2 if dtype == "bf16" else 4
        work = operations(case, step) * (2 if dtype == "f64" else 1)
        written = min(case.reference.bits.nbytes, step.bytes)
        read = step.bytes - written
        if case.params.get("in_place"):
            written = 0
        parts = max((read + written) / MOST_BYTES, 1)

        def seconds(n: int) -> float:
            moving = parts * traffic(int(read / parts), int(written / parts), wide, n)
            return float(max(work / max(rates[size, n], rates[4, n]), moving))

        with quiet_cores():
            shared = seconds(threads) + trip
            return shared if shared > 10 * trip else min(shared, seconds(1))

    return limit, (
        f"{rates[4, threads] / 1e9:.0f} GFLOP/s in f32, {rates[1, threads] / 1e9:.0f} in int8, "
        f"{memory / 1e9:.0f} GB/s from memory, "
        f"{trip * 1e9:.0f} ns for a round trip between threads"
    )


def empty_launch(modules: Path) -> Callable[[int], object]:
    run: Callable[[int], object] = declare(
        c.CDLL(str(modules / "libbench-clblast.so")), "run_empty_kernel", None, c.c_int64
    )
    return run


def gpu_limit(modules: Path) -> tuple[Limit, str]:
    """The tensor cores' rate is that of a large product in cuBLAS."""
    import torch
    from peer_torch import GRAPH_CALLS, Call, replayed

    def seconds(call: Call) -> float:
        run = replayed(call)
        times = []
        for _ in range(3):
            start = time.perf_counter()
            run(GRAPH_CALLS)
            times.append((time.perf_counter() - start) / GRAPH_CALLS)
        return min(times)

    library = c.CDLL(str(modules / "libbench-clblast.so"))
    bandwidth = declare(library, "limit_gpu_bandwidth", c.c_double, c.c_int64)
    side = 8192
    halves = torch.randn(side, side, device="cuda").bfloat16()
    codes = (halves * 32).to(torch.int8)
    rates = {
        "f32": declare(library, "limit_gpu_operations", c.c_double)(),
        "f16": 2 * side**3 / seconds(lambda: halves @ halves.mT),
        "int8": 2 * side**3 / seconds(lambda: torch._int_mm(codes, codes.mT)),
    }

    def limit(case: Case, step: RawStep) -> float:
        dtype = case.params["dtype"]
        rate = rates["int8" if dtype[0] in "qi" else "f16" if "16" in dtype else "f32"]
        rate /= 2 if dtype == "f64" else 1
        if dtype == "f32" and case.op in PRODUCTS:
            rate = max(rate, rates["f16"] / 6)  # three tf32 products, each at half the rate
        return float(max(operations(case, step) / rate, step.bytes / bandwidth(int(step.bytes))))

    measured = ", ".join(f"{rate / 1e12:.0f} TFLOP/s in {name}" for name, rate in rates.items())
    return limit, f"{measured}, {bandwidth(1 << 30) / 1e12:.2f} TB/s from memory"
