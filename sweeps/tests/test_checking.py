"""The checker finds faults, raises no false alarm, and dumps what it checked."""

import subprocess

import numpy as np
import pytest

MATMUL = {"op": "matmul", "params": {"batch": 3, "m": 9, "k": 4096, "n": 11}}
RIGHT = {"right", "right-reversed", "right-transform"}


def failing(records):
    return {record["variant"] for record in records if record["status"] == "fail"}


def test_each_planted_fault_is_found(run):
    plain = run.records(run.faulty, run.grid(MATMUL), status=1)
    special = {
        "op": "matmul",
        "params": {"batch": 2, "m": 2, "k": 2, "n": 9},
        "inputs": {"a": ["nan", 1, 2, 3, 4, 5, 6, 7]},
    }
    with_nans = run.records(run.faulty, run.grid(special), status=1)
    assert failing(plain) | failing(with_nans) == {record["variant"] for record in plain} - RIGHT
    assert all((record["error_ratio"] > 1) == (record["status"] == "fail") for record in plain)


def test_each_kind_of_data_finds_its_own_faults(run):
    grid = run.grid({"op": "matmul", "params": {"m": 2, "k": 1000000, "n": 2}})
    assert "dropped-term" in failing(run.records(run.faulty, "--data=exact", grid, status=1))
    grid = run.grid(MATMUL)
    assert "tf32" not in failing(run.records(run.faulty, "--data=exact", grid, status=1))
    assert "tf32" in failing(run.records(run.faulty, "--data=real", grid, status=1))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("variant", ["right", "right-reversed"])
def test_the_plainest_order_of_summation_passes(run, seed, variant):
    axes = {
        "k": [1, 2, 3, 5, 9, 17, 100, 2000],
        "data": [{"uniform": 1}, {"uniform": [0, 1]}, {"constant": 0.1}],
    }
    suite = {
        "op": "matmul",
        "axes": axes,
        "params": {"m": 40, "n": 40},
        "distribution": {"a": "$data", "b": "$data"},
    }
    run(run.faulty, f"--variant={variant}", f"--seed={seed}", run.grid(suite))


def test_a_repro_command_repeats_the_failure_from_anywhere(run):
    grid = run.grid(MATMUL | {"inputs": {"a": 1}}, "it's a $(folder) é/grid.json")
    (record,) = run.records(run.faulty, "--variant=doubled-term", "--seed=7", grid, status=1)
    again = subprocess.run(
        record["repro"], shell=True, cwd="/", capture_output=True, text=True, check=False
    )
    assert again.returncode == 1
    assert record["message"] in again.stdout
    assert again.stdout.endswith("0 passed, 1 failed, 0 skipped\n")


def failure(run, variant, case, *args):
    (record,) = run.records(run.faulty, f"--variant={variant}", f"--case={case}", *args, status=1)
    return record


@pytest.mark.parametrize(
    ("variant", "case", "where", "shrunk"),
    [
        (
            "unwritten-column",
            "matmul,batch=2,m=70,k=50,n=99",
            "in the last column",
            "matmul,m=1,k=1,n=1,dtype=f32",
        ),
        (
            "wrong-batch",
            "matmul,batch=9,m=7,k=50,n=6",
            "in batch 2 of 9",
            "matmul,batch=3,m=1,k=1,n=1,dtype=f32",
        ),
        (
            "dropped-term",
            "fully_connected,m=3,k=9000,n=5,clamp=-9999x9999,x.uniform=3,limit=1",
            "everywhere",
            "fully_connected,m=1,k=4096,n=1,dtype=f32",
        ),
        (
            "repeated-edge",
            "conv2d,input=2x9x8x50,filters=6,kernel=3,pad=1",
            "on the border",
            "conv2d,input=1,filters=1,kernel=1,pad=1,dtype=f32",
        ),
        (
            "zeroed-bin",
            "fft,lengths=9x20,in_place=true,in_offset=3,out_offset=3",
            "in row 3 of 9, and in the first column",
            "fft,lengths=1,dtype=f32",
        ),
    ],
)
def test_a_failure_is_located_and_shrunk(run, variant, case, where, shrunk):
    # Small integers often give two batches one result, and a real term may be too small to show.
    data = "--data=real" if variant == "wrong-batch" else "--data=exact"
    record = failure(run, variant, case, data)
    assert (record["where"], record["shrunk"]) == (where, shrunk)
    assert failure(run, variant, shrunk, data)["shrunk"] == shrunk
    assert "shrunk" not in failure(run, variant, case, "--no-shrink")


def test_the_picture_shows_the_wrong_elements(run):
    picture = failure(run, "unwritten-column", "matmul,m=3,k=50,n=5", "--data=real")["picture"]
    cells = np.array(list(picture["cells"])).reshape(picture["rows"], picture["columns"])
    np.testing.assert_array_equal(cells > "4", [[0, 0, 0, 0, 1]] * 3)


@pytest.mark.parametrize(
    ("variant", "status", "words"),
    [
        ("write-past-end", "fail", "write at byte 1 past the end of y, which has 64 bytes"),
        ("write-before-start", "fail", "write at byte 1 before the start of y"),
        ("workspace-overrun", "fail", "at byte 1 past the end of the workspace"),
        ("over-read", "crash", "at byte 1 past the end of x, which has 20 bytes"),
        ("over-read-weights", "crash", "at byte 1 past the end of w"),
        ("changed-input", "fail", "the run changed its input x[0,4]"),
        ("changed-weights", "crash", "a write to the constant w"),
        ("unstable-order", "fail", "a second run on the same inputs gave other bits"),
    ],
)
def test_a_memory_fault_is_named(run, variant, status, words):
    n = 3 if variant == "over-read-weights" else 16
    record = failure(run, variant, f"fully_connected,m=1,k=5,n={n}", "--no-shrink")
    assert record["status"] == status
    assert words in record["message"]


@pytest.mark.parametrize(
    ("variant", "case", "words"),
    [
        ("write-past-end", "fully_connected,m=1,k=5,n=16", "past the end of y"),
        ("write-past-end", "fully_connected,m=1,k=5,n=15", "past the end of y"),
        ("write-before-start", "fully_connected,m=1,k=5,n=16", "before the start of y"),
        ("write-before-start", "fully_connected,m=1,k=5,n=15", "before the start of y"),
        ("workspace-overrun", "fully_connected,m=1,k=5,n=15", "past the end of the workspace"),
        ("dirty-workspace", "fully_connected,m=1,k=5,n=15", "y[0,0] is"),
        ("changed-input", "fully_connected,m=1,k=5,n=15", "changed its input"),
        ("filled-gaps", "fft,lengths=5,out_strides=2", "8 of the 8 values in the gaps"),
    ],
)
def test_a_device_has_canaries(run, variant, case, words):
    flags = [f"--backend={run.modules}/libtenon-faulty-device.so", f"--case={case}"]
    run(*flags, "--variant=right")
    (record,) = run.records(*flags, f"--variant={variant}", status=1)
    assert record["status"] == "fail"
    assert words in record["message"]


def test_a_large_input_is_read_only(run):
    record = failure(run, "changed-input", "fully_connected,m=300,k=1000,n=1", "--no-shrink")
    assert record["status"] == "crash"
    assert "a write to the input x" in record["message"]


def test_a_crash_is_shrunk(run):
    record = failure(run, "over-read", "fully_connected,m=3,k=333,n=50")
    assert record["status"] == "crash"
    assert record["shrunk"] == "fully_connected,m=1,k=1,n=1,dtype=f32"


def test_clones_must_agree(run):
    case = "fully_connected,m=3,k=4,n=5"
    run(run.faulty, "--variant=first-node-only", f"--case={case}")
    assert "clone 2 of 3" in failure(run, "first-node-only", case, "--clones=3")["message"]


def test_expect_holds_the_interpreter_too(run):
    suite = {
        "op": "matmul",
        "params": {"m": 1, "k": 2, "n": 1},
        "inputs": {"a": [1, 2], "b": [3, 0.1]},
    }
    run("--backend=cpu", run.grid(suite | {"expect": {"y": 3.2}}))
    assert (
        "the interpreter's y[0,0,0] is 3.2"
        in run("--backend=cpu", run.grid(suite | {"expect": {"y": 3.21}}), status=1).stdout
    )
    assert (
        "an error was expected"
        in run("--backend=cpu", run.grid(suite | {"expect": "error"}), status=1).stdout
    )


def test_a_limit_is_raised_only_to_the_formats_own_loss(run):
    case = "--case=fully_connected,m=8,k=999,n=8,limit=1e-9,dtype="
    (narrow,) = run.records("--backend=cpu", "--variant=best", case + "f16")
    assert narrow["limit_raised"]
    (full,) = run.records("--backend=cpu", "--variant=best", case + "f32", status=1)
    assert "limit" in full["message"]


def test_a_pass_on_saturated_data_is_weak(run):
    (weak,) = run.records("--backend=cpu", "--variant=best", "--case=clamp,shape=9,clamp=100x200")
    (strong,) = run.records("--backend=cpu", "--variant=best", "--case=clamp,shape=9,clamp=-5x5")
    assert weak["weak"]
    assert "weak" not in strong


@pytest.mark.parametrize(
    ("dtype", "stored", "tolerance"),
    [("f32", "f4", 1e-5), ("f16", "f2", 4e-3), ("bf16", "f4", 4e-2)],
)
def test_a_dump_agrees_with_numpy(run, dtype, stored, tolerance):
    t = run.dumped(f"fully_connected,m=3,k=20,n=5,dtype={dtype}")
    assert sorted(t) == ["bias", "w", "x", "y", "y.ref"]
    assert {tensor.dtype for tensor in t.values()} == {np.dtype(stored)}
    for name in ("y", "y.ref"):
        np.testing.assert_allclose(
            t[name], t["x"].astype("f8") @ t["w"] + t["bias"], atol=tolerance
        )


@pytest.mark.parametrize("dtype", ["qs8", "qu8", "qc8"])
def test_a_quantized_dump_agrees_with_numpy_bit_for_bit(run, dtype):
    t = run.dumped(f"fully_connected,m=30,k=200,n=50,dtype={dtype}")
    sums = (t["x"].astype("i8") - t["x.zero_point"]) @ (
        t["w"].astype("i8") - t["w.zero_point"]
    ) + t["bias"]
    multipliers = (
        np.float64(t["x.scale"]) * t["w.scale"].astype("f8") / np.float64(t["y.scale"])
    ).astype("f4")
    codes = np.iinfo(t["y"].dtype)
    wanted = np.clip(
        np.rint(sums.astype("f4") * multipliers) + t["y.zero_point"], codes.min, codes.max
    )
    np.testing.assert_array_equal(t["y"], wanted)
    assert len(np.unique(t["y"])) > 150


def test_the_other_operators_agree_with_numpy(run):
    t = run.dumped("reduce,shape=4x5x6x7,over=0x2,fn=min")
    flat = t["x"].transpose(1, 3, 0, 2).reshape(5, 7, -1)
    np.testing.assert_array_equal(t["index"], flat.argmin(-1))
    np.testing.assert_array_equal(t["y"], flat.min(-1))

    t = run.dumped("concat,shapes=2x1x3:2x4x3:,axis=1")
    np.testing.assert_array_equal(t["y"], np.concatenate([t["x0"], t["x1"]], 1))

    t = run.dumped("max_pool2d_grad,input=2x5x6x3,kernel=3,pad=1", "--data=exact")
    np.testing.assert_array_equal(
        t["dx"].ravel(), np.bincount(t["index"].ravel(), t["dy"].ravel(), t["dx"].size)
    )

    t = run.dumped(
        "sparse_lengths_sum,rows=9,dim=5,bags=4,bag_size=1x6,format=fused", "--data=exact"
    )
    scales, offsets = t["table"][:, 5:].copy().view("f4").T
    terms = (t["table"][:, :5] * scales[:, None] + offsets[:, None])[t["indices"]] * t["weights"][
        :, None
    ]
    np.testing.assert_array_equal(
        t["y"], np.add.reduceat(terms, np.cumsum(t["lengths"]) - t["lengths"])
    )


def test_data_depends_on_the_seed_and_the_problem_alone(run):
    x = run.dumped("clamp,shape=50")["x"]
    np.testing.assert_array_equal(x, run.dumped("clamp,shape=50,limit=1", "--data=real")["x"])
    assert not np.array_equal(x, run.dumped("clamp,shape=50", "--seed=1")["x"])
