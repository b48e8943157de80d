"""A server on loopback that speaks both APIs, plays a script, and refuses what the real ones would."""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)  # Pairs of a name, and arguments as a dict or as raw text.
    keep: int | None = None  # The connection is dropped after this many events.
    at_limit: bool = False


@dataclass
class Refuse:
    status: int
    message: str = "no"
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    body: bytes
    content_type: str = "text/event-stream"


class Endless:
    pass


class Hang:
    pass


def call(tool, /, **arguments):
    return Say(calls=[(tool, {name.replace("_", "-"): value for name, value in arguments.items()})])


def code(source):
    return Say(f"Here is an idea.\n\n```python\n{source}```\n")


def pieces(value):
    text = value if isinstance(value, str) else json.dumps(value)
    return [text[start : start + 7] for start in range(0, len(text), 7)]


def openai_events(say, serial):
    def chunk(delta, reason=None):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    yield chunk({"role": "assistant", "content": None})
    yield from (chunk({"content": piece}) for piece in pieces(say.text))
    for index, (name, arguments) in enumerate(say.calls):
        yield chunk(
            {"tool_calls": [{"index": index, "id": f"c{serial}_{index}", "function": {"name": name}}]}
        )
        for piece in pieces(arguments):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, "length" if say.at_limit else "tool_calls" if say.calls else "stop")
    yield {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}
    yield "[DONE]"


def anthropic_events(say, serial):
    thought = [
        {"type": "thinking_delta", "thinking": "Hm."},
        {"type": "signature_delta", "signature": "signed"},
    ]
    blocks = [({"type": "thinking", "thinking": ""}, thought)]
    blocks.append(
        ({"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in pieces(say.text)])
    )
    for index, (name, arguments) in enumerate(say.calls):
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(arguments)]
        blocks.append(({"type": "tool_use", "id": f"c{serial}_{index}", "name": name, "input": {}}, deltas))
    usage = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 1}
    yield {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage}}
    yield {"type": "ping"}
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    reason = "max_tokens" if say.at_limit else "tool_use" if say.calls else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 10}}
    yield {"type": "message_stop"}


def check_openai(body):
    waiting, previous = [], None
    for message in body["messages"]:
        if message["role"] == "tool":
            assert waiting.pop(0) == message["tool_call_id"]
        else:
            assert not waiting and message["role"] != previous
            waiting = [one["id"] for one in message.get("tool_calls", [])]
            assert all(
                json.loads(one["function"]["arguments"]) is not None for one in message.get("tool_calls", [])
            )
        previous = message["role"]
    assert not waiting and previous != "assistant"


def check_anthropic(body):
    waiting = []
    for turn, message in enumerate(body["messages"]):
        blocks = message["content"]
        assert message["role"] == ("user", "assistant")[turn % 2]
        assert [block.get("tool_use_id") for block in blocks[: len(waiting)]] == waiting
        assert all(block["text"].strip() for block in blocks if block["type"] == "text")
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if waiting:
            assert blocks[0] == {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
    assert len(body["messages"]) % 2 == 1 and body["max_tokens"] > 0


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def send_whole(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def send_event(self, event):
        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        data = f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def do_POST(self):
        model, self.close_connection = self.server, True
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model.requests.append({"body": body, "headers": self.headers, "time": time.monotonic()})
        try:
            check, events = {
                "/v1/chat/completions": (check_openai, openai_events),
                "/v1/messages": (check_anthropic, anthropic_events),
            }[self.path]
            check(body)
            step = model.script.pop(0)
            step = step() if callable(step) else step
        except Exception as error:
            model.faults.append(f"{error!r} in {self.path}: {json.dumps(body['messages'])[-2000:]}")
            step = Refuse(400, "the script cannot answer this")
        if isinstance(step, Refuse):
            error = json.dumps({"error": {"message": step.message}}).encode()
            return self.send_whole(step.status, error, step.headers)
        if isinstance(step, Raw):
            return self.send_whole(200, step.body, {"Content-Type": step.content_type})
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        try:
            while isinstance(step, Endless):
                self.send_event({"choices": [{"delta": {"content": "and on " * 100}}]})
            if isinstance(step, Hang):
                return self.rfile.read(1)
            for event in list(events(step, len(model.requests)))[: step.keep]:
                self.send_event(event)
            if step.keep is None:
                self.wfile.write(b"0\r\n\r\n")
        except OSError:
            pass


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.requests, self.faults = [], [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def play(self, *steps):
        """A step that depends on earlier results is a function that gives it."""
        self.script += steps

    def last_message(self, request=-1):
        """The text of a request's last message, in OpenAI's API."""
        return self.requests[request]["body"]["messages"][-1]["content"]
