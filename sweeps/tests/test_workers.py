"""Worker processes: crashes, hangs, signals, and carrying on afterwards."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from fragile import FOLDER, FRAGILE, HARMLESS, outcomes, products, read

STRUCK = {
    "aborts": "crash",
    "right": "pass",
    "killed": "crash",
    "exits": "crash",
    "hangs": "timeout",
    "loses-device": "fail",
    "wrong": "fail",
    "slow": "pass",
}


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def stat_fields(pid):
    """Those after the name, or none if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


def living(group):
    pids = [int(path.name) for path in Path("/proc").glob("[0-9]*")]
    return [p for p in pids if (f := stat_fields(p)) and f[0] != "Z" and int(f[2]) == group]


@pytest.fixture
def start(run):
    """Starts a sweep in a process group of its own, and waits for its first results."""
    started = []

    def start_sweep(*args):
        process = subprocess.Popen(
            [run.program, "--jsonl=out.jsonl", *args],
            cwd=run.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        path = run.folder / "out.jsonl"
        wait_for(lambda: path.exists() and path.read_bytes().count(b"\n") > 1)
        return process

    yield start_sweep
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("jobs", [1, 3])
def test_each_mishap_is_one_result_of_its_variant(run, jobs):
    records = run.records(FRAGILE, f"--jobs={jobs}", "--timeout=1", run.grid(products()), status=1)
    assert [(r["params"]["k"], r["variant"], r["status"]) for r in records] == [
        (k, variant, status if k == 3 else "pass")
        for k in (2, 3, 4)
        for variant, status in STRUCK.items()
    ]
    messages = {r["variant"]: r["message"] for r in records if r["status"] != "pass"}
    assert "Aborted" in messages["aborts"]
    assert "out of memory" in messages["killed"]
    assert "exited with status 0" in messages["exits"]
    assert "within 1 s" in messages["hangs"]
    assert "the device is lost" in messages["loses-device"]


@pytest.mark.parametrize(("variant", "word"), [("aborts", "CRASH"), ("hangs", "TIMEOUT")])
def test_the_command_of_a_crash_or_hang_repeats_it(run, variant, word):
    args = (FRAGILE, f"--variant={variant}", "--timeout=0.5", run.grid(products(k=3)))
    (record,) = run.records(*args, status=1)
    again = subprocess.run(["sh", "-c", record["repro"]], cwd="/", capture_output=True, check=False)
    assert again.returncode == 1
    assert f"{word} fragile/{variant} {record['case']}" in again.stdout.decode()


def test_crashes_among_many_quick_cases_lose_none(run):
    grid = run.grid(products(m={"from": 1, "to": 6}, k={"from": 1, "to": 60}))
    records = run.records(FRAGILE, "--variant=aborts", "--jobs=4", grid, status=1)
    assert outcomes(records) == [
        (case, "aborts", "crash" if ",k=3," in case else "pass") for case in run.ids(grid)
    ]


def test_results_do_not_depend_on_the_workers(run):
    args = (
        "--backend=cpu",
        "--option=threads=2",
        "--sample=0.03",
        "grids/edge.json",
        "grids/gemm.json",
    )
    alone = run.records("--in-process", *args)
    assert len(alone) > 100
    assert run.records("--jobs=3", *args) == alone


def test_more_jobs_than_cases_that_depend_on_tiles(run):
    grid = run.grid({"op": "gemm", "params": {"m": "mr", "n": "nr", "k": 3}})
    records = run.records("--backend=cpu", "--jobs=64", grid)
    assert run.header["jobs"] == len(run.ids("--backend=cpu", grid)) == len(records)
    assert run.records("--backend=cpu", "--resume=out.jsonl", "--jobs=2", grid) == records


def test_in_process_a_crash_reaches_the_debugger(run):
    run(FRAGILE, "--in-process", "--case=matmul,m=1,k=3,n=1", status=-signal.SIGABRT)


def test_the_reference_has_the_time_limit_too(run):
    case = "--case=matmul,m=2000,k=2000,n=2000"
    (record,) = run.records(*HARMLESS, "--timeout=0.05", case, status=1)
    assert (record["status"], record["variant"]) == ("timeout", "none")


def test_a_crash_in_opening_or_closing_is_reported(run, monkeypatch):
    case = "--case=matmul,m=1,k=1,n=1"
    monkeypatch.setenv("FRAGILE", "close")
    assert "closed the backends" in run(FRAGILE, case, status=1).stderr
    monkeypatch.setenv("FRAGILE", "open")
    error = run(FRAGILE, case, status=3).stderr
    assert "Aborted" in error
    assert "libtenon-fragile.so" in error


def test_a_lost_device_never_gives_way_to_another(run, monkeypatch):
    monkeypatch.setenv("FRAGILE", str(run.folder / "lost"))
    args = (FRAGILE, "--variant=loses-device", "--jobs=1", "--jsonl=out.jsonl")
    done = run(*args, run.grid(products()), status=1)
    assert "no longer the same" in done.stderr
    records = read(run.folder / "out.jsonl")[1]
    assert [(r["params"]["k"], r["variant"], r["status"]) for r in records] == [
        (2, "loses-device", "pass"),
        (3, "loses-device", "fail"),
    ]
    assert "--variant=loses-device" in records[1]["repro"]
    monkeypatch.delenv("FRAGILE")
    assert run(FRAGILE, "--variant=loses-device", "--resume=out.jsonl", status=1).stdout.endswith(
        "2 passed, 1 failed, 0 skipped\n"
    )


def test_workers_that_are_slow_to_start_wait_until_the_sweep_proves_long(run, monkeypatch):
    monkeypatch.setenv("FRAGILE", "slow")
    grid = run.grid(products(k=(3, 4, 5, 6)))
    run(FRAGILE, "--variant=right", "--jobs=3", grid)
    assert len(list(run.folder.glob("opened-*"))) == 1
    # A second worker takes over while the first hangs, and a third takes the first one's place.
    run(FRAGILE, "--variant=hangs", "--jobs=2", "--timeout=1.5", grid, status=1)
    assert len(list(run.folder.glob("opened-*"))) >= 3


def test_a_case_too_large_for_one_job_of_many_runs_alone_at_the_end(run, monkeypatch):
    monkeypatch.setenv("FRAGILE", "memory")
    records = run.records(*HARMLESS, "--variant=right", "--jobs=2", run.grid(products()))
    assert [(r["params"]["k"], r["status"]) for r in records] == [(k, "pass") for k in (2, 4, 3)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGPIPE])
def test_a_signal_leaves_valid_reports(run, start, number):
    grid = run.grid(products())
    process = start(
        FRAGILE, "--variant=hangs", "--jobs=2", "--junit=out.xml", "--html=out.html", grid
    )
    os.killpg(process.pid, number)
    output, error = process.communicate()
    assert process.returncode == -number
    assert living(process.pid) == []
    records = read(run.folder / "out.jsonl")[1]
    assert {r["status"] for r in records} == {"pass"}
    assert output.splitlines()[-1] == f"{len(records)} passed, 0 failed, 0 skipped"
    assert "--resume=out.jsonl" in error
    assert len(ElementTree.parse(run.folder / "out.xml").findall(".//testcase")) == len(records)
    assert (run.folder / "out.html").read_text().endswith("</html>\n")

    run(FRAGILE, "--resume=out.jsonl", "--timeout=0.5", status=1)
    assert sorted(outcomes(read(run.folder / "out.jsonl")[1])) == [
        (case, "hangs", "timeout" if "k=3" in case else "pass") for case in run.ids(grid)
    ]


def test_workers_die_with_a_runner_that_is_killed(run, start):
    grid = run.grid(products())
    process = start(FRAGILE, "--variant=hangs", "--jobs=2", grid)
    assert len(living(process.pid)) > 1
    assert "another sweep" in run(*HARMLESS, "--jsonl=out.jsonl", grid, status=2).stderr
    assert read(run.folder / "out.jsonl")[1][0]["variant"] == "hangs"
    process.kill()
    wait_for(lambda: not living(process.pid))


def test_a_suspended_sweep_does_not_time_out(run, start):
    grid = run.grid(products(k={"from": 4, "to": 200}))
    process = start(FRAGILE, "--variant=slow", "--timeout=1", grid)
    os.killpg(process.pid, signal.SIGSTOP)
    time.sleep(1.3)
    os.kill(process.pid, signal.SIGCONT)
    time.sleep(0.05)
    os.killpg(process.pid, signal.SIGCONT)
    assert process.communicate()[0].splitlines()[-1] == "197 passed, 0 failed, 0 skipped"


def test_resume_carries_on_from_wherever_the_file_is_cut(run):
    # One case comes twice, and must be there twice in the end.
    args = (*HARMLESS, "--seed=7", run.grid(products(k=(2, 3, 2, 5))))
    whole = run.records(*args, status=1)
    path = run.folder / "out.jsonl"
    text = path.read_bytes()
    ends = [i + 1 for i, byte in enumerate(text) if byte == ord("\n")]
    for cut in (0, 9, ends[0], ends[1], ends[3] - 1, ends[3], ends[5] + 40, ends[8], len(text)):
        path.write_bytes(text[:cut])
        done = run(*args, "--resume=out.jsonl", status=1)
        assert done.stdout.splitlines()[-1] == "11 passed, 1 failed, 0 skipped"
        header, records = read(path)
        assert (header["cases"], outcomes(records)) == (4, outcomes(whole))
    assert sorted(p.name for p in run.folder.iterdir()) == ["grid.json", "out.jsonl"]


def test_resume_keeps_records_as_they_are_and_runs_only_the_rest(run):
    grid = run.grid(products(k=(2, 4, 5)))
    run("--backend=cpu", "--variant=best", "--seed=3", "--filter=*k=4*", "--jsonl=a.jsonl", grid)
    first = (run.folder / "a.jsonl").read_text().replace('"status"', '"mine":0.1,"status"')
    (run.folder / "a.jsonl").write_text("\ufeff" + first, newline="\r\n")
    assert len(run.ids("--resume=a.jsonl", grid)) == 2
    records = run.records("--resume=a.jsonl", grid)
    assert [(r["params"]["k"], r.get("mine")) for r in records] == [(4, 0.1), (2, None), (5, None)]
    assert run.header["seed"] == 3
    assert len(read(run.folder / "a.jsonl")[1]) == 1


def test_resume_takes_its_file_in_each_way_that_people_type(run):
    grid = run.grid(products(k=(2, 4)))
    for words in (
        ["--resume", "out.jsonl"],
        ["--resume", "--jsonl=out.jsonl"],
        ["--jsonl=out.jsonl", "--resume"],
    ):
        run.records("--backend=interp", "--filter=*k=4*", grid)
        run(*words, grid)
        assert [r["params"]["k"] for r in read(run.folder / "out.jsonl")[1]] == [4, 2]
    assert "needs a file" in run("--resume", grid, status=2).stderr
    assert "--failed needs a value" in run("--failed", "--jsonl=out.jsonl", grid, status=2).stderr


def test_resume_refuses_what_would_mix_or_lose_results(run):
    grid = run.grid(products(k=2))
    assert "starts anew" in run("--backend=cpu", "--resume=out.jsonl", grid).stderr
    before = (run.folder / "out.jsonl").read_bytes()
    for args, words in [
        (["--seed=1"], "made with --seed=0"),
        (["--time"], "made without --time"),
        (["--backend=interp"], "made with cpu"),
        (["--html=out.jsonl"], "overwrite"),
    ]:
        assert words in run("--resume=out.jsonl", *args, status=2).stderr
    assert "overwrite" in run("--failed=out.jsonl", "--jsonl=out.jsonl", status=2).stderr
    assert (run.folder / "out.jsonl").read_bytes() == before
    assert "line 1: this is not the header" in run("--resume=grid.json", grid, status=2).stderr
    (run.folder / "out.jsonl").write_bytes(before.replace(b'"case"', b"'case'", 1))
    assert "line 2: this is not JSON" in run("--resume=out.jsonl", status=2).stderr


def test_failed_reruns_just_the_failures(run):
    grid = run.grid(products(m=(1, 2)))
    run(*HARMLESS, "--seed=9", "--jsonl=first.jsonl", grid, status=1)
    failures = [r for r in read(run.folder / "first.jsonl")[1] if r["status"] != "pass"]
    assert len(failures) == 2
    again = run.records(*HARMLESS, "--failed=first.jsonl", status=1)
    assert outcomes(again) == outcomes(failures)
    assert run.header["seed"] == 9
    (run.folder / "out.jsonl").write_text(json.dumps(run.header))
    assert outcomes(run.records(*HARMLESS, "--resume", status=1)) == outcomes(failures)
    elsewhere = run.records("--backend=interp", "--failed=first.jsonl")
    assert outcomes(elsewhere) == [(r["case"], "reference", "pass") for r in failures]
    assert "has no failure" in run("--failed=out.jsonl", status=3).stderr


def test_a_report_never_makes_the_runner_load_code(run):
    run(*HARMLESS, "--jsonl=first.jsonl", run.grid(products()), status=1)
    for flag in ("--failed", "--resume"):
        assert "never taken from a report" in run(f"{flag}=first.jsonl", status=2).stderr


def test_a_report_gives_the_options_that_load_no_code(run):
    run.records("--backend=cpu", "--case=add,shape=1")
    pairs = ("threads=1", "isa=generic", "device=gpu", "kernels=standard")
    run.header["settings"] += [f"--option={pair}" for pair in pairs]
    report = run.grid(json.dumps(run.header) + "\n", "first.jsonl")
    assert run.ids(f"--resume={report}") == ["add,shape=1,dtype=f32"]


def test_known_failures_do_not_fail_and_their_passes_are_reported(run):
    def known(*entries):
        return "--known=" + run.grid("\ufeff" + json.dumps({"Known": entries}), "known.json")

    args = (*HARMLESS, run.grid(products()))
    flag = known({"Case": "*K=[34]*", "variant": "wrong", "device": "host", "reason": "tail"})
    done = run(flag, "--jsonl=out.jsonl", *args)
    assert "UNEXPECTED PASS fragile/wrong matmul,m=2,k=4" in done.stdout
    assert done.stdout.splitlines()[-2:] == [
        "unexpected passes: 1",
        "8 passed, 0 failed, 1 skipped",
    ]
    marked = [r for r in read(run.folder / "out.jsonl")[1] if "known" in r]
    assert [(r["status"], r["known"]) for r in marked] == [("fail", "tail"), ("pass", "tail")]
    run(known({"op": "Mat*", "status": "crash", "reason": "other"}), *args, status=1)
    for entry, words in [
        ({"variant": "wrong"}, "entry 1: it has no 'reason'"),
        ({"reason": "all"}, "no pattern"),
        ({"varient": "x", "reason": "y"}, "did you mean 'variant'"),
        ({"case": 3, "reason": "y"}, "a string"),
        ({"op": "matmull", "reason": "y"}, "did you mean 'matmul'"),
        ({"op": "*pol*", "reason": "y"}, "unknown operator '*pol*'"),
    ]:
        assert words in run(known(entry), *args, status=2).stderr


def test_variants_that_no_case_reached_are_listed(run):
    output = run(*HARMLESS, run.grid(products(k=(1, 2)))).stdout
    assert "variants of matmul that no case reached on fragile: idle\n" in output
    # The rows of these two operators alternate in the backend's table.
    suites = [{"op": op, "params": {"m": 1, "k": 1, "n": 1}} for op in ("gemm", "matmul")]
    output = run("--backend=cpu", "--variant=best", run.grid(json.dumps({"suites": suites}))).stdout
    assert output.count("variants of gemm") == output.count("variants of matmul") == 1


def test_backends_lists_each_with_its_variants_or_its_reason(run, monkeypatch):
    (run.folder / "libtenon-broken.so").write_text("no library")
    monkeypatch.setenv("TENON_BACKEND_PATH", f"{FOLDER}:{run.folder}")
    listed = dict(
        part.split("\n", 1) for part in ("\n" + run("--backends").stdout).split("\nbackend ")[1:]
    )
    assert "unavailable" in listed["broken"]
    assert "too short" in listed["broken"]
    assert "device: host" in listed["fragile"]
    assert "    loses-device " in listed["fragile"]
    assert "f32-6x8-generic" in run("--backends", "--backend=cpu", "--option=isa=generic").stdout
    monkeypatch.setenv("FRAGILE", "open")
    output = run("--backends", "--backend=fragile,interp", status=3).stdout
    assert "Aborted" in output
    assert "    reference " in output


def slurm_array(index, first, last, count, step=1):
    values = {"ID": index, "MIN": first, "MAX": last, "COUNT": count, "STEP": step}
    return {f"SLURM_ARRAY_TASK_{key}": value for key, value in values.items()}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (slurm_array(0, 0, 3, 4) | {"SLURM_PROCID": 0, "SLURM_NTASKS": 8}, (1, 4)),
        (slurm_array(14, 10, 14, 3, step=2), (3, 3)),
        ({"OMPI_COMM_WORLD_RANK": 1, "OMPI_COMM_WORLD_SIZE": 2}, (2, 2)),
        ({"PMI_RANK": 2, "PMI_SIZE": 5, "SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 1}, (3, 5)),
        (slurm_array(2, 1, 2, 2) | {"SLURM_PROCID": 1, "SLURM_STEP_NUM_TASKS": 3}, (5, 6)),
        (slurm_array(5, 1, 9, 3), "not evenly spaced"),
        ({"PMI_RANK": "x", "PMI_SIZE": 2}, "PMI_RANK is 'x'"),
        ({}, "works in a Slurm array"),
    ],
)
def test_an_automatic_shard_has_its_place_and_its_own_files(run, monkeypatch, variables, expected):
    for name in [name for name in os.environ if name.startswith(("SLURM_", "OMPI_", "PMI_"))]:
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    grid = run.grid(products(k={"from": 1, "to": 60}))
    args = ("--backend=interp", "--shard=auto", "--resume=out.jsonl", "--junit=junit", grid)
    if isinstance(expected, str):
        assert expected in run(*args, status=2).stderr
        return
    run(*args)
    shard, count = expected
    records = read(run.folder / f"out.{shard}-of-{count}.jsonl")[1]
    assert [r["case"] for r in records] == run.ids(f"--shard={shard}/{count}", grid)
    assert (run.folder / f"junit.{shard}-of-{count}").exists()
