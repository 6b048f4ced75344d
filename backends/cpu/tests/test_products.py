"""Seeded random products, which reach ways of cutting and staging that no grid lists."""

import os
import random

import numpy as np
import pytest

COUNT = 1000 if os.environ.get("TENON_SLOW") else 30
DTYPES = ["f32", "f32", "f16", "bf16", "qs8", "qu8", "qc8"]


def size(draw, most):
    return round(most ** draw.random())


def last_store(draw):
    return {
        "bias": draw.random() < 0.7,
        "residual": draw.random() < 0.2,
        "clamp": draw.choice([["-inf", "inf"], [0, "inf"], [-1, 2]]),
    }


def conv2d(draw):
    kind = draw.choice(["any", "any", "depthwise", "3x3"])
    groups = {"any": draw.choice([1, 1, 1, 3]), "depthwise": 1 + size(draw, 70), "3x3": 1}[kind]
    channels = {"any": size(draw, 70), "depthwise": 1, "3x3": 15 + size(draw, 60)}[kind]
    case = {
        "input": [size(draw, 4), size(draw, 40), size(draw, 150), groups * channels],
        "filters": groups * (1 if kind == "depthwise" else size(draw, 150 // groups)),
        "groups": groups,
        "kernel": 3,
        "pad": [size(draw, 5) - 1 for _ in range(4)],
    }
    if kind != "3x3":
        case["kernel"] = [size(draw, 5), size(draw, 7)]
        case["stride"] = [draw.choice([1, 1, 2, 3, 9]) for _ in range(2)]
        case["dilation"] = [draw.choice([1, 1, 1, 2, 5]) for _ in range(2)]
    return case | last_store(draw)


def fully_connected(draw):
    return {"m": size(draw, 700), "k": size(draw, 1500), "n": size(draw, 700)} | last_store(draw)


def matmul(draw):
    sizes = {"m": size(draw, 300), "k": size(draw, 1000), "n": size(draw, 600)}
    turns = {name: draw.random() < 0.4 for name in ("transpose_a", "transpose_b")}
    return {"batch": size(draw, 5)} | sizes | turns


@pytest.mark.parametrize("threads", [1, 7])
@pytest.mark.parametrize("make", [conv2d, fully_connected, matmul])
def test_every_variant_passes_on_random_shapes(run, make, threads):
    draw = random.Random(threads)
    cases = [make(draw) | {"dtype": draw.choice(DTYPES)} for _ in range(COUNT)]
    suite = {"name": "random", "op": make.__name__, "skip_invalid": True, "axes": {"case": cases}}
    records = run.records("--backend=cpu", f"--option=threads={threads}", run.grid(suite))
    assert {record["status"] for record in records} == {"pass"}
    assert len({record["case"] for record in records}) > COUNT / 2


@pytest.mark.parametrize("channels", [16, 500, 6000])
@pytest.mark.parametrize("size", [2, 4])
def test_winograd_keeps_five_digits_at_any_depth(run, channels, size):
    case = f"conv2d,input=1x10x10x{channels},filters=16,kernel=3,bias=false"
    t = run.dumped(case, "--option=isa=generic", f"--variant=winograd{size}-f32-6x8-generic")
    windows = np.lib.stride_tricks.sliding_window_view(t["x"].astype("f8"), (3, 3), axis=(1, 2))
    wanted = np.einsum("nhwcij,fijc->nhwf", windows, t["w"].astype("f8"))
    assert 0 < np.linalg.norm(t["y"] - wanted) / np.linalg.norm(wanted) < 1e-5


@pytest.mark.parametrize(("dtype", "middle"), [("qs8", 0), ("qu8", 128)])
@pytest.mark.parametrize(("most", "zero"), [(45, 0), (70, 0), (130, 0), (255, -128), (255, 127)])
def test_no_8_bit_sum_saturates_on_extreme_inputs(run, dtype, middle, most, zero):
    suite = {
        "name": "extremes",
        "op": "fully_connected",
        "params": {"m": 70, "n": 200, "dtype": dtype, "quant": {"w": [1, middle + zero]}},
        "distribution": {"x": {"uniform": 1, "levels": 2}, "w": {"uniform": most}},
        "axes": {"k": [2, 8, 101]},
    }
    records = run.records("--backend=cpu", run.grid(suite))
    assert {record["status"] for record in records} == {"pass"}


@pytest.mark.parametrize("size", [2, 4])
def test_winograd_keeps_a_nan_to_the_tiles_that_read_it(run, size):
    case = "conv2d,input=1x26x26x16,filters=8,kernel=3,x.uniform=1,x.nans=0.0003"
    t = run.dumped(case, "--option=isa=generic", f"--variant=winograd{size}-f32-6x8-generic")
    got, wanted = (
        np.isnan(t[name]).reshape(24 // size, size, 24 // size, size, 8).any((1, 3))
        for name in ("y", "y.ref")
    )
    assert 0 < wanted.sum() < wanted.size
    np.testing.assert_array_equal(got, wanted)
