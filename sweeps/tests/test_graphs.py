"""Random graphs, on a libtenon with a fault planted in its fusion or its memory plan."""

import os
import re
import subprocess
from pathlib import Path

import pytest

CORE = Path(__file__).parents[2] / "core"
BUILD = Path(os.environ["TENON_BUILD"])
# The file, its right text, the wrong text, and whether a run without fusion is then right.
FAULTS = {
    "add after a clamp": ("ops/product.c", "if (clamps(clamp) || ", "if (", True),
    "second addend lost": ("ops/product.c", "if (*slot != nullptr) return false;", "", True),
    "an output fused away": (
        "passes/fuse.c",
        "!has_one_use(consumer->inputs[i])",
        """({ int64_t reads = value_of(consumer->inputs[i])->uses;
              for (const function_output *each = function->outputs; each; each = each->next)
                reads -= each->value == value_of(consumer->inputs[i]);
              reads != 1; })""",
        True,
    ),
    "freed at first read": (
        "memory_plan.c",
        "if (place->last_step != index) continue;",
        "if (place->last_step < 0 || (place->last_step != index && i > 0)) continue;",
        False,
    ),
    "gap too small": ("memory_plan.c", "room >= bytes &&", "2 * room > bytes &&", False),
}


def plant(folder, name, right, wrong):
    """Links the library again from the build's objects, with one file changed."""
    text = (CORE / "src" / name).read_text()
    assert text.count(right) == 1
    (folder / "faulty.c").write_text(text.replace(right, wrong))
    sources = {path.relative_to(CORE) for path in CORE.glob("src/**/*.c")} - {Path("src", name)}
    objects = [BUILD / f"core/CMakeFiles/tenon.dir/{path}.o" for path in sources]
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{CORE}/src", f"-I{CORE}/include"]
    command = ["cc", *flags, "faulty.c", *objects, "-lxxhash", "-lm", "-o", "libtenon.so.0"]
    subprocess.run(command, cwd=folder, check=True)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught_and_its_node_named(run, monkeypatch, fault):
    *change, is_fusion = FAULTS[fault]
    plant(run.folder, *change)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(run.folder))
    monkeypatch.setenv("TENON_BACKEND_PATH", str(BUILD / "lib"))
    records = run.records(
        "--backend=cpu",
        "--suite=short",
        "--sample=0.08",
        "--timeout=60",
        "grids/graphs.json",
        status=1,
    )
    failures = [record for record in records if record["status"] == "fail"]
    assert len(failures) >= 3
    record = next(record for record in failures if "shrunk" in record)
    node = int(
        re.match(r"n(\d+) = \w+\(.*?\) is the first node that diverges", record["message"])[1]
    )
    assert ("without fusion it is right" in record["message"]) == is_fusion
    assert f"nodes={node}," in record["shrunk"]
    run("--backend=cpu", f"--case={record['shrunk']}", status=1)
    run("--backend=cpu", f"--case={record['shrunk'].replace(f'nodes={node}', f'nodes={node - 1}')}")


@pytest.mark.parametrize("seed", range(1, 4))
def test_no_false_alarm(run, seed):
    records = run.records("--backend=cpu", f"--seed={seed}", "--sample=0.06", "grids/graphs.json")
    assert {record["status"] for record in records} == {"pass"}
    assert sum("weak" in record for record in records) < len(records) / 20


def test_a_graph_can_be_timed_on_a_named_variant(run):
    options = ["--backend=cpu", "--option=isa=generic", "--variant=f32-8x4-generic", "--time"]
    (record,) = run.records(*options, "--case=graph,number=1")
    assert record["variant"] == "f32-8x4-generic"
    assert record["time_us"] > 0


@pytest.mark.parametrize("rest", ["nodes=0", "nodes=257", "size=257", "dtype=qs8", "x.uniform=1"])
def test_a_graph_that_cannot_be_made(run, rest):
    assert rest[:-4] in run(f"--case=graph,number=1,{rest}", status=2).stderr
