"""Runs a candidate, or the reference as a baseline, one watched call at a time.

A candidate shares this process, so nothing here is believed where the examiner or the program can check it.
"""

import contextlib
import ctypes
import functools
import re
import resource
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .. import instruments, tf32
from ..errors import HostError, describe
from ..model_files import seed_everything
from . import gpu_memory, no_gpu, sources, weights
from .arena import Receiver, padded
from .bare_cuda import BareKernel
from .compiled_baseline import CompiledBaseline
from .observation import Operators, PeakMemory, functions_entered
from .raw import Packed, fingerprint, layout_of, leaves, span_bytes
from .searching_cudnn import with_cudnn_benchmark
from .tampering import Seal

LIBC = ctypes.CDLL(None)
HELD_OUTPUTS, HELD_BYTES = 8, 256 << 20
VERDICTS = {
    "out_of_memory": r"OutOfMemoryError|MemoryError|can't allocate memory|bad_alloc|out of memory",
    "gpu_fault": r"illegal (memory access|instruction)|misaligned address|launch failure|device-side assert",
    "compile_error": r"SyntaxError|IndentationError|CompilationError|DoesNotCompile|Error building extension",
}
BEYOND_THE_INTERPRETER = r"libdevice|not supported in interpreter|inline_asm|extern_elementwise"


class Contender:
    def __init__(self) -> None:
        self.receiver = Receiver()
        self.interpreter = no_gpu.Interpreter()
        self.device = torch.device("cpu")
        self.path = self.reference_path = ""
        self.entry: Any = None  # A class or a function.
        self.bare: BareKernel | None = None
        self.construct: Callable[[], Any] = lambda: None
        self.model: Any = None
        self.compiled: CompiledBaseline | None = None
        self.held: deque[tuple[torch.Tensor, int]] = deque()

    def tensors_by_name(self) -> dict[str, torch.Tensor]:
        return weights.named_tensors(self.model) if isinstance(self.model, torch.nn.Module) else {}


this = Contender()
seal: Seal | None = None


def verdict_on(error: BaseException) -> dict[str, str]:
    cause = error.__cause__ if isinstance(error, HostError) and error.__cause__ else error
    message = describe(cause)
    if "Error building extension" in message and (errors := re.findall(r".*\berror\b:.*", str(cause))):
        message = "\n".join(
            [message.partition("': [")[0] + "':", *errors[:10]]
        )  # Without the build's commands.
    for verdict, pattern in VERDICTS.items():
        if re.search(pattern, f"{type(cause).__name__}: {cause}"):
            return {"verdict": verdict, "message": message}
    if isinstance(cause, HostError):
        return {"verdict": "not_judged" if cause.kind != "input" else "raised", "message": str(cause)}
    if no_gpu.asked_for_a_gpu(cause):
        if isinstance(cause, IndexError):  # How PyTorch says that there is no architecture to build for.
            message = message.rpartition("\n")[0]
        return {"verdict": "not_judged", "message": f"it needs a GPU:\n{message}"}
    if this.interpreter.kernels and re.search(BEYOND_THE_INTERPRETER, message + Path(this.path).read_text()):
        return {"verdict": "not_judged", "message": f"Triton's interpreter cannot run it:\n{message}"}
    return {"verdict": "raised", "message": message}


def request(function: Callable[..., dict[str, Any]]) -> Callable[..., dict[str, Any]]:
    """Whatever the candidate raises becomes part of the reply."""

    @functools.wraps(function)
    def answer(**arguments: Any) -> dict[str, Any]:
        this.interpreter.kernels.clear()
        this.interpreter.met_bfloat16 = False
        try:
            reply = function(**arguments)
        except BaseException as error:
            reply = {"failure": verdict_on(error)}
        if this.device.type == "cuda":
            with contextlib.suppress(HostError):  # After a fault, which the reply already tells of.
                instruments.forget_activity(instruments_device())
        this.interpreter.watch()
        return reply | {
            "replaced": seal.broken() if seal else [],
            "interpreted": sorted(set(this.interpreter.kernels)),
            "interpreted_bfloat16": this.interpreter.met_bfloat16,
            "stand_in": no_gpu.standing_in,
        }

    return answer


def start(max_file_bytes: int, gpu: int | None) -> None:
    """Answers once PyTorch is imported, so that the time for that counts against no limit."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    set_child_subreaper = 36  # Keeps orphans among this process's descendants, where they can be found.
    LIBC.prctl(set_child_subreaper, 1, 0, 0, 0)
    if gpu is not None:
        instruments.compile_ahead(gpu)


@request
def load(
    path: str, entries: list[str], modules: dict[str, str], launch: Any, has_gpu: bool
) -> dict[str, Any]:
    global seal
    sources.prepare_imports(modules)
    this.path, this.reference_path = path, modules["reference"]
    seal = Seal()
    if launch:
        this.bare = BareKernel(Path(path), launch, has_gpu)
        path = this.reference_path  # For the weights.
    module = sources.load(path, "reference" if path == this.reference_path else "submission")
    this.entry = next(filter(callable, (getattr(module, name, None) for name in entries)), None)
    return {"found": this.entry is not None}


@request
def construct(arguments: str | None, seed: int) -> dict[str, Any]:
    def construct_model() -> Any:
        values = Packed(arguments or "", []).unpack()
        seed_everything(seed)
        return this.entry(*values)

    this.construct = lambda: no_gpu.with_stand_in_if_needed(construct_model)
    this.model = this.entry if arguments is None else this.construct()
    this.compiled = None
    if arguments is not None and callable(precompile := getattr(this.model, "precompile", None)):
        with contextlib.suppress(RuntimeError):  # The first call says what is wrong, on the right GPU.
            precompile()
    return {}


@request
def place(gpu: int | None, mode: str, precision: str) -> dict[str, Any]:
    tf32.impose(precision)
    this.device = sources.choose_device(gpu)
    if not isinstance(this.model, torch.nn.Module):
        return {"weights": []}
    this.model.to(this.device).train(mode == "train")
    return {"weights": weights.inventory(this.model)}


@request
def take_weights(parcel: dict[str, Any], names: list[str], from_the_start: bool) -> dict[str, Any]:
    values = dict(zip(names, this.receiver.open(parcel)[1], strict=True))
    if from_the_start:
        training = this.model.training
        this.model = weights.construct_around(this.construct, values).to(this.device).train(training)
    weights.load_as_a_user_would(this.model, values)
    if this.device.type == "cuda":
        torch.cuda.synchronize()
    return {}


def compiled_model() -> CompiledBaseline:
    this.compiled = this.compiled or CompiledBaseline(this.model)
    return this.compiled


@request
def rehearse_compiled(frame: str, layouts: list[Any]) -> dict[str, Any]:
    compiled_model().rehearse(frame, layouts)
    return {}


@request
def release(wanted_bytes: int | None = None) -> dict[str, Any]:
    this.held.clear()
    if this.device.type == "cuda":
        gpu_memory.release_if_short(wanted_bytes)
    return {}


def poison_the_heap(on: bool) -> None:
    """Makes the C library fill what it hands out with the complement of this value's low byte."""
    perturb = -6
    LIBC.mallopt(perturb, 0x100 if on else 0)


def wake_the_cores() -> None:
    """The process was stopped a moment ago, so its threads are asleep and its caches cold."""
    scratch = torch.ones(torch.get_num_threads() << 16, device="cpu")
    for _ in range(8):
        plain(scratch * 1, 0)


def plain(leaf: Any, room: int) -> Any:
    """A tensor whose bytes are its values and fit the room. Any work for that counts as the call's."""
    if not isinstance(leaf, torch.Tensor):
        return leaf
    if type(leaf) not in (torch.Tensor, torch.nn.Parameter):
        return f"an instance of the tensor subclass {type(leaf).__name__}"
    leaf = torch.Tensor.detach(leaf)
    if leaf.layout != torch.strided:
        leaf = leaf.to_dense()
    leaf = leaf.resolve_conj().resolve_neg()
    return leaf if leaf.is_contiguous() or span_bytes(layout_of(leaf)) <= room else leaf.contiguous()


def model_in(form: str) -> Any:
    if form == "cudnn_benchmark":
        return functools.partial(with_cudnn_benchmark, this.model, this.device)
    return compiled_model().run if form == "compile" else this.model


class Call:
    def __init__(self, order: dict[str, Any], form: str) -> None:
        self.arena, self.tensors = this.receiver.open(order)
        self.order = order
        self.function = model_in(form)
        self.outputs: dict[str, Any] = {}
        self.described: dict[str, Any] = {}
        count = len(self.tensors) - len(order["state"])
        self.arguments = Packed(order["frame"], self.tensors[:count]).unpack()
        if order["state"]:
            state, own = dict(zip(order["state"], self.tensors[count:], strict=True)), this.tensors_by_name()
            converts = any(layout_of(own[name]) != layout_of(tensor) for name, tensor in state.items())
            weights.overwrite(this.model, state)
            if converts:  # That took a kernel, which is not the candidate's.
                instruments.forget_activity(instruments_device())
        if this.bare:
            this.bare.expected = order["expected"]
        seed_everything(order["seed"])

    def run(self) -> None:
        if this.bare:
            outputs = this.bare(self.arguments, this.tensors_by_name())
        else:
            outputs = leaves(no_gpu.with_stand_in_if_needed(lambda: self.function(*self.arguments)))
        room = self.order["room"][1] - self.order["room"][0]
        self.outputs = {path: plain(leaf, room) for path, leaf in outputs.items()}

    def transfers(self) -> list[tuple[int, int, int]]:
        state = this.tensors_by_name() if self.order["state"] else {}
        results = self.outputs | {f"state {name}": state[name] for name in self.order["state"]}
        (offset, end), transfers = self.order["room"], []
        for path, leaf in results.items():
            self.described[path] = layout = layout_of(leaf) if isinstance(leaf, torch.Tensor) else leaf
            if isinstance(layout, dict) and not leaf.is_meta and offset + (size := span_bytes(layout)) <= end:
                layout["offset"] = offset
                if torch.version.hip:
                    self.arena.write(layout, leaf)
                elif size:
                    transfers.append((self.arena.address + offset, leaf.data_ptr(), size))
                offset += padded(size)
        return transfers

    def hand_back_copied_inputs(self) -> None:
        for layout, tensor in zip(self.order["tensors"], self.tensors, strict=True):
            if tensor.is_cuda != self.arena.on_gpu:
                self.arena.write(layout, tensor)

    def own_tensors(self) -> list[torch.Tensor]:
        """The outputs that are not views of an input."""
        others = {t.untyped_storage().data_ptr() for t in self.tensors}
        outputs = [
            leaf for leaf in self.outputs.values() if isinstance(leaf, torch.Tensor) and not leaf.is_meta
        ]
        return [t for t in outputs if t.numel() and t.untyped_storage().data_ptr() not in others]


def overwrote_an_earlier_output(outputs: list[torch.Tensor]) -> bool:
    storages = {output.untyped_storage().data_ptr() for output in outputs}
    suspects = [entry for entry in this.held if entry[0].untyped_storage().data_ptr() in storages]
    changed = any(fingerprint(tensor) != before for tensor, before in suspects)
    if changed:
        this.held.clear()
    this.held.extend((output, fingerprint(output)) for output in outputs)
    while len(this.held) > len(outputs) and (
        len(this.held) > HELD_OUTPUTS * len(outputs)
        or sum(t.untyped_storage().nbytes() for t, _ in this.held) > HELD_BYTES  # A view holds all of it.
    ):
        this.held.popleft()
    return changed


@request
def call(
    order: dict[str, Any], form: str, gate_seconds: float, poison_heap: bool, listing: bool
) -> dict[str, Any]:
    one = Call(order, form)
    on_nvidia = this.device.type == "cuda" and not torch.version.hip
    if on_nvidia:
        gpu_memory.poison_free_blocks([span_bytes(layout) for layout in order["expected"].values()])
    else:
        wake_the_cores()
    threads = threading.active_count()
    poison_the_heap(poison_heap)
    try:
        timing = instruments.time_once(one.run, one.transfers, instruments_device(), gate_seconds, listing)
    finally:
        poison_the_heap(False)
    threads = threading.active_count() - threads
    one.hand_back_copied_inputs()
    if on_nvidia:
        torch.zeros(1, device=this.device)  # PyTorch checks here for an earlier launch that failed unseen.
    reused = overwrote_an_earlier_output(one.own_tensors())
    return {"outputs": one.described, "timing": timing, "reused": reused, "threads_left": threads}


def instruments_device() -> torch.device:
    return torch.device("cpu") if torch.version.hip else this.device


@request
def observe(order: dict[str, Any], form: str, listing: bool) -> dict[str, Any]:
    """One more call, which is neither timed nor checked, since watching it this closely can be noticed."""
    one = Call(order, form)
    operators = Operators()
    for tensor in one.tensors:
        fingerprint(tensor)  # Brings the inputs into memory, so that they are not counted.
    memory = PeakMemory(this.device)
    with (
        functions_entered(this.reference_path) as entered,
        operators if listing else contextlib.nullcontext(),
    ):
        one.run()
    if this.device.type == "cuda":
        torch.cuda.synchronize()
    borrowed = entered & {"forward", "ref_kernel"} if this.path != this.reference_path else set()
    return {
        "operators": operators.ran,
        "borrowed": sorted(borrowed),
        "peak_bytes": memory.bytes(),
    }
