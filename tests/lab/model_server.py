"""A scripted model server on loopback, for driving real coding agents in tests.

It speaks OpenAI Chat Completions, OpenAI Responses, Anthropic Messages and Gemini
generateContent, streamed or not. Run alone, it prints its URL.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Literal

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[2])

from tests.lab.model.chat import read_chat, stream_chat, whole_chat
from tests.lab.model.gemini import read_gemini, stream_gemini, whole_gemini
from tests.lab.model.messages import read_messages, stream_messages, whole_messages
from tests.lab.model.responses import read_responses, stream_responses, whole_responses
from tests.lab.model.script import INPUT_TOKENS, Conversation, Json, Reply, decide


@dataclass(frozen=True)
class Api:
    read: Callable[[Json], Conversation]
    whole: Callable[[Reply, str], Json]
    stream: Callable[[Reply, str], Iterator[Json]]
    framing: Literal["named events", "data", "data then done"]


GEMINI = Api(read_gemini, whole_gemini, stream_gemini, "data")
APIS_BY_PATH_END = {
    "/chat/completions": Api(read_chat, whole_chat, stream_chat, "data then done"),
    "/responses": Api(read_responses, whole_responses, stream_responses, "named events"),
    "/messages": Api(read_messages, whole_messages, stream_messages, "named events"),
    ":generateContent": GEMINI,
    ":streamGenerateContent": GEMINI,
}


class LabModel(ThreadingHTTPServer):
    """Port 0 takes a free one. `log` gets a JSON line per POST."""

    def __init__(self, port: int = 0, log: Path | None = None, host: str = "127.0.0.1") -> None:
        super().__init__((host, port), Handler)
        self.log = log
        self.url = f"http://127.0.0.1:{self.server_address[1]}"


class Handler(BaseHTTPRequestHandler):
    server: LabModel

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: stderr may belong to the agent under test."""

    def do_GET(self) -> None:
        if self.path.partition("?")[0].endswith("/models"):
            self.send_json(
                200, {"object": "list", "data": [{"id": "lab-model", "object": "model"}]}
            )
        else:
            self.send_failure(404, "no such path")

    def do_POST(self) -> None:
        try:
            self.answer(json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0)))))
        except ConnectionError:
            pass  # the agent cancelled its turn
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            self.send_failure(400, f"unreadable request or directive: {error!r}")

    def answer(self, body: Json) -> None:
        path = self.path.partition("?")[0]
        if self.server.log:
            with self.server.log.open("a", encoding="utf-8") as log:
                log.write(json.dumps({"path": path, "body": body}) + "\n")
        if path.endswith(("/count_tokens", ":countTokens")):
            self.send_json(200, {"input_tokens": INPUT_TOKENS, "totalTokens": INPUT_TOKENS})
        elif api := next((a for end, a in APIS_BY_PATH_END.items() if path.endswith(end)), None):
            self.generate(api, path, body)
        else:
            self.send_failure(404, "no such path")

    def generate(self, api: Api, path: str, body: Json) -> None:
        reply = decide(api.read(body))
        model = body.get("model") or path.rpartition("/")[2].partition(":")[0]
        if reply.resets_at:
            self.send_usage_limit(path, reply)
        elif reply.status != 200:
            self.send_failure(reply.status, reply.text)
        elif body.get("stream") or path.endswith(":streamGenerateContent"):
            self.send_stream(api, reply, model)
        else:
            self.send_json(200, api.whole(reply, model))

    def send_stream(self, api: Api, reply: Reply, model: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        for event in api.stream(reply, model):
            name = f"event: {event['type']}\n" if api.framing == "named events" else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if api.framing == "data then done":
            self.wfile.write(b"data: [DONE]\n\n")

    def send_failure(self, status: int, message: str) -> None:
        error = {"type": "invalid_request_error", "code": status, "message": message}
        self.send_json(status, {"type": "error", "error": error})

    def send_usage_limit(self, path: str, reply: Reply) -> None:
        """Refuse as a subscription does: Anthropic's has the reset in headers, OpenAI's in JSON."""
        error: Json = {"type": "usage_limit_reached", "resets_at": reply.resets_at}
        headers = {}
        if path.endswith("/messages"):
            error = {"type": "rate_limit_error"}
            limit = {"status": "rejected", "reset": reply.resets_at}
            limit |= {"representative-claim": "five_hour"}
            headers = {f"anthropic-ratelimit-unified-{name}": limit[name] for name in limit}
        self.send_json(429, {"type": "error", "error": error | {"message": reply.text}}, headers)

    def send_json(self, status: int, body: Json, headers: Json | None = None) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        for name, value in (headers or {}).items():
            self.send_header(name, str(value))
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--port", type=int, default=0, help="default: any free port")
    parser.add_argument("--log", type=Path, help="append each request body to this file")
    args = parser.parse_args()
    with LabModel(args.port, args.log) as server:
        print(server.url, flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
