"""The least time that the hardware allows for some operations and bytes, from measured rates."""

import ctypes as c
import time
from collections.abc import Callable
from pathlib import Path

from native import declare

Limit = Callable[[str, float, float], float]  # (dtype, operations, bytes) -> seconds


def cpu_limit(modules: Path, threads: int, wide: bool) -> tuple[Limit, str]:
    library = c.CDLL(str(modules / "libbench-limits.so"))
    measure = declare(library, "limit_operations", c.c_double, c.c_int32, c.c_bool, c.c_int32)
    bandwidth = declare(library, "limit_bandwidth", c.c_double, c.c_int64, c.c_int32)
    reals, halves, integers = (measure(size, wide, threads) for size in (4, 2, 1))

    def limit(dtype: str, operations: float, size: float) -> float:
        rate = integers if dtype[0] in "qi" else max(reals, halves) if dtype == "bf16" else reals
        rate /= 2 if dtype == "f64" else 1
        return float(max(operations / rate, size / bandwidth(int(size), threads)))

    return limit, (
        f"{reals / 1e9:.0f} GFLOP/s in f32, {integers / 1e9:.0f} in int8, "
        f"{bandwidth(1 << 30, threads) / 1e9:.0f} GB/s from memory"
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

    def limit(dtype: str, operations: float, size: float) -> float:
        rate = rates["int8" if dtype[0] in "qi" else "f16" if "16" in dtype else "f32"]
        rate /= 2 if dtype == "f64" else 1
        return float(max(operations / rate, size / bandwidth(int(size))))

    measured = ", ".join(f"{rate / 1e12:.0f} TFLOP/s in {name}" for name, rate in rates.items())
    return limit, f"{measured}, {bandwidth(1 << 30) / 1e12:.2f} TB/s from memory"
