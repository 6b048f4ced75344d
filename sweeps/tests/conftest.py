import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

BUILD = Path(os.environ["TENON_BUILD"])


class Runner:
    """Runs sweep-runner in an empty folder."""

    program = BUILD / "bin/sweep-runner"
    modules = BUILD / "tests"
    faulty = f"--backend={modules}/libtenon-faulty.so"

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *args, status=0):
        done = subprocess.run(
            [self.program, *args],
            cwd=self.folder,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        assert done.returncode in (status if isinstance(status, tuple) else (status,)), (
            done.stdout + done.stderr
        )
        return done

    def ids(self, *args):
        return self("--list", *args).stdout.splitlines()

    def records(self, *args, status=0):
        self("--jsonl=out.jsonl", *args, status=status)
        lines = (self.folder / "out.jsonl").read_text().splitlines()
        self.header = json.loads(lines[0])
        return [json.loads(line) for line in lines[1:]]

    def dumped(self, case, *args, backend="cpu"):
        (record,) = self.records(
            f"--backend={backend}", "--variant=best", "--dump=a/b", f"--case={case}", *args
        )
        return {path.name[:-4]: np.load(path) for path in (self.folder / record["dump"]).iterdir()}

    def grid(self, content, name="grid.json"):
        """Takes the file's bytes or text, or one suite."""
        if isinstance(content, dict):
            content = json.dumps({"suites": [content]})
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)


@pytest.fixture
def run(tmp_path):
    return Runner(tmp_path)
