"""Checks whole networks against ONNX Runtime, and times both. docs/onnx.md has the method."""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from networks import Inputs, export, make_inputs

# The first two are downloaded. The others have random weights.
NETWORKS = ["resnet50", "minilm", "mobilenet_v2", "dlrm", "resnet50_random", "encoder"]
TOLERANCE = 1e-4


def peer_milliseconds(session: onnxruntime.InferenceSession, inputs: Inputs) -> float:
    times: list[float] = []
    while len(times) < 3 or (sum(times) < 1 and len(times) <= 1000):
        start = time.perf_counter()
        session.run(None, inputs)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def tenon_run(given: argparse.Namespace, model: Path, *flags: str) -> str:
    command = [given.prefix / "bin/tenon-run", model, f"--backend={given.backend}", *flags]
    command += [f"--precision={given.precision}", f"--option=threads={given.threads}"]
    command += [f"--option={option}" for option in given.option]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def compare(given: argparse.Namespace, name: str, batch: int, folder: Path) -> float:
    """Prints a row of the table, and returns the relative L2 error."""
    model = given.folder / f"{name}.onnx"
    if not model.exists():
        export(name, model.with_suffix(".part"))
        model.with_suffix(".part").rename(model)
    inputs = make_inputs(name, batch)
    for port, values in inputs.items():
        np.save(folder / port, values)
    flags = [f"--input={port}={folder / port}.npy" for port in inputs]
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = given.threads
    session = onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])
    wanted = session.run(None, inputs)[0].astype("f8")
    report = tenon_run(
        given, model, *flags, f"--output-dir={folder}", *["--profile"] * given.profile
    )
    got = np.load(folder / f"{session.get_outputs()[0].name}.npy")
    assert got.shape == wanted.shape
    error = float(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))
    ours, theirs = [], []
    for _ in range(given.rounds):
        ours.append(
            float(re.findall(r"median (\S+)", tenon_run(given, model, *flags, "--time"))[0])
        )
        theirs.append(peer_milliseconds(session, inputs))
    times = " | | "
    if ours:
        own, other = statistics.median(ours), statistics.median(theirs)
        times = f"{own:.3g} | {other:.3g} | {other / own:.2f}"
    print(f"| {name} | {batch} | {error:.1e} | {times} |", flush=True)
    if given.profile:
        print(report)
    return error


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=NETWORKS[:4], help=", ".join(NETWORKS))
    parser.add_argument("--prefix", type=Path, default="build", help="a build or an install")
    parser.add_argument("--folder", type=Path, default="build-models", help="keeps the models")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--option", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--precision", default="f32", help="only f32 is held to the tolerance")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--batch", type=int, action="append", help="the default is 1; 64 for dlrm")
    parser.add_argument("--rounds", type=int, default=3, help="0 checks without timing")
    parser.add_argument("--profile", action="store_true", help="print Tenon's time for each node")
    given = parser.parse_args()
    if unknown := set(given.networks) - set(NETWORKS):
        parser.error(f"unknown network {', '.join(unknown)}")
    given.folder.mkdir(parents=True, exist_ok=True)
    print(f"Tenon on {given.backend}; ONNX Runtime {onnxruntime.__version__} on the CPU\n")
    print("| Network | Batch | Relative L2 error | Tenon, ms | ONNX Runtime, ms | Speed ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        errors = [
            compare(given, name, batch, Path(folder))
            for name in given.networks
            for batch in given.batch or [64 if name == "dlrm" else 1]
        ]
    return int(given.precision == "f32" and not all(error <= TOLERANCE for error in errors))


if __name__ == "__main__":
    raise SystemExit(main())
