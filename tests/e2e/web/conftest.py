import pytest
from fleet_services import Router
from playwright.sync_api import expect, sync_playwright
from web_driver import launch

PATIENCE_MILLISECONDS = 120_000


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def serve(fusewright):
    """Starts a router, whose `link` is the one that it printed."""
    routers = []

    def start(*arguments, **environment):
        log = fusewright.folder / f"router-{len(routers)}.log"
        routers.append(Router([fusewright.path], log, *arguments, env=fusewright.environment | environment))
        routers[-1].link = routers[-1].await_log(r"The web app.*: (\S+)")[1]
        return routers[-1]

    yield start
    for router in routers:
        router.kill()


@pytest.fixture
def visit(browser):
    """Opens a page. A script's error, a broken policy or a request beyond loopback fails the test."""
    contexts, faults = [], []

    def open_page(url, **options):
        contexts.append(browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MILLISECONDS)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: "http://127.0.0.1:" in sent.url or faults.append(sent.url))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults
