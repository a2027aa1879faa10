"""The readers of messages, given well-formed ones with a value replaced or missing."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import trio
import trio.testing

from actors import open_tasks
from craze.agents.acp.agent import dialect_for
from craze.agents.acp.prompts import send_prompt
from craze.agents.acp.run import AcpRun
from craze.agents.acp.turns import AcpTurn
from craze.agents.acp.updates import UpdateReader
from craze.agents.interface import AgentLaunch, AgentPrompt, AskOpened
from craze.agents.provider import Provider
from craze.agents.report_batch import ReportBatch
from craze.llm.api.errors import ApiErrorBody, model_error
from craze.llm.api.exchange import APIS
from craze.llm.api.interface import BadReply
from protocol import jsonrpc
from protocol.acp.updates import METHOD as UPDATE
from protocol.codec import DecodeError, decode, encode
from protocol.control.errors import Refusal
from protocol.control.events import Event
from protocol.control.hub import HUB_METHODS
from protocol.control.launch import LaunchSpec
from protocol.control.requests import HOST_METHODS, read_call, read_envelope
from protocol.transcript.model import SessionModel
from tests.fuzz import agent_samples
from tests.fuzz.shaping import damaged, damaged_lines, groups
from tests.fuzz.text_targets import CONTROL
from tests.llm.api.builders import target
from tests.support.model_server import Call, Reply
from tests.support.model_streams import FAULTS, STREAMS

DRIVERS = {"anthropic": "anthropic", "chat": "openrouter", "responses": "openai-responses"}
REPLY = Reply("Hi.", [Call("read", {"filePath": "a"}, "c1")], "Hm.", "tool_use", cached=1)
BODY = {"model": "main", "messages": [], "input": []}
COMMAND = {"sessionId": "s", "commandId": "1"}
CURSOR = {"incarnation": "i", "seq": 1}
REQUESTS = {
    "hello": {"protocols": [1], "client": {"kind": "k"}, "resume": {"clientId": "c", "token": "t"}},
    "session.attach": {"sessionId": "s", "cursor": CURSOR, "budget": {"maxItems": 1}},
    "session.prompt": {**COMMAND, "mode": "queue", "text": "t", "images": ["/a.png"]},
    "session.set": {**COMMAND, "setting": {"kind": "config", "id": "a", "value": "b"}},
    "session.setTitle": {**COMMAND, "title": "t"},
    "asks.answer": {**COMMAND, "askId": "a", "answer": {"answers": {"q": ["o"]}}},
    "session.create": {"cwd": "/", "prompt": "p", "requestId": "r", "spec": {"provider": "p"}},
    "sessions.saved": {"cwd": "/", "limit": 1},
    "session.reopen": {"id": "s"},
}
SERVED = {**HOST_METHODS, **HUB_METHODS}
ENVELOPES = [{"jsonrpc": "2.0", "id": 1, "method": m, "params": p} for m, p in REQUESTS.items()]


def control_requests(data):
    for line in damaged_lines(ENVELOPES, data):
        if isinstance(request := read_envelope(line), jsonrpc.ErrorResponse):
            assert jsonrpc.parse(jsonrpc.frame(request)).error.message
            continue
        with suppress(Refusal):
            call = read_call(request, SERVED, greeted=True)
            assert decode(type(call), encode(call)) == call


def model_streams(data):
    api = list(DRIVERS)[sum(data[:1]) % len(DRIVERS)]
    model = target("http://127.0.0.1", DRIVERS[api])
    events = list(STREAMS[api](REPLY, BODY))
    for which, place, how in list(groups(data[1:], 3))[:3]:
        sample = FAULTS[api] if which > 240 else events[which % len(events)]
        events[which % len(events)] = damaged(sample, place, how)
    reader, said = APIS[model.driver].reader(model), ""
    try:
        for event in events:
            if not reader.ended:
                reader.read(b"[DONE]" if event == "[DONE]" else json.dumps(event).encode())
        step = reader.step() if reader.is_whole() else None
    except ApiErrorBody as complaint:
        step, said = None, str(model_error(complaint, model, now=0, redact=str))
    except (BadReply, DecodeError) as error:
        step, said = None, str(error)
    assert not CONTROL.search(said)
    if step:
        assert all(call.id and call.name for call in step.message.calls)
        assert all(0 <= count < 1e30 for count in vars(step.usage).values())


def acp_updates(data):
    """Whatever an agent says becomes events that a client can read and fold."""
    dialect = ("standard", "cursor", "grok")[sum(data[:1]) % 3]
    lines = list(damaged_lines(agent_samples.SAMPLES, data[1:]))
    model = SessionModel()
    for seq, report in enumerate(trio.run(_reports_of, dialect, lines), 1):
        if isinstance(report, Event):
            model.fold(seq, decode(Event, encode(report)))
        elif isinstance(report, AskOpened):
            assert decode(type(report.ask), encode(report.ask)) == report.ask


class _Output:
    """Stands where the agent's process would."""

    def __init__(self, lines):
        self._lines = lines

    async def read_lines(self):
        await trio.testing.wait_all_tasks_blocked()
        return [self._lines.pop(0)] if self._lines else [], bool(self._lines)


async def _reports_of(dialect_name, lines):
    reports = []

    async def report(batch):
        reports.extend(batch)

    def receive(message):
        with suppress(DecodeError):
            updates.receive(message.params) if message.method == UPDATE else dialect.handle(message)

    provider = replace(Provider("other", "other"), dialect=dialect_name)
    launch = AgentLaunch(spec=LaunchSpec(), workspace=Path("/nowhere"), craze_session_id="c")
    async with open_tasks() as tasks:
        run = AcpRun(provider, launch, ReportBatch(report), tasks, receive)
        run.controls.session_id = "s"
        updates, dialect = UpdateReader(run), dialect_for(run)
        run.tools.refine = dialect.refine
        run.turns.current = turn = AcpTurn("hi")
        tasks.start_soon(send_prompt, run, dialect, turn, AgentPrompt("hi"))
        await run.peer.read_from(_Output(lines))
    return reports
