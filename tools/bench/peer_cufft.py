"""cuFFT through its C interface, replayed as a CUDA graph. PyTorch holds the memory."""

import ctypes as c
import math
from collections.abc import Iterator

import torch
from native import Array, Case, Contender, declare
from peer_torch import replayed

# By kind: cufftType in f32 and in f64, and the names of the functions that run them.
FORMS = {
    "forward": ((0x29, "C2C"), (0x69, "Z2Z")),
    "inverse": ((0x29, "C2C"), (0x69, "Z2Z")),
    "real_forward": ((0x2A, "R2C"), (0x6A, "D2Z")),
    "real_inverse": ((0x2C, "C2R"), (0x6C, "Z2D")),
}
UNMATCHED = ("in_planar", "out_planar", "in_offset", "out_offset", "store_bias")


def is_interleaved_batch(case: Case, side: str) -> bool:
    lengths, batch = case.params["lengths"], case.params["batch"]
    wanted = [batch * math.prod(lengths[axis + 1 :]) for axis in range(len(lengths))]
    return bool(case.params[f"{side}_strides"] == wanted and case.params[f"{side}_distance"] == 1)


class CuFftPeer:
    """Takes packed sides, and complex ones with the batch innermost."""

    def __init__(self) -> None:
        self.library = c.CDLL(f"libcufft.so.{int(str(torch.version.cuda).split('.')[0]) - 1}")
        version = c.c_int()
        self.library.cufftGetVersion(c.byref(version))
        self.version = f"cuFFT {version.value // 1000}.{version.value // 100 % 10}"

    def plan(self, case: Case, code: int, inner: list[bool]) -> c.c_int | None:
        lengths, batch = case.params["lengths"], case.params["batch"]
        sizes = (c.c_int * len(lengths))(*lengths)
        layouts: list[object] = []
        for is_inner in inner:
            steps = (batch, 1) if is_inner else (1, math.prod(lengths))
            layouts += [sizes if any(inner) else None, *steps]
        plan = c.c_int()
        status = self.library.cufftPlanMany(
            c.byref(plan), len(lengths), sizes, *layouts, code, batch
        )
        return plan if status == 0 else None

    def contenders(self, case: Case, threads: int) -> Iterator[Contender]:
        p = case.params
        if case.op != "fft" or any(p[name] for name in UNMATCHED) or p["load_scale"] != 1:
            return
        inner = [is_interleaved_batch(case, side) for side in ("in", "out")]
        for side, is_inner in zip(("in", "out"), inner, strict=True):
            if not is_inner and (p[f"{side}_strides"] or p[f"{side}_distance"]):
                return
        code, name = FORMS[p["kind"]][p["dtype"] == "f64"]
        if (plan := self.plan(case, code, inner)) is None:
            return

        assert case.inputs[0] is not None
        given = torch.from_numpy(case.inputs[0].bits.copy()).cuda()
        shapes = [given.shape, case.reference.bits.shape]
        memory = [given.new_zeros(max(map(math.prod, shapes))) for _ in range(2)]
        x, y = memory[0], memory[0 if p["in_place"] else 1]

        def logical(stored: torch.Tensor, side: int) -> torch.Tensor:
            shape = shapes[side]
            if inner[side]:
                return stored.view(*shape[1:-1], shape[0], 2).movedim(-2, 0)
            if p["in_place"]:
                return stored.view(*shape[:-1], -1)[..., : shape[-1]]
            return stored[: math.prod(shape)].view(shape)

        direction = [-1 if p["kind"] == "forward" else 1] * (name[0] == name[2])
        execute = declare(
            self.library,
            f"cufftExec{name}",
            c.c_int,
            c.c_int,
            c.c_void_p,
            c.c_void_p,
            *[c.c_int] * len(direction),
        )

        def call() -> torch.Tensor:
            self.library.cufftSetStream(plan, c.c_void_p(torch.cuda.current_stream().cuda_stream))
            execute(plan, x.data_ptr(), y.data_ptr(), *direction)
            return y

        def result() -> Array:
            """Runs may have changed the input, so it starts afresh."""
            logical(x, 0).copy_(given)
            bits: Array = logical(call(), 1).contiguous().cpu().numpy()
            return bits

        logical(x, 0).copy_(given)
        yield Contender("cuFFT", replayed(call), result, lambda: self.library.cufftDestroy(plan))
