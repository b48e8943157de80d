"""Links, tokens and the cookie, and what another site's page can do with them."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from fleet_services import ADMIN_TOKEN, WORKER_TOKEN, eventually
from playwright.sync_api import expect
from web_driver import press

pytestmark = pytest.mark.xdist_group("browser")
WORKER = {"name": "box", "gpu_name": "CPU", "arch_spec": "x86_64", "tags": {}}


def test_a_link_signs_in_once_and_a_token_until_it_is_revoked(serve, visit, tmp_path):
    opener = tmp_path / "browser"
    opener.write_text(
        f'#!/bin/sh\necho "$1" > {tmp_path}/opening && mv {tmp_path}/opening {tmp_path}/opened\n'
    )
    opener.chmod(0o755)
    router = serve("--no-worker", "--open", BROWSER=str(opener))
    eventually((tmp_path / "opened").exists)
    for link in (router.link, (tmp_path / "opened").read_text().strip()):
        page = visit(link)
        expect(page.locator("#account")).to_contain_text("admin")
        assert page.url == router.url + "/"
    [cookie] = page.context.cookies()
    assert cookie["httpOnly"] and cookie["sameSite"] == "Strict" and cookie["value"] not in link + ADMIN_TOKEN
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    stale = {"Cookie": f"{cookie['name']}={cookie['value']}"}
    assert router.call("GET", "jobs", token=None, headers=stale)[0] == 401

    page = visit(router.link.replace("/#", "/workers#"))
    expect(page.get_by_text("That link has been used")).to_be_visible()
    ana = router.call("POST", "tokens", {"name": "ana"})[1]["token"]
    for token, words in (
        ("nonsense", "unknown"),
        (WORKER_TOKEN, "cannot sign in"),
        (ana, "No worker is connected"),
    ):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(words)
    router.call("DELETE", "tokens/ana")
    expect(page.get_by_label("Token")).to_be_visible()


def test_a_shared_router_prints_no_ticket(serve):
    assert "ticket" not in serve("--no-worker", "--allow-host", "gpus.test").link


def test_another_page_on_the_same_host_cannot_use_the_session(serve, visit, tmp_path):
    router = serve("--no-worker")
    router.call("PUT", f"workers/{'1' * 16}", WORKER, WORKER_TOKEN)
    page = visit(router.link)
    expect(page.locator("#account")).to_contain_text("admin")
    submit = """url => fetch(url + "/api/v1/jobs",
        {method: "POST", mode: "no-cors", credentials: "include", body: '{"command": "doctor"}'})
        .then(() => 0, () => 0)"""
    page.evaluate(submit, router.url)
    assert len(router.call("GET", "jobs")[1]["jobs"]) == 1

    (tmp_path / "site").mkdir()
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    ) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        page.evaluate(submit, router.url)
        site.shutdown()
    assert len(router.call("GET", "jobs")[1]["jobs"]) == 1

    [cookie] = page.context.cookies()

    def status(method, path, **headers):
        headers["Cookie"] = f"other=1; {cookie['name']}={cookie['value']}"
        return router.call(method, path, {"command": "doctor", "name": "eve"}, None, headers)[0]

    assert status("POST", "jobs", Origin=router.url) == 201
    assert status("POST", "jobs") == 403
    assert status("GET", "jobs", **{"Sec-Fetch-Site": "same-site"}) == 403
    assert status("POST", "tokens", Origin=router.url) == 403


def test_only_this_builds_files_may_be_kept(serve, visit):
    router = serve("--no-worker")
    page = visit(router.url)
    script = page.locator("script").get_attribute("src")
    paths = script, "/app/older/main.js", "/jobs/" + script.split("/")[2]
    rules = [page.request.get(router.url + path).headers["cache-control"] for path in paths]
    assert rules == ["max-age=31536000, immutable", "no-cache", "no-cache"]
