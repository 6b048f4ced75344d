#!/usr/bin/env python3
"""seeds.py KEY FOLDER FILE... writes each file once for each item of its list KEY."""

import json
import sys
from pathlib import Path

key, folder, *files = sys.argv[1:]
for path in map(Path, files):
    whole = json.loads(path.read_text())
    for index, item in enumerate(whole.get(key, [])):
        seed = Path(folder) / f"{path.stem}{index}"
        seed.write_text(json.dumps(whole | {key: [item]}, separators=(",", ":")))
