"""Runs each tutorial's commands as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TUTORIALS = (ROOT / "docs/tutorials.md").read_text().split("\n## ")[1:]
ENDINGS = ["speed of the faster baseline", "The exit status is 1", "p50_ms"]


@pytest.mark.parametrize(
    ("text", "ending"), list(zip(TUTORIALS, ENDINGS, strict=True)), ids=["generate", "judge", "engine"]
)
def test_its_commands_work(fusewright, text, ending):
    (fusewright.folder / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join(
        [str(fusewright.path.parent), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    result = subprocess.run(
        ["bash", "-ec", "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))],
        cwd=fusewright.folder,
        env=fusewright.environment | {"PATH": path, "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    print(result.stdout, result.stderr)
    assert result.returncode == 0
    assert ending in result.stdout
