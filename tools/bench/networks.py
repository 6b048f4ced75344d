"""The networks of models.py, as ONNX files with inputs to match."""

import shutil
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx.version_converter
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

Inputs = dict[str, NDArray[Any]]
OPSET = 17
SAMPLES = 16  # for quantizing
TOKENS = 128
VOCABULARY = 30522
TABLES, ROWS, BAG = 8, 10000, 4


class Block(nn.Module):  # type: ignore[misc]
    """A module with named parts, and a function that uses them."""

    def __init__(self, function: Callable[..., Tensor], **parts: nn.Module) -> None:
        super().__init__()
        self.function = function
        for name, part in parts.items():
            self.add_module(name, part)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(self, *inputs)


def conv(before: int, after: int, kernel: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    layer = nn.Conv2d(before, after, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [layer, nn.BatchNorm2d(after)]


def bottleneck(before: int, width: int, stride: int) -> nn.Module:
    layers = conv(before, width, 1) + conv(width, width, 3, stride) + conv(width, 4 * width, 1)
    shortcut = conv(before, 4 * width, 1, stride) if before != 4 * width else []

    def forward(m: Any, x: Tensor) -> Tensor:
        y = m.bn2(m.conv2(m.bn1(m.conv1(x)).relu())).relu()
        return (m.bn3(m.conv3(y)) + m.downsample(x)).relu()

    names = ["conv1", "bn1", "conv2", "bn2", "conv3", "bn3"]
    parts = dict(zip(names, layers, strict=True))
    return Block(forward, downsample=nn.Sequential(*shortcut), **parts)


def resnet50() -> nn.Module:
    """The parts have the names of the published weights."""
    parts = dict(zip(["conv1", "bn1"], conv(3, 64, 7, 2), strict=True))
    for stage, count in enumerate([3, 4, 6, 3]):
        width = 64 << stage
        blocks = [bottleneck(2 * width, width, 2) if stage > 0 else bottleneck(64, 64, 1)]
        blocks += [bottleneck(4 * width, width, 1) for _ in range(count - 1)]
        parts[f"layer{stage + 1}"] = nn.Sequential(*blocks)

    def forward(m: Any, x: Tensor) -> Tensor:
        x = nn.functional.max_pool2d(m.bn1(m.conv1(x)).relu(), 3, 2, 1)
        x = m.layer4(m.layer3(m.layer2(m.layer1(x))))
        return m.fc(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))

    return Block(forward, fc=nn.Linear(2048, 1000), **parts)


def mobilenet_v2() -> nn.Module:
    layers = [*conv(3, 32, 3, 2), nn.ReLU6()]
    before = 32
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for after, count, stride in stages:
        for index in range(count):
            wide = before if after == 16 else 6 * before
            body = nn.Sequential(
                *([*conv(before, wide, 1), nn.ReLU6()] if wide != before else []),
                *conv(wide, wide, 3, stride if index == 0 else 1, wide),
                nn.ReLU6(),
                *conv(wide, after, 1),
            )
            layers.append(Block(lambda m, x: x + m.body(x), body=body) if index > 0 else body)
            before = after
    head = [nn.ReLU6(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000)]
    return nn.Sequential(*layers, *conv(320, 1280, 1), *head)


def encoder() -> nn.Module:
    """A BERT of the sizes of all-MiniLM-L6-v2."""
    width, heads = 384, 12

    def layer(m: Any, x: Tensor, mask: Tensor) -> Tensor:
        q, k, v = (
            part(x).view(x.shape[0], x.shape[1], heads, -1).transpose(1, 2)
            for part in (m.query, m.key, m.value)
        )
        if x.is_cuda:  # as a peer, PyTorch gets its fused kernel
            mixed = nn.functional.scaled_dot_product_attention(q, k, v, mask)
        else:
            mixed = (q @ k.transpose(2, 3) / (width // heads) ** 0.5 + mask).softmax(-1) @ v
        x = m.first(x + m.out(mixed.transpose(1, 2).flatten(2)))
        return m.second(x + m.down(nn.functional.gelu(m.up(x))))

    def forward(m: Any, ids: Tensor, attended: Tensor, types: Tensor) -> Tensor:
        places = torch.arange(ids.shape[1], device=ids.device)
        x = m.norm(m.words(ids) + m.types(types) + m.places(places))
        mask = (1 - attended[:, None, None, :].to(x.dtype)) * -10000
        for each in m.layers:
            x = each(x, mask)
        return x

    def make_layer() -> nn.Module:
        parts = {name: nn.Linear(width, width) for name in ("query", "key", "value", "out")}
        parts |= {name: nn.LayerNorm(width) for name in ("first", "second")}
        return Block(layer, up=nn.Linear(width, 1536), down=nn.Linear(1536, width), **parts)

    return Block(
        forward,
        words=nn.Embedding(VOCABULARY, width),
        types=nn.Embedding(2, width),
        places=nn.Embedding(512, width),
        norm=nn.LayerNorm(width),
        layers=nn.ModuleList(make_layer() for _ in range(6)),
    )


def dlrm() -> nn.Module:
    def perceptron(*sizes: int) -> nn.Module:
        pairs = [(nn.Linear(sizes[i], size), nn.ReLU()) for i, size in enumerate(sizes[1:])]
        # The default weights shrink the signal until every score is about a half.
        for layer, _ in pairs:
            nn.init.kaiming_normal_(layer.weight)
        return nn.Sequential(*(layer for pair in pairs for layer in pair))

    rows, columns = torch.tril_indices(TABLES + 1, TABLES + 1, -1)

    def forward(m: Any, dense: Tensor, sparse: Tensor) -> Tensor:
        x = m.bottom(dense)
        bags = [table(sparse[:, i]).sum(1) for i, table in enumerate(m.tables)]
        features = torch.stack([x, *bags], 1)
        pairs = (features @ features.transpose(1, 2))[:, rows, columns]
        return m.last(m.top(torch.cat([x, pairs / 8], 1))).sigmoid()

    return Block(
        forward,
        bottom=perceptron(13, 512, 256, 64),
        tables=nn.ModuleList(nn.Embedding(ROWS, 64) for _ in range(TABLES)),
        top=perceptron(64 + len(rows), 512, 256),
        last=nn.Linear(256, 1),
    )


def make_inputs(name: str, batch: int, seed: int = 0) -> Inputs:
    random = np.random.default_rng(seed)
    if name == "dlrm":
        return {
            "dense": random.standard_normal((batch, 13), "f4"),
            "sparse": random.integers(0, ROWS, (batch, TABLES, BAG)),
        }
    if name in ("minilm", "encoder"):
        ids = random.integers(1000, VOCABULARY, (batch, TOKENS))
        attended = np.arange(TOKENS) < random.integers(TOKENS // 2, TOKENS, (batch, 1))
        return {
            "input_ids": ids,
            "attention_mask": attended.astype("i8"),
            "token_type_ids": np.zeros_like(ids),
        }
    return {"image": random.standard_normal((batch, 3, 224, 224), "f4")}


def download(repository: str, file: str) -> str:
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download(repository, file))


def example_of(name: str) -> tuple[Tensor, ...]:
    return tuple(map(torch.from_numpy, make_inputs(name, 2).values()))


def build(name: str) -> nn.Module:
    torch.manual_seed(0)
    makers = {"mobilenet_v2": mobilenet_v2, "encoder": encoder, "dlrm": dlrm}
    network = makers.get(name, resnet50)()
    if name == "resnet50":
        from safetensors.torch import load_file

        network.load_state_dict(load_file(download("timm/resnet50.a1_in1k", "model.safetensors")))
    else:
        # Without real statistics the signal would die away, and leave only the last biases.
        for part in network.modules():
            part.momentum = 1
        network(*example_of(name))
    return network.eval()


def export(name: str, path: Path) -> None:
    if name == "minilm":
        shutil.copyfile(download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
        return
    inputs = make_inputs(name, 1)
    torch.onnx.export(
        build(name),
        example_of(name),
        path,
        input_names=list(inputs),
        output_names=["y"],
        dynamic_axes={port: {0: "batch"} for port in [*inputs, "y"]},
        opset_version=OPSET,
        dynamo=False,
    )


def quantize(name: str, source: Path, path: Path) -> None:
    """With ONNX Runtime's static quantizer, and a scale for each channel of a weight."""
    from onnxruntime.quantization import QuantType, quantize_static
    from onnxruntime.quantization.shape_inference import quant_pre_process

    samples = make_inputs(name, SAMPLES, seed=1)
    each = ({port: values[[i]] for port, values in samples.items()} for i in range(SAMPLES))
    onnx.save(onnx.version_converter.convert_version(onnx.load(source), OPSET), path)
    quant_pre_process(path, path, skip_symbolic_shape=True)
    graph = onnx.load(path).graph
    results = {name for node in graph.node for name in node.output}
    quantize_static(
        path,
        path,
        SimpleNamespace(get_next=lambda: next(each, None)),
        op_types_to_quantize=["MatMul"] if "input_ids" in samples else None,
        # It is quicker with the products of attention left in f32.
        nodes_to_exclude=[
            node.name
            for node in graph.node
            if node.op_type == "MatMul" and node.input[1] in results
        ],
        per_channel=True,
        # Without VNNI, ONNX Runtime's sums saturate unless weights have 7 bits.
        reduce_range="vnni" not in Path("/proc/cpuinfo").read_text(),
        activation_type=QuantType.QUInt8,
    )


def kept(path: Path, make: Callable[[Path], None]) -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        part = path.with_suffix(".part.onnx")
        make(part)
        part.rename(path)
    return path


def model_file(name: str, folder: Path) -> Path:
    return kept(folder / f"{name}.onnx", lambda path: export(name, path))


def quantized_file(name: str, folder: Path) -> Path:
    source = model_file(name, folder)
    return kept(folder / f"{name}_qdq.onnx", lambda path: quantize(name, source, path))
