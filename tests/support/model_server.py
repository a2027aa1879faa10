"""A model service on loopback: it plays a script, and refuses what the real one would.

    with ModelServer() as server:
        env = server.configure(craze_home, "anthropic")
        server.script(Reply(calls=[Call("read", {"filePath": "a.py"})]), Reply("Done."))

Leaving the block fails the test if a request broke a rule or found the script empty.
"""

import itertools
import json
import threading
from collections import deque
from dataclasses import dataclass, field, replace

import tomlkit

from tests.support import model_rules, model_streams
from tests.support.loopback import Loopback

APIS = ("anthropic", "chat", "responses")
KEY = "mock-key-0123456789"
_PATHS = {"/messages": "anthropic", "/completions": "chat", "/responses": "responses"}
_ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}
_POLL_SECONDS = 0.01


@dataclass
class Call:
    name: str
    arguments: dict | str = field(default_factory=dict)
    """A string is sent as it is, so it can be cut or broken."""
    id: str | None = None
    """By default call_1, call_2 and so on, over the server's life."""

    @property
    def json(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Reply:
    text: str | list[str] = ""
    """A list is one delta for each piece."""
    calls: list[Call] = field(default_factory=list)
    thinking: str = ""
    stop: str = ""
    """end_turn, tool_use, max_tokens or refusal. By default, what the content calls for."""
    input: int = 100
    output: int = 10
    cached: int = 0
    hold: threading.Event | None = None
    """Waited for after the first text delta, or at the start if there is no text."""
    then: str = ""
    """In place of what follows that point: silence, pings, cut (a hang-up) or error."""
    bytewise: bool = False

    @property
    def pieces(self):
        return list(filter(None, [self.text] if isinstance(self.text, str) else self.text))


@dataclass
class Refuse:
    status: int
    message: str = "no"
    code: str | None = None
    headers: dict = field(default_factory=dict)
    body: object = None
    """Replaces the API's usual error document."""


def overflow():
    return Refuse(400, "prompt is too long", "context_length_exceeded")


@dataclass
class Events:
    """A stream given event by event: JSON objects, `"[DONE]"`, or bytes to send as they are."""

    events: list


@dataclass
class Seen:
    """One request that passed the rules."""

    api: str
    headers: dict
    raw: bytes
    body: dict
    system: str
    tools: list[str]
    parts: list[model_rules.Part]

    def texts(self, kind):
        """Of user, assistant, thinking, call (its arguments), result or image."""
        return [part.text for part in self.parts if part.kind == kind]

    def extends(self, earlier):
        """Whether a cache would hit: all of the earlier request but its closing brackets."""
        return self.raw.startswith(earlier.raw.removesuffix(b"]}"))


class ModelServer(Loopback):
    def __init__(self):
        super().__init__()
        self.requests, self.refusals = [], []
        self.keys = {KEY}
        """The keys that it takes. With None among them, it needs none."""
        self.otherwise = None
        """What to answer once the script is used up: a reply, or a function of the `Seen`."""
        self.listing = Refuse(404)
        """The document for `GET …/models`, or a `Refuse`."""
        self.listings = []
        self._script, self._numbers = deque(), itertools.count(1)

    def __exit__(self, kind, *rest):
        super().__exit__(kind, *rest)
        assert kind or not self.refusals, self.refusals

    def script(self, *replies):
        """One for each request: `Reply`, `Refuse`, `Events`, or a function of the `Seen`."""
        self._script.extend(replies)

    def configure(self, craze_home, api="chat", *, idle_timeout=None, settings=None, **model):
        """Write native's two files, and return the variables that craze needs as well.

        The models are `mock/main`, the default, and `mock/other`. `model` has keys for both, and
        `settings` top-level keys of `models.toml`. Anthropic's entry takes no `idle_timeout`.
        """
        name, provider = "anthropic", {"api_key": KEY}
        if api != "anthropic":
            driver = "openai-compat" if api == "chat" else "openai-responses"
            name, provider = "mock", {**provider, "driver": driver, "base_url": f"{self.url}/v1"}
            provider |= {"idle_timeout": idle_timeout} if idle_timeout else {}
        entry = {"provider": name, "context_window": 200_000, "efforts": ["low", "high"]}
        entry |= {"default_effort": "low", **model}
        models = {f"mock/{each}": {**entry, "wire_model": each} for each in ("main", "other")}
        chosen = {"version": 1, "default_model": "mock/main", **(settings or {}), "models": models}
        directory = craze_home / "native"
        craze_home.mkdir(0o700, exist_ok=True)
        directory.mkdir(0o700, exist_ok=True)
        providers = {"version": 1, "providers": {name: provider}}
        (directory / "providers.toml").write_text(tomlkit.dumps(providers))
        (directory / "models.toml").write_text(tomlkit.dumps(chosen))
        return {"CRAZE_TEST_ANTHROPIC_API": self.url, "CRAZE_TEST_CHATGPT_API": f"{self.url}/plan"}

    def serve(self, exchange):
        headers = {name.lower(): value for name, value in exchange.headers.items()}
        path = exchange.path.partition("?")[0]
        api = _PATHS.get(path[path.rfind("/") :])
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        if (key := headers.get("x-api-key") or bearer or None) not in self.keys:
            reply = Refuse(401, f"Incorrect API key provided: {key}")
        elif api is None:
            self.listings.append(exchange.path)
            reply = self.listing
        else:
            reply = self._reply_to(api, path, headers, exchange.body)
        if isinstance(reply, Refuse):
            exchange.answer(reply.status, _error(reply, api), reply.headers)
        elif isinstance(reply, dict):
            exchange.answer(200, reply)
        else:
            self._stream(exchange, api, *reply)

    def _reply_to(self, api, path, headers, raw):
        try:
            body = json.loads(raw)
            model_rules.need(body["stream"] is True, "stream must be true")
            on_plan = [True] if path.startswith("/plan/") else []
            seen = Seen(api, headers, raw, body, *model_rules.RULES[api](body, headers, *on_plan))
            model_rules.check_pairs(seen.parts)
            self.requests.append(seen)
            reply = self._script.popleft() if self._script else self.otherwise
            model_rules.need(reply, "the script has no reply left")
        except (model_rules.Refused, LookupError, TypeError, ValueError) as error:
            self.refusals.append(repr(error))
            return Refuse(400, repr(error))
        reply = reply(seen) if callable(reply) else reply
        if isinstance(reply, Reply):
            return reply, list(model_streams.STREAMS[api](self._completed(reply), body))
        return (Reply(), reply.events) if isinstance(reply, Events) else reply

    def _completed(self, reply):
        calls = [
            replace(call, id=f"call_{next(self._numbers)}") if call.id is None else call
            for call in reply.calls
        ]
        return replace(reply, calls=calls, stop=reply.stop or ("tool_use" if calls else "end_turn"))

    def _stream(self, exchange, api, reply, events):
        def send(some):
            data = b"".join(map(model_streams.framed, some))
            size = 1 if reply.bytewise else 65_536
            for start in range(0, len(data), size):
                exchange.chunk(data[start : start + size])

        exchange.begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        first = next((n + 1 for n, event in enumerate(events) if model_streams.is_text(event)), 0)
        send(events[:first])
        while reply.hold and not reply.hold.wait(_POLL_SECONDS) and not self.closing.is_set():
            pass
        while reply.then in ("silence", "pings") and not self.closing.wait(_POLL_SECONDS):
            send([model_streams.PINGS[api]] if reply.then == "pings" else [])
        if reply.then in ("", "error"):
            send([model_streams.FAULTS[api]] if reply.then else events[first:])
            exchange.chunk(b"")
        else:
            exchange.close_connection = True


def _error(refusal, api):
    if refusal.body is not None:
        return refusal.body
    error = {"type": _ERROR_TYPES.get(refusal.status, "api_error"), "message": refusal.message}
    if api == "anthropic":
        return {"type": "error", "error": error, "request_id": "req_1"}
    return {"error": {**error, "code": refusal.code, "param": None}}
