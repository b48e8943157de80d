"""The language-model client, as the agent shows it."""

import email.utils
import json
import time

import pytest
from scripted_model import Endless, Hang, Raw, Refuse, Say, call

pytestmark = pytest.mark.usefixtures("without_python")


@pytest.fixture(params=["openai", "anthropic"])
def api(request, fusewright):
    fusewright.environment["FUSEWRIGHT_LLM_API"] = request.param
    return request.param


def test_a_conversation_with_tools_is_streamed_counted_and_resumed(fusewright, model, api):
    (fusewright.folder / "note.txt").write_text("naïve ✓")
    model.play(Say("Let me look.", [("read_file", {"path": "note.txt"}), ("corpus_list", "")]), Say("Done ✓"))
    first = fusewright.json("agent", "what", "is", "here?")
    assert (first["answer"], first["tokens"]) == ("Done ✓", {"input": 200, "output": 20})
    assert first["steps"][1]["report"]["corpora"][0]["name"] == "guide"
    headers = model.requests[0]["headers"]
    assert headers["Authorization" if api == "openai" else "x-api-key"].endswith(model.key)

    model.play(Say("Still here."))
    assert fusewright("agent", "--resume", first["conversation"], "and now?").stdout == "Still here.\n"
    sent = json.dumps(model.requests[-1]["body"]["messages"], ensure_ascii=False)
    assert all(words in sent for words in ("what is here?", "naïve ✓", "Done ✓", "and now?"))
    (listed,) = fusewright.json("agent", "--list")["conversations"]
    assert (listed["id"], listed["title"]) == (first["conversation"], "what is here?")


def test_setbacks_are_retried(fusewright, model, api):
    model.play(
        Refuse(429, headers={"Retry-After": "1"}), Say("half of an answer", keep=3), Say(" "), Say("whole")
    )
    assert fusewright.json("agent", "hello")["answer"] == "whole"
    assert model.requests[1]["time"] - model.requests[0]["time"] >= 1


def test_retries_are_bounded_and_the_conversation_is_kept(fusewright, model):
    overloaded = b'event: error\ndata: {"type": "error", "error": {"message": "Overloaded"}}\n\n'
    at_once = Refuse(500, "on fire", {"Retry-After": "0"})
    model.play(Raw(overloaded), Raw(b'data: {"choices": 7}\n\n'), at_once, at_once)
    said = fusewright("agent", "first try", status=3).stderr
    assert all(
        words in said for words in ("Overloaded", "malformed event", "500: on fire", "after 4 attempts")
    )
    model.play(Say("better now"))
    fusewright("agent", "--resume", fusewright.json("agent", "--list")["conversations"][0]["id"], "again")
    assert model.last_message() == "first try\n\nagain"


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (Refuse(401, "bad key"), "Check the key in FUSEWRIGHT_LLM_KEY"),
        (Refuse(404, "no such model"), "no such model"),
        (Refuse(307, headers={"Location": "/elsewhere"}), "answered 307"),
        (Refuse(429, headers={"Retry-After": "3600"}), "a wait of 3600 s"),
        (
            Refuse(503, headers={"Retry-After": email.utils.formatdate(time.time() + 9e4, usegmt=True)}),
            "a wait of",
        ),
        (Raw(b"<html>Welcome</html>", "text/html"), "did not answer with a stream"),
        (Refuse(400, "prompt is too long"), "a larger context"),
        (Say(at_limit=True), "Raise llm-max-tokens"),
        (Endless(), "did not end its reply"),
    ],
    ids=["401", "404", "redirect", "seconds", "date", "page", "window", "no room", "endless"],
)
def test_what_a_retry_cannot_mend_is_said_at_once(fusewright, model, step, words):
    model.play(step)
    assert words in fusewright("agent", "hello", status=3).stderr


def test_a_silent_server_is_timed_out(fusewright, model):
    model.play(Hang(), Say("awake"))
    result = fusewright("agent", "hello", environment={"FUSEWRIGHT_LLM_TIMEOUT": "3"})
    assert "did not answer in time" in result.stderr and result.stdout == "awake\n"


def test_a_server_that_names_the_limit_otherwise(fusewright, model):
    model.play(Refuse(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'."), Say("fine"))
    fusewright("agent", "hello")
    assert ["max_tokens" in request["body"] for request in model.requests] == [True, False]


def test_calls_that_share_an_index_or_lack_an_id(fusewright, model):
    calls = [
        {"index": 0, "function": {"name": "corpus_list", "arguments": {}}},
        {"index": 0, "id": "b", "function": {"name": "list_files", "arguments": "{}"}},
    ]
    event = {"choices": [{"delta": {"tool_calls": calls}, "finish_reason": "stop"}]}
    model.play(Raw(f": hello\r\n\r\ndata:{json.dumps(event)}\r\n\r\n".encode()), Say("ok"))
    steps = fusewright.json("agent", "hello")["steps"]
    assert [(step["tool"], step["status"]) for step in steps] == [
        ("corpus_list", "passed"),
        ("list_files", "passed"),
    ]


def test_a_long_conversation_is_cut_to_fit_and_saved_whole(fusewright, model, api):
    (fusewright.folder / "long.txt").write_text("a line of text\n" * 1500)
    (fusewright.folder / "reader.md").write_text("---\ntools: read_file\n---\nRead it.")
    steps = [Say("thinking aloud " * 100, call("read_file", path="long.txt").calls) for _ in range(10)]
    model.play(*steps, Refuse(400, "This model's maximum context length is 2000 tokens"), Say("enough"))
    report = fusewright.json(
        "agent", "-t", "reader.md", "my job", environment={"FUSEWRIGHT_LLM_CONTEXT": "4000"}
    )
    sizes = [len(json.dumps(request["body"])) for request in model.requests]
    assert max(sizes) < 12000 and sizes[-1] < 0.8 * sizes[-2]
    assert "my job" in json.dumps(model.requests[-1]["body"])
    saved = fusewright.folder / f"xdg-data/fusewright/conversations/{report['conversation']}.json"
    assert saved.read_text().count("a line of text") == 15000


def test_the_key_reaches_only_the_header(fusewright, model):
    (fusewright.folder / "secret.txt").write_text(f"key = {model.key}")
    model.play(
        call("read_file", path="secret.txt"), Say(f"It is {model.key}."), Refuse(401, f"{model.key} is void")
    )
    results = [fusewright("agent", "read it"), fusewright("agent", f"use {model.key}", status=3)]
    assert results[0].stdout == "It is [key].\n"
    assert model.key not in str([(result.stdout, result.stderr) for result in results])
    assert model.key not in str([request["body"] for request in model.requests])


def test_a_vendors_key_does_not_go_to_another_server(fusewright, model):
    model.play(Say("hello"))
    fusewright("agent", "hi", environment={"FUSEWRIGHT_LLM_KEY": "", "OPENAI_API_KEY": model.key})
    assert "Authorization" not in model.requests[0]["headers"]


@pytest.mark.parametrize("command", ["agent hi", "generate m.py -o out.py --llm", "optimize k.py"])
def test_with_no_model_it_says_how_to_set_one(fusewright, command):
    said = fusewright(*command.split(), status=3, environment={"FUSEWRIGHT_LLM_URL": ""}).stderr
    assert "llm-url" in said and "config.toml" in said


@pytest.mark.parametrize(
    ("name", "value"), [("URL", "localhost:8080"), ("API", "other"), ("CONTEXT", "8k"), ("KEY", "two words")]
)
def test_a_malformed_setting_is_named(fusewright, model, name, value):
    said = fusewright("agent", "hi", status=2, environment={f"FUSEWRIGHT_LLM_{name}": value}).stderr
    assert f"llm-{name.lower()}" in said
