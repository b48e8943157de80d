import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

Loaded = TypeVar("Loaded")


def load_cached(key: str, build: Callable[[Path], None], load: Callable[[Path], Loaded]) -> Loaded:
    """Loads what `build` writes, from the user's cache if it has been built before."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    cached = home / "fusewright" / "modules" / hashlib.sha256(key.encode()).hexdigest()[:32]
    try:
        return load(cached)
    except (OSError, RuntimeError):
        pass
    try:
        cached.parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(dir=cached.parent)
    except OSError:
        folder = tempfile.TemporaryDirectory()
        cached = Path(folder.name) / cached.name
    with folder:
        build(Path(folder.name) / "built")
        os.replace(Path(folder.name) / "built", cached)
        return load(cached)
