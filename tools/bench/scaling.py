"""Times the cpu backend alone on 1, 2, 4 and more threads. It needs no peers."""

import argparse
import fnmatch
import os
import statistics
from pathlib import Path

import tables
from native import Tenon
from timing import turn

# From far too small for a second thread to large enough for all.
SHAPES = {
    "conv2d": [
        "input=1x5x5x8,filters=8,kernel=3",
        "input=1x7x7x64,filters=64,kernel=1",
        "input=1x15x15x64,filters=64,kernel=3",
        "input=1x7x7x512,filters=512,kernel=3,pad=1",
        "input=1x56x56x64,filters=64,kernel=3,pad=1",
        "input=1x56x56x64,filters=256,kernel=1",
        "input=1x56x56x64,filters=64,kernel=3,pad=1,dtype=qc8",
        "input=1x224x224x3,filters=32,kernel=3,stride=2,pad=1",
        "input=1x14x14x96,filters=96,kernel=3,pad=1,groups=96",
        "input=1x56x56x144,filters=144,kernel=3,pad=1,groups=144",
    ],
    "fully_connected": [
        "m=4,k=256,n=48",
        "m=16,k=256,n=64",
        "m=16,k=512,n=256",
        "m=1,k=1024,n=1024",
        "m=64,k=4096,n=1",
        "m=64,k=4096,n=1024",
        "m=128,k=384,n=1536,dtype=qc8",
    ],
    "matmul": [
        "batch=4,m=12,k=128,n=12",
        "batch=24,m=15,k=256,n=15",
        "batch=12,m=128,k=32,n=128,transpose_b=true",
        "m=768,k=768,n=768",
    ],
    "concat": [
        "shape=8x16x32,count=4,axis=1",
        "shape=8x16x32,count=32,axis=2",
        "shape=16x32x64,count=16,axis=0,dtype=qs8",
        "shape=16x32x64,count=128,axis=2",
    ],
    "convert": ["shape=30000,to=f16", "shape=300000,to=qs8", "shape=4000000,to=f16"],
    "sparse_lengths_sum": [
        "rows=100,dim=32,bags=16,bag_size=80x120",
        "rows=10000,dim=64,bags=64,bag_size=80x120,format=fused",
        "rows=100000,dim=64,bags=256,bag_size=80x120",
    ],
    "reduce": [
        "shape=100x200,over=1",
        "shape=50x60x70,over=0x1,index=false",
        "shape=64x4x280x82,over=0x1x2",
        "shape=64x4x280x82,over=3",
    ],
    "max_pool2d": ["input=2x30x30x32,kernel=2,stride=2", "input=2x112x112x64,kernel=3,stride=2"],
    "max_pool2d_grad": [
        "input=2x30x30x2,kernel=2,stride=2,pad=1",
        "input=2x30x30x32,kernel=2,stride=2,pad=1",
        "input=4x112x112x64,kernel=3,stride=2,pad=1",
    ],
    "fft": [
        "lengths=8x16x16",
        "lengths=17x19x23",
        "lengths=16x32x32,kind=real_forward",
        "lengths=32x32x32",
        "lengths=32x32x32,kind=real_inverse,dtype=f64",
        "lengths=4x128x128",
        "lengths=64x64x64",
        "lengths=128x128x128,dtype=f64",
        "lengths=16384",
        "lengths=1048576",
    ],
}


def slowdown(times: list[float]) -> float:
    """The most that a time is above one with fewer threads."""
    return max(later / min(times[: i + 1]) for i, later in enumerate(times)) - 1


def measure(backends: list[Tenon], case_id: str, rounds: int) -> list[float]:
    cases = {backend: backend.make_case(case_id) for backend in backends}
    contenders = [backend.start(case, None)[0] for backend, case in cases.items()]
    turns = [[turn(each, on_gpu=False, grain=1) for each in contenders] for _ in range(rounds)]
    for each in contenders:
        each.close()
    for backend, case in cases.items():
        backend.free_case(case)
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="case ids to time in place of the usual ones")
    parser.add_argument("--prefix", type=Path, required=True, help="a build or install folder")
    parser.add_argument("--option", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--filter", default="*", metavar="GLOB", help="of case ids")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    cores = len(os.sched_getaffinity(0))
    counts = sorted({min(1 << power, cores) for power in range(cores.bit_length() + 1)})
    modules = args.prefix / "lib" / "bench"
    backends = [Tenon(modules, "cpu", [*args.option, f"threads={count}"]) for count in counts]
    print(f"Device: {backends[-1].device}.\n")
    head = [f"{count} threads:" for count in counts[1:]]
    print(tables.table(["Case", "1 thread, µs:", *head, "Worst slowdown:"]))
    usual = [f"{op},{shape}" for op, shapes in SHAPES.items() for shape in shapes]
    slowdowns = {}
    for case_id in fnmatch.filter(args.cases or usual, args.filter):
        times = measure(backends, case_id, args.rounds)
        slowdowns[case_id] = slowdown(times)
        speedups = [f"{times[0] / each:.2f}" for each in times[1:]]
        cells = [tables.microseconds(times[0]), *speedups, f"{slowdowns[case_id]:.0%}"]
        print(tables.line([f"`{case_id}`", *cells]), flush=True)
    over = {case_id: lost for case_id, lost in slowdowns.items() if lost > 0.1}
    print(f"\nMore threads cost over 10% on {len(over)} of {len(slowdowns)} cases.")
    for case_id in sorted(over, key=over.__getitem__, reverse=True):
        print(f"- `{case_id}`: {over[case_id]:.0%}")


if __name__ == "__main__":
    main()
