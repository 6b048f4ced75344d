"""The cases that are timed, as case ids, by family. Each family has small and large ones."""

import random
import re
import subprocess
from collections.abc import Callable
from pathlib import Path

CONV = [
    "input=1x5x5x8,filters=8,kernel=3",
    "input=1x15x15x64,filters=64,kernel=3",
    "input=1x56x56x64,filters=64,kernel=3,pad=1",
    "input=1x56x56x64,filters=256,kernel=1",
    "input=1x224x224x3,filters=64,kernel=7,stride=2,pad=3",
    "input=1x7x7x512,filters=512,kernel=3,pad=1",
    "input=1x56x56x144,filters=144,kernel=3,pad=1,groups=144",
]
FC = [
    "m=4,k=256,n=48",
    "m=1,k=1024,n=1024",
    "m=64,k=4096,n=1024",
    "m=128,k=384,n=1536",
]
MATMUL = [
    "batch=24,m=15,k=256,n=15",
    "batch=12,m=128,k=32,n=128,transpose_b=true",
    "m=1024,k=1024,n=1024",
]
CONCAT = [
    "shape=8x16x32,count=4,axis=1",
    "shape=16x32x64,count=128,axis=2",
    "shape=32x64x128,count=64,axis=0",
]
SPARSE = [
    "rows=100000,dim=64,bags=256,bag_size=80x120",
    "rows=10000,dim=128,bags=2048,bag_size=10x50",
    "rows=1000000,dim=32,bags=1024,bag_size=80x120",
]
REDUCE = [f"shape=64x4x280x82,over={over}" for over in ("0x1x2x3", "0x1x2", "0", "1", "3")]
POOL = ["input=2x30x30x32,kernel=2,stride=2,pad=1", "input=32x112x112x64,kernel=3,stride=2,pad=1"]
CONVERT = ["shape=100000", "shape=16000000"]
FFT_SUITES = ["pow2", "pow3", "pow5", "prime", "mix", "blocks", "inner_batch"]
FFT_OTHERS = [
    "lengths=64x64x64",
    "lengths=256x256x256",
    "lengths=81x81x81",
    "lengths=17x19x23",
    "lengths=100x200x50",
    "lengths=1024",
    "lengths=1024,batch=1000",
    "lengths=4099",
    "lengths=1048576",
    "lengths=1048576,kind=real_forward",
    "lengths=480x640,kind=real_forward",
    "lengths=2048x2048",
]


def fft_families(prefix: Path, seed: int) -> dict[str, list[str]]:
    """From each main suite of fft3d.json: eight interleaved cases, shared evenly among its kinds
    and precisions, and two planar ones."""
    draw = random.Random(seed)
    drawn: dict[str, list[str]] = {}
    planar: list[str] = []
    for suite in FFT_SUITES:
        command = [str(prefix / "bin" / "sweep-runner"), "--list", f"--suite={suite}"]
        ids = subprocess.check_output([*command, "grids/fft3d.json"], text=True).split()
        forms: dict[str, list[str]] = {}
        for case_id in ids:
            if "planar" not in case_id:
                form = "".join(re.findall(r"kind=\w+|dtype=\w+", case_id))
                forms.setdefault(form, []).append(case_id)
        drawn[f"fft,{suite}"] = [
            case_id for form in forms.values() for case_id in draw.sample(form, 8 // len(forms))
        ]
        planar += draw.sample([case_id for case_id in ids if "planar" in case_id], 2)
    return drawn | {"fft,planar": planar}


def fresh_shapes(seed: int) -> dict[str, list[str]]:
    """Four shapes of each operator, with sizes that are uniform in their logarithm."""
    draw = random.Random(seed)

    def size(low: int, high: int) -> int:
        return round(float(low * (high / low) ** draw.random()))

    def image() -> str:
        return f"input={size(1, 8)}x{size(7, 80)}x{size(7, 80)}x{size(8, 256)}"

    makers: dict[str, Callable[[], str]] = {
        "conv2d": lambda: (
            f"{image()},filters={size(8, 256)},kernel={draw.choice(['1', '3,pad=1', '3,stride=2'])}"
        ),
        "fully_connected": lambda: f"m={size(1, 512)},k={size(32, 4096)},n={size(16, 2048)}",
        "matmul": lambda: (
            f"batch={size(1, 16)},m={size(8, 512)},k={size(16, 1024)},n={size(8, 512)}"
        ),
        "concat": lambda: (
            f"shape={size(8, 64)}x{size(8, 64)}x{size(8, 256)},"
            f"count={size(2, 64)},axis={draw.randrange(3)}"
        ),
        "sparse_lengths_sum": lambda: (
            f"rows={size(1000, 300000)},dim={4 * size(4, 64)},"
            f"bags={size(512, 4096)},bag_size=10x{size(20, 100)}"
        ),
        "reduce": lambda: (
            f"shape={size(50, 300)}x{size(50, 300)}x{size(50, 300)},"
            f"over={draw.choice(['0', '1', '2', '0x1', '1x2'])}"
        ),
        "pool": lambda: f"{image()},kernel={size(2, 4)},stride={size(1, 3)}",
        "convert": lambda: f"shape={size(10**5, 10**7)}",
    }
    return {op: [make() for _ in range(4)] for op, make in makers.items()}


def families(on_gpu: bool, seed: int | None, prefix: Path) -> dict[str, list[str]]:
    shapes = {
        "conv2d": CONV + ["input=32x56x56x64,filters=64,kernel=3,pad=1"] * on_gpu,
        "fully_connected": FC,
        "matmul": MATMUL + ["m=4096,k=4096,n=4096"] * on_gpu,
        "concat": CONCAT,
        "sparse_lengths_sum": SPARSE,
        "reduce": REDUCE,
        "pool": POOL,
        "convert": CONVERT,
    }
    if seed is not None:
        shapes = fresh_shapes(seed)
    shapes["max_pool2d"] = shapes["max_pool2d_grad"] = shapes["pool"]

    def dtypes(*names: str) -> list[str]:
        return [f"dtype={name}" for name in names]

    forms = {
        "conv2d": dtypes("f32", "f16", "bf16", "qc8"),
        "fully_connected": dtypes("f32", "f16", "bf16", "qc8"),
        "matmul": dtypes("f32", "f16", "bf16", "qc8"),
        "convert": [
            "to=f16,dtype=f32",
            "to=qs8,dtype=f32",
            "to=f8e4m3,dtype=f32",
            "to=f32,dtype=bf16",
        ],
        "concat": dtypes("f32", "qs8"),
        "sparse_lengths_sum": [
            "dtype=f32",
            "format=fused,dtype=f32",
            "format=rowwise,dtype=f16",
            "format=fused,accumulate=f16,dtype=f16",
        ],
        "reduce": [
            *dtypes("f32", "f64", "f16", "i8"),
            "index=false,dtype=f32",
            "index=false,dtype=i8",
        ],
        "max_pool2d": dtypes("f32", "bf16", "f8e4m3"),
        "max_pool2d_grad": dtypes("f32", "bf16", "f8e4m3"),
    }
    found = {
        f"{op},{form}": [f"{op},{shape},{form}" for shape in shapes[op]]
        for op in forms
        for form in forms[op]
    } | fft_families(prefix, seed or 0)
    if seed is None:
        found["fft,others"] = [f"fft,{shape},dtype=f32" for shape in FFT_OTHERS]
    return found


def stand_in(case_id: str, on_gpu: bool) -> tuple[str, str] | None:
    """The nearest form of a case that the peers have, and its name."""
    if case_id.startswith("sparse_lengths_sum"):
        name, other = "fused f32", re.sub(r"format=.*", "format=fused,dtype=f32", case_id)
    elif case_id.startswith("fft"):
        name, other = "interleaved", re.sub(r",\w+_planar=true", "", case_id)
    else:
        name = "f16" if on_gpu else "f32"
        other = re.sub(r"dtype=(?!f32)\w+", f"dtype={name}", case_id)
    return (other, name) if other != case_id else None
