"""triton_compiler.py FILE BACKEND:ARCHITECTURE KERNEL WARPS TYPE...

Writes a line with the kernel's shared memory, and then its binary, beside FILE. It needs no GPU, and starts
quickly since it does without PyTorch.
"""

import sys


def main(file: str, target: str, name: str, warps: str, *types: str) -> None:
    sys.path[0] = file.rpartition("/")[0]  # This script's own neighbours could hide Python's modules.
    import importlib
    from pathlib import Path

    import triton
    from triton.backends.compiler import GPUTarget

    kernel = getattr(importlib.import_module(Path(file).stem), name)
    aligned = {(place,): [["tt.divisibility", 16]] for place, each in enumerate(types) if each[0] == "*"}
    source = triton.compiler.ASTSource(kernel, dict(zip(kernel.arg_names, types, strict=True)), attrs=aligned)
    backend, architecture = target.split(":")
    card = (
        GPUTarget("cuda", int(architecture), 32)
        if backend == "cuda"
        else GPUTarget(backend, architecture, 64)
    )
    compiled = triton.compile(source, card, {"num_warps": int(warps)})
    Path(file).with_suffix(".bin").write_bytes(b"%d\n" % compiled.metadata.shared + compiled.kernel)


if __name__ == "__main__":
    main(*sys.argv[1:])
