"""The shipped grids catch every planted fault, and the manual's table says what two usual tests do.

`pytest -s` prints the table.
"""

import shutil
from pathlib import Path

import numpy as np

MANUAL = Path(__file__).parents[2] / "docs/checking.md"
ABSOLUTE = {"f64": 1e-10, "f32": 1e-4, "f16": 5e-3, "bf16": 4e-2}
MEAN_SQUARE = {"f64": 1e-20, "f32": 1e-8}
NARROW_MEAN_SQUARE = 1e-4

CLASSIC = ("fc", "classic", "*m=4,k=*,n=48,dtype=f32*")
TAILS = ("fc", "tails", "*m=7,k=67,*dtype=f32")
ONE = ("fc", "tails", "*m=7,k=67,n=17,dtype=f32")
GEOMETRY = ("conv", "geometry", "*13x3,*kernel=3x2,*dtype=f32")
TIES = ("reduce", "ties-and-nans", "*over=1,dtype=f32*levels=5*")
BLOCK = ("fft3d", "pow5", "*=25x25x125,dtype=f32")
DOUBLE = ("fft3d", "pow5", "*=5x25x5,dtype=f64")
REAL = ("fft2d", "even", "*=6x16,kind=real_inverse,dtype=f32")
LONG_ROWS = ("fft3d", "long-rows", "*8192,dtype=f32")
GAPS = ("fft3d", "distances", "*=3x4x5,batch=3,out_d*f32")
NANS = ("fft3d", "not-finite", "*=4x3x8,*batch=100,dtype=f32*nans*")

# What each does, its variant, and some cases of a shipped suite.
FAULTS = [
    ("The tail of k dropped", "dropped-tail", TAILS),
    ("One term dropped at k = 4096", "dropped-term", CLASSIC),
    ("The last term doubled", "doubled-term", ("batch_matmul", "classic", "*,m=11,k=32,*f32*")),
    ("The bias dropped", "dropped-bias", CLASSIC),
    ("Operands cut to tf32", "tf32", CLASSIC),
    ("Operands cut to bf16", "bf16-operands", CLASSIC),
    ("Sums in f16", "f16-sums", ("fc", "classic", "*m=4,k=*,n=48,dtype=f16*")),
    ("f16 rounded before the bias too", "rounded-twice", ("fc", "tails", "*m=7,k=67,*=f16")),
    ("bf16 stored by truncation", "truncated-store", ("fc", "tails", "*m=7,k=67,*=bf16")),
    ("Subnormals flushed", "flushed-subnormals", ("fc", "subnormals", "*f32*")),
    ("NaN stored as 0", "hidden-nan", ("fc", "not-finite", "*k=35,*f32*")),
    ("The clamp before the residual", "early-clamp", ("fc", "last-store", "*k=9,n=77,res*f32")),
    ("int8 pairs saturated in 16 bits", "saturated-16-bits", ("fc", "tails", "*m=7,k=67,*qs8")),
    ("The weights' zero point ignored", "ignored-zero-point", ("fc", "tails", "*m=7,k=67,*qu8")),
    ("One scale for all channels", "one-scale", ("fc", "tails", "*m=7,k=67,*qc8")),
    ("One batch copies another", "wrong-batch", ("batch_matmul", "classic", "*=4,m=11,*f32*")),
    ("The filter's axes swapped", "swapped-axes", GEOMETRY),
    ("The filter flipped", "flipped-filter", GEOMETRY),
    ("The edge repeated as padding", "repeated-edge", GEOMETRY),
    ("The last of a tie wins", "wrong-tie", TIES),
    ("A maximum skips NaN", "skipped-nan", TIES),
    ("Ties rounded away from 0", "ties-away", ("convert", "all-pairs", "*=bf16,*=f32,*lev*")),
    ("Integers wrap", "wrapped-integers", ("convert", "all-pairs", "*to=i8,dtype=f32,*levels*")),
    ("The last column not written", "unwritten-column", TAILS),
    ("The result added to the output", "added-to-output", TAILS),
    ("A stale output", "stale-output", ("fc", "tails", "*m=7,*n=17,dtype=f32")),
    ("A workspace taken for zeros", "dirty-workspace", TAILS),
    ("Aligned inputs assumed", "assumed-alignment", CLASSIC),
    ("A write past the output", "write-past-end", ONE),
    ("A write before the output", "write-before-start", ONE),
    ("A write past the workspace", "workspace-overrun", ONE),
    ("A read past an input", "over-read", ONE),
    ("A read past the weights", "over-read-weights", ONE),
    ("An input changed", "changed-input", ONE),
    ("The weights changed", "changed-weights", ONE),
    ("A race that loses an update", "race", TAILS),
    ("The order of a sum varies between runs", "unstable-order", TAILS),
    ("A crash", "crash", ONE),
    ("A hang", "hang", ONE),
    ("FFT: one bin zeroed", "zeroed-bin", BLOCK),
    ("FFT: one bin off by 0.01%", "nudged-bin", BLOCK),
    ("FFT: twiddles from a recurrence", "recurrent-twiddles", LONG_ROWS),
    ("FFT: f32 twiddles in f64", "f32-twiddles", DOUBLE),
    ("FFT: f64 loaded through f32", "f32-loads", DOUBLE),
    ("FFT: the wrong sign", "wrong-sign", DOUBLE),
    ("FFT: the Nyquist bin's imaginary part used", "used-nyquist", REAL),
    ("FFT: NaN stored as 0", "hidden-nan", NANS),
    ("FFT: NaN spread to the next transform", "leaked-nan", NANS),
    ("FFT: the output's gaps written", "filled-gaps", GAPS),
    ("FFT: the input destroyed", "destroyed-input", REAL),
]  # fmt: skip


def sweep(run, variant, cases, *args):
    grid, suite, pattern = cases
    chosen = [f"grids/{grid}.json", f"--suite={suite}", f"--filter={pattern}"]
    limit = "--timeout=0.3" if variant == "hang" else "--timeout=300"
    flags = [run.faulty, f"--variant={variant}", limit, "--jobs=1", "--no-shrink"]
    return run.records(*flags, *chosen, *args, status=(0, 1))


def usual_tests(folder, dtype):
    """Whether the outputs fail an absolute tolerance, and a relative mean-square error."""
    failures = np.array([False, False])
    for path in folder.glob("*.ref.npy"):
        wanted = np.load(path).astype("c16")
        got = np.load(str(path).replace(".ref", "")).astype("c16")
        finite = np.isfinite(wanted)
        errors = np.abs(got[finite] - wanted[finite])
        mean_square = np.sum(errors**2) / np.sum(np.abs(wanted[finite]) ** 2)
        failures |= np.isfinite(got[~finite]).any() or [
            not errors.max() <= ABSOLUTE.get(dtype, 1),
            not mean_square <= MEAN_SQUARE.get(dtype, NARROW_MEAN_SQUARE),
        ]
    return failures


def usual_verdicts(run, variant, cases):
    """They see one run on real data, and no guard page. A crash or a hang of its own counts."""
    verdicts = []
    for record in sweep(run, variant, cases, "--data=real", "--dump=dump"):
        params = record["params"]
        if "dump" in record:
            verdicts.append(
                usual_tests(run.folder / record["dump"], params.get("to", params["dtype"]))
            )
        else:
            verdicts.append([variant in ("crash", "hang")] * 2)
    shutil.rmtree(run.folder / "dump")
    return np.array(verdicts)


def test_the_shipped_grids_catch_every_fault_as_the_manual_says(run):
    false_alarms = {}
    for cases in {cases for _, _, cases in FAULTS}:
        assert {record["status"] for record in sweep(run, "right", cases)} == {"pass"}, cases
        false_alarms[cases] = usual_verdicts(run, "right", cases)
    rows = []
    for what, variant, cases in FAULTS:
        failures = [each for each in sweep(run, variant, cases) if each["status"] != "pass"]
        assert failures, what
        assert {each["status"] for each in failures} <= {"fail", "crash", "timeout"}, what
        # A test that the right kernel fails too has caught nothing.
        failed = usual_verdicts(run, variant, cases)
        caught = (failed & ~false_alarms[cases]).any(axis=0)
        words = np.where(caught, "yes", np.where(failed.any(axis=0), "false alarm", "**no**"))
        cells = [what, f"`{cases[0]}`, {cases[1]}", *words]
        rows.append(f"| {' | '.join(cells)} |")
    table = "\n".join(rows)
    print(table)
    assert table in MANUAL.read_text()
