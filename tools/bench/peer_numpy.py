"""NumPy, which is a peer for reduce on the CPU.

With an index it is timed on finding the index alone, which favours it. So is ONNX Runtime.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from native import Array, Case, Contender
from timing import call_seconds, repeated


def as_three_axes(case: Case) -> Array | None:
    """x as [before, reduced, after], where the case is a max over neighbouring axes."""
    x = case.inputs[0]
    if case.op != "reduce" or x is None or case.params["fn"] != "max" or x.dtype == "bf16":
        return None
    over = sorted(case.params["over"])
    if over != list(range(over[0], over[-1] + 1)):
        return None
    shape = x.bits.shape
    return x.bits.reshape(int(np.prod(shape[: over[0]])), -1, int(np.prod(shape[over[-1] + 1 :])))


def reduced(case: Case, x: Array, found: Array) -> Array:
    """The values, from a peer's values or indices."""
    values = np.take_along_axis(x, found, 1) if case.params["index"] else found
    return values.reshape(case.reference.bits.shape)


class NumPyPeer:
    version = f"NumPy {np.__version__}"
    overhead = call_seconds(np.ones(1).max)

    def contenders(self, case: Case, threads: int) -> Iterator[Contender]:
        x = as_three_axes(case)
        if x is not None and threads == 1:
            method = x.argmax if case.params["index"] else x.max
            call: Callable[[], Any] = partial(method, 1, keepdims=True)
            yield Contender(
                "NumPy", repeated(call), lambda: reduced(case, x, call()), overhead=self.overhead
            )
