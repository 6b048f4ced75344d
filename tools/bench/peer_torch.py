"""PyTorch as a peer. On a GPU it stands for cuBLAS and cuDNN too, replayed as a CUDA graph."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from native import Array, Case, Contender, Tensor
from timing import call_seconds
from torch.nn import functional

Call = Callable[[], torch.Tensor]

VIEWS = {"bf16": torch.bfloat16, "f8e4m3": torch.float8_e4m3fn, "f8e4m3fnuz": torch.float8_e4m3fnuz}
GRAPH_CALLS = 20


def is_quantized(case: Case) -> bool:
    return bool(case.params["dtype"].startswith("q"))


def fits_int_mm(a: torch.Tensor, b: torch.Tensor) -> bool:
    return len(a) > 16 and all(size % 8 == 0 for size in b.shape)


def requantized(case: Case, sums: torch.Tensor) -> torch.Tensor:
    """cuBLAS's int8 product stops at i32 sums; the rest is done here, outside the timing."""
    x, w, y = case.inputs[0], case.inputs[1], case.reference
    assert x is not None and w is not None
    weights = torch.from_numpy(w.bits.astype("f8"))
    if case.params.get("transpose_b"):
        weights = weights.mT
    exact = sums.cpu().double() - x.zero_point * weights.sum(-2)
    if len(case.inputs) > 2 and case.inputs[2] is not None:
        exact += torch.from_numpy(case.inputs[2].bits.astype("f8"))
    steps = exact * torch.from_numpy(x.scales * w.scales / y.scales)
    return (steps.round() + y.zero_point).clamp(-128, 127).to(torch.int8)


def conv2d(case: Case, x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor) -> Iterator[Call]:
    p = case.params
    if x.is_cuda and not is_quantized(case):
        x, w = x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2)
        yield lambda: functional.conv2d(
            x, w, bias, p["stride"], p["pad"][:2], p["dilation"], p["groups"]
        ).permute(0, 2, 3, 1)


def fully_connected(
    case: Case, x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor
) -> Iterator[Call]:
    columns = w.mT.contiguous().mT
    if x.is_cuda and not is_quantized(case):
        yield lambda: torch.addmm(bias, x, w)
        yield lambda: torch.addmm(bias, x, columns)
    elif x.is_cuda and fits_int_mm(x, w):
        yield lambda: torch._int_mm(x, columns)


def matmul(case: Case, a: torch.Tensor, b: torch.Tensor) -> Iterator[Call]:
    a = a.mT if case.params["transpose_a"] else a
    b = b.mT if case.params["transpose_b"] else b
    if a.is_cuda and not is_quantized(case):
        yield lambda: torch.bmm(a, b)
    elif a.is_cuda and len(a) == 1 and fits_int_mm(a[0], b[0]):
        columns = b[0].mT.contiguous().mT  # the layout that cuBLAS is fast in
        yield lambda: torch._int_mm(a[0], columns)


def concat(case: Case, *inputs: torch.Tensor) -> Iterator[Call]:
    if not is_quantized(case):
        y = torch.cat(inputs, case.params["axis"])
        yield lambda: torch.cat(inputs, case.params["axis"], out=y)
    elif not inputs[0].is_cuda:
        make = torch._make_per_tensor_quantized_tensor
        parts = [
            make(bits, float(x.scales[0]), x.zero_point)
            for bits, x in zip(inputs, case.inputs, strict=True)
            if x
        ]
        scale, zero_point = float(case.reference.scales[0]), case.reference.zero_point
        yield lambda: torch.ops.quantized.cat(parts, case.params["axis"], scale, zero_point)


def convert(case: Case, x: torch.Tensor) -> Iterator[Call]:
    result = case.reference
    if result.dtype == "qs8" and x.dtype == torch.float32:
        yield lambda: torch.quantize_per_tensor(
            x, float(result.scales[0]), result.zero_point, torch.qint8
        )
    elif not is_quantized(case) and not result.dtype.startswith("q"):
        y = torch.empty_like(
            x, dtype=VIEWS.get(result.dtype, torch.from_numpy(result.bits.copy()).dtype)
        )
        yield lambda: y.copy_(x)


def sparse_lengths_sum(
    case: Case,
    table: torch.Tensor,
    indices: torch.Tensor,
    lengths: torch.Tensor,
    weights: torch.Tensor,
    *_: None,
) -> Iterator[Call]:
    starts = lengths.cumsum(0) - lengths
    if case.params["format"] == "plain":
        yield lambda: torch.embedding_bag(table, indices, starts, False, 0, False, weights)[0]
    elif case.params["format"] == "fused" and case.params["dtype"] == "f32":
        operator = torch.ops.quantized.embedding_bag_byte_rowwise_offsets
        yield lambda: operator(table, indices, starts, per_sample_weights=weights)


def reduce(case: Case, x: torch.Tensor) -> Iterator[Call]:
    """An index over several axes needs them side by side, which may take a copy."""
    over = sorted(case.params["over"])
    adjacent = over == list(range(over[0], over[-1] + 1))
    kept = [axis for axis in range(x.ndim) if axis not in over]
    if case.params["fn"] != "max":
        return
    if not case.params["index"]:
        yield lambda: x.amax(over)
    elif adjacent:
        yield lambda: x.flatten(over[0], over[-1]).max(over[0]).values
    else:
        yield lambda: x.permute(kept + over).flatten(len(kept)).max(-1).values


def pool_arguments(case: Case) -> tuple[list[int], ...]:
    p = case.params
    return p["kernel"], p["stride"], p["pad"][:2], p["dilation"]


def max_pool2d(case: Case, x: torch.Tensor) -> Iterator[Call]:
    x = x.permute(0, 3, 1, 2)
    if x.element_size() > 1:
        yield lambda: torch.ops.aten.max_pool2d_with_indices(x, *pool_arguments(case))[0].permute(
            0, 2, 3, 1
        )


def max_pool2d_grad(case: Case, dy: torch.Tensor, index: torch.Tensor) -> Iterator[Call]:
    _, height, width, channels = case.params["input"]
    x = torch.empty(case.params["input"], dtype=dy.dtype, device=dy.device).permute(0, 3, 1, 2)
    dx, dy = torch.empty_like(x), dy.permute(0, 3, 1, 2)
    pixels = (index.long() // channels % (height * width)).permute(0, 3, 1, 2)
    backward = torch.ops.aten.max_pool2d_with_indices_backward.grad_input
    if dy.element_size() > 1:
        yield lambda: backward(dy, x, *pool_arguments(case), False, pixels, grad_input=dx).permute(
            0, 2, 3, 1
        )


OPERATORS: dict[str, Callable[..., Iterator[Call]]] = {
    each.__name__: each
    for each in (
        concat,
        conv2d,
        convert,
        fully_connected,
        matmul,
        max_pool2d,
        max_pool2d_grad,
        reduce,
        sparse_lengths_sum,
    )
}
LIBRARIES = {"conv2d": "cuDNN", "fully_connected": "cuBLAS", "matmul": "cuBLAS"}


class TorchPeer:
    def __init__(self, on_gpu: bool) -> None:
        self.device = "cuda" if on_gpu else "cpu"
        self.version = f"PyTorch {torch.__version__}"
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_tf32 = False
        one = torch.ones(1)
        self.overhead = 0 if on_gpu else call_seconds(lambda: one.amax(0))

    def upload(self, tensor: Tensor | None) -> torch.Tensor | None:
        if tensor is None:
            return None
        made = torch.from_numpy(tensor.bits.copy())
        return made.view(VIEWS.get(tensor.dtype, made.dtype)).to(self.device)

    def contenders(self, case: Case, threads: int) -> Iterator[Contender]:
        if case.op in OPERATORS:
            for call in OPERATORS[case.op](case, *map(self.upload, case.inputs)):
                run = replayed(call) if self.device == "cuda" else on_threads(call, threads)
                name = LIBRARIES.get(case.op, "PyTorch")
                yield Contender(name, run, result_of(case, call), overhead=self.overhead)


def result_of(case: Case, call: Call) -> Callable[[], Array]:
    def result() -> Array:
        y = call()
        if y.is_quantized:
            y = y.int_repr()
        if is_quantized(case) and y.dtype == torch.int32:
            y = requantized(case, y)
        raw: Array = y.contiguous().reshape(-1).view(torch.uint8).cpu().numpy()
        return raw.view(case.reference.bits.dtype).reshape(case.reference.bits.shape)

    return result


def on_threads(call: Call, threads: int) -> Callable[[int], None]:
    def run(runs: int) -> None:
        torch.set_num_threads(threads)
        for _ in range(runs):
            call()

    return run


def replayed(call: Call, calls: int = GRAPH_CALLS) -> Callable[[int], None]:
    """The number of runs must be a multiple of `calls`."""
    for _ in range(3):
        call()
    torch.cuda.synchronize()
    graph: Any = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            call()

    def run(runs: int) -> None:
        for _ in range(runs // calls):
            graph.replay()
        torch.cuda.synchronize()

    return run
