"""MODEL THREADS --input=NAME=FILE...: what loading costs ONNX Runtime, in tenon-run's words.

The memory that Python and its imports take beforehand is left out.
"""

import re
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime


def megabytes(key: str) -> float:
    return int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024e-6


def main(model: str, threads: str, *flags: str) -> None:
    inputs = {name: np.load(file) for _, name, file in (flag.split("=", 2) for flag in flags)}
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = int(threads)
    before = megabytes("VmRSS")
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])
    milliseconds = 1e3 * (time.perf_counter() - start)
    session.run(None, inputs)
    print(f"loaded and compiled in {milliseconds} ms; peak memory {megabytes('VmHWM') - before} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
