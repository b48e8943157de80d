import subprocess
from pathlib import Path

import pytest


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_sync_sends_only_changes_and_exec_returns_the_status(fusewright, remote, tmp_path):
    project = tmp_path / "project"
    odd = "it's $(touch pwned); a ☃.py"
    write(project, {".gitignore": "*.log\n!keep.log\nbuild/\n", "a.py": "1", "old/b.py": "2", odd: "3"})
    write(project, {"drop.log": "", "keep.log": "", "build/c.o": "", "run.sh": "#!/bin/sh\necho ran\n"})
    (project / "run.sh").chmod(0o755)
    fusewright("workspaces", "create", "--name", "dev")
    first = fusewright.json("workspaces", "sync", "dev", project)
    assert set(first["written"]) == {".gitignore", "a.py", "old/b.py", odd, "keep.log", "run.sh"}

    ran = fusewright(
        "workspaces", "exec", "dev", "./run.sh; echo made > made; echo oops >&2; exit 7", status=7
    )
    assert ran.stdout == "ran\n" and "oops\n" in ran.stderr

    write(project, {"a.py": f"changed for {remote}"})
    (project / "old/b.py").unlink()
    second = fusewright("workspaces", "sync", "dev", project)
    assert "Uploading 1 file," in second.stderr
    assert second.stdout == "Synced dev: 1 written, 1 removed, 4 unchanged.\n"
    listing = fusewright("workspaces", "exec", "dev", "ls; fusewright --version").stdout.splitlines()
    assert set(listing[:-1]) == {"a.py", odd, "keep.log", "made", "run.sh"}
    assert listing[-1].startswith("fusewright 0.")
    assert fusewright.json("workspaces", "exec", "dev", "echo noise; exit 3", status=3)["exit_status"] == 3

    fusewright("workspaces", "delete", "dev")
    assert "no workspace 'dev'" in fusewright("workspaces", "exec", "dev", "true", status=2).stderr


@pytest.fixture
def local_workspace(fusewright):
    return Path(fusewright.json("workspaces", "create", "--name", "here")["folder"])


def test_sync_follows_a_repositorys_rules_from_a_folder_within_it(fusewright, local_workspace, tmp_path):
    project = tmp_path / "project"
    write(project, {".gitignore": "*.bin\n", "src/a.py": "", "src/big.bin": "", "src/vendor/lib.py": ""})
    for repository in (project, project / "src/vendor"):
        subprocess.run(["git", "init", "--quiet", repository], check=True)
    assert fusewright.json("workspaces", "sync", "here", project / "src")["written"] == [
        "a.py",
        "vendor/lib.py",
    ]


def test_sync_follows_no_link_out_of_either_folder(fusewright, local_workspace, tmp_path):
    project, outside = tmp_path / "project", tmp_path / "outside"
    write(project, {"sub/a.py": "new", "b.py": "new"})
    write(outside, {"a.py": "untouched"})
    (project / "leak").symlink_to(outside / "a.py")
    (local_workspace / "sub").symlink_to(outside)
    (local_workspace / "b.py").symlink_to(outside / "a.py")
    assert "Skipped leak" in fusewright("workspaces", "sync", "here", project).stderr
    assert (outside / "a.py").read_text() == "untouched"
    assert (local_workspace / "sub/a.py").read_text() == (local_workspace / "b.py").read_text() == "new"


def test_long_output_arrives_whole(fusewright, remote):
    fusewright("workspaces", "create", "--name", "loud")
    printed = fusewright("workspaces", "exec", "loud", "seq -f '☃ %g' 200000").stdout
    assert printed == "".join(f"☃ {number}\n" for number in range(1, 200_001))
    fusewright("workspaces", "delete", "loud")
