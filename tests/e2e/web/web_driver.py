"""Drives the web app in Debian's Chromium, for its tests and its benchmark."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from playwright.sync_api import Browser, Page, Playwright, expect

JOB_MILLISECONDS = 420_000
ENDED = re.compile("Succeeded|Failed|Cancelled")


def launch(playwright: Playwright) -> Browser:
    return playwright.chromium.launch(executable_path=shutil.which("chromium") or "chromium")


def press(page: Page, name: str) -> None:
    page.get_by_role("button", name=name, exact=True).click()


def pick_use_case(page: Page, title: str) -> None:
    page.locator(".tile").filter(has=page.get_by_text(title, exact=True)).click()


def to_definition(page: Page) -> None:
    press(page, "Continue")
    press(page, "Next")
    expect(page.get_by_role("heading", name="Definition")).to_be_visible()


def generate(page: Page) -> None:
    press(page, "Next")
    press(page, "Confirm")
    page.wait_for_url("**/jobs/*")


def await_end(page: Page) -> str:
    """The state that the job on the page ends in."""
    state = page.locator(".job-facts .badge")
    state.filter(has_text=ENDED).wait_for(timeout=JOB_MILLISECONDS)
    return state.inner_text()


def download(page: Page, button: str, folder: Path) -> Path:
    with page.expect_download() as started:
        press(page, button)
    path = folder / started.value.suggested_filename
    started.value.save_as(path)
    return path


def unpacked(archive: Path) -> Path:
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(archive.parent)
    return archive.with_suffix("")


def run_alone(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Runs Python in a downloaded folder, where Fusewright cannot be imported."""
    return subprocess.run([sys.executable, "-E", *arguments], cwd=folder, capture_output=True, text=True)
