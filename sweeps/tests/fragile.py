"""What the tests with fragile_backend.c share."""

import json
import os
from pathlib import Path

FOLDER = Path(os.environ["TENON_BUILD"]) / "tests/fragile"
FRAGILE = f"--backend={FOLDER}/libtenon-fragile.so"
HARMLESS = (FRAGILE, "--option=isa=harmless")


def products(m=2, k=(2, 3, 4), n=2, name="products"):
    """A suite of matmul; the backend's variants go wrong where k is 3."""
    axes = {key: list(v) if isinstance(v, tuple) else v for key, v in dict(m=m, k=k, n=n).items()}
    return {
        "name": name,
        "op": "matmul",
        "axes": {key: [v] if isinstance(v, int) else v for key, v in axes.items()},
    }


def read(path):
    """The header and the records of a JSONL file."""
    header, *records = (json.loads(line) for line in Path(path).read_bytes().splitlines())
    return header, records


def outcomes(records):
    return [(r["case"], r["variant"], r["status"]) for r in records]
