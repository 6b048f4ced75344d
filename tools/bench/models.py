"""Checks whole networks against ONNX Runtime, and times both. docs/onnx.md has the method."""

import argparse
import itertools
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import results
from networks import SAMPLES, Inputs, make_inputs, model_file, quantized_file
from numpy.typing import NDArray

# The first two are downloaded. The others have random weights.
NETWORKS = ["resnet50", "minilm", "mobilenet_v2", "dlrm", "resnet50_random", "encoder"]
# With int8 each side quantizes the model itself. With qdq both run ONNX Runtime's quantized file.
PRECISIONS = ["f32", "int8", "qdq", "f16", "bf16"]
TOLERANCE = 1e-4
PEER_ERROR_FACTOR = 1.25  # of a quantized network


@dataclass(frozen=True)
class Setup:
    prefix: Path
    folder: Path = Path("build-models")
    backend: str = "cpu"
    options: Sequence[str] = ()
    threads: int = len(os.sched_getaffinity(0))
    rounds: int = 3
    profile: bool = False


@dataclass(frozen=True)
class Row:
    """Errors are relative L2 errors against ONNX Runtime in f32. With no round, times are NaN."""

    tenon_ms: float
    peer_ms: float
    tenon_error: float
    peer_error: float


@dataclass(frozen=True)
class Loading:
    tenon_ms: float
    peer_ms: float
    tenon_mb: float
    peer_mb: float


def open_session(setup: Setup, model: Path) -> onnxruntime.InferenceSession:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = setup.threads
    settings.log_severity_level = 3
    return onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])


def peer_milliseconds(session: onnxruntime.InferenceSession, inputs: Inputs) -> float:
    times: list[float] = []
    while len(times) < 3 or (sum(times) < 1 and len(times) <= 1000):
        start = time.perf_counter()
        session.run(None, inputs)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def tenon_run(setup: Setup, model: Path, *flags: str) -> str:
    options = [f"--option={option}" for option in (f"threads={setup.threads}", *setup.options)]
    program = setup.prefix / "bin/tenon-run"
    return output_of(program, model, f"--backend={setup.backend}", *options, *flags)


def number_after(words: str, report: str) -> float:
    return float(re.findall(rf"{words} (\S+)", report)[0])


def medians(rounds: list[list[float]], width: int) -> list[float]:
    return [float(value) for value in np.median(rounds or [[np.nan] * width], 0)]


def as_flags(flag: str, inputs: Inputs, stem: Path) -> list[str]:
    for port, values in inputs.items():
        np.save(f"{stem}-{port}", values)
    return [f"--{flag}={port}={stem}-{port}.npy" for port in inputs]


def calibration_flags(name: str, batch: int, folder: Path) -> Iterator[str]:
    """The samples that ONNX Runtime's quantizer sees, in batches of the input's size."""
    samples = make_inputs(name, SAMPLES, seed=1)
    for first in range(0, SAMPLES, batch):
        chosen = np.arange(first, first + batch) % SAMPLES
        part = {port: values[chosen] for port, values in samples.items()}
        yield from as_flags("calibrate", part, folder / f"sample{first}")


def compare(setup: Setup, name: str, batch: int, precision: str, folder: Path) -> Row:
    model = model_file(name, setup.folder)
    inputs = make_inputs(name, batch)
    session = open_session(setup, model)
    wanted = session.run(None, inputs)[0].astype("f8")

    def error(got: NDArray[Any]) -> float:
        assert got.shape == wanted.shape
        return float(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))

    flags = as_flags("input", inputs, folder / "input")
    if precision in ("int8", "qdq"):
        session = open_session(setup, quantized_file(name, setup.folder))
    if precision == "qdq":
        model = quantized_file(name, setup.folder)
    else:
        flags.append(f"--precision={precision}")
    if precision == "int8":
        flags += calibration_flags(name, batch, folder)
    peer_error = error(session.run(None, inputs)[0])
    report = tenon_run(
        setup, model, *flags, f"--output-dir={folder}", *["--profile"] * setup.profile
    )
    if setup.profile:
        print(report)
    own_error = error(np.load(folder / f"{session.get_outputs()[0].name}.npy"))
    rounds = [
        [
            number_after("median", tenon_run(setup, model, *flags, "--time")),
            peer_milliseconds(session, inputs),
        ]
        for _ in range(setup.rounds)
    ]
    own, other = medians(rounds, 2)
    return Row(own, other, own_error, peer_error)


def measure_loading(setup: Setup, name: str = "resnet50", precision: str = "f32") -> Loading:
    """Each side loads in a fresh process."""
    model = (quantized_file if precision == "qdq" else model_file)(name, setup.folder)
    peer = Path(__file__).with_name("peer_loading.py")
    rounds = []
    with tempfile.TemporaryDirectory() as folder:
        flags = as_flags("input", make_inputs(name, 1), Path(folder, "input"))
        for _ in range(setup.rounds):
            reports = [
                tenon_run(setup, model, *flags, "--time"),
                output_of(sys.executable, peer, model, str(setup.threads), *flags),
            ]
            keys = ["compiled in", "peak memory"]
            rounds.append([number_after(key, report) for key in keys for report in reports])
    return Loading(*medians(rounds, 4))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=NETWORKS[:3], help=", ".join(NETWORKS))
    parser.add_argument("--prefix", type=Path, default="build", help="a build or an install")
    parser.add_argument("--folder", type=Path, default=Setup.folder, help="keeps the models")
    parser.add_argument("--backend", default=Setup.backend)
    parser.add_argument("--option", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--precision", action="append", choices=PRECISIONS, help="f32 and int8")
    parser.add_argument("--threads", type=int, default=Setup.threads)
    parser.add_argument("--batch", type=int, action="append", help="the default is 1 and 16")
    parser.add_argument("--rounds", type=int, default=Setup.rounds, help="0 checks without timing")
    parser.add_argument("--profile", action="store_true", help="print Tenon's time for each node")
    parser.add_argument("--loading", action="store_true", help="measure loading, not running")
    parser.add_argument("--results", type=Path, help="adds the cases that this file lacks to it")
    given = parser.parse_args()
    if unknown := set(given.networks) - set(NETWORKS):
        parser.error(f"unknown network {', '.join(unknown)}")
    if given.loading and set(given.precision or []) - {"f32", "qdq"}:
        parser.error("--loading takes only the precisions that have a file: f32 and qdq")
    names = ["prefix", "folder", "backend", "option", "threads", "rounds", "profile"]
    setup = Setup(*(getattr(given, name) for name in names))
    print(f"Tenon on {setup.backend}; ONNX Runtime {onnxruntime.__version__} on the CPU\n")
    if given.loading:
        print("| Network | File | Tenon, ms | ONNX Runtime, ms | Tenon, MB | ONNX Runtime, MB |")
        print("|---|---|--:|--:|--:|--:|")
        for name, precision in itertools.product(given.networks, given.precision or ["f32"]):
            cells = vars(measure_loading(setup, name, precision)).values()
            print(f"| {name} | {precision} |", *(f"{cell:.0f} |" for cell in cells), flush=True)
        return 0
    print("| Network | Precision | Batch | Tenon, ms | ONNX Runtime, ms | Ratio | Errors |")
    print("|---|---|--:|--:|--:|--:|--:|")
    is_right = True
    done = results.load(given.results).rows if given.results and given.results.exists() else {}
    for name, precision, batch in itertools.product(
        given.networks, given.precision or PRECISIONS[:2], given.batch or (1, 16)
    ):
        dtype = "qs8" if precision == "int8" else precision
        case_id = f"model,network={name},batch={batch},dtype={dtype}"
        if (None, case_id) in done:
            continue
        with tempfile.TemporaryDirectory() as folder:
            row = compare(setup, name, batch, precision, Path(folder))
        print(
            f"| {name} | {precision} | {batch} | {row.tenon_ms:.3g} | {row.peer_ms:.3g} |",
            f"{row.peer_ms / row.tenon_ms:.2f} | {row.tenon_error:.2g}; {row.peer_error:.2g} |",
            flush=True,
        )
        limit = TOLERANCE if precision == "f32" else PEER_ERROR_FACTOR * row.peer_error
        if precision in ("f32", "int8", "qdq") and not row.tenon_error <= limit:
            print(f"Tenon's error is over {limit:.2g}.", file=sys.stderr)
            is_right = False
        elif setup.rounds > 0:
            peers = {"ONNX Runtime": row.peer_ms / 1e3}
            record = results.Row(
                f"model,{dtype}", case_id, setup.backend, row.tenon_ms / 1e3, peers
            )
            results.append(given.results, record)
    return int(not is_right)


if __name__ == "__main__":
    raise SystemExit(main())
