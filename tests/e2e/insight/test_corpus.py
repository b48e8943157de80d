import functools
import http.server
import signal
import sqlite3
import subprocess
import threading
import time

import pytest

MIT = "Permission is hereby granted, free of charge, ... in all copies or substantial portions"
KERNEL = """// SPDX-License-Identifier: BSD-3-Clause
#include <cuda.h>

__global__ void first(float* x) { x[0] = 1; }

__global__ void warpReduceSum(float* x) {
  x[0] += __shfl_xor_sync(~0u, x[0], 16);
}
"""


def write(folder, files):
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return folder


def search(fusewright, query, *flags):
    return fusewright.json("corpus", "search", query, *flags)["results"]


def places(results):
    return [(hit["source"], hit["line"], hit["title"], hit["licence"]) for hit in results]


@pytest.fixture
def site(tmp_path):
    """A local site, listed in corpus.toml as `manual`. `site.on_request` sees each path first."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            server.requested.append(self.path)
            status = server.on_request(self.path)
            self.send_error(status) if status else super().do_GET()

        def log_message(self, *_):
            pass

    links = ["deep/copy.html#top", "missing.html", "../outside.html", "mailto:nobody"]
    pages = {
        "docs/index.html": "<h1>Manual</h1>" + "".join(f'<a href="{link}">link</a>' for link in links),
        "docs/deep/copy.html": '<a href="../">up</a>\n<h2 id="bulk">Bulk copy</h2>\n<p>Zebra tiles.</p>',
        "outside.html": "<p>Zebra crossing</p>",
    }
    folder = write(tmp_path / "site", pages)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder))
    server.folder, server.requested, server.on_request = folder, [], lambda path: None
    server.url = f"http://127.0.0.1:{server.server_port}/docs/"
    listed = f'[manual]\npages = ["{server.url}index.html"]\nlicence = "CC-BY-4.0"\n'
    write(tmp_path, {"xdg-config/fusewright/corpus.toml": listed})
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()


@pytest.mark.parametrize(
    ("question", "section"),
    [
        ("How do I reduce bank conflicts in shared memory?", "bank conflicts"),
        ("uncoalesced", "Coalescing"),
        ("How do cooperative groups work?", "Cooperative groups"),
        ("improve occupancy", "Occupancy"),
        ("my registers are spilling", "spills"),
    ],
)
def test_the_guide_answers_offline(fusewright, tmp_path, question, section):
    assert section in search(fusewright, question)[0]["title"]
    assert not (tmp_path / "xdg-data").exists()


def test_a_folder_gives_source_line_and_licence(fusewright, tmp_path):
    files = {
        "LICENSE": MIT,
        "src/reduce.cu": KERNEL,
        "notes.md": "# Notes\n\n## Zebra\r\nStripes.\r\n".encode("utf-16"),
        "vendor/COPYING": "All rights reserved.",
        "vendor/a.py": "x = 1\n\ndef okapi():\n    pass\n",
        "blob.txt": b"zebra\0\1",
        ".git/zebra.md": "zebra",
    }
    folder = write(tmp_path / "kernels", files)
    (folder / "loop").symlink_to(folder)
    added = fusewright.json("corpus", "add", "mine", folder)
    assert (added["corpus"]["files"], added["skipped"]) == (3, ["blob.txt: it is not text"])
    found = [
        places(search(fusewright, query, "-c", "mine")) for query in ("__shfl_xor_sync", "zebra", "okapi")
    ]
    assert found == [
        [("src/reduce.cu", 7, "warpReduceSum", "BSD-3-Clause")],
        [("notes.md", 3, "Notes > Zebra", "MIT")],
        [("vendor/a.py", 3, "okapi", "see vendor/COPYING")],
    ]
    assert search(fusewright, "warp reduce sum", "-c", "mine")[0]["title"] == "warpReduceSum"


def test_adding_again_replaces_and_removing_forgets(fusewright, tmp_path):
    for name, word in (("one", "zebra"), ("two", "zebra crossing"), ("one", "okapi")):
        fusewright("corpus", "add", name, write(tmp_path / name, {"a.md": word}))
    assert [hit["corpus"] for hit in search(fusewright, "zebra")] == ["two"]
    (tmp_path / "empty").mkdir()
    assert "unchanged" in fusewright("corpus", "add", "one", "empty", status=2).stderr
    fusewright("corpus", "remove", "two")
    assert [hit["corpus"] for hit in search(fusewright, "zebra okapi")] == ["one"]
    assert "guide, one" in fusewright("corpus", "search", "zebra", "-c", "two", status=2).stderr


def test_a_git_url_is_cloned(fusewright, tmp_path):
    folder = write(tmp_path / "repository", {"LICENSE": MIT, "docs/a.md": "zebra", "tests/b.md": "zebra too"})
    for command in ("init -q", "add .", "-c user.name=test -c user.email=test@invalid commit -qm add"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    fusewright("corpus", "add", "cloned", folder.as_uri(), "--folder", "docs")
    failed = fusewright("corpus", "add", "cloned", (tmp_path / "absent").as_uri(), status=3)
    assert "could not be downloaded" in failed.stderr
    assert places(search(fusewright, "zebra")) == [("docs/a.md", 1, "", "MIT")]


def test_download_follows_links_inside_the_manual(fusewright, site):
    names = [source["name"] for source in fusewright.json("corpus", "list")["downloadable"]]
    assert {"cuda", "ptx", "cutlass", "triton", "hip", "manual"} <= set(names)
    fusewright("corpus", "download", "manual")
    assert site.requested == ["/docs/index.html", "/docs/deep/copy.html", "/docs/missing.html"]
    assert places(search(fusewright, "zebra")) == [
        (site.url + "deep/copy.html#bulk", 3, "Bulk copy", "CC-BY-4.0")
    ]


def test_a_failed_or_interrupted_download_leaves_the_old_index(fusewright, site):
    fusewright("corpus", "download", "manual")
    before = search(fusewright, "zebra")
    site.on_request = lambda path: 503 if "copy" in path else None
    assert "503" in fusewright("corpus", "download", "manual", status=3).stderr

    def interrupt(path):
        if "copy" in path:
            started.wait()
            download.send_signal(signal.SIGINT)
            download.wait()
            return 500

    site.on_request, started = interrupt, threading.Event()
    download = subprocess.Popen([fusewright.path, "corpus", "download", "manual"], env=fusewright.environment)
    started.set()
    assert download.wait() != 0
    assert search(fusewright, "zebra") == before != []


def test_a_writer_killed_half_way_leaves_the_old_index(fusewright, tmp_path):
    fusewright("corpus", "add", "mine", write(tmp_path / "old", {"a.md": "zebra"}))
    large = write(tmp_path / "new", {f"{i}.md": f"okapi {i} " * 400_000 for i in range(30)})
    log = tmp_path / "xdg-data/fusewright/corpus.sqlite-wal"
    writer = subprocess.Popen([fusewright.path, "corpus", "add", "mine", large], env=fusewright.environment)
    while writer.poll() is None and not (log.exists() and log.stat().st_size > 0):
        time.sleep(0.001)
    writer.kill()
    writer.wait()
    # On a crowded machine the writer may have committed first; never is there a part of each.
    files = {corpus["name"]: corpus["files"] for corpus in fusewright.json("corpus", "list")["corpora"]}[
        "mine"
    ]
    assert (files, len(search(fusewright, "zebra")), bool(search(fusewright, "okapi"))) in (
        (1, 1, False),
        (30, 0, True),
    )


def test_bad_names_lists_and_indexes_are_explained(fusewright, tmp_path):
    assert "cuda, ptx" in fusewright("corpus", "download", "cdua", status=2).stderr
    assert "letters" in fusewright("corpus", "add", "../up", ".", status=2).stderr
    assert "built-in" in fusewright("corpus", "remove", "guide", status=2).stderr
    fusewright("corpus", "add", "mine", write(tmp_path / "old", {"a.md": "zebra"}))
    index = tmp_path / "xdg-data/fusewright/corpus.sqlite"
    database = sqlite3.connect(index)
    database.execute("PRAGMA user_version = 2")
    database.close()
    assert "newer" in fusewright("corpus", "search", "zebra", status=2).stderr
    index.write_text("not a database, but long enough to have a header" * 10)
    assert str(index) in fusewright("corpus", "search", "zebra", status=2).stderr
    index.unlink()
    write(tmp_path, {"xdg-config/fusewright/corpus.toml": '[mine]\nurl = "x"'})
    assert "the keys are" in fusewright("corpus", "list", status=2).stderr
