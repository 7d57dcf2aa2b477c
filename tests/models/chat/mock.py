"""An OpenAI-compatible server on loopback, whose answers a test chooses."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CAPTION = "A crowd waits by the river."


def completion(content=CAPTION, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 7}}


def problem(status, message, **fields):
    return status, {"error": {"message": message, **fields}}


def text_of(request):
    return request["messages"][0]["content"][0]["text"]


class MockServer(ThreadingHTTPServer):
    """`answer` takes a request's body, and gives a caption, or a status and a body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answer = lambda request: CAPTION
        self.requests, self.keys = [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def answer_in_turn(self, *answers):
        remaining = list(answers)
        self.answer = lambda request: remaining.pop(0)

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that has timed out no longer reads."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.keys.append(self.headers["Authorization"])
        answer = self.server.answer(request)
        status, body = completion(answer) if isinstance(answer, str) else answer
        content = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if isinstance(body, str) else "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Retry-After-Ms", "1")
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass
