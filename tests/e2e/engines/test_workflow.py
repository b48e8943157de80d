"""prepare, compile and verify on a dense model, and what its archive offers."""

import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from engine_tools import MODELS, QUICKLY, Unpacked, assert_same, compile_model, floats, onnx_runtime, prepare

pytestmark = pytest.mark.xdist_group("engine_workflow")
JETPACK_NVRTC = Path(sys.prefix, "jetpack-6/nvidia/cuda_nvrtc")
ENGINES = ["fp32.tgz", "fp16.tgz", "bf16.tgz", "int8.tgz"]


@pytest.fixture(scope="module")
def built(new_program, tmp_path_factory):
    program = new_program(tmp_path_factory.mktemp("workflow"))
    prepare(
        program, "classifier.py", "--taps", "all", "--frames", 3, "--dynamic", "batch=1..8@image:0,words:0"
    )
    program("dataset", "add", "samples", "model.npz")
    program.report = compile_model(program, "--arch-spec", "cpu", "--budget", 1)
    compile_model(program, *QUICKLY, "--dataset", "samples", precision="fp16,bf16,int8")
    program.engine = Unpacked(program.folder / "fp32.tgz")
    return program


def repacked(program, change):
    with (
        tarfile.open(program.folder / "fp32.tgz") as source,
        tarfile.open(program.folder / "changed.tgz", "w:gz", compresslevel=1) as out,
    ):
        for member in source:
            contents = change(member.name, source.extractfile(member).read())
            member.size = len(contents)
            out.addfile(member, io.BytesIO(contents))
    return "changed.tgz"


def test_each_precision_is_as_close_as_its_digits_allow(built):
    report = built.json("verify", "reference.npz", *ENGINES)
    errors = [build["outputs"][0]["relative_error"] for build in report["builds"]]
    assert errors == sorted(errors) and errors[0] < 1e-5 < errors[1] < 2e-3 and errors[3] < 0.05
    assert [build["first_divergence"] for build in report["builds"]] == [None] * 4
    assert len(report["builds"][3]["quantisation"]["int8_layers"]) == 5
    program = json.loads(
        (Unpacked(built.folder / "int8.tgz").folder / "share/fusewright/program.json").read_text()
    )
    assert {"int8", "uint8"} <= {buffer["dtype"] for buffer in program["plan"]["buffers"]}


def test_scores_are_numpys(built):
    scores = built.json("verify", "reference.npz", "bf16.tgz")["builds"][0]["outputs"][0]
    files = (
        built.folder / "reference.npz",
        Unpacked(built.folder / "bf16.tgz").folder / "share/fusewright/captured/outputs.npz",
    )
    frames = ("", "frame1/", "frame2/")
    wanted, got = (
        np.stack([np.load(file)[f"{frame}output.logits"] for frame in frames]).astype(float) for file in files
    )
    floor = 0.01 * np.sqrt((wanted**2).mean((1, 2), keepdims=True))
    error = abs(got - wanted)
    assert scores["mape"] == pytest.approx(100 * (error / np.maximum(abs(wanted), floor)).mean())
    assert (scores["mse"], scores["max_diff"]) == pytest.approx(((error**2).mean(), error.max()))
    assert scores["cosine"] == pytest.approx(
        (got * wanted).sum() / np.linalg.norm(got) / np.linalg.norm(wanted), abs=1e-12
    )
    assert scores["top1"] == pytest.approx((got.argmax(2) == wanted.argmax(2)).mean())


def test_gate_tables_and_page(built):
    built("verify", "reference.npz", "fp32.tgz", "--max-mape", 0.01)
    text = built(
        "verify", "reference.npz", "fp32.tgz", "int8.tgz", "--max-mape", 0.01, "--html", "v.html", status=1
    ).stdout
    assert re.search(r"int8.tgz .* FAILED", text) and not re.search(r"fp32.tgz .* FAILED", text)
    for part in ("host PyTorch", "p99", "Profile of fp32.tgz", "mix/Conv"):
        assert part in text and part in (built.folder / "v.html").read_text()


def test_taps_name_the_first_layer_that_diverges(built):
    arrays = dict(np.load(built.folder / "reference.npz"))
    for name in ("frame1/tap:mixed", "tap:norm"):
        arrays[name] = arrays[name] * 1.1
    np.savez(built.folder / "drifted.npz", **arrays)
    build = built.json("verify", "drifted.npz", "fp32.tgz")["builds"][0]
    assert build["first_divergence"] == "mixed"
    assert build["taps"][0]["name"] == "stem.2"


def test_automatic_taps_leave_the_kernels_alone(built, fusewright):
    text = onnx.printer.to_text(onnx.load(built.folder / "model.onnx"))
    assert "tap:norm" in text
    renamed = (built.folder / "model.onnx").read_bytes().replace(b"tap:", b"tip:")
    (fusewright.folder / "model.onnx").write_bytes(renamed)
    shutil.copy(built.folder / "model.npz", fusewright.folder)
    assert compile_model(fusewright, *QUICKLY)["builds"][0]["kernels"] == built.report["builds"][0]["kernels"]
    assert (
        "another model" in fusewright("verify", built.folder / "reference.npz", "fp32.tgz", status=2).stderr
    )

    shutil.copy(built.folder / "model.onnx", fusewright.folder)
    np.savez(fusewright.folder / "model.npz", image=floats(2, 3, 12, 12), words=np.zeros((2, 5), np.int64))
    compile_model(fusewright, *QUICKLY)
    assert (
        "another input" in fusewright("verify", built.folder / "reference.npz", "fp32.tgz", status=2).stderr
    )


@pytest.mark.parametrize("batch", [1, 5, 8])
def test_every_size_agrees_with_onnx_runtime(built, batch):
    inputs = {"image": floats(batch, 3, 12, 12), "words": np.arange(5 * batch).reshape(batch, 5) % 20}
    assert_same(built.engine(**inputs), onnx_runtime(built.folder, inputs))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"picture": floats(1)}, "no input 'picture'"),
        ({"words": None}, "'words' has not been given"),
        ({"image": floats(9, 3, 12, 12)}, "must have [batch=1..8, 3, 12, 12]"),
        ({"image": floats(3, 3, 12, 12)}, "'batch' is 3"),
        ({"image": np.zeros((2, 3, 12, 12))}, "is float64, but must be float32"),
        ({"words": np.full((2, 5), 20)}, "'words/Gather' got an index that is out of range"),
        ({"words": np.array([None])}, "pickled"),
    ],
)
def test_bad_inputs_are_named(built, change, message):
    inputs = {"image": floats(2, 3, 12, 12), "words": np.zeros((2, 5), np.int64)} | change
    assert message in built.engine(
        status=2, **{name: value for name, value in inputs.items() if value is not None}
    )


def test_arrays_read_alike_however_they_were_saved(built, tmp_path):
    image, words = floats(2, 3, 12, 12), np.arange(10).reshape(2, 5)
    wanted = built.engine(image=image, words=words)
    np.savez_compressed(
        tmp_path / "odd.npz", np.asfortranarray(image).astype(">f4"), np.asfortranarray(words)
    )
    built.engine.run("--input", tmp_path / "odd.npz", "--output", tmp_path / "out.npz")
    assert_same(np.load(tmp_path / "out.npz"), wanted, 0)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "odd.npz").read_bytes()[:-40])
    assert "truncated" in built.engine.run("--input", tmp_path / "cut.npz", status=2)


def test_it_needs_only_glibc(built):
    for file in [built.engine.demo, *built.engine.folder.rglob("*.so")]:
        needed = re.findall(r"NEEDED.*\[(.*)]", subprocess.check_output(["readelf", "-d", file], text=True))
        assert all(re.match(r"(libc|libm|libmvec|ld-linux.*)\.so", name) for name in needed), needed


def test_c_program_built_with_the_cmake_config(built, tmp_path):
    shutil.copy(MODELS / "user.c", tmp_path / "main.c")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(user C)\nfind_package(FusewrightEngine REQUIRED)\n"
        "add_executable(user main.c)\ntarget_link_libraries(user Fusewright::Engine)\n"
        'target_compile_definitions(user PRIVATE FOLDER="${FusewrightEngine_FOLDER}")\n'
    )
    for arguments in (["-B", "build", f"-DCMAKE_PREFIX_PATH={built.engine.folder}"], ["--build", "build"]):
        subprocess.run(["cmake", *arguments], cwd=tmp_path, check=True)
    error, result = subprocess.check_output([tmp_path / "build/user"], text=True).splitlines()
    wanted = onnx_runtime(
        built.folder, {"image": np.zeros((1, 3, 12, 12), np.float32), "words": np.zeros((1, 5), np.int64)}
    )
    assert error == "the input 'image' has not been given"
    assert list(map(float, result.split())) == pytest.approx([1, wanted["output.logits"][0, 9]], abs=1e-5)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("manifest.json", b'"version": 1', b'"version": 2', "version 2 of the engine format"),
        ("manifest.json", b'"fp32"', b'"fp16"', "manifest.json does not match"),
        ("share/fusewright/weights.bin", b"\x3e", b"\x3f", "weights.bin does not match"),
        ("share/fusewright/kernels/", b"ELF", b"elf", ".so does not match"),
    ],
)
def test_damaged_or_newer_engines_are_refused(built, tmp_path, file, old, new, message):
    changed = repacked(
        built, lambda name, contents: contents.replace(old, new, 1) if name.startswith(file) else contents
    )
    assert message in built("verify", "reference.npz", changed, status=2).stderr
    assert message in Unpacked(built.folder / changed, tmp_path).run(status=2)


def test_an_engine_that_was_packed_again_reads_alike(built, tmp_path):
    engine = Unpacked(built.folder / "fp32.tgz", tmp_path / "engine")
    (engine.folder / "manifest.json").write_text(json.dumps(engine.manifest, sort_keys=True), newline="\r\n")
    with tarfile.open(tmp_path / "again.tgz", "w:gz", compresslevel=1) as archive:
        archive.add(engine.folder, "./engine")
    builds = built.json("verify", "reference.npz", "fp32.tgz", tmp_path / "again.tgz")["builds"]
    assert builds[0]["outputs"] == builds[1]["outputs"]


def test_a_truncated_archive_is_refused(built):
    (built.folder / "cut.tgz").write_bytes((built.folder / "fp32.tgz").read_bytes()[:-3000])
    assert "truncated" in built("verify", "reference.npz", "cut.tgz", status=2).stderr


@pytest.mark.parametrize("cuda_home", [None, JETPACK_NVRTC], ids=["found", "cuda12"])
def test_kernels_compile_for_a_jetson_that_is_not_here(built, fusewright, cuda_home):
    if cuda_home:
        if not cuda_home.exists():
            pytest.skip("needs the NVRTC 12 that `make test` installs")
        fusewright.environment |= {"CUDA_HOME": str(cuda_home), "FUSEWRIGHT_PYTHON": "/no/python"}
    for name in ("model.onnx", "model.npz"):
        shutil.copy(built.folder / name, fusewright.folder)
    options = ("--arch-spec", "cuda-sm87", "--dataset-path", "model.npz")
    assert compile_model(fusewright, *options, precision="int8")["builds"][0]["ran"] is False
    engine = Unpacked(fusewright.folder / "int8.tgz")
    assert "built for cuda-sm87" in engine.run(status=3)
    if cuda_home:  # CUDA 13 writes version 8 of the cubin's ABI, which a driver for CUDA 12 refuses.
        assert {cubin.read_bytes()[8] for cubin in engine.folder.rglob("*.cubin")} == {7}
    assert "was not run" in fusewright("verify", built.folder / "reference.npz", "int8.tgz", status=2).stderr


def test_a_tap_whose_channels_are_last_says_so(fusewright):
    prepare(fusewright, Path(__file__).parents[3] / "examples/classifier.py", "--taps", "all")
    options = ("--arch-spec", "cuda-sm80", "--budget", 0)
    outputs = compile_model(fusewright, *options, precision="fp16")["builds"][0]["outputs"]
    shapes = {each["name"]: each["shape"] for each in outputs}
    assert shapes["tap:features.0.2.channels_last"] == [4, 32, 32, 32]
    assert shapes["tap:features.1.2.channels_last"] == [4, 16, 16, 64]


@pytest.mark.gpu
def test_on_a_gpu(built, fusewright):
    for name in ("model.onnx", "model.npz", "reference.npz"):
        shutil.copy(built.folder / name, fusewright.folder)
    report = compile_model(
        fusewright, "--budget", 3, "--dataset-path", "model.npz", precision="fp32,fp16,bf16,int8"
    )
    assert report["arch_spec"].startswith("cuda")
    fusewright("verify", "reference.npz", "fp32.tgz", "--max-mape", 0.01)
    fusewright("verify", "reference.npz", *ENGINES, "--max-mape", 10)
