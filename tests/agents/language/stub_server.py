"""A scripted OpenAI-compatible server on 127.0.0.1."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from undercut.agents.language.client import ModelClient, Question
from undercut.agents.language.model import ModelSettings
from undercut.agents.language.prompting import Form, PriceList
from undercut.agents.language.transcripts import AskedTurn, Transcripts

FORM = Form((), {"price": PriceList((1.5, 1.75, 2.0))})
GOOD = '{"price": 1.75}'
STORE = Path("transcripts.jsonl")
KEY = "sk-test-0123456789abcdef"


@dataclass
class Http:
    """A raw response, for anything but a chat completion that ends normally."""

    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)
    delay_s: float = 0


def completion(content, finish_reason="stop"):
    return {
        "choices": [{"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}]
    }


def filled(request, **values):
    """The reply that a request's schema asks for, with `values` and otherwise placeholder notes."""
    fields = request["response_format"]["json_schema"]["schema"]["properties"]
    return json.dumps({name: f"my {name}" for name in fields} | values)


def prompt_of(request):
    return request["messages"][0]["content"]


def in_turn(*responses):
    """Each response once, then the last for ever."""
    waiting = list(responses)
    return lambda request: waiting.pop(0) if len(waiting) > 1 else waiting[0]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.arrivals.append(time.monotonic())
        self.server.authorisations.append(self.headers["Authorization"])
        self.server.headers.append(str(self.headers))
        response = self.server.answer(request)
        if not isinstance(response, Http):
            response = Http(body=completion(response))
        time.sleep(response.delay_s)
        body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        # A client that timed out has gone by now.
        with contextlib.suppress(ConnectionError):
            self.send_response(response.status)
            for name, value in {"Content-Type": "application/json", **response.headers}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Stub(ThreadingHTTPServer):
    request_queue_size = 64


@contextlib.contextmanager
def serving(answer):
    """`answer(request)` returns the reply's text, or an `Http`."""
    with Stub(("127.0.0.1", 0), Handler) as server:
        server.answer, server.requests, server.arrivals, server.authorisations = answer, [], [], []
        server.headers = []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def client(server, **settings):
    return ModelClient(
        ModelSettings(name="stub", url=server.url, **settings), Transcripts(STORE), [server.url]
    )


def questions(count=1):
    return [
        Question(AskedTurn(run="r", agent=n, period=1), f"question {n}", FORM, seed=n) for n in range(count)
    ]


def price_of(response):
    return response.answer.choices["price"]
