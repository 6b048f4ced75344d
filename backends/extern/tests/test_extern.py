"""Sweeps of foreign kernels."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CBLAS = HERE.parent / "manifests/cblas.json"
EXAMPLES = HERE.parents[2] / "docs/examples"
MATMUL = "--case=matmul,batch=2,m=5,k=3,n=4"


def extern(manifest, library=None):
    options = ["--backend=extern", f"--option=manifest={manifest}"]
    return options + [f"--option=library={library}"] * (library is not None)


def foreign(run, old="", new=""):
    """The test library's manifest, with one change."""
    text = (HERE / "foreign.json").read_text()
    assert old in text
    return extern(run.grid(text.replace(old, new, 1), "m.json"), run.modules / "libforeign.so")


def statuses(records):
    return Counter(record["status"] for record in records)


def test_openblas_passes_every_f32_matmul(run):
    grids = ["grids/batch_matmul.json", "grids/edge.json"]
    records = run.records(*extern(CBLAS), "--filter=matmul*dtype=f32*", *grids)
    assert statuses(records).keys() == {"pass"}
    assert any("transpose_a" in record["case"] for record in records)
    assert {record["variant"] for record in records} == {"cblas_sgemm"}


def test_the_library_option_replaces_the_manifests(run):
    shutil.copy(run.modules / "libforeign.so", run.folder / "libblas.so")
    run(*extern(CBLAS, "libblas.so"), "--case=matmul,m=5,k=4,n=4")
    run(*extern(CBLAS, "libblas.so"), MATMUL, status=1)


def test_a_library_is_found_beside_its_manifest_and_not_in_the_working_directory(run):
    manifest = run.grid((HERE / "foreign.json").read_text(), "my kernels é/m.json")
    shutil.copy(run.modules / "libforeign.so", run.folder)
    assert "cannot load the library" in run(*extern(manifest), MATMUL, status=2).stderr
    shutil.move(run.folder / "libforeign.so", run.folder / "my kernels é")
    run(*extern(manifest), MATMUL)


def test_the_example_microkernel_passes_its_tiles_cases(run):
    options = extern(EXAMPLES / "microkernel.json", run.modules / "libmicrokernel.so")
    records = run.records(*options, "--filter=gemm*", "grids/gemm.json")
    passed = [record["params"] for record in records if record["status"] == "pass"]
    assert {(p["m"], p["n"]) for p in passed} >= {(m, n) for m in (1, 4) for n in range(1, 9)}
    assert any(p["cn_stride"] == 11 and p["nr"] == 8 for p in passed)
    assert any(p["clamp"][1] == 0.5 for p in passed)
    assert any("it needs $nr == nr" in record.get("message", "") for record in records)


def test_fftw_runs_through_a_plan(run):
    axes = {"lengths": [[1], [97], [4, 9], [3, 5, 8]], "kind": ["forward", "inverse"]}
    grid = run.grid({"op": "fft", "axes": axes, "params": {"batch": 2, "dtype": "f64"}})
    assert statuses(run.records(*extern(CBLAS.with_name("fftw.json")), grid)) == {"pass": 8}


@pytest.mark.parametrize(
    "case",
    [
        "convert,shape=9,to=f32",
        "matmul,batch=3,m=5,k=7,n=4",
        "matmul,m=1,k=0,n=4",
        "add,shape=4x3x5,broadcast=1",
        "fully_connected,m=3,k=40,n=5,clamp=-1x2,dtype=qc8",
        "fully_connected,m=3,k=40,n=5,bias=false,dtype=qc8",
    ],
)
def test_each_form_of_call(run, case):
    run(*foreign(run), f"--case={case}")


@pytest.mark.parametrize(
    ("old", "new", "case", "status", "words"),
    [
        ("", "", "matmul,m=2,k=13,n=2", "unsupported", "generate refuses the shape"),
        ("", "", "convert,shape=9,to=f16", "unsupported", "it needs $to == f32"),
        ("", "", "fully_connected,m=1,k=1,n=1,dtype=qs8", "unsupported", "only qc8 weights"),
        ("", "", "add,shape=1048577x1,broadcast=1", "unsupported", "the limit is 1048576"),
        (
            '"u64": "$x',
            '"i8": "$x',
            "convert,shape=128,to=f32",
            "unsupported",
            "128 does not fit i8",
        ),
        ("255", "254", "convert,shape=9,to=f32", "fail", "copy_if_intact returned -1"),
        ('"$b_size"', '"$b_size - 1"', "matmul,m=2,k=3,n=2", "fail", "wrote past the 20 bytes"),
        ("$row * $k", "99", "matmul,m=2,k=3,n=2", "fail", "offset is 99, but a has 6 elements"),
        ("$row * $k", "1 / $row", "matmul,m=2,k=3,n=2", "fail", "divides by zero"),
        ("$to == f32", "$x_shape[1]", "convert,shape=9,to=f32", "fail", "has 1 values"),
    ],
)
def test_a_node_that_an_entry_cannot_run(run, old, new, case, status, words):
    (record,) = run.records(*foreign(run, old, new), f"--case={case}", status=(1, 3))
    assert record["status"] == status
    assert words in record["message"]


def test_several_entries_are_variants_and_can_be_timed(run):
    manifest = json.loads(CBLAS.read_text())
    manifest["kernels"] += [manifest["kernels"][0] | {"name": "again"}]
    records = run.records(*extern(run.grid(json.dumps(manifest))), "--time", MATMUL)
    assert [r["variant"] for r in records if r["time_us"] > 0] == ["cblas_sgemm", "again"]


def test_without_a_manifest_extern_is_left_out_unless_it_is_named(run):
    assert "extern" not in run("--case=clamp,shape=3").stderr
    assert "manifest=FILE" in run("--backend=extern", MATMUL, status=3).stderr
    assert "manifest=FILE" in run("--option=library=x.so", MATMUL, status=2).stderr
