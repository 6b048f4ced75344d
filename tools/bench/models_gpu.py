"""Times whole networks on a GPU beside PyTorch, replayed as a CUDA graph. Both have their inputs
and outputs on the device, and are first checked against PyTorch in f32."""

import argparse
import copy
import ctypes as c
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import results
import tables
import torch
from limits import empty_launch
from native import DTYPES, Array, Contender, Tenon, declare
from networks import Inputs, build, make_inputs, model_file
from peer_torch import TorchPeer, replayed
from results import EMPTY_LAUNCH, Row
from timing import quickest_core, race
from torch import nn

NETWORKS = ["resnet50_random", "encoder"]
# Of the relative L2 error. Random weights amplify it.
TOLERANCES = {"f32": 1e-3, "f16": 0.2}


def fold_batch_norms(module: nn.Module) -> None:
    for (name, first), (later, second) in pairwise(list(module.named_children())):
        if isinstance(second, nn.BatchNorm2d):
            setattr(module, name, nn.utils.fuse_conv_bn_eval(first, second))
            setattr(module, later, nn.Identity())
    for child in module.children():
        fold_batch_norms(child)


def start_peer(network: nn.Module, inputs: Inputs, precision: str) -> Contender:
    dtype = {"f32": torch.float32, "f16": torch.float16}[precision]
    network = copy.deepcopy(network).to("cuda", dtype, memory_format=torch.channels_last)
    given = [torch.from_numpy(values).cuda() for values in inputs.values()]
    given = [x.to(dtype, memory_format=torch.channels_last) if x.ndim == 4 else x for x in given]
    run = replayed(lambda: network(*given), calls=1)
    return Contender("PyTorch", run, lambda: network(*given).float().cpu().numpy())


def start_ours(
    tenon: Tenon, modules: Path, model: Path, inputs: Inputs, precision: str, like: Array
) -> Contender:
    library = c.CDLL(str(modules / "libbench-model.so"))
    start = declare(library, "bench_model_start", *[c.c_void_p] * 4, c.c_int)
    run = declare(library, "bench_model_run", c.c_int, c.c_void_p, c.c_int64)
    fetch = declare(library, "bench_model_fetch", c.c_int, c.c_void_p, c.c_void_p, c.c_int64)
    stop = declare(library, "bench_model_stop", None, c.c_void_p)
    with tempfile.TemporaryDirectory() as folder:
        for port, values in inputs.items():
            np.save(Path(folder, port), values)
        words = [f"{port}={folder}/{port}.npy".encode() for port in inputs]
        files = (c.c_char_p * (len(words) + 1))(*words)
        dtype = [name for name, _ in DTYPES].index(precision)
        handle = tenon.checked(start(tenon.backend, bytes(model), files, dtype))

    def result() -> Array:
        y = np.empty_like(like)
        tenon.checked(run(handle, 1) == 0 and fetch(handle, y.ctypes.data, y.nbytes) == 0)
        return y

    return Contender(
        "best", lambda runs: tenon.checked(run(handle, runs) == 0), result, lambda: stop(handle)
    )


def result_of(contender: Contender) -> Array:
    assert contender.result is not None
    return contender.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=NETWORKS, help="of networks.py")
    parser.add_argument("--prefix", type=Path, required=True, help="a build or install folder")
    parser.add_argument("--folder", type=Path, default="build-models", help="keeps the models")
    parser.add_argument("--batch", type=int, action="append", help="the default is 1 and 32")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--results", type=Path, metavar="FILE", help="add to this file")
    args = parser.parse_args()
    modules = args.prefix / "lib" / "bench"
    tenon = Tenon(modules, "opencl", ["device=gpu"])
    launch = Contender(EMPTY_LAUNCH, empty_launch(modules))
    print(f"Device: {tenon.device}.\nPeer: {TorchPeer(on_gpu=True).version}.\n")
    print(tables.cases_table([]))
    for name in args.networks:
        model, network = model_file(name, args.folder), build(name).requires_grad_(False)
        fold_batch_norms(network)
        for batch in args.batch or (1, 32):
            inputs = make_inputs(name, batch)
            peers = {each: start_peer(network, inputs, each) for each in TOLERANCES}
            wanted = result_of(peers["f32"])
            for precision, peer in peers.items():
                ours = start_ours(tenon, modules, model, inputs, precision, wanted)
                for each in (ours, peer):
                    error = np.linalg.norm(result_of(each) - wanted) / np.linalg.norm(wanted)
                    if not error <= TOLERANCES[precision]:
                        raise SystemExit(f"{each.name} errs by {error:.2g} on {name}, {precision}")
                with quickest_core(launch):
                    own, other = race([ours, peer], args.rounds, on_gpu=True)
                ours.close()
                case_id = f"model,network={name},batch={batch},dtype={precision}"
                row = Row(f"model,dtype={precision}", case_id, ours.name, own, {peer.name: other})
                results.append(args.results, row)
                print(tables.line(tables.case_cells(row)), flush=True)


if __name__ == "__main__":
    main()
