"""Compiles real models, and scores and times each engine beside ONNX Runtime or spconv.

    pip install transformers scikit-image
    python benchmarks/engines.py resnet50 mobilenet vit bert lidar [--precision fp32,fp16,int8] [--folder DIR]

Images are crops of scikit-image's photographs, and texts are paragraphs of this project's manual. int8 is
calibrated on other crops and paragraphs than it is scored on. Other options go to `fusewright compile`.
"""

import argparse
import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

HERE = Path(__file__).resolve().parent
PROGRAM = os.environ.get("FUSEWRIGHT_PROGRAM", str(HERE.parent / "build/dev/bin/fusewright"))
SCORED_FRAMES, CALIBRATION_FRAMES = 2, 4


def fusewright(folder: Path, *arguments: str) -> Any:
    environment = os.environ | {"ENGINE_MODEL": folder.name}
    result = subprocess.run(
        [PROGRAM, *arguments, "--json"], cwd=folder, env=environment, stdout=subprocess.PIPE, check=True
    )
    return json.loads(result.stdout)


def frames_of(path: Path) -> list[dict[str, Any]]:
    frames: dict[str, dict[str, Any]] = {}
    for key, array in np.load(path).items():
        frame, _, name = key.rpartition("/")
        frames.setdefault(frame, {})[name] = array
    return list(frames.values())


def save_frames(path: Path, frames: list[dict[str, Any]]) -> None:
    named = {
        f"frame{number}/{name}".removeprefix("frame0/"): array
        for number, frame in enumerate(frames)
        for name, array in frame.items()
    }
    np.savez(path, **named)


def onnx_runtime_reference(folder: Path, frames: list[dict[str, Any]]) -> float:
    """Writes its outputs, and gives its median time in ms."""
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    names = [output.name for output in session.get_outputs()]
    save_frames(
        folder / "peer.npz", [dict(zip(names, session.run(None, frame), strict=True)) for frame in frames]
    )
    times = []
    for _ in range(9):
        start = time.perf_counter()
        session.run(None, frames[0])
        times.append(1e3 * (time.perf_counter() - start))
    return float(np.median(times))


def measure(folder: Path, precisions: str, options: list[str]) -> None:
    is_sparse = folder.name == "lidar"
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "prepared.json").exists():
        count = 1 if is_sparse else SCORED_FRAMES + CALIBRATION_FRAMES
        files = ["--onnx-out", "model.onnx", "--npz-out", "all.npz", "--reference-out", "torch.npz"]
        model = HERE / "models" / ("lidar_backbone.py" if is_sparse else "pretrained.py")
        prepared = fusewright(folder, "prepare", str(model), *files, "--frames", str(count))
        (folder / "prepared.json").write_text(json.dumps(prepared))
    frames = frames_of(folder / "all.npz")
    save_frames(folder / "scored.npz", frames[:SCORED_FRAMES])
    save_frames(folder / "calibration.npz", frames[SCORED_FRAMES:] or frames)
    files = [
        "--onnx",
        "model.onnx",
        "--npz",
        "scored.npz",
        "--dataset-path",
        "calibration.npz",
        "-o",
        "{precision}.tgz",
    ]
    report = fusewright(folder, "compile", *files, "--precision", precisions, *options)
    if is_sparse:
        host = json.loads((folder / "prepared.json").read_text())["host"]
        peer = f"spconv on {host['name']} {host['benchmark']['p50_ms']:.1f} ms"
    else:
        peer = f"ONNX Runtime {onnx_runtime_reference(folder, frames[:SCORED_FRAMES]):.1f} ms"
    print(f"{folder.name} on {report['hardware']}; {peer}")
    for build in report["builds"]:
        scores = fusewright(folder, "verify", "torch.npz" if is_sparse else "peer.npz", build["output"])[
            "builds"
        ][0]
        parts = [f"cosine {min(output['cosine'] for output in scores['outputs']):.7f}"]
        parts += [f"{build['benchmark']['p50_ms']:.1f} ms"] if "benchmark" in build else []
        parts += [f"built in {build['seconds']:.0f} s", f"loads in {build['load_seconds']:.2f} s"]
        if layers := build.get("quantisation"):
            parts.append(f"{len(layers['int8_layers'])} layers in int8, {len(layers['fp16_layers'])} in fp16")
        print(f"  {build['precision']}: {', '.join(parts)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=["resnet50", "mobilenet", "vit", "bert", "lidar"])
    parser.add_argument("--precision", default="fp32,fp16,int8")
    parser.add_argument("--folder", type=Path, default=Path("build/engines"))
    arguments, options = parser.parse_known_args()
    for name in arguments.models:
        measure(arguments.folder / name, arguments.precision, options)


if __name__ == "__main__":
    main()
