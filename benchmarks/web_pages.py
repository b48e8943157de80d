#!/usr/bin/env python3
"""Times the web app's pages in Chromium, against a router that holds 10,000 jobs."""

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / "tests/e2e/fleet"), str(ROOT / "tests/e2e/web")]
from fleet_services import WORKER_TOKEN, Router  # noqa: E402
from web_driver import launch, pick_use_case  # noqa: E402

RUNS = 11
WORKER = {"name": "simulated", "gpu_name": "Simulated", "arch_spec": "sm_90", "tags": {}}
SHOWN = "performance.getEntriesByName('shown')"
FOLLOW = f"""async path => {{
    performance.clearMarks();
    const start = performance.now();
    history.pushState(null, "", path);
    dispatchEvent(new PopStateEvent("popstate"));
    while (!{SHOWN}.length) await new Promise(wake => setTimeout(wake, 5));
    return {SHOWN}[0].startTime - start;
}}"""


def fill_store(router: Router, count: int) -> list[str]:
    router.call("PUT", f"workers/{'1' * 16}", WORKER, WORKER_TOKEN)
    definition = json.loads((ROOT / "web/use_cases.json").read_text())["use_cases"][0]["definition"]
    file = {"path": "relu.json", "sha256": router.call("POST", "files", definition)[1]["sha256"]}
    spec = {"command": "generate", "options": {"model": "relu.json", "output": "kernel.py"}, "files": [file]}
    jobs = [router.call("POST", "jobs", spec)[1]["id"] for _ in range(count)]
    for job in jobs[:-100]:
        router.call("POST", f"jobs/{job}/cancel")
    return jobs


def reload_milliseconds(page: Page, url: str) -> float:
    page.goto(url)
    page.wait_for_function(f"() => {SHOWN}.length")
    return float(page.evaluate(f"{SHOWN}[0].startTime"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the fusewright executable")
    parser.add_argument("--jobs", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        environment = os.environ | {"XDG_CONFIG_HOME": folder, "XDG_DATA_HOME": folder}
        router = Router(
            [options.program], Path(folder, "log"), "--no-worker", "--lease", 3600, env=environment
        )
        try:
            jobs = fill_store(router, options.jobs)
            page = launch(playwright).new_page()
            page.goto(router.await_log(r"The web app.*: (\S+)")[1])
            pick_use_case(page, "LayerNorm")
            paths = ["/", "/new/references", "/new/definition", "/jobs", "/jobs?state=failed"]
            paths += [f"/jobs?before={jobs[50]}", f"/jobs/{jobs[0]}", "/workers", "/engines", "/profiles"]
            print(f"Median of {RUNS}, in ms, until the page is in the document\n{'':34} link  reload")
            for path in paths:
                reload = statistics.median(reload_milliseconds(page, router.url + path) for _ in range(RUNS))
                link = statistics.median(page.evaluate(FOLLOW, path) for _ in range(RUNS))
                print(f"{path:34} {link:4.0f} {reload:7.0f}")
        finally:
            router.kill()


if __name__ == "__main__":
    main()
