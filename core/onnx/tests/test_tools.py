"""tenon-run, sweep-runner on a model, and the manual's example."""

import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sweeps.tests.conftest import BUILD


@pytest.fixture
def network(model, draw):
    """A small classifier, whose result is y."""
    a = model.input(draw(2, 3, 8, 8), shape=["batch", 3, 8, 8])
    a = model("Relu", model("Conv", a, draw(8, 3, 3, 3) / 4, draw(8)))
    a = model("Mul", a, model("Sigmoid", model("Conv", a, draw(8, 1, 1, 1), group=8)))
    a = model("Flatten", model("AveragePool", a, kernel_shape=[3, 3], strides=[3, 3]))
    model.output(model("Gemm", a, draw(32, 10), draw(10), out=["y"]), shape=["batch", 10])
    return model


def test_inputs_as_numpy_writes_them(model, draw):
    x = draw(3, 4, 5)
    name = model("Neg", model.input(x, "a=b", ["n", 4, None]))
    for form in (np.asfortranarray(x), x.astype(">f4"), x[:0], x[:1, :, :2]):
        model.inputs["a=b"] = form
        assert_array_equal(model.result(name), -form)
    model.command("m.onnx", "--input", "in0.npy")


def test_inputs_that_do_not_fit(model, draw):
    model.output(model("Add", model.input(draw(2), "a", ["n"]), model.input(draw(3), "b", ["n"])))
    assert "dimension 'n' is 3, but is 2 elsewhere" in model.run(status=2)
    model.inputs["b"] = np.ones(2)
    assert "it is f64[2], but the model declares f32[?]" in model.run(status=2)
    listed = "the model's inputs are a f32[n], b f32[n]"
    assert f"no file for 'b'; {listed}" in model.command("m.onnx", "--input=a=in0.npy", status=2)
    assert listed in model.command("m.onnx", "--input=c=in0.npy", status=2)
    model.inputs["b"] = draw(2)
    assert "cannot load backend" in model.run("--backend=absent", status=3)
    assert "did you mean 'int8'" in model.run("--precision=int4", status=2)


@pytest.mark.parametrize("precision", ["f32", "f16", "int8"])
def test_an_input_may_give_a_shape_or_nothing(model, precision):
    model.input(np.ones(2, "f4"), "unused")
    name = model("Expand", model.input(np.ones(1, "f4")), model.input(np.array([2, 3]), "shape"))
    assert_array_equal(model.result(name, f"--precision={precision}"), np.ones((2, 3)))


def test_outputs_stay_in_their_folder_and_apart(model):
    long = "l" * 300
    files = {"a/b": "a_b~2", "a_b": "a_b", "../up": ".._up", "/": "_", long: "l" * 239}
    files[long + "2"] = "l" * 239 + "~2"
    model.input(np.zeros(1, "f4"))
    for index, name in enumerate(files):
        model.output(model("Add", "x", float(index), out=[name]))
    (model.folder / "out").mkdir()
    (model.folder / "out/_.npy").symlink_to("../elsewhere.npy")
    model.run()
    written = {path.name[:-4]: np.load(path)[0] for path in (model.folder / "out").iterdir()}
    assert written == {file: index for index, file in enumerate(files.values())}
    assert sorted(path.name for path in model.folder.iterdir()) == ["in0.npy", "m.onnx", "out"]


def test_an_output_never_overwrites_an_input(model):
    model.output(model("Neg", model.input(np.ones(1, "f4")), out=["in0"]))
    assert "would overwrite" in model.run("--output-dir=.", status=2)
    assert np.load(model.folder / "in0.npy") == 1


@pytest.mark.parametrize(
    ("precision", "dtype", "limit"),
    [("f16", "f16", 3e-3), ("bf16", "bf16", 2e-2), ("int8", "qs8", 5e-2)],
)
def test_precision(network, precision, dtype, limit):
    wanted = network.result("y")
    got = network.result("y", f"--precision={precision}", "--profile")
    assert 0 < np.linalg.norm(got - wanted) / np.linalg.norm(wanted) < limit
    assert ("conv2d", dtype) in network.steps()


def test_calibration_takes_every_sample(network):
    wanted = network.result("y", "--precision=int8")
    np.save(network.folder / "faint", network.inputs["x"] / 100)
    flags = ["y", "--precision=int8", "--calibrate=x=faint.npy"]
    assert np.linalg.norm(network.result(*flags) - wanted) > np.linalg.norm(wanted) / 10
    both = network.result(*flags, "--calibrate=x=in0.npy")
    assert np.linalg.norm(both - wanted) < np.linalg.norm(wanted) / 20
    np.save(network.folder / "faint", np.vstack([network.inputs["x"] / 100, network.inputs["x"]]))
    assert_array_equal(network.result(*flags), both)
    np.save(network.folder / "faint", network.inputs["x"][:1])
    assert "file 1: 'x' needs the dtype and shape" in network.run(*flags[1:], status=2)


def test_time_and_fallback(model):
    model.output(model("Sqrt", model.input(np.ones(2))), "f8")
    assert "no kernel" in model.run(status=3)
    said = model.run("--fallback=interp", "--time")
    assert "node 'n0' (elementwise) falls back to interp" in said
    assert said.count("warning") == 1
    assert float(re.search(r"median (\S+) ms", said)[1]) > 0


def test_the_example_classifies(network):
    network.inputs["x"] = image = network.inputs["x"][:1]
    command = [BUILD / "tests/example-classify", network.folder / "m.onnx"]
    network.run()
    said = subprocess.check_output(command, input=image.tobytes()).decode()
    assert said.startswith(f"class {np.load(network.folder / 'out/y.npy').argmax()},")


def test_a_sweep_takes_the_layers_and_then_the_model(network, run):
    network.save()
    records = run.records("--backend=cpu", "--variant=best", "--dim=batch=3", "m.onnx")
    assert {record["status"] for record in records} == {"pass"}
    cases = {record["suite"]: record["case"] for record in records}
    assert cases["n0"] == "conv2d,input=3x8x8x3,filters=8,kernel=3,clamp=0xinf,dtype=f32"
    assert cases["y"] == "fully_connected,m=3,k=32,n=10,dtype=f32"
    assert records[-1]["op"] == "onnx"
    assert "did you mean 'batch'" in run("--dim=bach=3", "m.onnx", status=2).stderr
    assert "--dim needs" in run("--dim=batch=3", "grids/fc.json", status=2).stderr


def test_a_tuning_file_reaches_each_part_of_a_batch(model, draw, run):
    name = model.input(draw(8, 16, 128, 128))
    model.output(model("Conv", model("Relu", name), draw(16, 16, 1, 1), name="layer"))
    cpu = ("--backend=cpu", "--option=isa=generic", "--option=threads=1")

    def chosen(*args):
        return re.findall(r"conv2d +(\S+)", model.run(*cpu, "--profile", *args))

    usual = chosen()
    assert len(usual) > 1
    other = min({"f32-6x8-generic", "f32-8x4-generic"} - {*usual})
    run(
        *cpu,
        f"--variant={other}",
        "--suite=layer",
        "--data=exact",
        "--time",
        "--tuning=t",
        "m.onnx",
    )
    assert chosen("--option=tuning=t") == [other] * len(usual)


def test_the_library_is_no_backend(run):
    listed = run("--backends")
    assert "libtenon-cpu" in listed.stdout
    assert "libtenon-onnx" not in listed.stdout + listed.stderr


def test_a_sweep_names_the_first_node_that_diverges(model, draw, run):
    name = model.input(draw(4, 8), shape=["rows", 8])
    for layer in range(7):
        name = model("Gemm", name, draw(8, 8), *[draw(8)] * (layer in (4, 5)), name=f"fc{layer}")
    model.output(name)
    model.save()
    run(run.faulty, "--variant=right", "m.onnx")
    records = run.records(run.faulty, "--variant=dropped-bias", "--dim=rows=4", "m.onnx", status=1)
    found = [(record["suite"], record["status"]) for record in records]
    assert found == [("fc0", "pass"), ("fc4", "fail"), ("model", "fail")]
    blame = "'fc4' (Gemm) is the first node that diverges"
    assert records[-1]["message"].startswith(blame)
    assert blame in run(*shlex.split(records[-1]["repro"])[1:], status=1).stdout


def test_the_manual_lists_the_operators():
    root = Path(__file__).parents[3]
    sources = "".join(path.read_text() for path in root.glob("core/onnx/src/operators/*.c"))
    table = (root / "docs/onnx.md").read_text().split("| Family |")[1].split("\n\n")[0]
    listed = [op for row in table.splitlines()[2:] for op in row.split(" | ")[1].split(", ")]
    assert sorted(listed) == sorted(re.findall(r'\{"([A-Z]\w+)", \d', sources))
