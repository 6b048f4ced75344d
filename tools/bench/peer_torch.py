"""PyTorch as a peer. On a GPU it stands for cuBLAS and cuDNN too, replayed as a CUDA graph."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from native import Array, Case, Contender, Tensor
from torch.nn import functional

Call = Callable[[], torch.Tensor]

VIEWS = {"bf16": torch.bfloat16, "f8e4m3": torch.float8_e4m3fn, "f8e4m3fnuz": torch.float8_e4m3fnuz}
GRAPH_CALLS = 20


def is_quantized(case: Case) -> bool:
    return bool(case.params["dtype"].startswith("q"))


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
        yield lambda: functional.conv2d(x, w, bias, p["stride"], p["pad"][:2], p["dilation"], p["groups"]).permute(0, 2, 3, 1)


def fully_connected(case: Case, x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor) -> Iterator[Call]:
    columns = w.mT.contiguous().mT
    if x.is_cuda and not is_quantized(case):
        yield lambda: torch.addmm(bias, x, w)
        yield lambda: torch.addmm(bias, x, columns)
    elif x.is_cuda and len(x) > 16:
        yield lambda: torch._int_mm(x, columns)


def matmul(case: Case, a: torch.Tensor, b: torch.Tensor) -> Iterator[Call]:
    a = a.mT if case.params["transpose_a"] else a
    b = b.mT if case.params["transpose_b"] else b
    if a.is_cuda and not is_quantized(case):
        yield lambda: torch.bmm(a, b)
    elif a.is_cuda and len(a) == 1:
        yield lambda: torch._int_mm(a[0], b[0])


OPERATORS: dict[str, Callable[..., Iterator[Call]]] = {
    each.__name__: each for each in (conv2d, fully_connected, matmul)
}
LIBRARIES = {"conv2d": "cuDNN", "fully_connected": "cuBLAS", "matmul": "cuBLAS"}


class TorchPeer:
    def __init__(self, on_gpu: bool) -> None:
        self.device = "cuda" if on_gpu else "cpu"
        self.version = f"PyTorch {torch.__version__}"
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_tf32 = False

    def upload(self, tensor: Tensor | None) -> torch.Tensor | None:
        if tensor is None:
            return None
        made = torch.from_numpy(tensor.bits.copy())
        return made.view(VIEWS.get(tensor.dtype, made.dtype)).to(self.device)

    def contenders(self, case: Case, threads: int) -> Iterator[Contender]:
        if case.op in OPERATORS:
            for call in OPERATORS[case.op](case, *map(self.upload, case.inputs)):
                run = replayed(call) if self.device == "cuda" else repeated(call, threads)
                yield Contender(LIBRARIES.get(case.op, "PyTorch"), run, result_of(case, call))


def result_of(case: Case, call: Call) -> Callable[[], Array]:
    def result() -> Array:
        y = call()
        if is_quantized(case) and y.dtype == torch.int32:
            y = requantized(case, y)
        raw: Array = y.contiguous().reshape(-1).view(torch.uint8).cpu().numpy()
        return raw.view(case.reference.bits.dtype).reshape(case.reference.bits.shape)

    return result


def repeated(call: Call, threads: int) -> Callable[[int], None]:
    def run(runs: int) -> None:
        torch.set_num_threads(threads)
        for _ in range(runs):
            call()

    return run


def replayed(call: Call) -> Callable[[int], None]:
    """The number of runs must be a multiple of GRAPH_CALLS."""
    for _ in range(3):
        call()
    torch.cuda.synchronize()
    graph: Any = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(GRAPH_CALLS):
            call()

    def run(runs: int) -> None:
        for _ in range(runs // GRAPH_CALLS):
            graph.replay()
        torch.cuda.synchronize()

    return run
