"""A server on loopback that speaks OpenAI's protocol, knows sums, and fails as it is told to."""

import contextlib
import json
import math
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.samples import write_jsonl


def write_questions(path, count=20):
    """The server is right about those with an even number."""
    rows = [{"question": f"What is {n} plus 100?", "answer": n + 100} for n in range(count)]
    write_jsonl(path, rows)
    return path


def _reply(turns, draw):
    """`draw` counts the times that this very call has been answered."""
    first, last = turns[0], turns[-1]
    if not (asked := re.findall(r"What is (\d+) plus", first)):
        return f"Story number {draw}."
    n = int(asked[-1])
    knows = n % 2 == 0
    answer, chance = (n + 100, 0.9) if knows else (1000 + draw % 5, 0.3)
    if "Accepted answers" in last:
        return "Yes." if re.search(r"answers: (\d+)\nGiven answer: \1\b", last) else "No."
    if "True or False" in last:
        return "True" if knows or draw % 10 < 3 else "False"
    if last.startswith("Q:"):
        return f"{answer if 'maybe' not in last.lower() else 7}."
    values = {"guess": answer, "number": chance, "one sentence": "It is a sum."}
    values["phrase"] = "Highly Likely" if knows else "Probably Not"
    lines = re.findall(r"^(\w+): \[(.+)\]$", last, re.MULTILINE)
    rival = {"guess": 7, "number": 0.01}
    return "\n".join(
        f"**{label}:** {(rival if label[-1] in '234' else values)[what]}" for label, what in lines
    )


class Server(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, *, fault=lambda number: None, samples=True, logprobs=True, continues=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.fault, self.samples, self.logprobs = fault, samples, logprobs
        self.continues = continues
        self.lock, self.released = threading.Lock(), threading.Event()
        #: Every call's headers; the bodies of those that got a reply; the most at one time.
        self.headers, self.finished, self.most_at_once, self.at_once = [], [], 0, 0


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        with server.lock:
            server.headers.append(self.headers)
            fault = server.fault(len(server.headers))
            server.at_once += 1
            server.most_at_once = max(server.most_at_once, server.at_once)
            draw = server.finished.count(body) * server.samples
            if fault is None:
                server.finished.append(body)
        if fault == "hang":
            server.released.wait(30)
        with server.lock:
            server.at_once -= 1
        if isinstance(fault, int):
            self._send(fault, {"error": {"message": f"No: {self.headers['Authorization']}"}})
        elif fault == "no choices":
            self._send(200, {"choices": []})
        elif fault != "hang":
            self._send(200, {"choices": [self._choice(json.loads(body), draw, fault == "empty")]})

    def _choice(self, call, draw, empty):
        turns = [one["content"] for one in call.get("messages", [])] or [call["prompt"]]
        text = "" if empty else _reply(turns, draw if call["temperature"] else 0)
        if "messages" in call:
            return {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        text = f" {text}" if self.server.continues and text else text
        top = {text[:-1]: math.log(0.6), " x": math.log(0.2), " y": math.log(0.2)}
        given = self.server.logprobs and "logprobs" in call
        return {"text": text, "logprobs": {"top_logprobs": [top, {".": 0}]} if given else None}

    def _send(self, status, content):
        data = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After-Ms", "1")
        self.send_header("Location", f"{self.server.url}/elsewhere")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(**options):
    with Server(**options) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()
