"""What other programs say: an editor, a model through MCP, another machine, a pool's engine."""

import json
from contextlib import suppress
from functools import cache
from subprocess import CompletedProcess

import trio
from mcp.server.mcpserver.exceptions import ToolError

from actors import open_tasks
from craze.client.pools.engine import engine_of
from craze.errors import Failure
from craze.gateways.acp.hosts import LocalHosts
from craze.gateways.acp.prompts import prompt_call
from craze.gateways.acp.server import serve_editor
from craze.gateways.mcp.server import build_server
from craze.store.config_tables import PoolConfig
from craze.tasks.transfer_server import answer
from protocol import jsonrpc
from protocol.acp.editor import EditorPrompt
from protocol.codec import DecodeError, decode, encode
from protocol.control.launch import LaunchSpec
from protocol.errors import ExpectedError
from protocol.transfer import TransferRequest
from tests.fuzz.outside import MemorySocket, run_in_virtual_time, sealed, settle
from tests.fuzz.shaping import damaged_lines, damaged_sample, spelled
from tests.fuzz.web_targets import SESSION

PAIRS = [{"name": "A", "value": "b"}]
SERVERS = [
    {"name": "a", "command": "c", "args": ["a"], "env": PAIRS},
    {"name": "b", "type": "http", "url": "https://mcp.test", "headers": PAIRS},
]
BLOCKS = [
    {"type": "text", "text": "t"},
    {"type": "resource_link", "uri": "file:///w/a b#L1"},
    {"type": "resource", "resource": {"uri": "file:///w/a", "text": "```"}},
    {"type": "image", "data": "AAAA", "mimeType": "image/png"},
]
EDITOR_PARAMS = {
    "initialize": {"protocolVersion": 1, "clientCapabilities": {"elicitation": {"form": {}}}},
    "session/new": {"cwd": "/", "mcpServers": SERVERS},
    "session/load": {"cwd": "/", "mcpServers": SERVERS, "sessionId": SESSION},
    "session/list": {"cwd": "/", "cursor": ""},
    "session/prompt": {"sessionId": SESSION, "prompt": BLOCKS},
    "session/set_mode": {"sessionId": SESSION, "modeId": "plan"},
    "session/set_config_option": {"sessionId": SESSION, "configId": "model", "value": "m"},
    "session/cancel": {"sessionId": SESSION},
}
EDITOR = [{"jsonrpc": "2.0", "id": 1, "method": m, "params": p} for m, p in EDITOR_PARAMS.items()]


def editor_requests(data):
    """Each request gets one reply, on a machine where no host can start."""
    lines = list(damaged_lines(EDITOR, data[:18]))

    async def converse():
        editor = MemorySocket(*(line + b"\n" for line in lines))
        async with open_tasks() as tasks:
            tasks.start_soon(serve_editor, editor, LocalHosts(spec=LaunchSpec()))
            await settle()
        return editor.sent

    with sealed():
        said = map(jsonrpc.parse, run_in_virtual_time(converse).splitlines())
    asked = 0
    for line in lines:
        with suppress(DecodeError):
            asked += isinstance(jsonrpc.parse(line), jsonrpc.Request)
    assert asked <= sum(not hasattr(each, "method") for each in said) <= len(lines)


def editor_prompts(data):
    uri = "file:///" + spelled(data[5:], ("w/", "%00", "%ff", "[", "]", "#", "?", " ", "../", "℀"))
    blocks = [{"type": "resource_link", "uri": uri}, *BLOCKS[: 3 + len(data) % 2]]
    _, params = damaged_sample([{"sessionId": "s", "prompt": blocks}], data[:5])
    with sealed(), suppress(DecodeError, Failure):
        prompt = decode(EditorPrompt, json.dumps(params).encode()).prompt
        call = prompt_call(prompt, "/w", is_local=True, takes_images=True)
        assert decode(type(call), encode(call)) == call


TOOLS = {
    "start": {"prompt": "p", "model": "m", "directory": "~a/b", "mode": "ask", "sandbox": True},
    "send": {"session": "s", "prompt": "p"},
    "wait": {"session": "s", "handle": "h", "seconds": 1},
    "result": {"session": "s", "turn": 1},
    "list": {"ended": True, "label": "l", "repo": "~"},
    "diff": {"session": "s", "turn": 1, "stat": True, "offset": 1},
    "cancel": {"session": "s"},
}
_mcp_server = cache(build_server)


def mcp_arguments(data):
    """No argument becomes a flag of the command, and each refusal names its cause."""
    index, arguments = damaged_sample(list(TOOLS.values()), data[:3])
    if not isinstance(arguments, dict):
        return
    text = spelled(data[3:], ("--force", "-", "--", "=", " ", "~", "\0"))
    for name, value in arguments.items():
        if text and isinstance(value, str) and name != "mode":
            arguments[name] = text
    commands = []

    async def run_process(words, **_):
        commands.append(words)
        return CompletedProcess(words, 0, b'{"sessions": []}', b"")

    with sealed({"trio.run_process": run_process}):
        try:
            trio.run(_mcp_server().call_tool, list(TOOLS)[index], arguments)
        except ToolError as error:
            cause = error.__cause__
            if cause and not (isinstance(cause, ToolError) or hasattr(cause, "error_count")):
                raise
    for words in commands:
        assert "--force" not in words[: words.index("--") if "--" in words else None]
        assert "\0" not in "".join(words)


STATE = {"tip": "a" * 40, "tree": "b" * 40, "unmerged": ["AAAA"]}
SETTINGS = {"variables": {"A": "b"}, "config": 'theme = "dark"', "idle": "1m"}
PARTS = [
    {"name": n, "offset": 0, "data": "AAAA"} for n in ("results/state.json", "journal/a.jsonl")
]
TRANSFERS = [
    {"type": kind, "sessionId": SESSION, **members}
    for kind, members in {
        "open": {"name": "n", "folder": "f", "user": {"name": "n"}},
        "export": {"sizes": {"results/1.json": 1}},
        "import": {"old": STATE, "new": STATE},
        "turn": {"turn": 1},
        "blobs": {"ids": ["a" * 40]},
        "steps": {"sessionIds": [SESSION], "busy": [SESSION]},
        "landing": {},
        "keys": {},
        "read": {"turn": 1},
        "transcript": {},
        "image": {"data": "AAAA"},
        "tighten": {"level": "asking"},
        "cap": {"cap": {"day": "d", "limits": [{"measure": "cost", "used": 1, "given": 2}]}},
        "start": {"settings": SETTINGS, "workspace": "/", "spec": {"provider": "demo"}},
        "records": {"parts": PARTS},
        "resume": {"settings": SETTINGS, "repository": "/", "state": STATE},
    }.items()
]


def transfer_requests(data):
    """An `OSError` is one line too, at the edge of every command."""
    line = json.dumps(damaged_sample(TRANSFERS, data)[1]).encode()
    with sealed(), suppress(DecodeError, ExpectedError, OSError):
        encode(trio.run(answer, decode(TransferRequest, line)))


WHY = {"type": "Failed", "status": "True", "reason": "r", "message": "m\x1b[2J"}
EVENT = {"Type": "Started", "DisplayMessage": "m"}
ALLOCATION = {"ID": "a", "CreateIndex": 1, "ClientStatus": "failed", "DesiredDescription": ""}
METRICS = {"NodesEvaluated": 1, "DimensionExhausted": {"cpu": 1}, "QuotaExhausted": ["q"]}
POD_STATUS = {
    "phase": "Pending",
    "conditions": [{**WHY, "status": "False"}],
    "containerStatuses": [{"name": "craze", "state": {"waiting": WHY}}],
}
POD = {"metadata": {"name": "p", "creationTimestamp": "t"}, "status": POD_STATUS}
CONTEXTS = {"contexts": [{"context": {"namespace": "n"}}], "current-context": "c"}
EVENTS = {"TaskStates": {"craze": {"Events": [EVENT]}}}
EVALUATION = {"ModifyIndex": 1, "FailedTGAllocs": {"craze": METRICS}}
ENGINE_ANSWERS = (
    ("nomad", "status", [[{"Allocations": [{**ALLOCATION, **EVENTS}, ALLOCATION]}]]),
    ("nomad", "status", [[{"Evaluations": [EVALUATION]}]]),
    ("nomad", "job_names", [[{"ID": "j"}]]),
    ("kubernetes", "status", [{"items": [POD, POD]}]),
    ("kubernetes", "status", [{"items": []}, {**POD, "status": {"conditions": [WHY]}}]),
    ("kubernetes", "status", [{"items": []}, POD, {"items": [WHY]}]),
    ("kubernetes", "job_names", [{"items": [POD]}]),
    ("kubernetes", "pinned", [CONTEXTS, CONTEXTS]),
)


def engine_answers(data):
    """Whatever `nomad` or `kubectl` prints gives a result of the right type, or one line."""
    index, printed = damaged_sample([each[2] for each in ENGINE_ANSWERS], data)
    name, method, _ = ENGINE_ANSWERS[index]
    outputs = iter(printed if isinstance(printed, list) else [printed])

    async def run_process(words, **_):
        return CompletedProcess(words, 0, json.dumps(next(outputs, {})).encode(), b"")

    ask = getattr(engine_of(PoolConfig(engine=name), {}), method)
    with sealed({"trio.run_process": run_process}), suppress(Failure):
        result = trio.run(ask, *["job"] * (method == "status"))
        if method == "status":
            assert result.reason.isprintable()
            assert isinstance(result.place, str)
        else:
            assert all(isinstance(each, str) for each in getattr(result, "args", result))
