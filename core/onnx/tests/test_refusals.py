"""Models that are unsupported, cut off or inconsistent."""

import numpy as np
import pytest
from onnx import TensorProto

X = np.ones((1, 2, 3, 3), "f4")


def test_one_message_lists_all_that_is_missing(model):
    a = model("LSTM", model("LSTM", model.input(X)))
    a = model("Relu", model("Attention", a, domain="com.example"), slope=2)
    a = model("MaxPool", a, kernel_shape=[1, 1, 1], auto_pad="SAME", out=["p", "where"])
    model.output(model("Cast", "where", to=TensorProto.STRING))
    model.opset = 22
    assert model.run(status=3) == (
        "tenon-run: m.onnx: not supported: opset 22 (the newest is 21); operator LSTM; "
        "operator com.example.Attention; attribute 'slope' of Relu; auto_pad=SAME of MaxPool; "
        "MaxPool in 3 dimensions; output 1 of MaxPool; tensors of type string\n"
    )


def test_a_model_that_is_cut_off(model):
    model.output(model("Add", model.input(X), X))
    flags = model.save()
    whole = (model.folder / "m.onnx").read_bytes()
    for size in [0, 2, 3, len(whole) // 2, *range(len(whole) - 7, len(whole))]:
        (model.folder / "m.onnx").write_bytes(whole[:size])
        assert "cut off" in model.command("m.onnx", *flags, status=2)


def test_nesting_cannot_exhaust_the_stack(model):
    def length(size):
        return bytes([size & 127 | 128, size >> 7 & 127 | 128, size >> 14])

    # A graph has a node, which has an attribute, which has a graph.
    tags = [b"\x3a"] + [b"\x0a", b"\x2a", b"\x32"] * 30000
    parts = [tag + length(4 * (len(tags) - 1 - depth)) for depth, tag in enumerate(tags)]
    (model.folder / "m.onnx").write_bytes(b"".join(parts))
    assert "nested too deeply" in model.command("m.onnx", status=2)


def shorten(model):
    name = model("Add", "x", X)
    model.constants[0].raw_data = bytes(8)
    return name


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda m: m("Relu", "nowhere"), "nothing defines its input 'nowhere'"),
        (lambda m: m("Relu", m("Relu", "n1")), "defined only later"),
        (lambda m: m("Relu", "x", out=["x"]), "'x' is defined twice"),
        (lambda m: m("Add", "x"), "input 1 is missing"),
        (lambda m: m("Flatten", "x", axis=1.0), "'axis' has the wrong type"),
        (lambda m: m("Softmax", "x", axis=4), "no axis 4"),
        (lambda m: m("Transpose", "x", perm=[0, 1, 1, 2]), "axis 1 comes twice"),
        (lambda m: m("Reshape", "x", [4, -1]), "cannot become"),
        (lambda m: m("Add", "x", np.ones(2, "f4")), "do not broadcast"),
        (lambda m: m("Conv", "x", X[:, :1]), "node 'n0' (Conv): conv2d: w has 1 channels"),
        (lambda m: m("Conv", "x", X, kernel_shape=[2, 2]), "does not match"),
        (lambda m: m("Gather", "x", 1), "is 1"),
        (lambda m: m("Shape", "x"), "it is i64[4], but the model declares f32"),
        (lambda m: m("ReduceMean", m("Shape", "x"), axes=[0, 0]), "comes twice"),
        (shorten, "it has 8 bytes, but its shape needs 72"),
    ],
)
def test_an_inconsistent_model(model, build, reason):
    model.input(X)
    model.output(build(model))
    assert reason in model.run(status=2)


def test_a_constant_too_large_for_memory(model):
    model.output(model("Add", model.input(X), model("ConstantOfShape", [2**40, 1, 1, 1])))
    assert "limit on memory" in model.run(status=3)


@pytest.mark.parametrize(
    ("location", "offset", "reason"),
    [
        ("data/w.bin", 4, None),
        ("data/w.bin", 5, "cut off"),
        ("data/w.bin", -1, "its offset is '-1'"),
        ("absent.bin", 4, "No such file"),
        ("data", 4, "not a regular file"),
        ("../other.bin", 4, "outside the model's folder"),
        ("{parent}/other.bin", 4, "outside the model's folder"),
        ("link.bin", 4, "outside the model's folder"),
    ],
)
def test_external_data(model, location, offset, reason):
    parent = model.folder
    model.folder = parent / "model"
    (model.folder / "data").mkdir(parents=True)
    for path in (parent / "other.bin", model.folder / "data/w.bin"):
        path.write_bytes(bytes(4) + (2 * X).tobytes())
    (model.folder / "link.bin").symlink_to(parent / "other.bin")
    name = model("Add", model.input(X), X)
    (weights,) = model.constants
    weights.ClearField("raw_data")
    weights.data_location = TensorProto.EXTERNAL
    weights.external_data.add(key="location", value=location.format(parent=parent))
    weights.external_data.add(key="offset", value=str(offset))
    model.output(name)
    if reason is None:
        assert (model.result(name) == 3).all()
    else:
        assert reason in model.run(status=2)
