"""The command line: choosing cases, reports and exit statuses."""

import os
import pty
import subprocess

import pytest

CASE = "--case=conv2d,input=1x4x5x3,filters=2,kernel=3x1,pad=1"


def test_a_shipped_grid_is_found_unless_the_path_exists(run):
    output = run(
        "--backend=cpu", "--suite=classic", "--variant=best", "grids/conv.json"
    ).stdout.splitlines()
    assert output[0].startswith("backend cpu: ")
    assert output[1].endswith("/grids/conv.json")
    assert output[-1] == "48 passed, 0 failed, 0 skipped"
    run.grid({"op": "clamp", "params": {"shape": 3}}, "grids/conv.json")
    assert run.ids("grids/conv.json") == ["clamp,shape=3,dtype=f32"]


def test_records_have_their_fields(run):
    records = run.records(
        "--backend=cpu,interp", "--option", "isa=generic", "--time", "--seed=5", CASE
    )
    assert {"build", "device", "driver"} <= run.header.keys()
    assert run.header["seed"] == 5
    assert [(r["backend"], r["variant"]) for r in records] == [
        ("cpu", "f32-6x8-generic"),
        ("cpu", "f32-8x4-generic"),
        ("cpu", "f32dot-2x2-generic"),
        ("interp", "reference"),
    ]
    for record in records:
        assert (record["op"], record["status"]) == ("conv2d", "pass")
        assert record["case"] == CASE.removeprefix("--case=") + ",dtype=f32"
        assert 0 < record["error_ratio"] <= 1
        assert record["time_us"] > 0
    params = records[0]["params"]
    assert (params["stride"], params["pad"], params["clamp"]) == (
        [1, 1],
        [1, 1, 1, 1],
        ["-inf", "inf"],
    )
    assert run.ids(run.grid({"op": "conv2d", "params": params})) == [records[0]["case"]]


def test_shards_part_the_cases_and_a_sample_follows_the_seed(run):
    every = run.ids("grids/fc.json")
    shards = [run.ids(f"--shard={i}/3", "grids/fc.json") for i in (1, 2, 3)]
    assert sorted(case for shard in shards for case in shard) == sorted(every)
    sample = run.ids("--sample=0.2", "grids/fc.json")
    assert 0.15 < len(sample) / len(every) < 0.25
    assert sample != run.ids("--sample=0.2", "--seed=1", "grids/fc.json")
    assert run.ids("--sample=0.2", "--filter=*QS8*", "grids/fc.json") == [
        case for case in sample if "qs8" in case
    ]


def test_a_case_is_unsupported_only_when_no_variant_takes_it(run):
    frozen = f"--backend={run.modules}/libtenon-frozen.so"
    case = "--case=fully_connected,m=1,k=9,n=2"
    assert [r["variant"] for r in run.records(frozen, case + ",bias=false")] == ["any"]
    (record,) = run.records(frozen, case, status=3)
    assert record["status"] == "unsupported"
    assert "takes no bias" in record["message"]


def test_a_case_that_does_not_fit_the_machine_is_skipped(run):
    (record,) = run.records("--backend=cpu", "--case=matmul,m=1000000,k=1000000,n=1", status=3)
    assert record["status"] == "skipped"
    assert "GiB" in record["message"]


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        ([], 2, "name a grid"),
        (["--bogus"], 2, "bogus"),
        (["absent.json"], 2, "absent.json: No such file"),
        (["."], 2, "Is a directory"),
        (["--sample=2", CASE], 2, "--sample"),
        (["--shard=0/2", CASE], 2, "--shard"),
        (["--data=some", CASE], 2, "--data"),
        (["--backend=cpu", "--variant=fastest", CASE], 2, "unknown variant"),
        (["--backend=cpu", "--option=thread=1", CASE], 2, "did you mean 'threads'"),
        (["--backend=cpu", "--option=isa=neon", CASE], 2, "isa is 'neon'"),
        (["--backend=cpu", "--jsonl=no/such/folder", CASE], 2, "cannot write"),
        (["--backend=cpu", "--jsonl=/dev/full", CASE], 2, "No space left"),
        ([CASE + ",pinned=00000000"], 2, "name its grid"),
        ([CASE + ",pinned=00000000", "grids/edge.json"], 2, "no grid that was named has"),
        ([CASE + ",pad=2"], 2, "repeated"),
        (["--backend=cuda", CASE], 3, "libtenon-cuda.so"),
        (["--backend=cpu", "--suite=clasic", "grids/conv.json"], 3, "did you mean 'classic'"),
        (["--list", "--filter=nothing", "grids/conv.json"], 3, "no case was chosen"),
    ],
)
def test_bad_usage_has_its_status_and_cause(run, args, status, words):
    assert words in run(*args, status=status).stderr


def test_a_plug_in_of_another_abi_is_a_missing_backend(run):
    assert (
        "ABI version 2"
        in run(f"--backend={run.modules}/libtenon-other_version.so", CASE, status=3).stderr
    )


def test_a_report_never_overwrites_its_grid(run):
    grid = run.grid({"op": "clamp", "params": {"shape": 3}})
    assert "overwrite" in run("--backend=cpu", "--jsonl=./grid.json", grid, status=2).stderr
    assert len(run.ids(grid)) == 1


def test_the_progress_bar_shows_only_on_a_terminal(run):
    args = ["--backend=cpu", "--suite=classic", "grids/conv.json"]
    assert run(*args).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run([run.program, *args], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    shown = os.read(screen, 1 << 16).decode()
    assert "1/48 cases, 0 failed, 0:" in shown
    assert " left" in shown
