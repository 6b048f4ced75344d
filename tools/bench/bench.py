"""Times Tenon beside its peers, and prints Markdown tables. docs/performance.md has the method."""

import argparse
import fnmatch
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Protocol

import numpy as np
import results
import tables
from limits import Limit, cpu_limit, empty_launch, gpu_limit
from native import Array, Case, Contender, NativePeer, Tenon
from results import EMPTY_LAUNCH, SMALL_SECONDS, Row, Setup
from shapes import families, stand_in
from targets import PRODUCTS, TARGETS, beats_limit
from timing import quickest_core, race, turn

# A peer's result counts if its relative L2 error is below this.
TOLERANCES = {"f32": 1e-4, "f64": 1e-12, "f16": 5e-3, "bf16": 2e-2}
LOOSE_TOLERANCE = 5e-2
POOLS = ("max_pool2d", "max_pool2d_grad")
SPARSE = "sparse_lengths_sum"
# The operators that each is a peer for, by backend.
PEERS = {
    "cpu": {
        "PyTorch": ("concat", "convert", "reduce", *POOLS),
        "oneDNN": (*PRODUCTS, "concat", "convert", *POOLS),
        "OpenBLAS": PRODUCTS[1:],
        "XNNPACK": PRODUCTS[:2],
        "FBGEMM": (SPARSE,),
        "ONNX Runtime": (*PRODUCTS, "reduce"),
        "NumPy": ("reduce",),
        "FFTW": ("fft",),
        "MKL": ("fft",),
    },
    "opencl": {
        "CLBlast": PRODUCTS,
        "PyTorch": (*PRODUCTS, "concat", "convert", "reduce", SPARSE, *POOLS),
        "cuFFT": ("fft",),
        "VkFFT": ("fft",),
    },
}


class Peer(Protocol):
    version: str

    def contenders(self, case: Case, threads: int) -> Iterator[Contender]: ...


def load_peers(modules: Path, args: argparse.Namespace, ops: set[str]) -> dict[str, Peer]:
    """Those that one of `ops` needs, as some take seconds to load."""
    in_python: dict[str, Callable[[], Peer]] = {
        "PyTorch": lambda: import_module("peer_torch").TorchPeer(args.backend != "cpu"),
        "ONNX Runtime": lambda: import_module("peer_onnxruntime").OnnxRuntimePeer(),
        "NumPy": lambda: import_module("peer_numpy").NumPyPeer(),
        "cuFFT": lambda: import_module("peer_cufft").CuFftPeer(),
    }
    peers = {}
    for name, its_ops in PEERS[args.backend].items():
        if ops & set(its_ops) and name in (args.peer or [name]):
            try:
                peers[name] = in_python[name]() if name in in_python else NativePeer(modules, name)
            except (OSError, ImportError) as error:
                print(f"leaving out {name}: {error}", file=sys.stderr)
    return peers


def as_reals(case: Case, bits: Array) -> Array:
    if case.reference.dtype == "bf16":
        bits = (bits.astype("u4") << 16).view("f4")
    return bits if bits.itemsize >= 4 else bits.astype("f4") - case.reference.zero_point


def is_right(case: Case, peer: Contender, grain: int) -> bool:
    assert peer.result is not None
    peer.run(grain)
    wanted = as_reals(case, case.reference.bits)
    error = np.linalg.norm(as_reals(case, peer.result()) - wanted)
    peer.run(0)
    if error <= TOLERANCES.get(case.reference.dtype, LOOSE_TOLERANCE) * np.linalg.norm(wanted):
        return True
    error /= np.linalg.norm(wanted)
    print(f"leaving out {peer.name} on {case.op}: its error is {error:.2g}", file=sys.stderr)
    peer.close()
    return False


def make_symmetric(case: Case) -> None:
    """Takes from a real_inverse's input the part that Tenon ignores and some peers do not."""
    assert case.inputs[0] is not None
    x, length = case.inputs[0].bits, case.params["lengths"][-1]
    axes = tuple(range(1, x.ndim - 2))
    for column in [0] + [length // 2] * (length % 2 == 0):
        edge = x[..., column, :]
        edge[...] = (edge + np.roll(np.flip(edge, axes), [1] * len(axes), axes) * [1, -1]) / 2


def thread_counts(threads: int, seconds: float) -> list[int]:
    """For the peers, from Tenon's time. Counts that clearly lose are not tried."""
    if seconds < 0.3e-6:
        return [1]
    if seconds > 1e-3:
        return [threads]
    return sorted({1, min(threads, 4), threads})


def measure(
    backends: list[Tenon], peers: dict[str, Peer], limit: Limit, row: Row, args: argparse.Namespace
) -> None:
    """On a GPU, a second backend has only the standard kernels."""
    tenon = backends[0]
    on_gpu = args.backend != "cpu"
    grain = import_module("peer_torch").GRAPH_CALLS if on_gpu else 1
    cases = [tenon.make_case(row.case_id)]
    op = cases[0].op
    ours, step = tenon.start(cases[0], args.variant)
    guess = 0 if on_gpu else turn(ours, on_gpu, grain)

    def rivals_on(case: Case) -> list[Contender]:
        if case.params.get("kind") == "real_inverse":
            make_symmetric(case)
        found = (
            each
            for name, peer in peers.items()
            if op in PEERS[args.backend][name]
            for threads in ([1] if name == "NumPy" else thread_counts(tenon.threads, guess))
            for each in peer.contenders(case, threads)
        )
        return [each for each in found if is_right(case, each, grain)]

    rivals = rivals_on(cases[0])
    own = len(rivals)
    # Where the peers lack a form, or on the CPU may be slow in it, their users take a wider one.
    other = stand_in(row.case_id, on_gpu)
    if other is not None and (not rivals or (op in PRODUCTS and not on_gpu)):
        cases.append(tenon.make_case(other[0]))
        rivals += [replace(each, name=f"{each.name} in {other[1]}") for each in rivals_on(cases[1])]
    if on_gpu:
        rivals.append(Contender(EMPTY_LAUNCH, empty_launch(args.prefix / "lib" / "bench")))
    row.peers = {}
    with quickest_core(rivals[-1]) if on_gpu else nullcontext():
        row.ours, *times = race([ours, *rivals], args.rounds, on_gpu, grain)
    for each, seconds in zip(rivals, times, strict=True):
        row.peers[each.name] = min(seconds, row.peers.get(each.name, math.inf))
    if (row.best or 0) >= SMALL_SECONDS:
        row.peers.pop(EMPTY_LAUNCH, None)
    row.has_peer = any(row.peers[each.name] >= 20 * each.overhead for each in rivals[:own])
    row.variant = ours.name
    for each in rivals:
        each.close()
    rivals.clear()
    row.limit = limit(cases[0], step)
    for _ in range(3):
        if beats_limit(row):
            row.limit = min(row.limit, limit(cases[0], step))
    ours.close()
    if "CLBlast" in row.peers:
        standard = backends[1].start(cases[0], None)[0]
        row.standard = race([standard], args.rounds, on_gpu, grain)[0]
        standard.close()
    for case in cases:
        tenon.free_case(case)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="case ids to time in place of the usual ones")
    parser.add_argument("--prefix", type=Path, required=True, help="a build or install folder")
    parser.add_argument("--backend", choices=list(PEERS), default="cpu")
    parser.add_argument("--option", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--variant", help="in place of the one that an embedder gets")
    parser.add_argument("--filter", action="append", metavar="GLOB", help="of families or case ids")
    parser.add_argument("--fresh", type=int, metavar="SEED", help="draw new shapes for each family")
    parser.add_argument("--peer", action="append", metavar="NAME", help="leave out the others")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--results", type=Path, metavar="FILE", help="add to this file, and skip what it has"
    )
    parser.add_argument("--again", action="store_true", help="time what the file has too")
    args = parser.parse_args()
    if unknown := set(args.peer or []) - set(PEERS[args.backend]):
        parser.error(f"no peer {unknown.pop()}; there are {', '.join(PEERS[args.backend])}")
    return args


def main() -> None:
    args = parse_arguments()
    on_gpu = args.backend != "cpu"
    narrow = "isa=avx2" in args.option
    if narrow:
        # Only this peer is held to AVX2. Like Tenon, it may use VNNI in 256 bits.
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2_VNNI"
        args.peer = args.peer or ["oneDNN"]
    # Idle threads spin for a millisecond or two: between calls, but not through the next turn.
    os.environ.update(KMP_BLOCKTIME="2", OPENBLAS_THREAD_TIMEOUT="22")
    chosen = {"given": args.cases} if args.cases else families(on_gpu, args.fresh, args.prefix)
    rows = {
        (args.fresh, case_id): Row(family, case_id, "", math.nan, {}, seed=args.fresh)
        for family, ids in chosen.items()
        for case_id in ids
        if any(fnmatch.filter((family, case_id), pattern) for pattern in args.filter or ["*"])
    }
    if args.results and args.results.exists() and not args.again:
        rows |= {key: row for key, row in results.load(args.results).rows.items() if key in rows}
    if due := [row for row in rows.values() if not row.variant or beats_limit(row)]:
        modules = args.prefix / "lib" / "bench"
        options = args.option + ["device=gpu"] * (on_gpu and not args.option)
        tenon = Tenon(modules, args.backend, options)
        backends = [tenon]
        if on_gpu:
            backends.append(Tenon(modules, args.backend, [*options, "kernels=standard"]))
        peers = load_peers(modules, args, {row.case_id.split(",")[0] for row in due})
        limit, rates = (
            gpu_limit(modules) if on_gpu else cpu_limit(modules, tenon.threads, not narrow)
        )
        setup = Setup(args.backend, tenon.device, rates, [peer.version for peer in peers.values()])
        results.append(args.results, setup)
        print(f"Device: {setup.device}.\nLimits: {rates}.\nPeers: {'; '.join(setup.peers)}.\n")
        print(tables.cases_table([]))
        for row in due:
            measure(backends, peers, limit, row, args)
            results.append(args.results, row)
            print(tables.line(tables.case_cells(row)), flush=True)
    done = list(rows.values())
    summary = tables.targets_table(TARGETS[args.backend], done, names_worst=True)
    print(
        "", tables.NOTES, tables.families_table(done), tables.peers_table(done), summary, sep="\n\n"
    )
    if wrong := [row.case_id for row in done if beats_limit(row)]:
        raise SystemExit(
            "\n".join(["Faster than their limits, and so timed again on resuming:", *wrong])
        )


if __name__ == "__main__":
    main()
