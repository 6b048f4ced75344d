"""A user's own .cl kernel as one more variant."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
SOURCE = """
kernel void copy(ulong n, global const float *x, global float *scratch, local float *near,
                 global float *y, global float *none) {
  const size_t i = get_global_id(0);
  if (i >= n || none != 0) return;
  near[get_local_id(0)] = x[i];
  scratch[i] = near[get_local_id(0)];
  y[i] = scratch[i];
}
"""
MANIFEST = """{"source": "mine.cl", "kernels": [{
  "op": "convert", "when": ["$to == f32"], "symbol": "copy", "workspace": "4 * $x_size",
  "global": ["$x_size"], "local": [4],
  "args": [{"u64": "$x_size"}, {"ptr": "x"}, {"ptr": "workspace"}, {"local": 16}, {"ptr": "y"},
           {"ptr": null}]}]}
"""


def sweep(run, source=SOURCE, manifest=MANIFEST, status=0):
    run.grid(source, "my kernels é/mine.cl")
    option = f"--option=manifest={run.grid(manifest, 'my kernels é/m.json')}"
    return run(
        "--backend=opencl", option, "--variant=copy", "--case=convert,shape=9,to=f32", status=status
    )


def test_the_example_runs_beside_the_built_in_variants(run):
    option = f"--option=manifest={ROOT}/docs/examples/tiled_matmul.json"
    case = "--case=matmul,batch=2,m=17,k=33,n=19"
    variants = [record["variant"] for record in run.records("--backend=opencl", option, case)]
    assert len(variants) > 1
    assert variants[-1] == "tiled_matmul"


def test_each_kind_of_argument_in_files_as_windows_saves_them(run):
    sweep(run, *("\ufeff" + text.replace("\n", "\r\n") for text in (SOURCE, MANIFEST)))


def test_a_wrong_kernel_fails(run):
    sweep(run, SOURCE.replace("i >= n", "i >= n - 1"), status=1)


def test_a_source_that_does_not_build_gives_its_own_line(run):
    message = sweep(run, SOURCE.replace("= x[i]", "= z[i]"), status=2).stderr
    assert "mine.cl" in message
    assert ":6:" in message


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("mine.cl", "absent.cl", "No such file"),
        ('"copy"', '"cpoy"', "did you mean 'copy'"),
        ('"copy"', '"copy", "name": "standard"', "has a variant of this name"),
        ('{"local": 16}, ', "", "args has 5 items, but the kernel takes 6"),
        ('"u64"', '"f64"', "item 1: the kernel takes ulong here, which is 'u64' and not 'f64'"),
        ('{"ptr": "x"}', '{"u64": 1}', "which is 'ptr' and not 'u64'"),
        ('"x"}', '"x", "offset": 1}', "takes no ref and no offset"),
        ("[4]", "[4, 1]", "global has 1 sizes, but local has 2"),
        ('"local": [4]', '"loops": []', "unknown key 'loops'"),
    ],
)
def test_a_manifest_that_does_not_fit_its_source(run, old, new, words):
    assert words in sweep(run, manifest=MANIFEST.replace(old, new), status=2).stderr
