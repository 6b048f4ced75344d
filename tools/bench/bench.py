"""Times Tenon beside its peers, and prints Markdown tables. docs/performance.md has the method."""

import argparse
import fnmatch
import importlib
import math
import os
import statistics
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np
from limits import Limit, cpu_limit, empty_launch, gpu_limit
from native import Array, Case, Contender, NativePeer, Tenon
from shapes import families, stand_in

BATCH_SECONDS = 0.02
SMALL_SECONDS = 6e-6
EMPTY_LAUNCH = "empty launch"
PRODUCTS = ("conv2d", "fully_connected", "matmul")
# A peer's result counts if its relative L2 error is below this.
TOLERANCES = {"f32": 1e-4, "f64": 1e-12, "f16": 5e-3, "bf16": 2e-2}
LOOSE_TOLERANCE = 5e-2


class Peer(Protocol):
    version: str

    def contenders(self, case: Case, threads: int) -> Iterator[Contender]: ...


@dataclass
class Row:
    case_id: str
    variant: str
    ours: float
    peers: dict[str, float]
    limit: float

    @property
    def ratio(self) -> float:
        """A peer that is quicker than an OpenCL launch can be gives way to the empty launch."""
        best = min((t for name, t in self.peers.items() if name != EMPTY_LAUNCH), default=math.nan)
        if EMPTY_LAUNCH in self.peers:
            best = max(best, self.peers[EMPTY_LAUNCH])
        return best / self.ours


def load_peers(modules: Path, on_gpu: bool) -> list[Peer]:
    peers: list[Peer] = []
    for name in ["CLBlast"] if on_gpu else ["oneDNN", "OpenBLAS", "FFTW", "MKL"]:
        try:
            peers.append(NativePeer(modules, name))
        except OSError as error:
            print(f"leaving out {name}: {error}", file=sys.stderr)
    peers.append(importlib.import_module("peer_torch").TorchPeer(on_gpu))
    if on_gpu:
        peers.append(importlib.import_module("peer_cufft").CuFftPeer())
    else:
        reductions = importlib.import_module("peer_reductions")
        peers += [reductions.NumPyPeer(), reductions.OnnxRuntimePeer()]
    return peers


def as_reals(case: Case, bits: Array) -> Array:
    if case.reference.dtype == "bf16":
        bits = (bits.astype("u4") << 16).view("f4")
    reals: Array = bits.astype("f8") - case.reference.zero_point
    return reals


def is_right(case: Case, peer: Contender, batch: int) -> bool:
    assert peer.result is not None
    peer.run(batch)
    wanted = as_reals(case, case.reference.bits)
    error = np.linalg.norm(as_reals(case, peer.result()) - wanted) / np.linalg.norm(wanted)
    if error <= TOLERANCES.get(case.reference.dtype, LOOSE_TOLERANCE):
        return True
    print(f"leaving out {peer.name} on {case.op}: its error is {error:.2g}", file=sys.stderr)
    peer.close()
    return False


def seconds_per_run(contender: Contender, runs: int) -> float:
    start = time.perf_counter()
    contender.run(runs)
    return (time.perf_counter() - start) / runs


def runs_per_batch(contender: Contender, batch: int) -> int:
    runs = batch
    while (each := seconds_per_run(contender, runs)) * runs < BATCH_SECONDS / 4:
        runs *= 4
    return batch * math.ceil(BATCH_SECONDS / each / batch)


def race(contenders: list[Contender], rounds: int, on_gpu: bool, batch: int) -> list[float]:
    """The median time of each, over interleaved rounds."""
    runs = [runs_per_batch(each, batch) for each in contenders]
    times: list[list[float]] = [[] for _ in contenders]
    for done in range(rounds):
        for each, count, taken in zip(contenders, runs, times, strict=True):
            rivals = [
                min(t)
                for other, t in zip(contenders, times, strict=True)
                if t and other.name == each.name
            ]
            if done >= 2 and min(taken) > 1.5 * min(rivals):
                continue  # the same peer has a better way, or a better thread count
            if not on_gpu:
                time.sleep(0.04)  # the last contender's threads stop spinning
            each.run(max(count // 2 // batch, 1) * batch)
            taken.append(seconds_per_run(each, count))
    return [statistics.median(taken) for taken in times]


def measure(
    tenon: Tenon, peers: list[Peer], limit: Limit, case_id: str, args: argparse.Namespace
) -> Row:
    on_gpu = args.backend != "cpu"
    batch = importlib.import_module("peer_torch").GRAPH_CALLS if on_gpu else 1
    cases = [tenon.make_case(case_id)]
    ours, step = tenon.start(cases[0], args.variant)

    def rivals_on(case: Case) -> list[Contender]:
        counts = [1] if on_gpu else sorted({1, tenon.threads})
        found = (
            each for peer in peers for threads in counts for each in peer.contenders(case, threads)
        )
        return [each for each in found if is_right(case, each, batch)]

    rivals = rivals_on(cases[0])
    # Where the peers lack a form, or on the CPU may be slow in it, their users take a wider one.
    other = stand_in(case_id, on_gpu)
    if other is not None and (not rivals or (cases[0].op in PRODUCTS and not on_gpu)):
        cases.append(tenon.make_case(other[0]))
        rivals += [replace(each, name=f"{each.name} in {other[1]}") for each in rivals_on(cases[1])]
    if on_gpu:
        rivals.append(Contender(EMPTY_LAUNCH, empty_launch(args.prefix / "lib" / "bench")))
    times = race([ours, *rivals], args.rounds, on_gpu, batch)
    best: dict[str, float] = {}
    for each, seconds in zip(rivals, times[1:], strict=True):
        best[each.name] = min(seconds, best.get(each.name, math.inf))
    if min((t for name, t in best.items() if name != EMPTY_LAUNCH), default=0) >= SMALL_SECONDS:
        best.pop(EMPTY_LAUNCH, None)
    row = Row(
        case_id,
        ours.name,
        times[0],
        best,
        limit(cases[0].params["dtype"], step.operations, step.bytes),
    )
    for each in (ours, *rivals):
        each.close()
    for case in cases:
        tenon.free_case(case)
    return row


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f}" if seconds >= 1e-4 else f"{seconds * 1e6:.3g}"


def print_row(row: Row) -> None:
    peers = "; ".join(
        f"{name} {microseconds(t)}" for name, t in sorted(row.peers.items(), key=lambda p: p[1])
    )
    print(
        f"| `{row.case_id}` | {row.variant} | {microseconds(row.ours)} | {peers} "
        f"| {row.ratio:.2f} | {row.limit / row.ours:.0%} |",
        flush=True,
    )


def print_families(rows: dict[str, list[Row]]) -> None:
    print("\n| Family | Ratio, geometric mean | Worst | Its case |\n|---|--:|--:|---|")
    for family, members in rows.items():
        if compared := [row for row in members if not math.isnan(row.ratio)]:
            worst = min(compared, key=lambda row: row.ratio)
            mean = statistics.geometric_mean(row.ratio for row in compared)
            print(f"| {family} | {mean:.2f} | {worst.ratio:.2f} | `{worst.case_id}` |")


def print_peers(rows: list[Row]) -> None:
    """Against each peer alone, with no allowance for a launch."""
    print("\n| Peer | Cases | Ratio, geometric mean | Worst |\n|---|--:|--:|--:|")
    for name in sorted({name for row in rows for name in row.peers} - {EMPTY_LAUNCH}):
        ratios = [row.peers[name] / row.ours for row in rows if name in row.peers]
        mean = statistics.geometric_mean(ratios)
        print(f"| {name} | {len(ratios)} | {mean:.2f} | {min(ratios):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="case ids to time in place of the usual ones")
    parser.add_argument("--prefix", type=Path, required=True, help="a build or install folder")
    parser.add_argument("--backend", choices=["cpu", "opencl"], default="cpu")
    parser.add_argument("--option", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--variant", help="in place of the one that an embedder gets")
    parser.add_argument("--filter", action="append", metavar="GLOB", help="of families or case ids")
    parser.add_argument("--fresh", type=int, metavar="SEED", help="draw new shapes for each family")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()

    on_gpu = args.backend != "cpu"
    narrow = "isa=avx2" in args.option
    if narrow:
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2_VNNI"
    modules = args.prefix / "lib" / "bench"
    tenon = Tenon(
        modules, args.backend, args.option + ["device=gpu"] * (on_gpu and not args.option)
    )
    peers = load_peers(modules, on_gpu)
    limit, rates = gpu_limit(modules) if on_gpu else cpu_limit(modules, tenon.threads, not narrow)
    print(f"Device: {tenon.device}.\nLimits: {rates}.")
    print(f"Peers: {'; '.join(peer.version for peer in peers)}.\n")
    print("| Case | Variant | Tenon, µs | Peers, µs | Ratio | Share of limit |")
    print("|---|---|--:|---|--:|--:|")
    rows: dict[str, list[Row]] = {}
    for family, ids in (
        {"given": args.cases} if args.cases else families(on_gpu, args.fresh, args.prefix)
    ).items():
        for case_id in ids:
            names = (family, case_id)
            if any(fnmatch.filter(names, pattern) for pattern in args.filter or ["*"]):
                rows.setdefault(family, []).append(measure(tenon, peers, limit, case_id, args))
                print_row(rows[family][-1])
    print_families(rows)
    print_peers([row for members in rows.values() for row in members])


if __name__ == "__main__":
    main()
