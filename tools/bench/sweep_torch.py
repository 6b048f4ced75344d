"""Times the seven classic suites in sweep-runner and in a PyTorch script with the same checks.

The script takes the cases that sweep-runner ran, and runs each on exact and on real data. It holds
PyTorch's result to one in f64, by equal values or by the bound of a sum; to the suite's limit
against f32; and to unchanged inputs and a second run with the same bits. Where PyTorch has no
kernel for a dtype, the nearest that it has stands in.
"""

import argparse
import json
import math
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

GRIDS = ["conv", "batch_matmul", "fc", "concat", "slws", "reduce", "max_pool_grad"]
DTYPES = {
    "f64": torch.float64,
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "i8": torch.int8,
    "f8e4m3": torch.float8_e4m3fn,
}


@dataclass
class Trial:
    """One case on one kind of data."""

    params: dict[str, Any]
    distributions: dict[str, Any]
    limit: float | None  # against f32, on real data
    exact: bool

    @property
    def quantized(self) -> bool:
        return bool(self.params["dtype"] == "qs8")

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.params["dtype"]]

    def draw(self, name: str, shape: list[int], size: float = 1) -> Tensor:
        values = torch.empty(shape)
        given = self.distributions.get(name, {"uniform": size})
        if self.exact:
            return values.random_(-7, 8)
        if "constant" in given:
            return values.fill_(given["constant"])
        ends = given["uniform"]
        return values.uniform_(*(ends if isinstance(ends, list) else [-ends, ends]))


def bits(values: Tensor) -> Tensor:
    return values.int_repr() if values.is_quantized else values


def run_twice(call: Callable[[], Tensor], inputs: list[Tensor]) -> tuple[Tensor, bool]:
    before = [bits(each).clone() for each in inputs]
    result = call()
    unchanged = all(torch.equal(bits(a), b) for a, b in zip(inputs, before, strict=True))
    return result, unchanged and torch.equal(bits(result), bits(call()))


def quantization(values: Tensor) -> tuple[float, int]:
    low, high = (float(end) for end in values.aminmax())
    scale = (max(high, 0) - min(low, 0)) / 255 or 1
    return scale, round(-128 - min(low, 0) / scale)


def quantize(values: Tensor) -> Tensor:
    return torch.quantize_per_tensor(values, *quantization(values), torch.qint8)


def within_bound(
    trial: Trial, got: Tensor, wide: Tensor, sizes: Callable[[], Tensor], k: int
) -> bool:
    if trial.exact:
        return bool(torch.equal(got.double(), wide.to(got.dtype).double()))
    kind = torch.finfo(got.dtype)
    bound = sizes() * ((k + 3) * 2.0**-24) + wide.abs().clamp_(min=kind.tiny) * kind.eps
    return bool(((got.double() - wide).abs_() <= bound).all())


def within_limit(trial: Trial, got: Tensor, plain: Callable[[], Tensor], step: float) -> bool:
    if trial.limit is None:
        return True
    return float((got.float() - plain()).abs_().max()) <= max(trial.limit, step)


def product(trial: Trial, operator: Callable[..., Tensor], reals: list[Tensor], k: int) -> bool:
    if trial.quantized:
        # The f32 kernel on the codes stands in for one in int8.
        x, w = quantize(reals[0]), quantize(reals[1])
        unit = x.q_scale() * w.q_scale()
        codes = [each.int_repr().float() - each.q_zero_point() for each in (x, w)]
        codes += [(bias / unit).round() for bias in reals[2:]]
        plain = operator(*reals)
        scale, zero = quantization(plain)

        def requantized(sums: Tensor) -> Tensor:
            return (sums.float() * (unit / scale)).round_().clamp_(-128 - zero, 127 - zero)

        got, clean = run_twice(lambda: requantized(operator(*codes)), codes[:1])
        wanted = requantized(operator(*(each.double() for each in codes)))
        near = float((got - wanted).abs_().max()) <= 1
        return clean and near and within_limit(trial, got * scale, lambda: plain, 4 * scale)
    inputs = [each.to(trial.dtype) for each in reals]
    wide = [each.double() for each in inputs]
    got, clean = run_twice(lambda: operator(*inputs), inputs[:1])
    reference = operator(*wide)
    right = within_bound(trial, got, reference, lambda: operator(*(w.abs_() for w in wide)), k)
    plain_form = reference.float if trial.dtype == torch.float32 else lambda: operator(*reals)
    step = 2 * torch.finfo(trial.dtype).eps * float(reference.abs().max())
    return clean and right and within_limit(trial, got, plain_form, step)


def conv2d(trial: Trial) -> bool:
    p = trial.params
    weights = [p["filters"], *p["kernel"], p["input"][3]]
    x, w = trial.draw("x", p["input"]), trial.draw("w", weights)
    reals = [x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), trial.draw("bias", weights[:1])]
    return product(trial, functional.conv2d, reals, math.prod(weights[1:]))


def matmul(trial: Trial) -> bool:
    batch, m, k, n = (trial.params[name] for name in ("batch", "m", "k", "n"))
    reals = [trial.draw("a", [batch, m, k]), trial.draw("b", [batch, k, n])]
    return product(trial, torch.bmm, reals, k)


def fully_connected(trial: Trial) -> bool:
    m, k, n = (trial.params[name] for name in "mkn")
    reals = [trial.draw("x", [m, k]), trial.draw("w", [n, k]), trial.draw("bias", [n])]
    return product(trial, functional.linear, reals, k)


def concat(trial: Trial) -> bool:
    """A copy is exact in its own dtype, so only the rescaled form needs a wider reference."""
    p, axis = trial.params, trial.params["axis"]
    reals = list(trial.draw("x", [p["count"], *p["shape"]]))
    if not trial.quantized:
        inputs = [each.to(trial.dtype) for each in reals]
        got, clean = run_twice(lambda: torch.cat(inputs, axis), inputs)
        right = torch.equal(got, torch.cat(inputs, axis))
        return clean and right and within_limit(trial, got, lambda: torch.cat(reals, axis), 0)
    plain = torch.cat(reals, axis)
    scale, zero = quantization(plain)
    parts = [quantize(each) for each in reals]
    got, clean = run_twice(lambda: torch.ops.quantized.cat(parts, axis, scale, zero), parts)
    wanted = [
        each.int_repr().double().sub_(each.q_zero_point()).mul_(each.q_scale() / scale)
        .round_().add_(zero).clamp_(-128, 127).to(torch.int16)
        for each in parts
    ]  # fmt: skip
    near = int(torch.cat(wanted, axis).sub_(got.int_repr()).abs_().max()) <= 1
    return clean and near and within_limit(trial, got.dequantize(), lambda: plain, 2 * scale)


def sparse_lengths_sum(trial: Trial) -> bool:
    """FBGEMM's fused table with f32 scales and sums stands in for every 8-bit form."""
    p = trial.params
    lengths = torch.randint(p["bag_size"][0], p["bag_size"][1] + 1, [p["bags"]])
    starts, count = lengths.cumsum(0) - lengths, int(lengths.sum())
    indices = torch.randint(p["rows"], [count])
    table = trial.draw("table", [p["rows"], p["dim"]], math.sqrt(1.5 / (p["rows"] * p["dim"])))
    weights = trial.draw("weights", [count], math.sqrt(1.5 / count))
    bags = functional.embedding_bag
    if p["format"] == "plain":
        got, clean = run_twice(
            lambda: bags(indices, table, starts, mode="sum", per_sample_weights=weights),
            [indices, starts, weights],
        )
        rows, offsets = table[indices].double(), torch.zeros(())
    else:
        packed = torch.ops.quantized.embedding_bag_byte_prepack(table)
        operator = torch.ops.quantized.embedding_bag_byte_rowwise_offsets
        got, clean = run_twice(
            lambda: operator(packed, indices, starts, per_sample_weights=weights),
            [indices, starts, weights],
        )
        chosen = packed[indices]
        scales, offsets = chosen[:, -8:].contiguous().view(torch.float32).double().split(1, 1)
        rows = chosen[:, :-8] * scales
        trial.exact = False

    def summed(terms: Tensor, factors: Tensor) -> Tensor:
        each = torch.arange(count)
        return bags(each, terms, starts, mode="sum", per_sample_weights=factors.double())

    wide = summed(rows + offsets, weights)
    right = within_bound(
        trial, got, wide, lambda: summed(rows.abs_() + offsets.abs(), weights.abs()), 120
    )
    return clean and right and within_limit(trial, got, wide.float, 0)


def reduce(trial: Trial) -> bool:
    p = trial.params
    x = (trial.draw("x", p["shape"], 127 if trial.dtype == torch.int8 else 1)).to(trial.dtype)
    kept = [axis for axis in range(x.ndim) if axis not in p["over"]]

    def extremes(values: Tensor) -> Tensor:
        values = values.abs() if p["fn"] == "amax" else values
        if len(p["over"]) == 1:
            rows, axis = values, p["over"][0]
        else:
            rows, axis = values.permute(kept + p["over"]).flatten(len(kept)), -1
        best, index = rows.min(axis) if p["fn"] == "min" else rows.max(axis)
        return torch.stack([best.double(), index.double()])

    got, clean = run_twice(lambda: extremes(x), [x])
    return clean and torch.equal(got, extremes(x.double()))


def max_pool2d_grad(trial: Trial) -> bool:
    """f32 stands in for the formats of 8 bits."""
    p = trial.params
    dtype = trial.dtype if trial.dtype.itemsize > 1 else torch.float32
    geometry = (p["kernel"], p["stride"], p["pad"][:2], p["dilation"], False)
    x = torch.rand(p["input"]).permute(0, 3, 1, 2)
    _, index = torch.ops.aten.max_pool2d_with_indices(x, *geometry)
    dy = trial.draw("dy", list(index.shape)).to(dtype)

    def backward(values: Tensor) -> Tensor:
        operator = torch.ops.aten.max_pool2d_with_indices_backward
        return operator(values, x.to(values.dtype), *geometry, index)

    got, clean = run_twice(lambda: backward(dy), [dy, index])
    wide = dy.double()
    return clean and within_bound(trial, got, backward(wide), lambda: backward(wide.abs()), 4)


CHECKS = {
    each.__name__: each
    for each in (
        conv2d,
        matmul,
        fully_connected,
        concat,
        sparse_lengths_sum,
        reduce,
        max_pool2d_grad,
    )
}


def sweep_in_tenon(runner: Path, grid: Path, flags: list[str]) -> tuple[float, list[Any]]:
    """Returns the seconds, and the parameters of each case."""
    with tempfile.NamedTemporaryFile(suffix=".jsonl") as report:
        command = [str(runner), "--backend=cpu", "--variant=best", "--suite=classic", str(grid)]
        start = time.perf_counter()
        subprocess.run(
            [*command, f"--jsonl={report.name}", *flags], check=True, capture_output=True
        )
        seconds = time.perf_counter() - start
        records = map(json.loads, Path(report.name).read_text().splitlines())
        return seconds, [each["params"] for each in records if "params" in each]


def sweep_in_torch(grid: Path, cases: list[Any]) -> tuple[float, int]:
    """Returns the seconds, and how many trials failed."""
    suite = json.loads(grid.read_text())["suites"][0]
    failures = 0
    start = time.perf_counter()
    for params in cases:
        limit = suite.get("limit")
        limit = limit.get(params["dtype"]) if isinstance(limit, dict) else limit
        for exact in (True, False):
            trial = Trial(params, suite.get("distribution", {}), None if exact else limit, exact)
            failures += not CHECKS[suite["op"]](trial)
    return time.perf_counter() - start, failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, default=Path(__file__).parents[2] / "build")
    parser.add_argument("--sample", default="1", help="the share of the cases")
    parser.add_argument("--grid", action="append", choices=GRIDS, help="only this one")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads\n")
    print("| Grid | Cases | sweep-runner, s | PyTorch, s | Ratio | PyTorch's failed trials |")
    print("|---|--:|--:|--:|--:|--:|")
    rows = []

    def show(name: str, cases: float, ours: float, theirs: float, failures: float) -> None:
        cells = f"{cases} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} | {failures}"
        print(f"| {name} | {cells} |", flush=True)

    for name in arguments.grid or GRIDS:
        grid = arguments.prefix / f"share/tenon/grids/{name}.json"
        runner = arguments.prefix / "bin/sweep-runner"
        ours, cases = sweep_in_tenon(runner, grid, [f"--sample={arguments.sample}"])
        rows.append((len(cases), ours, *sweep_in_torch(grid, cases)))
        show(f"`{name}`", *rows[-1])
    show("All", *(sum(column) for column in zip(*rows, strict=True)))


if __name__ == "__main__":
    with torch.no_grad():
        main()
