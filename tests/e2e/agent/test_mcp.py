"""`fusewright mcp`, through the official client."""

import asyncio
import json
import subprocess
from pathlib import Path

import jsonschema
import pytest
from fleet_services import ADMIN_TOKEN, Router, eventually
from mcp import Client, StdioServerParameters

MODEL = """import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return (x * 2).relu()


def get_inputs():
    return [torch.randn(64, 64)]
"""


def connect(program, **options):
    server = StdioServerParameters(
        command=str(program.path), args=["mcp"], env=program.environment, cwd=program.folder
    )
    return Client(server, **options)


def test_the_client_generates_and_evaluates(fusewright):
    (fusewright.folder / "model.py").write_text(MODEL)
    fusewright.environment["OMP_NUM_THREADS"] = "1"
    heard = []

    async def on_progress(progress, total, message):
        heard.append((progress, message))

    async def session():
        async with connect(fusewright) as client:
            options = {"model": "model.py", "output": "module.py", "budget": 0, "benchmark": False}
            generated = await client.call_tool("generate", options, progress_callback=on_progress)
            return generated, await client.call_tool(
                "evaluate_kernelbench", {"impl": "module.py", "reference": "model.py"}
            )

    generated, judged = asyncio.run(session())
    assert generated.structured_content["passed"] and "Wrote module.py" in generated.content[0].text
    assert judged.structured_content["verdict"] == "passed" and not judged.is_error
    assert [progress for progress, _ in heard] == list(range(1, len(heard) + 1))
    assert "Compiling" in [message for _, message in heard]


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_tools_errors_and_cancellation(fusewright, model, slow_python, mode, version):
    slow_python.touch()

    async def session():
        async with connect(fusewright, mode=mode) as client:
            assert client.protocol_version == version
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            for tool in tools.values():
                jsonschema.Draft202012Validator.check_schema(tool.input_schema)
            assert {"generate", "evaluate_gpumode", "worker_deploy", "optimize"} <= tools.keys()
            assert not {"agent", "mcp", "serve", "worker", "tokens_create", "run_tool"} & tools.keys()
            assert tools["generate"].input_schema["required"] == ["model", "output"]
            refused = await client.call_tool("profile_analyze", {"file": "absent.csv"})
            assert refused.is_error and refused.structured_content["error"]["kind"] == "input"

            stuck = asyncio.create_task(client.call_tool("doctor", {}))
            child = int(await asyncio.to_thread(eventually, slow_python.read_text))
            assert not (await client.call_tool("corpus_search", {"query": ["occupancy"]})).is_error
            stuck.cancel()
            await asyncio.to_thread(eventually, lambda: not Path(f"/proc/{child}").exists())
            slow_python.unlink()
            verdict = await client.call_tool("doctor", {})
            assert verdict.structured_content["ready"] is False and not verdict.is_error

    asyncio.run(session())


def test_bad_messages_get_errors_and_the_server_goes_on(fusewright):
    future = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2999-01-01"}}
    codes = {
        "{not json": -32700,
        "[" * 100_000: -32700,
        '"' + "x" * (17 << 20) + '"': -32700,
        "[]": -32600,
        json.dumps({"id": 1}): -32600,
        json.dumps({"id": {}, "method": "ping"}): -32600,
        json.dumps({"id": 2, "method": "dance"}): -32601,
        json.dumps({"id": 3, "method": "tools/call", "params": {"name": "absent"}}): -32602,
        json.dumps({"id": 4, "method": "tools/call", "params": []}): -32602,
        json.dumps({"id": 5, "method": "tools/list", "params": future}): -32022,
    }
    notices = [
        json.dumps({"method": "notifications/cancelled", "params": params})
        for params in (7, {"requestId": 9})
    ]
    lines = [*codes, *notices, "", json.dumps({"jsonrpc": "2.0", "id": "last", "method": "ping"})]
    result = subprocess.run(
        [fusewright.path, "mcp"],
        input="\r\n".join(lines) + "\n",
        env=fusewright.environment,
        capture_output=True,
        text=True,
    )
    *errors, last = map(json.loads, result.stdout.splitlines())
    assert [one["error"]["code"] for one in errors] == list(codes.values())
    assert (last, result.returncode) == ({"jsonrpc": "2.0", "id": "last", "result": {}}, 0)


def test_cancelling_a_call_cancels_its_remote_job(fusewright, tmp_path_factory):
    router = Router([fusewright.path], tmp_path_factory.mktemp("router") / "log", env=fusewright.environment)

    def newest_job_is(state):
        return eventually(lambda: router.call("GET", "jobs")[1]["jobs"][0]["state"] == state)

    async def session():
        async with connect(fusewright) as client:
            await client.call_tool("workspaces_create", {"name": "far", "target": "pool"})
            echoed = await client.call_tool("workspaces_exec", {"name": "far", "command": "echo there"})
            assert echoed.content[0].text.endswith("there\n")
            stuck = asyncio.create_task(
                client.call_tool("workspaces_exec", {"name": "far", "command": "sleep 600"})
            )
            await asyncio.to_thread(newest_job_is, "running")
            stuck.cancel()
            await asyncio.to_thread(newest_job_is, "cancelled")

    try:
        fusewright("targets", "add", "pool", router.url, "--token", ADMIN_TOKEN)
        asyncio.run(session())
    finally:
        router.kill()
