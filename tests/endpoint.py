"""A scripted OpenAI-compatible endpoint on loopback, for exact values and faults."""

import json
import math
import re
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from vivid_exp.models.probes import PROBES

DROP = object()  # close the connection without a reply


@dataclass
class Call:
    body: dict
    headers: dict
    number: int  # among all calls, from 0
    attempt: int  # among the calls about this phrase, from 0

    @property
    def prompt(self):
        return text_of(self.body)

    @property
    def whole(self):
        return whole_text(self.body)

    @property
    def phrase(self):
        return phrase_in(self.whole)

    @property
    def is_follow_up(self):
        return any(message["role"] == "assistant" for message in self.body["messages"])


@dataclass
class Http:
    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


def text_of(body, place=-1):
    content = body["messages"][place]["content"]
    return content if isinstance(content, str) else content[-1]["text"]


def whole_text(body):
    return "\n".join(text_of(body, place) for place in range(len(body["messages"])))


def phrase_in(prompt):
    return [None, *re.findall(r"^Câu(?: cần giải thích)?: (.*)$", prompt, re.MULTILINE)][-1]


def completion(content, finish="stop", model=None, logprobs=None, **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    if logprobs is not None:
        choice["logprobs"] = {"content": logprobs}
    return {"model": model, "choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 3}}


def first_token(probabilities):
    """A one-token reply, with these as the likeliest tokens."""
    top = [{"token": token, "logprob": math.log(p)} for token, p in probabilities.items()]
    return completion(top[0]["token"], "length", logprobs=[{**top[0], "top_logprobs": top}])


def error(status, message="", headers=None, **fields):
    return Http(status, {"error": {"message": message, **fields}}, headers or {})


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    block_on_close = False


class Endpoint:
    """`script` takes a Call, and returns text, a completion, an Http or DROP. So does `probe_script`, for probes."""

    def __init__(self, script, models=("m", "j"), port=0, tls=None):
        self.script, self.batches = script, None
        self.listing = Http(200, {"data": [{"id": name} for name in models]})
        self.calls, self.listings = [], []
        self.probe_script, self.probes = lambda call: f"A reply to: {call.prompt}", []
        self.routes = {}  # Each further path has a function from the body to an Http.
        self._attempts = Counter()
        self.peak = self._active = 0
        self._lock = threading.Lock()
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                if endpoint.batches and self.path.startswith(("/v1/files", "/v1/batches")):
                    return self.send(endpoint.batches.get(self.path))
                if self.path in endpoint.routes:
                    return self.send(endpoint.routes[self.path](None))
                endpoint.listings.append(dict(self.headers))
                self.send(endpoint.listing if self.path.startswith("/v1/") else Http(404))

            def do_POST(self):
                content = self.rfile.read(int(self.headers["Content-Length"]))
                if endpoint.batches and self.path.startswith(("/v1/files", "/v1/batches")):
                    return self.send(endpoint.batches.post(self.path, content))
                body = json.loads(content)
                if self.path in endpoint.routes:
                    return self.send(endpoint.routes[self.path](body))
                if not self.path.endswith("/chat/completions"):
                    return self.send(Http(404))
                self.send(endpoint.answer(body, {name.lower(): value for name, value in self.headers.items()}))

            def send(self, reply):
                if reply is DROP:
                    return
                content = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
                with suppress(ConnectionError):
                    self.send_response(reply.status)
                    for name, value in {"Content-Length": len(content), **reply.headers}.items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    self.wfile.write(content)

            def log_message(self, *_):
                pass

        self._server = _Server(("127.0.0.1", port), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def answer(self, body, headers):
        if text_of(body) in [probe.text for probe in PROBES]:
            self.probes.append(call := Call(body, headers, len(self.probes), 0))
            reply = self.probe_script(call)
        else:
            reply = self._answer_by_script(body, headers)
        if isinstance(reply, str):
            reply = completion(reply)
        return Http(200, {**reply, "model": reply.get("model") or body["model"]}) if isinstance(reply, dict) else reply

    def _answer_by_script(self, body, headers):
        with self._lock:
            phrase = phrase_in(whole_text(body))
            call = Call(body, headers, len(self.calls), self._attempts[phrase])
            self._attempts[phrase] += 1
            self.calls.append(call)
            self._active += 1
            self.peak = max(self.peak, self._active)
        try:
            return self.script(call)
        finally:
            with self._lock:
                self._active -= 1

    def take(self):
        """The calls since the last time."""
        calls, self.calls, self._attempts = self.calls, [], Counter()
        return calls

    def close(self):
        self._server.shutdown()
        self._server.server_close()
