"""Times engines of seeded models on the GPU, beside torch.compile with freezing, replayed from a CUDA graph.

    pip install torchvision transformers
    python benchmarks/engine_speed.py resnet50 mobilenet vit bert [--batches 1 32] [--int8 resnet50-32]

Both times are the median wall time of a run whose inputs are on the device. The peer is in float16 with
channels last. Other options go to `fusewright compile`.
"""

import argparse
import contextlib
import json
import os
import runpy
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy

HERE = Path(__file__).resolve().parent
MODEL = HERE / "models/seeded.py"
PROGRAM = os.environ.get("FUSEWRIGHT_PROGRAM", str(HERE.parent / "build/dev/bin/fusewright"))
RUNS = 200


def serve_as_peer() -> None:
    """Says when it has compiled, and gives its time in ms when it is asked."""
    import torch
    import torch._inductor.config

    torch._inductor.config.freezing = True
    torch.set_grad_enabled(False)
    source = runpy.run_path(str(MODEL))
    model, x = source["Model"]().eval().cuda().half(), source["get_fwd_args"]()[0].cuda()
    if x.is_floating_point():
        model, x = (each.half().to(memory_format=torch.channels_last) for each in (model, x))
    compiled = torch.compile(model, dynamic=False)
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            compiled(x)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        compiled(x)
    print("ready", flush=True)
    input()
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        graph.replay()
        torch.cuda.synchronize()
        times.append(1e3 * (time.perf_counter() - start))
    print(statistics.median(times))


def start_peer(case: str) -> subprocess.Popen[str]:
    environment = os.environ | {"ENGINE_MODEL": case, "TORCHINDUCTOR_COMPILE_THREADS": "2"}
    command = [sys.executable, "-c", "import engine_speed; engine_speed.serve_as_peer()"]
    return subprocess.Popen(
        command, cwd=HERE, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def run(folder: Path, *command: str) -> Any:
    environment = os.environ | {"ENGINE_MODEL": folder.name}
    result = subprocess.run(
        [*command, "--json"], cwd=folder, env=environment, stdout=subprocess.PIPE, check=True
    )
    return json.loads(result.stdout)


def write_dataset(folder: Path) -> None:
    """Shuffles the sample's elements, so that no engine is scored on what it was calibrated with."""
    with numpy.load(folder / "model.npz") as sample:
        x = sample["x"]
    numpy.savez(folder / "dataset.npz", x=numpy.random.default_rng(0).permutation(x.ravel()).reshape(x.shape))


def build(folder: Path, precisions: list[str], options: list[str]) -> list[Any]:
    folder.mkdir(parents=True, exist_ok=True)
    files = ["--onnx-out", "model.onnx", "--npz-out", "model.npz", "--reference-out", "reference.npz"]
    if not (folder / "reference.npz").exists():
        run(folder, PROGRAM, "prepare", str(MODEL), *files)
    write_dataset(folder)
    files = ["--onnx", "model.onnx", "--npz", "model.npz", "--dataset-path", "dataset.npz"]
    options = [*options, "--precision", ",".join(precisions), "--no-benchmark", "-o", "{precision}.tgz"]
    builds: list[Any] = run(folder, PROGRAM, "compile", *files, *options)["builds"]
    for each in builds:
        (folder / each["precision"]).mkdir(exist_ok=True)
        subprocess.run(["tar", "xzf", each["output"], "-C", each["precision"]], cwd=folder, check=True)
        each["scores"] = run(folder, PROGRAM, "verify", "reference.npz", each["output"])["builds"][0]
    return builds


def row_for(folder: Path, built: Any, peer_ms: float | None) -> str:
    demo = f"{built['precision']}/bin/fusewright_inference_demo"
    timed = run(folder, demo, "--benchmark", "--profile-layers", "--runs", str(RUNS))
    (folder / f"{built['precision']}.json").write_text(json.dumps(timed))
    own_ms = timed["benchmark"]["p50_ms"]
    cells = [folder.name, built["precision"], f"{own_ms:.3f}"]
    cells += [f"{peer_ms:.3f}", f"{peer_ms / own_ms:.2f}"] if peer_ms else ["", ""]
    cells.append(f"{min(output['cosine'] for output in built['scores']['outputs']):.6f}")
    return " | ".join([*cells, f"{built['seconds']:.0f}", f"{timed['load_seconds']:.2f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=["resnet50", "mobilenet", "vit", "bert"])
    parser.add_argument("--batches", nargs="+", default=["1", "32"])
    parser.add_argument("--int8", nargs="*", default=[], help="cases to build at int8 too")
    parser.add_argument("--peer", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument(
        "--jobs", type=int, default=1, help="engines to build at once, which blurs their tuning"
    )
    parser.add_argument("--folder", type=Path, default=Path("build/engines"))
    arguments, options = parser.parse_known_args()
    cases = [f"{model}-{batch}" for model in arguments.models for batch in arguments.batches]
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(arguments.jobs) as pool:
        peers = {case: stack.enter_context(start_peer(case)) for case in cases if arguments.peer}
        builds = {
            case: pool.submit(
                build, arguments.folder / case, ["fp16"] + ["int8"] * (case in arguments.int8), options
            )
            for case in cases
        }
        pool.shutdown()
        are_ready = {case: peer.stdout and peer.stdout.readline() for case, peer in peers.items()}
        print("model | precision | ms | peer's ms | speed-up | cosine | built in s | loads in s")
        for case in cases:
            peer_ms = float(peers[case].communicate("\n")[0].split()[-1]) if are_ready.get(case) else None
            if error := builds[case].exception():
                print(f"{case}: {error}")
                continue
            for built in builds[case].result():
                print(row_for(arguments.folder / case, built, peer_ms), flush=True)


if __name__ == "__main__":
    main()
