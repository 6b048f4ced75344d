"""onnx_seeds.py FOLDER CASE... writes each case's model, with its later inputs as constants."""

import sys
from pathlib import Path

import onnx

for case in map(Path, sys.argv[2:]):
    if not (case / "model.onnx").exists():
        continue
    model = onnx.load(str(case / "model.onnx"))
    for index, port in list(enumerate(model.graph.input))[1:]:
        file = case / f"test_data_set_0/input_{index}.pb"
        if port.type.HasField("tensor_type") and file.exists():
            model.graph.initializer.append(onnx.load_tensor(str(file)))
            model.graph.initializer[-1].name = port.name
    (Path(sys.argv[1]) / case.name).write_bytes(model.SerializeToString())
