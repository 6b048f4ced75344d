"""Writes a tiny image classifier to the path given. For pixels 0 to 7 its scores are 6, 20, 14."""

import sys

import numpy as np
import onnx
from onnx import helper, numpy_helper

weights = {
    "w": np.eye(2).reshape(2, 2, 1, 1),
    "scale": [2, 2],
    "zeros": [0, 0],
    "ones": [1, 1],
    "classes": [[1, 0], [1, 1], [0, 1]],
}
nodes = [
    helper.make_node("Conv", ["x", "w"], ["a"]),
    helper.make_node(
        "BatchNormalization", ["a", "scale", "zeros", "zeros", "ones"], ["b"], epsilon=0.0
    ),
    helper.make_node("Relu", ["b"], ["c"]),
    helper.make_node("MaxPool", ["c"], ["d"], kernel_shape=[2, 2]),
    helper.make_node("Flatten", ["d"], ["e"]),
    helper.make_node("Gemm", ["e", "classes"], ["y"], transB=1),
]
graph = helper.make_graph(
    nodes,
    "classifier",
    [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 2, 2, 2])],
    [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, 3])],
    [numpy_helper.from_array(np.float32(value), name) for name, value in weights.items()],
)
onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), sys.argv[1])
