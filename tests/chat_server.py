"""A stand-in for an OpenAI-compatible endpoint, on 127.0.0.1."""

import json
import os
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

KEY = "sk-made-up-0123456789"


def completion(content, finish_reason="stop", logprobs=None, **message):
    choice = {"message": {"role": "assistant", "content": content, **message}}
    choice |= {"finish_reason": finish_reason, "logprobs": logprobs and {"content": logprobs}}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 2}}, {}


def labelled(label):
    return completion(json.dumps({"label": label}))


def failure(status, message="no", headers=None, **fields):
    return status, {"error": {"message": message, **fields}}, headers or {}


def text_of(request):
    return request["messages"][-1]["content"]


@contextmanager
def chat_server(reply):
    """Point the environment at a server that answers with `reply(request)`: a status, a body and
    headers. Yield the list of the requests that it gets."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(request | {"authorization": self.headers["Authorization"]})
            status, body, headers = reply(request)
            content = json.dumps(body).encode()
            headers = {"Content-Type": "application/json", "retry-after-ms": "1"} | headers
            with suppress(ConnectionError):  # the client gave up
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(content)}).items():
                    if value is not None:
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/v1"
        changes = {"OPENAI_BASE_URL": address, "OPENAI_API_KEY": KEY, "no_proxy": "127.0.0.1"}
        try:
            with patch.dict(os.environ, changes):
                yield requests
        finally:
            server.shutdown()
