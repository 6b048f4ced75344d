"""The speed that Tenon aims at, and which cases each target is for."""

import math
import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from results import EMPTY_LAUNCH, SMALL_SECONDS, Row

PRODUCTS = ("conv2d", "fully_connected", "matmul")
# No case is asked for more than this share of its limit.
MOST_SHARE = 0.9


def op(row: Row) -> str:
    return row.case_id.split(",")[0]


def param(row: Row, name: str, default: str = "") -> str:
    found = re.search(f",{name}=([^,]*)", row.case_id)
    return found[1] if found else default


def suits_winograd(row: Row) -> bool:
    """Such a case's limit is that of the direct method, which is no limit for Winograd's."""
    plain = all(param(row, name, "1") == "1" for name in ("stride", "dilation", "groups"))
    return plain and param(row, "kernel") == "3" and op(row) == "conv2d"


def beats_limit(row: Row) -> bool:
    """Which means that the limit or the time is wrong."""
    return (row.limit or 0) > 1.05 * row.ours and not suits_winograd(row)


def is_float(row: Row) -> bool:
    return not param(row, "dtype").startswith("q")


def is_wide_3x3(row: Row) -> bool:
    if not suits_winograd(row) or param(row, "dtype") != "f32":
        return False
    return min(int(param(row, "input").split("x")[-1]), int(param(row, "filters"))) >= 64


def is_large(row: Row) -> bool:
    """A matrix product of 2^29 multiplications or more."""
    return math.prod(int(param(row, name, "1")) for name in ("batch", "m", "k", "n")) >= 1 << 29


def is_product(row: Row) -> bool:
    return op(row) in PRODUCTS and param(row, "dtype") != "f16"


def is_layer(row: Row, in_reals: bool) -> bool:
    return is_product(row) and op(row) != "matmul" and is_float(row) == in_reals


def has_room(row: Row) -> bool:
    return row.limit is not None and row.limit < 0.7 * (row.best or 0) and not is_large(row)


def is_fft_3d(row: Row) -> bool:
    return op(row) == "fft" and param(row, "lengths").count("x") == 2


def is_sparse(row: Row, plain: bool) -> bool:
    return op(row) == "sparse_lengths_sum" and plain == (param(row, "format", "plain") == "plain")


def is_reduce(row: Row, index: bool) -> bool:
    return op(row) == "reduce" and index == (param(row, "index") != "false")


def is_launch(row: Row) -> bool:
    return EMPTY_LAUNCH in row.peers and (row.best or 0) < SMALL_SECONDS


@dataclass
class Score:
    ratios: list[float]
    mean: float
    worst: float
    worst_case: str
    share: float | None  # of the limit
    required: float
    is_met: bool


@dataclass
class Target:
    name: str
    covers: Callable[[Row], bool]
    required: float
    goal: float
    peer: str | None = None  # where it is not the fastest
    is_for_each: bool = False  # case, and not for their geometric mean
    is_standard: bool = False  # for Tenon's standard OpenCL kernels alone

    def ours(self, row: Row) -> float:
        return (row.standard if self.is_standard else None) or row.ours

    def ratio(self, row: Row) -> float | None:
        if self.peer is None:
            return row.ratio if row.has_peer else None
        if self.peer not in row.peers:
            return None
        # Where a peer is slow in a narrow form, its users take f32.
        theirs = min(row.peers[self.peer], row.peers.get(f"{self.peer} in f32", math.inf))
        return theirs / self.ours(row)

    def required_of(self, row: Row, ratio: float) -> float:
        if row.limit is None or suits_winograd(row):
            return self.required
        return min(self.required, MOST_SHARE * ratio * self.ours(row) / row.limit)

    def score(self, rows: list[Row]) -> Score | None:
        scored = [(row, ratio) for row in rows if (ratio := self.ratio(row)) and self.covers(row)]
        if not scored:
            return None
        ratios = [ratio for _, ratio in scored]
        needed = [self.required_of(row, ratio) for row, ratio in scored]
        shares = [row.limit / self.ours(row) for row, _ in scored if row.limit]
        mean, required = statistics.geometric_mean(ratios), statistics.geometric_mean(needed)
        is_met = mean >= required
        if self.is_for_each:
            required = self.required
            is_met = all(ratio >= least for ratio, least in zip(ratios, needed, strict=True))
        worst, least = min(scored, key=lambda pair: pair[1])
        share = statistics.geometric_mean(shares) if shares else None
        return Score(ratios, mean, least, worst.case_id, share, required, is_met)


CPU = [
    Target(
        "Products, best peer below 70% of the limit",
        lambda row: is_product(row) and has_room(row) and not is_wide_3x3(row),
        1.3,
        2,
    ),
    Target(
        "Other products, and large GEMM",
        lambda row: is_product(row) and not has_room(row) and not is_wide_3x3(row),
        0.95,
        1.05,
    ),
    Target("3\N{MULTIPLICATION SIGN}3 conv, stride 1, 64+ channels, f32", is_wide_3x3, 1.3, 2),
    Target("Conv and FC against oneDNN, reals", lambda row: is_layer(row, True), 0.95, 1, "oneDNN"),
    Target("Conv and FC against oneDNN, int8", lambda row: is_layer(row, False), 0.95, 1, "oneDNN"),
    Target("Concat", lambda row: op(row) == "concat", 1.3, 2),
    Target("Sparse lengths sum, f32", lambda row: is_sparse(row, True), 0.95, 1.05),
    Target("Sparse lengths sum, 8-bit", lambda row: is_sparse(row, False), 1.2, 1.7),
    Target("Reduce with an index", lambda row: is_reduce(row, True), 4, 8),
    Target("Reduce, values only", lambda row: is_reduce(row, False), 1.3, 2),
    Target("Max pool gradient", lambda row: op(row) == "max_pool2d_grad", 1.5, 2.5),
    Target("3D FFT", is_fft_3d, 2, 3),
    Target("Networks, f32", lambda row: op(row) == "model" and is_float(row), 1.1, 1.5),
    Target("Networks, int8", lambda row: op(row) == "model" and not is_float(row), 1.1, 2),
    Target("Any single case", lambda row: True, 0.85, 1, is_for_each=True),
]


def unless_launch(covers: Callable[[Row], bool]) -> Callable[[Row], bool]:
    return lambda row: covers(row) and not is_launch(row)


def is_f32_product(row: Row) -> bool:
    return op(row) in PRODUCTS and param(row, "dtype") == "f32"


def is_large_gradient(row: Row) -> bool:
    """With 2^22 elements or more."""
    sizes = map(int, param(row, "input", "1").split("x"))
    return op(row) == "max_pool2d_grad" and math.prod(sizes) >= 1 << 22


GPU = [
    Target("Peer under 6 µs, against an empty launch", is_launch, 1 / 1.5, 1 / 1.1, EMPTY_LAUNCH),
    Target("Products, f32", unless_launch(lambda r: is_f32_product(r) and not is_large(r)), 1.2, 2),
    Target("Large GEMM, f32", lambda row: is_f32_product(row) and is_large(row), 0.9, 2),
    Target(
        "Products, f16, bf16 and int8",
        unless_launch(lambda row: op(row) in PRODUCTS and not is_f32_product(row)),
        0.7,
        1.05,
    ),
    Target(
        "Large GEMM, f16, bf16 and int8",
        unless_launch(lambda r: op(r) in PRODUCTS and not is_f32_product(r) and is_large(r)),
        0.7,
        1.05,
    ),
    Target("GEMM against CLBlast", lambda row: True, 1.3, 2, "CLBlast"),
    Target(
        "Each GEMM against CLBlast, standard kernels",
        lambda row: row.standard is not None,
        1,
        2,
        "CLBlast",
        is_for_each=True,
        is_standard=True,
    ),
    Target("FFT against VkFFT", lambda row: True, 1, 2, "VkFFT"),
    Target("Reduce with an index", unless_launch(lambda row: is_reduce(row, True)), 1.8, 3),
    Target("Sparse lengths sum", unless_launch(lambda r: op(r) == "sparse_lengths_sum"), 1.8, 3),
    Target("Max pool gradient, large inputs", is_large_gradient, 3, 5),
    Target("Concat", unless_launch(lambda row: op(row) == "concat"), 0.95, 1),
    Target("3D FFT", unless_launch(is_fft_3d), 1, 1.5),
    Target("Networks", lambda row: op(row) == "model", 0.8, 1.5),
]
TARGETS = {"cpu": CPU, "opencl": GPU}
