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
    "input=1x14x14x256,filters=256,kernel=3,pad=1",
    "input=1x14x14x1024,filters=256,kernel=1",
    "input=1x56x56x128,filters=128,kernel=3,stride=2,pad=1",
    "input=1x224x224x3,filters=32,kernel=3,stride=2,pad=1",
    "input=1x56x56x144,filters=24,kernel=1",
    "input=1x14x14x576,filters=576,kernel=3,stride=2,pad=1,groups=576",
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
# For a GPU alone.
LARGE = {
    "conv2d": ["input=32x56x56x64,filters=64,kernel=3,pad=1"],
    "matmul": ["m=4096,k=4096,n=4096"],
    "max_pool2d_grad": [
        "input=16x224x224x64,kernel=2,stride=2",
        "input=64x56x56x128,kernel=2,stride=2",
        "input=128x55x55x96,kernel=3,stride=2",
    ],
}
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
POOL = ["input=32x112x112x64,kernel=3,stride=2,pad=1"]
CONVERT = ["shape=100000", "shape=16000000"]
# By operator: a grid, and how many shapes of its classic suite are timed beside those above.
CLASSIC = {
    "conv2d": ("conv", 6),
    "fully_connected": ("fc", 14),
    "matmul": ("batch_matmul", 7),
    "concat": ("concat", 12),
    "sparse_lengths_sum": ("slws", 6),
    "reduce": ("reduce", 4),
    "pool": ("max_pool_grad", 5),
}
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


def suite_ids(prefix: Path, grid: str, suite: str) -> list[str]:
    command = [str(prefix / "bin" / "sweep-runner"), "--list", f"--suite={suite}"]
    return subprocess.check_output([*command, f"grids/{grid}.json"], text=True).split()


def shipped_shapes(prefix: Path) -> dict[str, list[str]]:
    shapes = {
        "conv2d": CONV,
        "fully_connected": FC,
        "matmul": MATMUL,
        "concat": CONCAT,
        "sparse_lengths_sum": SPARSE,
        "reduce": REDUCE,
        "pool": POOL,
        "convert": CONVERT,
    }
    for op, (grid, count) in CLASSIC.items():
        classic = {
            re.split(r",(?:dtype|format|fn)=", case_id.split(",", 1)[1])[0]
            for case_id in suite_ids(prefix, grid, "classic")
        }
        shapes[op] = shapes[op] + random.Random(0).sample(sorted(classic - {*shapes[op]}), count)
    return shapes


def fft_families(prefix: Path, seed: int) -> dict[str, list[str]]:
    """From each main suite of fft3d.json: eight interleaved cases, shared evenly among its kinds
    and precisions, and a planar one."""
    draw = random.Random(seed)
    drawn: dict[str, list[str]] = {}
    planar: list[str] = []
    for suite in FFT_SUITES:
        ids = suite_ids(prefix, "fft3d", suite)
        forms: dict[str, list[str]] = {}
        for case_id in ids:
            if "planar" not in case_id:
                form = "".join(re.findall(r"kind=\w+|dtype=\w+", case_id))
                forms.setdefault(form, []).append(case_id)
        drawn[f"fft,{suite}"] = [
            case_id for form in forms.values() for case_id in draw.sample(form, 8 // len(forms))
        ]
        planar += draw.sample([case_id for case_id in ids if "planar" in case_id], 1)
    return drawn | {"fft,planar": planar}


def fresh_shapes(seed: int) -> dict[str, list[str]]:
    """Sizes are uniform in their logarithm."""
    draw = random.Random(seed)

    def size(low: int, high: int) -> int:
        return round(float(low * (high / low) ** draw.random()))

    def image(channels: int, side: int = 80, batch: int = 4) -> str:
        return f"input={size(1, batch)}x{size(7, side)}x{size(7, side)}x{channels}"

    def conv(channels: int, filters: int, side: int = 80) -> str:
        window = draw.choice(["1", "1", "3,pad=1", "3,stride=2"])
        return f"{image(channels, side)},filters={filters},kernel={window}"

    def depthwise(channels: int) -> str:
        window = draw.choice(["3,pad=1", "3,stride=2,pad=1", "5,pad=2"])
        return f"{image(channels)},filters={channels},kernel={window},groups={channels}"

    def first_layer() -> str:
        window = draw.choice(["3,pad=1", "3,stride=2,pad=1", "5,stride=2", "7,stride=2,pad=3"])
        return f"input=1x{size(32, 256)}x{size(32, 256)}x3,filters={size(16, 64)},kernel={window}"

    def wide_3x3() -> str:
        return f"{image(size(64, 320), 56, 2)},filters={size(64, 320)},kernel=3,pad=1"

    def fully_connected(m: int, k: int, n: int) -> str:
        return f"m={size(1, m)},k={size(16, k)},n={size(1 if m < 64 else 16, n)}"

    def matmul(least: int, most: int) -> str:
        m, k, n = size(least, most), size(16, 1024), size(least, most)
        return f"batch={size(1, 16)},m={m},k={k},n={n}"

    def concat(most: int) -> str:
        shape = f"{size(2, most)}x{size(4, 2 * most)}x{size(8, 256)}"
        return f"shape={shape},count={size(2, 64)},axis={draw.randrange(3)}"

    def sparse() -> str:
        table = f"rows={size(100, 300000)},dim={4 * size(4, 64)}"
        return f"{table},bags={size(16, 4096)},bag_size=10x{size(20, 120)}"

    def reduce() -> str:
        shape = "x".join(str(size(50, 300)) for _ in range(3))
        return f"shape={shape},over={draw.choice(['0', '1', '2', '0x1', '1x2'])}"

    def pool() -> str:
        return f"{image(size(4, 256), 112, 8)},kernel={size(2, 4)},stride={size(1, 3)}"

    # How many of each kind, and how one is drawn.
    makers: dict[str, list[tuple[int, Callable[[], str]]]] = {
        "conv2d": [
            (4, lambda: conv(size(4, 32), size(4, 32), 16)),
            (7, lambda: conv(size(16, 512), size(16, 256))),
            (4, wide_3x3),
            (4, lambda: depthwise(size(16, 512))),
            (3, first_layer),
        ],
        "fully_connected": [
            (8, lambda: fully_connected(16, 2048, 512)),
            (8, lambda: fully_connected(512, 4096, 2048)),
        ],
        "matmul": [(5, lambda: matmul(4, 24)), (6, lambda: matmul(24, 512))],
        "concat": [(4, lambda: concat(8)), (6, lambda: concat(64))],
        "sparse_lengths_sum": [(8, sparse)],
        "reduce": [(7, reduce)],
        "pool": [(7, pool)],
        "convert": [(3, lambda: f"shape={size(10**4, 10**7)}")],
    }
    return {
        op: [make() for count, make in kinds for _ in range(count)] for op, kinds in makers.items()
    }


def fresh_large_shapes(seed: int) -> dict[str, list[str]]:
    """For a GPU alone. Channels and matrices come in eights, as they do in networks."""
    draw = random.Random(seed)

    def eights(low: int, high: int) -> int:
        return 8 * draw.randint(low // 8, high // 8)

    def image() -> str:
        sides = f"{draw.randint(48, 96)}x{draw.randint(48, 96)}"
        return f"input={draw.randint(24, 40)}x{sides}x{eights(80, 128)}"

    def concat() -> str:
        shape = f"{draw.randint(16, 48)}x{draw.randint(32, 96)}x{eights(64, 256)}"
        return f"shape={shape},count={draw.randint(16, 64)},axis={draw.randrange(3)}"

    return {
        "conv2d": [f"{image()},filters={eights(64, 128)},kernel=3,stride=2,pad=1"],
        "matmul": [",".join(f"{name}={eights(1024, 3072)}" for name in "mkn") for _ in range(2)],
        "concat": [concat() for _ in range(2)],
        "max_pool2d_grad": [f"{image()},kernel={draw.randint(2, 3)},stride=2" for _ in range(3)],
    }


def fresh_transforms(seed: int) -> list[str]:
    """Lengths that are in no grid: any up to 160 with no prime factor above 13."""
    draw = random.Random(seed)
    lengths = [n for n in range(6, 161) if 30030**7 % n == 0]
    return [
        f"fft,lengths={'x'.join(map(str, draw.choices(lengths, k=3)))},kind={kind},dtype={dtype}"
        for kind in ("forward", "inverse", "real_forward", "real_inverse")
        for dtype in ("f32", "f64")
    ]


def families(on_gpu: bool, seed: int | None, prefix: Path) -> dict[str, list[str]]:
    shapes = shipped_shapes(prefix) if seed is None else fresh_shapes(seed)
    shapes["max_pool2d"] = shapes["max_pool2d_grad"] = shapes["pool"]
    # A form is timed on every shape, or on every second, third or fourth.
    products = {"dtype=f32": 1, "dtype=f16": 1 if on_gpu else 4, "dtype=bf16": 3, "dtype=qc8": 1}
    forms = {
        "conv2d": products,
        "fully_connected": products,
        "matmul": products,
        "convert": {
            "to=f16,dtype=f32": 1,
            "to=qs8,dtype=f32": 1,
            "to=f8e4m3,dtype=f32": 1,
            "to=f32,dtype=bf16": 1,
        },
        "concat": {"dtype=f32": 1, "dtype=bf16": 3, "dtype=qs8": 2},
        "sparse_lengths_sum": {
            "dtype=f32": 1,
            "format=fused,dtype=f32": 1,
            "format=rowwise,dtype=f16": 3,
            "format=fused,accumulate=f16,dtype=f16": 3,
        },
        "reduce": {
            "dtype=f32": 1,
            "dtype=f64": 3,
            "dtype=f16": 4,
            "dtype=i8": 2,
            "index=false,dtype=f32": 1,
            "index=false,dtype=i8": 2,
        },
        "max_pool2d": {"dtype=f32": 1, "dtype=bf16": 3, "dtype=f8e4m3": 4},
        "max_pool2d_grad": {"dtype=f32": 1, "dtype=bf16": 2, "dtype=f8e4m3": 4},
    }
    large = {} if not on_gpu else LARGE if seed is None else fresh_large_shapes(seed)
    found = {
        f"{op},{form}": [
            f"{op},{each},{form}"
            for each in shapes[op][::step] + large.get(op, []) * ("f8" not in form)
        ]
        for op in forms
        for form, step in forms[op].items()
    } | fft_families(prefix, seed or 0)
    if seed is None:
        found["fft,others"] = [f"fft,{shape},dtype=f32" for shape in FFT_OTHERS]
    else:
        found["fft,others"] = fresh_transforms(seed)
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
