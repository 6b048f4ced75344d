"""What the importer makes of whole graphs, against NumPy."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal


def conv(x, w, pad=0):
    x = np.pad(x.astype("f8"), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    return np.einsum("nchwij,fcij->nfhw", sliding_window_view(x, w.shape[2:], (2, 3)), w)


def test_an_image_changes_its_layout_once(model, draw):
    x, first, second = draw(2, 3, 6, 6), draw(4, 3, 3, 3), draw(4, 4, 1, 1)
    gamma, beta, mean, variance = draw(4), draw(4), draw(4), draw(4) ** 2
    last, w, bias = draw(5, 8, 1, 1), draw(7, 5), draw(7)
    a = model("Conv", model.input(x, shape=["n", 3, 6, 6]), first, auto_pad="SAME_UPPER")
    a = model("Relu", model("BatchNormalization", a, gamma, beta, mean, variance))
    b = model("Relu", model("Add", model("Conv", a, second), a))
    b = model("Mul", b, model("Sigmoid", model("GlobalAveragePool", b)))
    c = model("MaxPool", model("Concat", a, b, axis=-3), kernel_shape=[2, 2], strides=[2, 2])
    c = model("GlobalAveragePool", model("Conv", c, last))
    size = model("Unsqueeze", model("Gather", model("Shape", c), 0), [0])
    c = model("Reshape", c, model("Concat", size, [-1], axis=0))
    got = model.result(model("Gemm", c, w, bias, transB=1), "--profile")

    scale = (gamma / np.sqrt(variance + 1e-5))[:, None, None]
    a = np.maximum((conv(x, first, 1) - mean[:, None, None]) * scale + beta[:, None, None], 0)
    b = np.maximum(conv(a, second) + a, 0)
    b = b / (1 + np.exp(-b.mean((2, 3), keepdims=True)))
    c = np.concatenate([a, b], 1).reshape(2, 8, 3, 2, 3, 2).max((3, 5))
    assert_allclose(got, conv(c, last).mean((2, 3)) @ w.T + bias, rtol=1e-4)
    assert model.ops()[:4] == ["transpose", "conv2d", "conv2d", "sum"]
    assert model.ops().count("transpose") == 1


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_batch_norm_becomes_part_of_a_matrix(model, draw, dtype):
    x, w, gamma, beta = (draw(*shape).astype(dtype) for shape in [(2, 3), (3, 4), [4], [4]])
    a = model("MatMul", model.input(x), w)
    a = model("BatchNormalization", a, gamma, beta, 0 * beta, np.ones(4, dtype), epsilon=0.0)
    assert_allclose(model.result(a, "--profile", dtype=dtype), x @ w * gamma + beta, atol=1e-2)
    assert model.ops() == ["fully_connected"]


def test_batch_norm_leaves_a_shared_convolution_alone(model, draw):
    x, w, ones = draw(1, 2, 3, 3), draw(2, 2, 1, 1), np.ones(2, "f4")
    a = model("Conv", model.input(x), w)
    b = model("BatchNormalization", a, 3 * ones, ones, ones, ones, epsilon=0.0)
    assert_allclose(model.result(model("Sub", b, a)), 2 * conv(x, w) - 2, atol=1e-5)


@pytest.mark.parametrize("axis", [-1, 1])
def test_a_layer_norm_that_is_spelled_out_is_one_node(model, draw, axis):
    x, w, bias, gamma, beta = draw(2, 6, 6), draw(6, 6), draw(6), draw(6), draw(6)
    a = model("Add", model("Add", bias, model("MatMul", model.input(x), w)), "x")
    d = model("Sub", a, model("ReduceMean", a, axes=[axis]))
    variance = model("ReduceMean", model("Pow", d, 2.0), axes=[axis])
    y = model("Div", d, model("Sqrt", model("Add", variance, 0.01)))
    got = model.result(model("Add", model("Mul", y, gamma), beta), "--profile")
    d = x @ w + bias + x
    d = d - d.mean(axis, keepdims=True)
    assert_allclose(got, d / np.sqrt(d.var(axis, keepdims=True) + 0.01) * gamma + beta, atol=1e-5)
    assert (model.ops() == ["fully_connected", "layer_norm"]) == (axis == -1)


@pytest.mark.parametrize(("last", "half"), [(0, 0.5), (1, 0.5), (2, 0.5), (2, 0.51)])
def test_a_gelu_that_is_spelled_out_is_one_function(model, draw, last, half):
    x = draw(3, 9)
    model.input(x)
    scaled = model("Mul", 0.5**0.5, "x") if last == 0 else model("Div", "x", 2**0.5)
    factors = ["x", model("Add", model("Erf", scaled), 1.0), half]
    outer = factors.pop(last)
    got = model.result(model("Mul", model("Mul", *factors), outer), "--profile")
    assert_allclose(got, half * x * (1 + np.vectorize(math.erf)(x / 2**0.5)), atol=2e-6)
    assert model.ops() == ["elementwise" if half == 0.5 else "chain"]


@pytest.mark.parametrize("batch", [1, 2])
def test_attention_takes_its_transposes_in(model, draw, run, batch):
    x, mask = draw(batch, 5, 3, 4), draw(batch, 1, 1, 5)
    q = model("Transpose", model.input(x), perm=[0, 2, 1, 3])
    scores = model("MatMul", q, model("Transpose", "x", perm=[0, 2, 3, 1]))
    scores = model("Add", model("Div", scores, 2.0), model.input(mask, "mask"))
    y = model("Transpose", model("MatMul", model("Softmax", scores), q), perm=[0, 2, 1, 3])
    got = model.result(y, "--profile")
    weights = np.exp(np.einsum("bmhd,bnhd->bhmn", x, x) / 2 + mask)
    weights /= weights.sum(-1, keepdims=True)
    assert_allclose(got, np.einsum("bhmn,bnhd->bmhd", weights, x), atol=1e-5)
    assert model.ops() == ["attention"]
    (layer, _) = run.records("--backend=cpu", "--variant=best", "m.onnx")
    sizes = [layer["params"][key] for key in ("batch", "heads", "m", "n", "depth", "width")]
    assert (sizes, layer["params"]["mask_ones"]) == ([batch, 3, 5, 5, 4, 4], [1, 2])


def random_step(model, random, name, x):
    """Adds one node, and returns its name and its right value."""
    axis = int(random.integers(-x.ndim, x.ndim))
    kind = random.integers(9)
    if kind < 2:
        order = random.permutation(x.ndim)
        return model("Transpose", name, perm=order.tolist()), x.transpose(order)
    if kind == 2:
        shape = [*random.permutation([size for size in x.shape if size > 1]), 1][:5]
        shape = np.array([-1, *shape[1:]], "i8")
        return model("Reshape", name, shape), x.reshape(shape)
    if kind == 3:
        sizes = [size if random.random() < 0.5 else 1 for size in x.shape[axis:]]
        other = random.integers(-3, 4, sizes).astype("f4")
        if random.random() < 0.5:
            return model("Sub", other, name), other - x
        return model("Sub", model.input(other, f"x{len(model.nodes)}"), name), other - x
    if kind == 4:
        return model("Concat", name, model("Neg", name), axis=axis), np.concatenate([x, -x], axis)
    if kind == 5:
        back = model("Slice", name, [-1], [-(2**63)], [axis], [-2])
        return back, np.take(x, range(x.shape[axis] - 1, -1, -2), axis)
    if kind == 6:
        wide = model("Sub", name, model("ReduceMax", name, axes=[axis]))
        return wide, x - x.max(axis, keepdims=True)
    if kind == 7:
        pads = np.zeros((2, x.ndim), "i8")
        pads[:, axis] = [2, 1]
        mode = random.choice(["constant", "edge", "reflect"])
        return model("Pad", name, pads.ravel(), mode=mode), np.pad(x, pads.T, mode)
    if x.ndim == 1:
        return model("Unsqueeze", name, [-1]), x[:, None]
    return model("MatMul", model("Sign", name), model("Transpose", name, perm=swap(x))), np.sign(
        x
    ) @ x.transpose(swap(x))


def swap(x):
    return [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]


@pytest.mark.parametrize("seed", range(4))
def test_random_chains_of_views_keep_their_values(model, seed):
    random = np.random.default_rng(seed)
    wanted = {}
    for chain in range(25):
        x = random.integers(-3, 4, random.integers(1, 4, random.integers(1, 5))).astype("f4")
        name = model.input(x, f"in{chain}")
        for _ in range(6):
            name, x = random_step(model, random, name, x)
        model.output(name, shape=x.shape)
        wanted[name] = x
    model.run()
    for name, x in wanted.items():
        assert_array_equal(np.load(model.folder / f"out/{name}.npy"), x)


def round_trip(model, name, scale, zero):
    codes = model("QuantizeLinear", name, scale, zero)
    return model("DequantizeLinear", codes, scale, zero)


@pytest.mark.parametrize("dtype", ["u1", "i1"])
def test_quantize_pairs_become_int8_kernels(model, draw, dtype):
    """Scales are powers of two, so that reals give the very same values."""
    x, zero = draw(1, 3, 5, 5), np.array(100 if dtype == "u1" else -28, dtype)
    w, v = ((40 * draw(*shape)).clip(-127, 127).astype("i1") for shape in [(4, 3, 3, 3), (6, 36)])
    scales, bias = np.array([1, 2, 4, 1], "f4") / 256, (99 * draw(4)).astype("i4")
    a = model(
        "Conv",
        round_trip(model, model.input(x), 1 / 32, zero),
        model("DequantizeLinear", w, scales, np.zeros(4, "i1"), axis=0),
        model("DequantizeLinear", bias, scales / 32, axis=0),
    )
    a = model("Flatten", round_trip(model, model("Relu", a), 1 / 16, zero))
    a = model("Gemm", a, model("DequantizeLinear", v, 1 / 64, np.int8(3)), transB=1)
    got = model.result(model("QuantizeLinear", a, 0.25, zero), "--profile", dtype=dtype)

    def steps(values, scale):
        return np.round(values / scale).clip(-100, 155)

    a = conv(steps(x, 1 / 32), w) + bias[:, None, None]
    a = steps(np.maximum(a * scales[:, None, None] / 32, 0), 1 / 16).reshape(1, 36) / 16
    assert_array_equal(got, steps(a @ (v - 3.0).T / 64, 0.25) + zero)
    products = [step for step in model.steps() if step[0] in ("conv2d", "fully_connected")]
    assert products == [("conv2d", "qs8"), ("fully_connected", "qs8")]


def test_a_sum_between_quantize_pairs_reads_and_writes_codes(model, draw, run):
    x, zero = draw(3, 40), np.uint8(100)
    a, b = round_trip(model, model.input(x), 0.125, zero), round_trip(model, "x", 0.5, zero)
    got = model.result(round_trip(model, model("Add", a, b), 0.25, zero), "--profile")
    assert_array_equal(got, np.round(np.round(8 * x) / 2 + 2 * np.round(2 * x)) / 4)
    assert [dtype for _, dtype in model.steps()] == ["qs8", "qs8", "qs8", "f32"]
    run("--backend=cpu", "m.onnx")


def test_a_bias_at_the_end_of_i32_keeps_its_int8_kernel(model):
    scales, zero = np.array([2**-28, 0.25], "f4"), np.int8(0)
    w, bias = np.array([127, 3], "i1").reshape(2, 1, 1, 1), np.array([2**31 - 128, 4], "i4")
    a = model(
        "Conv",
        round_trip(model, model.input(np.full((1, 1, 1, 1), 100, "f4")), 1.0, zero),
        model("DequantizeLinear", w, scales, np.zeros(2, "i1"), axis=0),
        model("DequantizeLinear", bias, scales, axis=0),
    )
    got = model.result(round_trip(model, a, 1.0, zero), "--profile")
    assert_array_equal(got.ravel(), [8, 76])
    assert ("conv2d", "qs8") in model.steps()


X = np.arange(-5, 7, dtype="f4").reshape(1, 3, 4)
SPECTRUM = np.fft.rfft(X[..., None], 6, 2)[..., 0]
CEILING = {"kernel_shape": [2], "strides": [3], "ceil_mode": 1}


# What is newer than the packaged cases, or missing from them.
@pytest.mark.parametrize(
    ("opset", "op", "inputs", "attributes", "wanted"),
    [
        (11, "Softmax", [X], {}, np.exp(X) / np.exp(X).sum()),
        (18, "ReduceMax", [X, [-1]], {"keepdims": 0}, X.max(-1)),
        (18, "ReduceMin", [X], {"noop_with_empty_axes": 1}, X),
        (18, "Split", [X], {"axis": 1, "num_outputs": 2, "out": ["y", "z"]}, X[:, :2]),
        (19, "Pad", [X, [1, -1], "", [2]], {"mode": "wrap"}, X[..., [2, 0, 1, 2]]),
        (19, "AveragePool", [X], {"kernel_shape": [2], "dilations": [2]}, X[..., 1:3]),
        (19, "AveragePool", [X], CEILING | {"count_include_pad": 1}, X[..., ::3] + [0.5, 0]),
        (19, "MaxPool", [X[..., :3]], CEILING, X[..., 1:2]),
        (20, "Gelu", [X / 4], {"approximate": "tanh"},
         X / 8 * (1 + np.tanh((2 / np.pi) ** 0.5 * (X / 4 + 0.044715 * (X / 4) ** 3)))),
        (20, "DFT", [X[..., None], 6, -2], {"onesided": 1},
         np.stack([SPECTRUM.real, SPECTRUM.imag], -1)),
        (21, "QuantizeLinear", [X, 2.0], {"output_dtype": 3}, np.round(X / 2).astype("i1")),
        (21, "Cast", [X * 0.9], {"to": 6}, np.trunc(X * 0.9).astype("i4")),
        (21, "Cast", [X.astype("i8") * 77], {"to": 3}, (X.astype("i8") * 77).astype("i1")),
        (21, "MatMul", [X, X[0, 0]], {}, X @ X[0, 0]),
        (21, "MatMul", [X[0, :, 0], X], {}, X[0, :, 0] @ X),
    ],
)  # fmt: skip
def test_one_node(model, opset, op, inputs, attributes, wanted):
    model.opset = opset
    name = model(op, model.input(inputs[0]), *inputs[1:], **attributes)
    got = model.result(name, dtype="f4" if wanted.dtype.kind == "f" else wanted.dtype)
    assert got.shape == wanted.shape
    assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)
