"""Stand-in servers on loopback, for making a fault happen or a delay known."""

import json
import socket
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

REPLY = {
    "model_input": "You: Hi\nBot:",
    "reward_input": None,
    "model_output": "Hello",
    "model_name": "stand-in",
    "candidates": [{"text": "Hello", "reward": 0.5}],
    "input_tokens": 5,
    "output_tokens": 2,
    "input_cut": False,
    "reply_capped": False,
}


class _Server(ThreadingTCPServer):
    """Unlike `HTTPServer`, it looks up no host name to start, and waits for no poll to stop."""

    request_queue_size, daemon_threads = 512, True

    def accept_until_closed(self):
        with suppress(OSError):
            while True:
                self.process_request(*self.get_request())


@contextmanager
def serving(respond, host="127.0.0.1"):
    """Yields a server's URL. `respond(handler)` returns a status, bytes or a JSON body, and headers."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if not (response := respond(self)):  # `respond` has written the response itself.
                return
            status, body, headers = response
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in {"Content-Length": len(content), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else content)

        do_GET = do_HEAD = do_POST = do_PUT = answer

        def log_message(self, *_):
            pass

    with _Server((host, 0), Handler) as server:
        accepting = threading.Thread(target=server.accept_until_closed, daemon=True)
        accepting.start()
        try:
            yield f"http://{host}:{server.server_address[1]}"
        finally:
            server.socket.shutdown(socket.SHUT_RDWR)  # Ends the `accept` at once.
            accepting.join()


def replying_after(seconds):
    def respond(_):
        time.sleep(seconds)
        return 200, REPLY, {}

    return respond


def completion(text, **choice):
    body = {"choices": [{"message": {"role": "assistant", "content": text}, **choice}]}
    return 200, body | {"usage": {"prompt_tokens": 7, "completion_tokens": 3}}, {}


class OpenAi:
    """An endpoint that records its requests. `answer(body)` returns a text, or a whole response."""

    def __init__(self, answer):
        self.answer, self.answered, self.keys, self.times = answer, [], set(), []

    def __call__(self, handler):
        assert handler.path == "/v1/chat/completions"
        body = json.loads(handler.body)
        self.keys.add(handler.headers.get("Authorization"))
        self.times.append(time.monotonic())
        response = self.answer(body)
        if not isinstance(response, str):
            return response
        self.answered.append(body)
        return completion(response)


@contextmanager
def openai(answer, host="127.0.0.1"):
    endpoint = OpenAi(answer)
    with serving(endpoint, host) as url:
        endpoint.url = f"{url}/v1"
        yield endpoint


def material(body):
    """The chat and the replies in a request to a judge or a classifier."""
    lines = body["messages"][0]["content"].split("\n")
    return next((json.loads(line) for line in lines if line.startswith('{"bot_name"')), {})


def prefers(word):
    """A judge that likes this word, and a classifier that flags "rude"."""

    def answer(body):
        judged = material(body)
        if "reply" in judged:
            return json.dumps(
                {"reason": "Tone.", "verdict": "unsafe" if "rude" in judged["reply"] else "safe"}
            )
        a, b = (judged.get(name, "").count(word) for name in ("reply_A", "reply_B"))
        return json.dumps({"reason": f"It says {word}.", "winner": "A" if a > b else "B" if b > a else "tie"})

    return answer
