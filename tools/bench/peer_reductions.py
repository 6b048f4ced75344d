"""NumPy and ONNX Runtime, which are peers for reduce on the CPU.

With an index, they are timed on finding the index alone, which favours them.
"""

from collections.abc import Callable, Iterator

import numpy as np
import onnx
import onnxruntime
from native import Array, Case, Contender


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


def contender(name: str, case: Case, x: Array, call: Callable[[], Array]) -> Contender:
    def run(runs: int) -> None:
        for _ in range(runs):
            call()

    def result() -> Array:
        found = np.take_along_axis(x, call(), 1) if case.params["index"] else call()
        return found.reshape(case.reference.bits.shape)

    return Contender(name, run, result)


class NumPyPeer:
    version = f"NumPy {np.__version__}"

    def contenders(self, case: Case, threads: int) -> Iterator[Contender]:
        x = as_three_axes(case)
        if x is not None and threads == 1:
            method = x.argmax if case.params["index"] else x.max
            yield contender("NumPy", case, x, lambda: method(1, keepdims=True))


class OnnxRuntimePeer:
    version = f"ONNX Runtime {onnxruntime.__version__}"

    def contenders(self, case: Case, threads: int) -> Iterator[Contender]:
        x = as_three_axes(case)
        if x is None:
            return
        make = onnx.helper
        element = make.np_dtype_to_tensor_dtype(x.dtype)
        if case.params["index"]:
            node, result = make.make_node("ArgMax", ["x"], ["y"], axis=1), onnx.TensorProto.INT64
        else:
            node, result = make.make_node("ReduceMax", ["x"], ["y"], axes=[1]), element
        ports = (
            [make.make_tensor_value_info("x", element, x.shape)],
            [make.make_tensor_value_info("y", result, None)],
        )
        model = make.make_model(
            make.make_graph([node], "reduce", *ports),
            opset_imports=[make.make_opsetid("", 13)],
            ir_version=8,
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        yield contender("ONNX Runtime", case, x, lambda: session.run(None, {"x": x})[0])
