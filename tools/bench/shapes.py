"""The cases that are timed, as case ids, by family. Each family has small and large ones."""

CONV = [
    "input=1x5x5x8,filters=8,kernel=3",
    "input=1x15x15x64,filters=64,kernel=3",
    "input=1x56x56x64,filters=64,kernel=3,pad=1",
    "input=1x56x56x64,filters=256,kernel=1",
    "input=1x224x224x3,filters=64,kernel=7,stride=2,pad=3",
    "input=1x7x7x512,filters=512,kernel=3,pad=1",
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


def families(on_gpu: bool) -> dict[str, list[str]]:
    conv = CONV + ["input=32x56x56x64,filters=64,kernel=3,pad=1"] * on_gpu
    matmul = MATMUL + ["m=4096,k=4096,n=4096"] * on_gpu
    return {
        f"{op} {dtype}": [f"{op},{shape},dtype={dtype}" for shape in shapes]
        for op, shapes in (("conv2d", conv), ("fully_connected", FC), ("matmul", matmul))
        for dtype in ("f32", "f16", "bf16", "qc8")
    }
