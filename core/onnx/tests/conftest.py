import subprocess

import numpy as np
import pytest
from onnx import helper, mapping, numpy_helper

from sweeps.tests.conftest import BUILD, run

__all__ = ["run"]


class Model:
    """Builds a model node by node, and runs it with tenon-run in an empty folder."""

    def __init__(self, folder, opset=17):
        self.folder, self.opset = folder, opset
        self.nodes, self.constants, self.ports, self.outputs = [], [], [], []
        self.inputs = {}

    def input(self, values, name="x", shape=None):
        self.inputs[name] = values
        self.ports.append(port(name, values.dtype, values.shape if shape is None else shape))
        return name

    def value(self, given):
        if isinstance(given, str):
            return given
        values = np.asarray(given, "f4" if isinstance(given, float) else None)
        self.constants.append(numpy_helper.from_array(values, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __call__(self, op, *inputs, out=None, **attributes):
        outputs = out or [f"n{len(self.nodes)}"]
        self.nodes.append(helper.make_node(op, map(self.value, inputs), outputs, **attributes))
        return outputs[0]

    def output(self, name, dtype="f4", shape=None):
        self.outputs.append(port(name, dtype, shape))

    def proto(self):
        graph = helper.make_graph(self.nodes, "g", self.ports, self.outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)])

    def save(self):
        (self.folder / "m.onnx").write_bytes(self.proto().SerializeToString())
        for index, values in enumerate(self.inputs.values()):
            np.save(self.folder / f"in{index}", values)
        return [f"--input={name}=in{index}.npy" for index, name in enumerate(self.inputs)]

    def command(self, *args, status=0):
        done = subprocess.run(
            [BUILD / "bin/tenon-run", *args], cwd=self.folder, capture_output=True, check=False
        )
        self.said = (done.stdout + done.stderr).decode(errors="replace")
        assert done.returncode == status, self.said
        return self.said

    def run(self, *args, status=0):
        return self.command("m.onnx", *self.save(), "--output-dir=out", *args, status=status)

    def result(self, name, *args, dtype="f4"):
        self.outputs = [port(name, dtype, None)]
        self.run(*args)
        return np.load(self.folder / f"out/{name}.npy")

    def steps(self):
        """The operator of each node and the dtype of its result, after a run with --profile."""
        rows = [line.split() for line in self.said.splitlines()]
        return [(row[4], row[6]) for row in rows if len(row) > 7 and row[1].endswith("%")]

    def ops(self):
        return [op for op, _ in self.steps() if op != "reshape"]


def port(name, dtype, shape):
    return helper.make_tensor_value_info(
        name, mapping.NP_TYPE_TO_TENSOR_TYPE[np.dtype(dtype)], shape
    )


@pytest.fixture
def model(tmp_path):
    return Model(tmp_path)


@pytest.fixture
def draw():
    random = np.random.default_rng(1)
    return lambda *shape: random.standard_normal(shape).astype("f4")
