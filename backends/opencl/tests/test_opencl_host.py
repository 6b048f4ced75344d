"""The choice of a device, and the disk cache of built programs."""

import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["TENON_BUILD"])
COMMAND = [BUILD / "bin/sweep-runner", "--backend=opencl", "--verbose", "--case=clamp,shape=9"]


def start(*args, **env):
    environment = os.environ | {key: str(value) for key, value in env.items()}
    return subprocess.Popen(
        [*COMMAND, *args],
        env=environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def finish(process, status=0):
    output = process.communicate()[0]
    assert process.returncode == status, output
    return output


def test_the_device_is_named_first_and_can_be_chosen():
    first = next(line for line in finish(start()).splitlines() if not line.startswith("warning"))
    assert first.startswith("backend opencl: ")
    part = first.split(": ")[1][2:9].upper()
    assert first in finish(start("--option", f"device={part}"))
    finish(start("--option", "device=0"))
    assert "  0: " in finish(start("--option", "device=no such thing"), 3)


def test_the_kernels_can_be_held_to_the_standard_ones():
    assert "1 passed" in finish(start("--option", "kernels=standard"))
    assert "all or standard" in finish(start("--option", "kernels=fast"), 2)


def test_no_device_at_all(tmp_path):
    assert "no OpenCL device" in finish(start(OCL_ICD_VENDORS=tmp_path), 3)


def test_a_driver_without_its_icd_file_is_explained(tmp_path):
    output = finish(start(OCL_ICD_VENDORS=tmp_path, LD_LIBRARY_PATH=BUILD / "tests/driver"), 3)
    assert "NVIDIA" in output
    assert "/etc/OpenCL/vendors/nvidia.icd" in output


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b[: len(b) // 2],
        lambda b: b[:3],
        lambda b: b"",
        lambda b: b[:-1] + bytes([b[-1] ^ 1]),
    ],
)
def test_a_damaged_entry_is_built_again(tmp_path, damage):
    assert "built a program" in finish(start(TENON_CACHE_DIR=tmp_path))
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert "built a program" in finish(start(TENON_CACHE_DIR=tmp_path))
    assert "built a program" not in finish(start(TENON_CACHE_DIR=tmp_path))


def test_several_processes_fill_the_cache_at_once(tmp_path):
    cache = tmp_path / "new" / "folder"
    for process in [start(TENON_CACHE_DIR=cache) for _ in range(6)]:
        finish(process)
    assert len(list(cache.iterdir())) == 1
    assert "built a program" not in finish(start(TENON_CACHE_DIR=cache))


def test_a_cache_that_cannot_be_written_is_no_error():
    assert "cannot write the cache" in finish(start(TENON_CACHE_DIR="/dev/null/cache"))
