"""Tenon and the peers that are called from C, through the modules of this folder."""

import ctypes as c
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# By tenon_dtype: the name, and the NumPy type that holds the bits.
DTYPES = [
    ("f32", "f4"), ("f64", "f8"), ("f16", "f2"), ("bf16", "u2"), ("f8e4m3", "u1"),
    ("f8e4m3fnuz", "u1"), ("i8", "i1"), ("u8", "u1"), ("i32", "i4"), ("i64", "i8"),
    ("bool", "u1"), ("qs8", "i1"), ("qu8", "u1"), ("qc8", "i1"),
]  # fmt: skip


class RawQuantization(c.Structure):
    _fields_ = (
        ("scale", c.c_float),
        ("zero_point", c.c_int32),
        ("channel_scales", c.POINTER(c.c_float)),
        ("channel_axis", c.c_int32),
    )


class RawTensor(c.Structure):
    _fields_ = (
        ("dtype", c.c_int),
        ("rank", c.c_int32),
        ("shape", c.c_int64 * 8),
        ("quantization", RawQuantization),
        ("elements", c.c_int64),
        ("bytes", c.c_int64),
        ("data", c.c_void_p),
    )


class RawStep(c.Structure):
    _fields_ = (
        ("name", c.c_char_p),
        ("variant", c.POINTER(c.c_char_p)),
        ("operations", c.c_double),
        ("bytes", c.c_double),
    )


@dataclass
class Tensor:
    dtype: str
    bits: Array
    scales: Array
    zero_point: int


@dataclass
class Contender:
    """One way to compute a case. `run` makes a number of calls and waits for them."""

    name: str
    run: Callable[[int], object]
    result: Callable[[], Array] | None = None  # the first output's bits; None if already checked
    close: Callable[[], object] = lambda: None
    overhead: float = 0  # the seconds of a call that are Python's, at most


@dataclass
class Case:
    handle: int
    op: str
    params: dict[str, Any]
    inputs: list[Tensor | None]
    reference: Tensor


def declare(library: c.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(library, name)
    function.restype = result
    function.argtypes = arguments
    return function


def read_tensor(raw: RawTensor) -> Tensor | None:
    if not raw.data:
        return None
    name, code = DTYPES[raw.dtype]
    shape = raw.shape[: raw.rank]
    bits = np.frombuffer((c.c_char * raw.bytes).from_address(raw.data), code).reshape(shape)
    q = raw.quantization
    scales = q.channel_scales[: shape[q.channel_axis]] if name == "qc8" else [q.scale]
    return Tensor(name, bits, np.array(scales, "f4"), q.zero_point)


class Tenon:
    def __init__(self, modules: Path, backend: str, options: list[str]) -> None:
        self.library = c.CDLL(str(modules / "libbench-harness.so"))
        words = [word.encode() for option in options for word in option.split("=", 1)]
        open_backend = declare(
            self.library, "bench_open", c.c_void_p, c.c_char_p, c.c_void_p, c.c_int32
        )
        self.interpreter = self.checked(open_backend(b"interp", None, 0))
        self.backend = self.checked(
            open_backend(backend.encode(), (c.c_char_p * len(words))(*words), len(options))
        )
        info = declare(self.library, "bench_describe", c.POINTER(c.c_char_p), c.c_void_p)(
            self.backend
        )
        self.device = f"{info[2].decode()} ({info[3].decode()})"
        self.threads = c.cast(info, c.POINTER(c.c_int32))[10]

    def checked(self, handle: int | None) -> int:
        if not handle:
            raise SystemExit(declare(self.library, "bench_error", c.c_char_p)().decode())
        return handle

    def make_case(self, case_id: str) -> Case:
        create = declare(self.library, "bench_case_create", c.c_void_p, c.c_char_p, c.c_void_p)
        handle = self.checked(create(case_id.encode(), self.interpreter))
        tensor_at = declare(
            self.library, "bench_tensor", c.POINTER(RawTensor), c.c_void_p, c.c_int32
        )
        tensors: list[Tensor | None] = []
        while raw := tensor_at(handle, len(tensors)):
            tensors.append(read_tensor(raw.contents))
        params = json.loads(declare(self.library, "bench_params", c.c_char_p, c.c_void_p)(handle))
        reference = tensors.pop()
        assert reference is not None
        return Case(handle, case_id.split(",")[0], params, tensors, reference)

    def free_case(self, case: Case) -> None:
        declare(self.library, "bench_case_destroy", None, c.c_void_p)(case.handle)

    def start(self, case: Case, variant: str | None) -> tuple[Contender, RawStep]:
        start = declare(self.library, "bench_start", c.c_void_p, c.c_void_p, c.c_void_p, c.c_char_p)
        run = declare(self.library, "bench_run", c.c_int, c.c_void_p, c.c_int64)
        stop = declare(self.library, "bench_stop", None, c.c_void_p)
        handle = self.checked(
            start(case.handle, self.backend, variant.encode() if variant else None)
        )
        step = declare(self.library, "bench_step", c.POINTER(RawStep), c.c_void_p)(handle).contents
        contender = Contender(
            step.variant[0].decode(),
            lambda runs: self.checked(run(handle, runs) == 0),
            close=lambda: stop(handle),
        )
        return contender, step


class NativePeer:
    """A module with the functions of peer.h."""

    def __init__(self, modules: Path, name: str) -> None:
        self.name = name
        # MKL, which NumPy may have loaded, has functions with the names of FFTW's and OpenBLAS's.
        # The peers in libtorch share the C++ library with Python's modules, so they bind as usual.
        mode = c.DEFAULT_MODE if name in ("XNNPACK", "FBGEMM") else os.RTLD_DEEPBIND
        self.library = c.CDLL(str(modules / f"libbench-{name.lower()}.so"), mode)
        self.version: str = declare(self.library, "peer_version", c.c_char_p)().decode()

    def contenders(self, case: Case, threads: int) -> Iterator[Contender]:
        create = declare(self.library, "peer_create", c.c_void_p, c.c_void_p, c.c_int32, c.c_int32)
        for way in range(2):
            if handle := create(case.handle, way, threads):
                yield self.wrap(case, handle)

    def wrap(self, case: Case, handle: int) -> Contender:
        run = declare(self.library, "peer_run", None, c.c_void_p, c.c_int64)
        destroy = declare(self.library, "peer_destroy", None, c.c_void_p)

        def result() -> Array:
            bits = np.empty_like(case.reference.bits)
            declare(self.library, "peer_fetch", None, c.c_void_p, c.c_void_p)(
                handle, bits.ctypes.data
            )
            return bits

        return Contender(self.name, lambda runs: run(handle, runs), result, lambda: destroy(handle))
