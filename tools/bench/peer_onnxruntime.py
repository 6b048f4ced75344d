"""ONNX Runtime on the CPU, as a model of one operator with its ports bound beforehand."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
import onnxruntime
from native import Array, Case, Contender, Tensor
from peer_numpy import as_three_axes, reduced
from timing import call_seconds, repeated


@dataclass
class Model:
    """Nodes are added in order, and the last one gives the output."""

    nodes: list[Any] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)
    inputs: dict[str, Array] = field(default_factory=dict)

    def value(self, array: Any, is_constant: bool = True) -> str:
        name = f"value{len(self.constants) + len(self.inputs)}"
        if is_constant:
            self.constants.append(onnx.numpy_helper.from_array(np.asarray(array), name))
        else:
            self.inputs[name] = array
        return name

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"node{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(op, inputs, [name], **attributes))
        return name

    def operand(self, tensor: Tensor, is_constant: bool, is_weight: bool) -> list[str]:
        """With its scale and zero point if it has them. Activations are fastest as u8."""
        if tensor.dtype == "f32":
            return [self.value(tensor.bits, is_constant)]
        if is_weight:
            zeros = np.zeros_like(tensor.scales, "i1")
            return [self.value(tensor.bits, is_constant), *map(self.value, (tensor.scales, zeros))]
        return [self.value(tensor.bits.view("u1") ^ 128, False), *self.quantization(tensor)]

    def quantization(self, tensor: Tensor) -> list[str]:
        return [self.value(tensor.scales[0]), self.value(np.uint8(tensor.zero_point + 128))]

    def bind(self, y: Array, threads: int) -> Callable[[], object]:
        make = onnx.helper
        last = self.nodes[-1].output[0]
        inputs, outputs = (
            [
                make.make_tensor_value_info(name, make.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for name, x in ports.items()
            ]
            for ports in (self.inputs, {last: y})
        )
        model = make.make_model(
            make.make_graph(self.nodes, "case", inputs, outputs, self.constants),
            opset_imports=[make.make_opsetid("", 13), make.make_opsetid("com.microsoft", 1)],
            ir_version=8,
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        binding = session.io_binding()
        for name, x in self.inputs.items():
            binding.bind_cpu_input(name, x)  # which keeps x alive
        binding.bind_output(last, "cpu", 0, y.dtype, y.shape, y.ctypes.data)
        return lambda: session.run_with_iobinding(binding)


def add_product(model: Model, case: Case) -> None:
    p = case.params
    assert case.inputs[0] is not None and case.inputs[1] is not None
    x = model.operand(case.inputs[0], False, False)
    bias = [model.value(each.bits) for each in case.inputs[2:3] if each is not None]
    y = model.quantization(case.reference) if len(x) > 1 else []
    weights = case.inputs[1]
    if case.op == "conv2d":
        weights = replace(weights, bits=weights.bits.transpose(0, 3, 1, 2))
    if case.op == "matmul":
        weights = replace(weights, scales=np.tile(weights.scales, (p["batch"], 1, 1)))
    w = model.operand(weights, case.op != "matmul", True)
    if case.op == "conv2d":
        # Its optimizer merges both transposes into the convolution's own changes of layout.
        x[0] = model.node("Transpose", x[0], perm=[0, 3, 1, 2])
        geometry = {"strides": p["stride"], "pads": p["pad"], "dilations": p["dilation"]}
        made = model.node(
            "QLinearConv" if y else "Conv", *x, *w, *y, *bias, group=p["groups"], **geometry
        )
        model.node("Transpose", made, perm=[0, 2, 3, 1])
    elif case.op == "fully_connected" and y:
        model.node("QGemm", *x, *w, *(bias or [""]), *y, domain="com.microsoft")
    elif case.op == "fully_connected":
        model.node("Gemm", *x, *w, *bias)
    else:
        for operand, name in ((x, "transpose_a"), (w, "transpose_b")):
            if p[name]:
                operand[0] = model.node("Transpose", operand[0], perm=[0, 2, 1])
        model.node("QLinearMatMul" if y else "MatMul", *x, *w, *y)


class OnnxRuntimePeer:
    version = f"ONNX Runtime {onnxruntime.__version__}"

    def __init__(self) -> None:
        model = Model()
        model.node("Neg", model.value(np.ones(1, "f4"), False))
        self.overhead = call_seconds(model.bind(np.ones(1, "f4"), 1))

    def contenders(self, case: Case, threads: int) -> Iterator[Contender]:
        model = Model()
        x = as_three_axes(case)
        y: Array
        if x is not None:
            y = np.empty((len(x), 1, x.shape[2]), "i8" if case.params["index"] else x.dtype)
            if case.params["index"]:
                model.node("ArgMax", model.value(x, False), axis=1)
            else:
                model.node("ReduceMax", model.value(x, False), axes=[1])
        elif case.op != "reduce" and case.params["dtype"] in ("f32", "qc8"):
            y = np.empty(case.reference.bits.shape, "f4" if case.params["dtype"] == "f32" else "u1")
            add_product(model, case)
        else:
            return
        call = model.bind(y, threads)

        def result() -> Array:
            if x is not None:
                return reduced(case, x, y)
            return y if y.dtype == "f4" else (y ^ 128).view("i1")

        yield Contender("ONNX Runtime", repeated(call), result, overhead=self.overhead)
