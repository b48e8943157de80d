import pytest
from scripted_model import ScriptedModel


@pytest.fixture
def model(fusewright):
    """The program's language model, which must have played all its script by the end."""
    server = ScriptedModel()
    server.key = "sk-scripted-0123456789abcdef"
    fusewright.environment |= {
        "FUSEWRIGHT_LLM_URL": server.url,
        "FUSEWRIGHT_LLM_MODEL": "scripted",
        "FUSEWRIGHT_LLM_KEY": server.key,
        "OMP_NUM_THREADS": "1",
    }
    yield server
    server.shutdown()
    server.server_close()
    assert not server.faults and not server.script
    saved = (path for path in fusewright.folder.rglob("*") if path.is_file() and path.name != "secret.txt")
    assert [path for path in saved if server.key.encode() in path.read_bytes()] == []


@pytest.fixture
def without_python(fusewright):
    """The agent goes on after a failed `doctor`, which spares the seconds that PyTorch takes to start."""
    fusewright.environment |= {"FUSEWRIGHT_PYTHON": "/absent/python", "CXX": "/absent/c++"}


@pytest.fixture
def slow_python(fusewright):
    """Fails `doctor` at once. Once the returned file exists, it hangs, and writes its process's id there."""
    script, flag = fusewright.folder / "python", fusewright.folder / "slow"
    script.write_text(
        f"#!/bin/sh\n[ -e {flag} ] || exit 1\nenv > {flag}.env\necho $$ > {flag}\nexec sleep 600\n"
    )
    script.chmod(0o755)
    fusewright.environment["FUSEWRIGHT_PYTHON"] = str(script)
    return flag
