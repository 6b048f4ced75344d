"""FFT cases: the shipped suites, and the logical tensors that grids and dumps see."""

import re

import numpy as np
import pytest

MAIN_SUITES = {
    "pow2": 15552,
    "pow3": 9000,
    "pow5": 1944,
    "prime": 24696,
    "mix": 15120,
    "blocks": 36864,
    "inner_batch": 82320,
}


@pytest.mark.parametrize(("suite", "count"), MAIN_SUITES.items())
def test_a_main_suite_has_its_count(run, suite, count):
    ids = run.ids(f"--suite={suite}", "grids/fft3d.json")
    assert len(ids) == len(set(ids)) == count


def transform(x, kind, lengths):
    axes = tuple(range(1, x.ndim))
    x = x.astype("c16" if np.iscomplexobj(x) else "f8")
    if kind == "real_inverse":
        return np.fft.irfftn(x, lengths, axes, norm="forward")
    if kind == "inverse":
        return np.fft.ifftn(x, axes=axes, norm="forward")
    return (np.fft.rfftn if kind == "real_forward" else np.fft.fftn)(x, axes=axes)


@pytest.mark.parametrize(
    ("kind", "layout"),
    [
        ("forward", "in_planar=true,out_strides=1x3x14,out_offset=2"),
        ("forward", "in_strides=1x0x2,in_distance=1"),
        ("inverse", "in_place=true,in_planar=true,out_planar=true"),
        ("real_forward", "in_place=true"),
        ("real_forward", "in_strides=48x12x2,in_distance=1,out_planar=true"),
        ("real_inverse", "in_place=true"),
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [("f32", 1e-5), ("f64", 1e-13)])
def test_a_dump_is_logical_and_agrees_with_numpy(run, kind, layout, dtype, tolerance):
    case = f"fft,lengths=3x4x6,batch=2,kind={kind},dtype={dtype},load_scale=2,store_bias=3,{layout}"
    t = run.dumped(case, backend="interp")
    assert sorted(t) == ["x", "y", "y.ref"]
    assert t["x"].real.dtype == t["y"].real.dtype == np.dtype("f4" if dtype == "f32" else "f8")
    wanted = 2 * transform(t["x"], kind, (3, 4, 6)) + 3
    np.testing.assert_allclose(t["y"], wanted, atol=tolerance)
    np.testing.assert_allclose(t["y.ref"], wanted, atol=1e-13)


def test_data_depends_on_neither_layout_nor_placement(run):
    def x(rest, *args):
        return run.dumped(f"fft,lengths=5x6,{rest}", *args, backend="interp")["x"]

    packed = x("batch=3")
    np.testing.assert_array_equal(packed, x("batch=3,in_place=true,in_offset=1,out_offset=1"))
    np.testing.assert_array_equal(packed[:2], x("batch=2,in_planar=true,in_strides=1x7"))
    assert not np.array_equal(packed, x("batch=3", "--seed=1"))


def test_a_cached_reference_changes_no_result(run):
    axes = {"lengths": [[4, 5], [5, 4]], "batch": [1, 3, 2], "dtype": ["f32", "f64"]}
    grid = run.grid({"op": "fft", "axes": axes | {"store_bias": [0, 1]}})
    for together in run.records("--backend=interp", grid):
        (alone,) = run.records("--backend=interp", f"--case={together['case']}")
        assert alone["error_ratio"] == together["error_ratio"]


@pytest.mark.parametrize("stored", ["<c8", ">c16"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_pins_can_be_complex_files(run, stored, order):
    x = np.random.default_rng(1).integers(-9, 9, (1, 3, 5, 2)) @ [1, 1j]
    np.save(run.folder / "x.npy", x.astype(stored, order=order))
    np.save(run.folder / "y.npy", np.fft.fft2(x).ravel())
    np.save(run.folder / "turned.npy", x.T)
    suite = {"op": "fft", "params": {"lengths": [3, 5], "in_planar": True}}
    run("--backend=interp", run.grid(suite | {"inputs": {"x": "x.npy"}, "expect": {"y": "y.npy"}}))
    wrong = run.grid(suite | {"inputs": {"x": "x.npy"}, "expect": {"y": "x.npy"}})
    assert "the interpreter's y[0," in run("--backend=interp", wrong, status=1).stdout
    turned = run.grid(suite | {"inputs": {"x": "turned.npy"}})
    assert "another shape" in run("--backend=interp", turned, status=2).stderr


@pytest.mark.parametrize("seed", range(3))
def test_a_plain_transform_in_f32_raises_no_false_alarm(run, seed):
    axes = {
        "lengths": [[1], [2], [3], [5], [31], [37], [3, 1], [3, 2], [5, 3, 2]],
        "kind": ["forward", "real_forward", "real_inverse"],
        "data": [{"uniform": 1}, {"uniform": [1, 2]}, {"uniform": 1e-41}],
        "store_bias": [0, 1000.1],
    }
    suite = {"op": "fft", "axes": axes, "params": {"batch": 100, "load_scale": 0.3}}
    grid = run.grid(suite | {"distribution": {"x": "$data"}})
    run(run.faulty, "--variant=right", f"--seed={seed}", grid)


def test_errors_that_only_the_norm_shows_are_reported_so(run):
    case = "--case=fft,lengths=256,batch=2"
    (record,) = run.records(run.faulty, "--variant=rough-scale", case, status=1)
    assert "the L2 error of transform" in record["message"]


def test_a_case_that_does_not_fit_is_skipped_with_its_size(run):
    (record,) = run.records("--backend=interp", "--case=fft,lengths=8192x8192x8192", status=3)
    assert record["status"] == "skipped"
    assert (
        float(re.search(r"needs about (\S+) GiB", record["message"])[1]) > 2 * 8 * 8192**3 / 2**30
    )
