"""The manifest format."""

import json
import os
import re
from pathlib import Path

import pytest

SAMPLE = (Path(__file__).parent.parent / "manifests/cblas.json").read_text()
ENTRY = json.loads(SAMPLE)["kernels"][0]


def sweep(run, content, name="m.json", status=0):
    path = run.grid(content, name)
    case = "--case=matmul,batch=2,m=3,k=5,n=4,transpose_b=true"
    return run("--backend=extern", f"--option=manifest={path}", case, status=status)


def changed(**members):
    return json.dumps(json.loads(SAMPLE) | {"kernels": [ENTRY | members]})


def shout(text):
    """Symbols and file names keep their letter case."""
    return re.sub(r"CBLAS_SGEMM|LIBOPENBLAS\.SO", lambda name: name[0].lower(), text.upper())


@pytest.mark.parametrize(
    "change",
    [
        lambda t: "\ufeff" + t,
        lambda t: t.replace("\n", "\r\n"),
        shout,
        lambda t: t.replace("101", "101.0"),
        lambda t: json.dumps(json.loads(t), sort_keys=True, indent="\t"),
    ],
)
def test_a_manifest_as_people_save_it(run, change):
    output = sweep(run, change(SAMPLE), "my kernels é/M.JSON").stdout
    assert output.endswith("1 passed, 0 failed, 0 skipped\n")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (SAMPLE[:200], "line 5"),
        (SAMPLE.encode("utf-16"), "UTF-8"),
        ("[]", "an object is needed"),
        ('{"version": 2, "novelty": 1}', "its version is 2"),
        ('{"kernels": []}', "either 'library'"),
        ('{"library": "x", "kernels": []}', "at least one kernel"),
        ('{"library": "x", "kernels": [3]}', "kernel 1: an object is needed"),
        (SAMPLE.replace("kernels", "kernel"), "did you mean 'kernels'"),
        (SAMPLE.replace("libopenblas", "libabsent"), "library=PATH"),
        (changed(symbol="CBLAS_SGEMM"), "letter case counts"),
        (changed(sybmol="x"), "kernel 'cblas_sgemm': unknown key 'sybmol'; did you mean 'symbol'"),
        (changed(op="matmult"), "did you mean 'matmul'"),
        (changed(dtype=["f32", "fp16"]), "dtype: unknown value 'fp16'; did you mean 'f16'"),
        (changed(features=["transposed"]), "did you mean 'transpose'"),
        (changed(name="best"), "another meaning"),
        (changed(tile={"mr": 0}), "tile: mr is 0"),
        (changed(when=["$k = 1"]), 'when: "$k = 1"'),
        (changed(when=["$a_dtype == fp16"]), "did you mean 'f16'"),
        (changed(when=["k > 1"]), "'k' needs a $ before it"),
        (changed(args=[{"int": 1}]), "args: item 1: unknown key 'int'"),
        (changed(args=["m"]), 'as in {"i32": 1}'),
        (changed(args=[{"i32": 1, "i64": 1}]), "2 types"),
        (changed(args=[{"u8": 256}]), "256 does not fit u8"),
        (changed(args=[{"i32": 0.5}]), "a whole number is needed"),
        (changed(args=[{"i32": "$bacth"}]), "unknown name 'bacth'; did you mean 'batch'"),
        (changed(args=[{"i32": "$m[0]"}]), "$m is not a list"),
        (changed(args=[{"i32": "mim(1, 2)"}]), "did you mean 'min'"),
        (changed(args=[{"ptr": "c"}]), "unknown pointer 'c'"),
        (changed(args=[{"ptr": "packed"}]), "unknown pointer 'packed'"),
        (changed(args=[{"i32": 1, "offset": 1}]), "only a pointer"),
        (changed(args=[{"ref": [{"ref": []}]}]), "item 1: ref: item 1: a ref cannot"),
        (changed(args=[{"local": 4}]), "only an OpenCL kernel"),
        (changed(args=[{"i32": 1}] * 65), "more than 64 arguments"),
        (changed(let={"row_major": "$row_major + 1"}), "refers to itself"),
        (changed(loops=[{"name": "i", "below": 2, "step": 0}]), "loops: item 1: step is 0"),
        (changed(success={"f32": 0}), "must be an integer"),
        (changed(pack={"symbol": "f", "args": []}), "pack: it needs 'bytes'"),
        (changed(pack={"symbol": "f", "bytes": 1, "args": [{"ptr": "y"}]}), "unknown pointer"),
        (changed(generator={"args": []}), "generator: it needs 'symbol'"),
        (json.dumps({"library": "x", "kernels": [ENTRY] * 2}), "give each a 'name'"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_bad_manifest_names_its_cause(run, content, words):
    message = sweep(run, content, status=2).stderr
    assert "m.json: " in message
    assert words in message


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: " " * (64 << 20) + SAMPLE, "64 MiB"),
        (lambda: "[" * 65 + "]" * 65, "nesting"),
        (lambda: json.dumps({"library": "x", "kernels": [ENTRY] * 1025}), "1024 kernels"),
    ],
)
def test_a_manifest_over_a_limit_is_refused_quickly(run, make, words):
    path = run.grid(make())
    start = os.times()
    done = run("--backend=extern", f"--option=manifest={path}", "--case=clamp,shape=1", status=2)
    assert sum(os.times()[2:4]) - sum(start[2:4]) < 1  # the children's CPU time
    assert words in done.stderr
