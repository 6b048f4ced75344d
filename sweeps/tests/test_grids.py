"""The grid format and case ids."""

import json
import os
import random
from pathlib import Path

import numpy as np
import pytest

SHIPPED = sorted((Path(__file__).parent.parent / "grids").glob("*.json"))
FC = {"op": "fully_connected", "params": {"m": 1, "k": 2, "n": 3}}
SAMPLE = """{"suites": [{"name": "small", "op": "conv2d",
  "axes": {"size": [5, 7], "kernel": {"from": 1, "to": 3, "step": 2}, "dtype": ["f32", "f16"]},
  "params": {"input": [1, "$size", "$size", 8], "filters": 4, "clamp": [0, "inf"]},
  "inputs": {"w": 0.5}}]}
"""


def test_the_classic_suites_have_their_sizes(run):
    sizes = {
        "conv": 48,
        "batch_matmul": 384,
        "fc": 560,
        "concat": 960,
        "slws": 560,
        "reduce": 135,
        "max_pool_grad": 25,
    }
    for name, size in sizes.items():
        assert len(set(run.ids("--suite=classic", f"grids/{name}.json"))) == size


def thinned_suites(path):
    """A shipped grid's suites, with at most two values on each axis that is a list."""
    draw = random.Random(3)
    suites = json.loads(path.read_text())["suites"]
    for axes in (suite.get("axes", {}) for suite in suites):
        for name, axis in axes.items():
            if isinstance(axis, list):
                axes[name] = draw.sample(axis, min(len(axis), 2))
            elif isinstance(axis["to"], int) and "step" not in axis:
                axis["to"] = min(axis["to"], axis["from"] + 3)
    return suites


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_an_id_rebuilds_its_case(run, path):
    grid = run.grid(json.dumps({"suites": thinned_suites(path)}))
    for case in random.Random(1).choices(run.ids("--backend=cpu", grid), k=15):
        assert run.ids(f"--case={case}", *[grid] * ("pinned=" in case)) == [case]


def test_axes_set_parameters_in_each_way(run):
    axes = {
        "shape": [{"m": 1, "size": 2}, {"m": 3, "size": "$n"}],
        "n": {"from": 9, "to": 4, "step": -5},
    }
    ids = run.ids(
        run.grid({"op": "fully_connected", "axes": axes, "params": {"k": "2 * $size + 1"}})
    )
    assert ids == [
        f"fully_connected,m={m},k={k},n={n},dtype=f32"
        for m, k, n in [(1, 5, 9), (1, 5, 4), (3, 19, 9), (3, 9, 4)]
    ]


def test_sizes_follow_each_variants_tile(run):
    grid = run.grid({"op": "gemm", "params": {"m": "mr", "n": "nr+1", "k": "prime(unroll)"}})
    records = run.records("--backend=cpu", "--option=isa=generic", grid)
    assert {(r["variant"], r["case"]) for r in records} == {
        ("f32-6x8-generic", "gemm,n=9,k=5,m=6,dtype=f32"),
        ("f32-8x4-generic", "gemm,n=5,k=5,m=8,dtype=f32"),
        ("f32dot-2x2-generic", "gemm,n=3,k=5,m=2,dtype=f32"),
    }


def test_an_invalid_combination_is_an_error_unless_skipped(run):
    suite = {
        "op": "conv2d",
        "axes": {"kernel": [1, 9]},
        "params": {"input": [1, 4, 4, 1], "filters": 1},
    }
    done = run("--backend=cpu", run.grid(suite), status=2)
    assert "kernel=9" in done.stderr
    assert done.stdout == ""
    assert len(run.ids(run.grid(suite | {"skip_invalid": True}))) == 1
    run(
        "--backend=cpu", run.grid(suite | {"skip_invalid": True, "axes": {"kernel": [9]}}), status=3
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda t: "\ufeff" + t,
        lambda t: t.replace("\n", "\r\n"),
        str.upper,
        lambda t: t.replace("5, 7", "5.0, 7e0"),
        lambda t: json.dumps(json.loads(t), sort_keys=True, indent="\t"),
    ],
)
def test_a_grid_as_people_save_it(run, change):
    assert sorted(run.ids(run.grid(change(SAMPLE), "my grids é/A.JSON"))) == sorted(
        run.ids(run.grid(SAMPLE))
    )


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "empty"),
        (SAMPLE[:90], "line 2"),
        (SAMPLE + "x", "line 5"),
        (SAMPLE.encode("utf-16"), "UTF-8"),
        ("// note\n" + SAMPLE, "no comments"),
        (SAMPLE.replace("7]", "7,]"), "no comma"),
        (SAMPLE.replace('"filters": 4', '"filters": 4, "Filters": 5'), "params: the key"),
        (
            SAMPLE.replace("filters", "filtres"),
            "suite 'small': params: unknown parameter 'filtres'; did you mean 'filters'",
        ),
        (SAMPLE.replace('"inf"', "Infinity"), 'write "nan", "inf"'),
        (SAMPLE.replace("axes", "axis"), "did you mean 'axes'"),
        (SAMPLE.replace("conv2d", "conv"), "did you mean 'conv2d'"),
        (SAMPLE.replace("f16", "fp16"), "did you mean 'f16'"),
        (SAMPLE.replace('"$size", 8', '"$szie", 8'), "did you mean 'size'"),
        (SAMPLE.replace('"kernel"', '"kernal"'), "'kernal' is unused"),
        (SAMPLE.replace('"filters": 4', '"filters": 4, "kernel": 1'), "params sets it too"),
        (SAMPLE.replace('"filters": 4,', ""), "needs 'filters'"),
        (
            SAMPLE.replace('"filters": 4', '"filters": 4.5'),
            "params.filters: a whole number is needed, not 4.5",
        ),
        (SAMPLE.replace('"filters": 4', '"filters": -4'), "negative"),
        (SAMPLE.replace('"filters": 4', '"filters": 1e30'), "overflows"),
        (SAMPLE.replace("[5, 7]", "[4294967296]"), "overflows"),
        (SAMPLE.replace("[5, 7]", '["$size"]'), "refers to itself"),
        (SAMPLE.replace("[5, 7]", "[]"), "at least one value"),
        (SAMPLE.replace('"step": 2', '"step": 0'), "step is 0"),
        (SAMPLE.replace('"w"', '"weights"'), "unknown input"),
        (SAMPLE.replace("0.5", "[1, 2]"), "the list has 2 values"),
        (SAMPLE.replace("0.5", '"../w.npy"'), "not inside"),
        (SAMPLE.replace("0.5", '"w.npy"'), "No such file"),
        (
            FC | {"params": FC["params"] | {"dtype": "qs8"}, "inputs": {"x": 200}},
            "not an integer that qs8 can store",
        ),
        (FC | {"params": FC["params"] | {"dtype": "i32"}}, "must be one of"),
        (FC | {"expect": {"z": 1}}, "unknown output"),
        (FC | {"distribution": {"x": {"uniform": [1, 0]}}}, "empty or not finite"),
        (SAMPLE.replace('"filters": 4', '"filters": "4 / (5 - 5)"'), "divides by zero"),
        (SAMPLE.replace('"filters": 4', '"filters": "4 *"'), "a name is missing before the end"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_bad_grid_names_its_cause(run, content, words):
    grid = run.grid(content)
    message = run("--backend=cpu", grid, status=2).stderr
    assert grid in message
    assert words in message


def cubes(count, to):
    axes = {name: {"from": 1, "to": to} for name in "mkn"}
    return json.dumps({"suites": [{"op": "gemm", "axes": axes}] * count})


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: " " * (64 << 20) + SAMPLE, "64 MiB"),
        (lambda: "[" * 65 + "]" * 65, "nesting"),
        (lambda: cubes(1, 1000), "100 million"),
        (lambda: cubes(101, 100), "100 million"),
        (lambda: cubes(200, "30 * mr"), "100 million"),
        (
            lambda: SAMPLE.replace("5, 7", "5," * 6_000_000 + "7").replace(": 3,", ": 30,"),
            "100 million",
        ),
    ],
)
def test_a_grid_over_a_limit_is_refused_quickly(run, make, words):
    grid = run.grid(make())
    start = os.times()
    message = run("--backend=cpu", grid, status=2).stderr
    assert sum(os.times()[2:4]) - sum(start[2:4]) < 1  # the children's CPU time
    assert grid in message
    assert words in message


@pytest.mark.parametrize(("last", "status"), [(9901, 0), (9902, 2)])
def test_the_limit_on_cases_is_exact(run, last, status):
    axes = {
        "shape": [{"m": 1, "clamp": [0, 6]}] * 100,
        "k": {"step": -3, "to": 0, "from": 3002},
        "n": {"from": 1, "to": 999},
    }
    large = {"comment": '\\", "axes": {"m": [1, 2]}, [', "op": "gemm", "AXES": axes}
    rest = {"op": "gemm", "axes": {"m": {"from": 9803, "to": last}}, "params": {"k": 1, "n": 1}}
    grid = run.grid(json.dumps({"suites": [FC, large, rest]}))
    run("--list", "--suite=1", grid, status=status)


@pytest.mark.parametrize("seed", range(3))
def test_expressions_agree_with_python(run, seed):
    draw = random.Random(seed)

    def make(depth):
        if depth == 0:
            value = draw.randrange(9)
            return draw.choice([(str(value), value), ("$list[-1]", 7), ("$LIST[1 - 1]", 3)])
        (p, a), (q, b), (r, c) = (make(depth - 1) for _ in range(3))
        forms = [
            (f"({p} - {q} * {r})", a - b * c),
            (f"(-{p} + {q} / 3 % 4)", -a + b // 3 % 4),
            (f"({p} <= {q} || {q} > {r} && {p} != {r})", int(a <= b or (b > c and a != c))),
            (f"if({p} + 1 == {q}, {q}, {r})", b if a + 1 == b else c),
            (f"(!{p} + {q} * -{r} / 2 + TRUE - false)", (not a) + b * -c // 2 + 1),
            (f"min({p}, max({q}, {r}))", min(a, max(b, c))),
            (f"(round_up({p}, 4) - ceil_div({q}, 3))", -(-a // 4) * 4 + -b // 3),
        ]
        return draw.choice(forms)

    texts, values = zip(*(make(3) for _ in range(100)), strict=True)
    axes = {"list": [[3, 5, 7]], "value": list(texts)}
    grid = run.grid({"op": "clamp", "axes": axes, "params": {"shape": "$value % 1000 + $list[1]"}})
    assert run.ids(grid) == [f"clamp,shape={value % 1000 + 5},dtype=f32" for value in values]


@pytest.mark.parametrize(
    "save",
    [lambda w: w, np.asfortranarray, lambda w: w.astype(">f8"), lambda w: w.astype("i8").ravel()],
)
def test_an_input_from_a_npy_file(run, save):
    grid = run.grid(
        FC | {"inputs": {"x": [1, 10], "w": "w.npy", "bias": 0}, "expect": {"y": [30, 41, 52]}},
        "in/grid.json",
    )
    np.save(run.folder / "in/w.npy", save(np.arange(6, dtype="f4").reshape(2, 3)))
    run("--backend=cpu", grid)


def test_a_npy_file_that_does_not_fit(run):
    grid = run.grid(FC | {"inputs": {"w": "w.npy"}})
    path = run.folder / "w.npy"
    np.save(path, np.ones((3, 2)))
    assert "another shape" in run(grid, status=2).stderr
    path.write_bytes(path.read_bytes()[:-1])
    assert "cut off" in run(grid, status=2).stderr


def test_damaged_grids_and_ids_never_crash(run):
    draw = random.Random(2)
    tokens = [*'"$,:[]{}-.x=', "0", "9999999999", "null", "true", '"mr"', '"nan"', "[]", "{}"]

    def damage(text):
        at = draw.randrange(len(text))
        return text[:at] + draw.choice(tokens) + text[at + draw.randrange(4) :]

    suites = [suite for path in SHIPPED for suite in thinned_suites(path)]
    ids = run.ids("--backend=cpu", run.grid(json.dumps({"suites": suites})))
    for _ in range(150):
        grid = run.grid(damage(json.dumps({"suites": [draw.choice(suites)]})))
        run("--list", "--backend=cpu", grid, status=(0, 2, 3))
        run("--list", f"--case={damage(draw.choice(ids))}", status=(0, 2))
