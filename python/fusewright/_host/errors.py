"""Failures, sorted by whose fault they are."""

import contextlib
import functools
import importlib.metadata
import importlib.util
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path


class HostError(Exception):
    """`kind` is "input", "environment" or "internal", and decides the program's exit status."""

    def __init__(self, message: str, kind: str = "input") -> None:
        super().__init__(message)
        self.kind = kind


@functools.cache
def library_folders() -> tuple[str, ...]:
    """PyTorch's is among them wherever it lies, even if nothing installed it."""
    torch = importlib.util.find_spec("torch")
    own = [Path(__file__).parents[1], *([Path(torch.origin).parents[1]] if torch and torch.origin else [])]
    standard = (sysconfig.get_path(key) for key in ("stdlib", "purelib", "platlib"))
    return tuple(f"{folder}{os.sep}" for folder in (*own, *standard))


@functools.cache
def files_installed_in(folder: str) -> frozenset[str]:
    """As by `pip install --target`. A checkout's own metadata has no RECORD."""
    installed = (each for each in importlib.metadata.distributions(path=[folder]) if each.read_text("RECORD"))
    return frozenset(str(file.locate()) for each in installed for file in each.files or ())


def is_users_file(name: str) -> bool:
    return (
        os.path.isfile(name)
        and not name.startswith(library_folders())
        and {"site-packages", "dist-packages"}.isdisjoint(name.split(os.sep))
        and not any(name in files_installed_in(folder) for folder in sys.path if name.startswith(folder))
    )


def describe(error: BaseException) -> str:
    """The exception under the user's own lines of its traceback."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users_file(frame.filename)]
    lines = [f"  {frame.filename}:{frame.lineno}, in {frame.name}\n    {frame.line}" for frame in frames[-8:]]
    if isinstance(error, SyntaxError) and error.filename:
        lines.append(f"  {error.filename}:{error.lineno}\n    {(error.text or '').strip()}")
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    first_paragraph = message.strip().split("\n\n")[0][:1500]
    return "\n".join([*lines, f"{type(error).__name__}: {first_paragraph}"])


def is_out_of_host_memory(error: BaseException) -> bool:
    """PyTorch's CPU allocator raises a plain RuntimeError."""
    return isinstance(error, MemoryError) or "can't allocate memory" in str(error)


@contextlib.contextmanager
def blaming_user(doing: str, advice: str = "") -> Iterator[None]:
    """Turns whatever the user's code raises, `sys.exit` included, into one clear message."""
    try:
        yield
    except HostError:
        raise
    except (Exception, SystemExit) as error:
        is_full = type(error).__name__ == "OutOfMemoryError" or is_out_of_host_memory(error)
        kind = "environment" if is_full else "input"
        raise HostError(f"{doing}:\n{describe(error)}\n{advice}".rstrip(), kind) from error
