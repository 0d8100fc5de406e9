"""A loopback server that speaks OpenAI's and Anthropic's APIs. Every reply is synthetic.

with MockProvider() as mock:
    mock.queue(Answer("first"), Answer(status=500))   # after those, `mock.default`
    client = mock.openai()
    ...
    mock.requests[0].body
"""

import gzip
import json
import threading
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-synthetic-0123456789abcdefghijklmnop"
MODEL = "mock-model"
RATES = {"in": 2, "cachedIn": "0.2", "cacheWrite5m": "2.5", "cacheWrite1h": 4, "out": 10}
PRICES = {MODEL: RATES, f"{MODEL}@batch": {key: float(rate) / 2 for key, rate in RATES.items()}}


@dataclass(frozen=True)
class Answer:
    """The four counts don't overlap. Each API reports them in its own way."""

    text: str = "ok"
    uncached: int = 100
    read: int = 0
    written: int = 0
    out: int = 10
    written_1h: int = 0  # within `written`
    status: int = 200
    usage: bool | dict = True  # a dict is sent as it is
    hang: bool = False  # until the server stops: before the reply, or in the middle of a stream
    cut: bool = False  # a stream ends before its last events
    gzipped: bool = False
    extra: dict | None = None  # more keys for the reply


@dataclass(frozen=True)
class Received:
    path: str
    headers: dict
    body: dict
    content: bytes


def _reply(answer, model, usage, **fields):
    given = {True: {"usage": usage}, False: {}}[bool(answer.usage)]
    if isinstance(answer.usage, dict):
        given = {"usage": answer.usage}
    return {"id": "reply-1", "model": model, **fields, **given, **(answer.extra or {})}


def _openai_usage(answer, given, said):
    total = answer.uncached + answer.read + answer.written
    details = {"cached_tokens": answer.read, "cache_write_tokens": answer.written}
    counts = {given: total, f"{given}_details": details, said: answer.out}
    return counts | {"total_tokens": total + answer.out}


def chat(answer, body):
    message = {"role": "assistant", "content": answer.text}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    usage = _openai_usage(answer, "prompt_tokens", "completion_tokens")
    fields = {"object": "chat.completion", "created": 1, "system_fingerprint": "fp_mock"}
    return _reply(answer, body["model"], usage, choices=choices, **fields)


def chat_events(reply, body):
    chunk = reply | {"object": "chat.completion.chunk", "usage": None}
    delta = reply["choices"][0]["message"]
    first = [chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}]
    last = [chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}]
    if body.get("stream_options", {}).get("include_usage") and "usage" in reply:
        last.append(chunk | {"choices": [], "usage": reply["usage"]})
    return first, [*last, "[DONE]"]


def response(answer, body):
    content = [{"type": "output_text", "text": answer.text, "annotations": []}]
    output = [{"type": "message", "id": "m", "role": "assistant", "content": content}]
    usage = _openai_usage(answer, "input_tokens", "output_tokens")
    fields = {"object": "response", "status": "completed", "output": output}
    return _reply(answer, body["model"], usage, **fields)


def response_events(reply, body):
    started = reply | {"status": "in_progress", "output": [], "usage": None}
    first = [{"type": "response.created", "sequence_number": 0, "response": started}]
    return first, [{"type": "response.completed", "sequence_number": 1, "response": reply}]


def message(answer, body):
    usage = {
        "input_tokens": answer.uncached,
        "cache_read_input_tokens": answer.read,
        "cache_creation_input_tokens": answer.written,
        "cache_creation": {
            "ephemeral_5m_input_tokens": answer.written - answer.written_1h,
            "ephemeral_1h_input_tokens": answer.written_1h,
        },
        "output_tokens": answer.out,
    }
    fields = {"type": "message", "role": "assistant", "stop_reason": "end_turn"}
    content = [{"type": "text", "text": answer.text}]
    return _reply(answer, body["model"], usage, content=content, **fields)


def message_events(reply, body):
    usage = reply.get("usage", {})
    started = reply | {"content": [], "usage": usage and usage | {"output_tokens": 1}}
    text = {"type": "text_delta", "text": reply["content"][0]["text"]}
    totals = {"input_tokens": None, "output_tokens": usage.get("output_tokens")}
    return [
        {"type": "message_start", "message": started},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": text},
    ], [
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": totals},
        {"type": "message_stop"},
    ]


def embedding(answer, body):
    usage = {"prompt_tokens": answer.uncached, "total_tokens": answer.uncached}
    return _reply(answer, body["model"], usage, data=[{"index": 0, "embedding": [0.5]}])


APIS = {
    "/v1/chat/completions": (chat, chat_events),
    "/v1/responses": (response, response_events),
    "/v1/messages": (message, message_events),
    "/v1/embeddings": (embedding, None),
}


def _sse(events):
    def frame(event):
        if isinstance(event, str):
            return f"data: {event}\n\n"
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n"

    return "".join(map(frame, events)).encode()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def start(self, status, kind, **headers):
        self.send_response(status)
        request_id = f"req_{len(self.server.mock.requests)}"
        name = "request-id" if "/messages" in self.path else "x-request-id"
        for key, value in {"content-type": kind, name: request_id, **headers}.items():
            self.send_header(key.replace("_", "-"), value)
        self.end_headers()

    def reply(self, *documents, status=200):
        self.start(status, "application/json", retry_after_ms="1")
        self.wfile.write("\n".join(map(json.dumps, documents)).encode())

    def do_GET(self):
        mock, path = self.server.mock, self.path.partition("?")[0]
        name = path.removesuffix("/content").removesuffix("/results").rpartition("/")[2]
        if path.endswith(("/content", "/results")):
            self.reply(*reversed(mock.batches[name]))  # providers promise no order
        elif "/batches/" in path:
            self.reply(mock.batch(name))
        else:
            self.reply({"object": "list", "data": []})

    def do_POST(self):
        mock, path = self.server.mock, self.path.partition("?")[0]
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        body = json.loads(content) if content.startswith(b"{") else {}
        headers = {key.lower(): value for key, value in self.headers.items()}
        mock.requests.append(Received(path, headers, body, content))
        mock.arrived.set()
        if path in APIS:
            self.answer(mock.next(body), body, *APIS[path])
        elif path.endswith("/batches"):
            self.reply(mock.batch(mock.start_batch(body)))
        else:
            self.reply({"id": str(len(mock.requests) - 1), "input_tokens": 1})

    def answer(self, answer, body, whole, events):
        stopped = self.server.mock.stopped
        if answer.status != 200:
            error = {"type": "error", "message": f"Synthetic failure for the key {KEY}"}
            self.reply({"error": error}, status=answer.status)
        elif not body.get("stream"):
            stopped.wait() if answer.hang else self.reply(whole(answer, body))
        elif answer.gzipped:
            self.start(200, "text/event-stream", content_encoding="gzip")
            self.wfile.write(gzip.compress(b"".join(map(_sse, events(whole(answer, body), body)))))
        else:
            first, last = events(whole(answer, body), body)
            self.start(200, "text/event-stream")
            self.wfile.write(_sse(first))
            if answer.hang:
                stopped.wait()
            elif not answer.cut:
                self.wfile.write(_sse(last))


class MockProvider:
    def __init__(self, default=None):
        """`default` is an `Answer`, or a function from a request's body to one."""
        self.default, self.requests, self.batches = default or Answer(), [], {}
        self.batches_done = True
        self.arrived, self.stopped, self._queued = threading.Event(), threading.Event(), deque()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self._server.handle_error = lambda *_: None  # a client that hangs up
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.openai_url = f"{self.url}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self._server.shutdown()
        self._server.server_close()

    def queue(self, *answers):
        self._queued.extend(answers)

    def next(self, body):
        answer = self._queued.popleft() if self._queued else self.default
        return answer(body) if callable(answer) else answer

    def openai(self, *, asynchronous=False, **options):
        import openai

        kind = openai.AsyncOpenAI if asynchronous else openai.OpenAI
        return kind(base_url=self.openai_url, **{"api_key": KEY} | options)

    def anthropic(self, *, asynchronous=False, **options):
        import anthropic

        kind = anthropic.AsyncAnthropic if asynchronous else anthropic.Anthropic
        return kind(base_url=self.url, **{"api_key": KEY} | options)

    def start_batch(self, body):
        requests = body.get("requests")
        if not requests:
            upload = self.requests[int(body["input_file_id"])].content.splitlines()
            requests = [json.loads(line) for line in upload if line.startswith(b"{")]
        name = f"batch_{len(self.batches)}"
        self.batches[name] = list(map(self._batch_result, requests))
        return name

    def _batch_result(self, request):
        body = request.get("params") or request["body"]
        answer, line = self.next(body), {"custom_id": request["custom_id"]}
        if answer.status != 200:
            return line | {"result": {"type": "expired"}, "response": None}
        if "params" in request:
            return line | {"result": {"type": "succeeded", "message": message(answer, body)}}
        return line | {"response": {"status_code": 200, "body": chat(answer, body)}}

    def batch(self, name):
        if not self.batches_done:
            return {"id": name, "status": "in_progress", "processing_status": "in_progress"}
        ended = {"id": name, "status": "completed", "processing_status": "ended"}
        results = f"{self.url}/v1/messages/batches/{name}/results"
        return ended | {"output_file_id": name, "results_url": results}
