"""A native agent in this process, with a scripted model and a stand-in for its session."""

import io
import json
from collections import defaultdict, deque
from contextlib import asynccontextmanager
from itertools import count

import trio
from PIL import Image

from actors import Latest, open_tasks
from craze.agents.interface import AgentLaunch, AgentPrompt, AgentReady, AskOpened, TurnEnded
from craze.agents.native.agent import NativeAgent
from craze.llm.api.messages import (
    ChatMessage,
    ModelStep,
    ModelToolCall,
    Reasoning,
    ReasoningDelta,
    TextDelta,
    TextPart,
    TokenUsage,
    ToolResult,
)
from craze.store.config import Config
from protocol.control.events import MetaEvent, TextEvent, ToolEvent
from protocol.control.launch import LaunchSpec
from protocol.control.settings import Setting

KEY = "sk-test-0123456789abcdef"
USAGE = TokenUsage(input=100, output=10)
PROVIDERS = f"""
version = 1
[providers.test]
driver = "openai-compat"
base_url = "http://127.0.0.1:9/v1"
env_keys = ["TEST_MODEL_KEY"]
api_key = "{KEY}"
"""
MODELS = """
version = 1
catalog = false
default_model = "big"
[models.big]
provider = "test"
wire_model = "big-1"
name = "Big"
context_window = 100000
efforts = ["low", "high"]
default_effort = "low"
vision = true
cost = {input = 2, output = 10, cache_read = 0.5}
[models.small]
provider = "test"
wire_model = "small-1"
context_window = 20000
"""
_call_numbers = count(1)


def picture(width=8, height=8, kind="GIF"):
    file = io.BytesIO()
    Image.new("RGB", (width, height)).save(file, kind)
    return file.getvalue()


def call(name, call_id="", /, **arguments):
    return ModelToolCall(call_id or f"call-{next(_call_numbers)}", name, json.dumps(arguments))


def reply(*blocks, usage=USAGE, stop="end_turn"):
    """One scripted reply. A string is text."""
    message = ChatMessage(
        "assistant", tuple(TextPart(b) if isinstance(b, str) else b for b in blocks)
    )

    async def answer(request, on_deltas):
        kinds = {TextPart: TextDelta, Reasoning: ReasoningDelta}
        await on_deltas([kinds[type(b)](b.text) for b in message.content if type(b) in kinds])
        return ModelStep(message, "tool_use" if message.calls else stop, usage)

    return answer


def fails(error, after=""):
    async def answer(request, on_deltas):
        await on_deltas([TextDelta(after)] if after else [])
        raise error

    return answer


class Held:
    """A reply that streams `first`, and then waits to be released."""

    def __init__(self, then=None, first=""):
        self.asked, self.released = trio.Event(), trio.Event()
        self._then, self._first = then, first

    async def __call__(self, request, on_deltas):
        await on_deltas([TextDelta(self._first)] if self._first else [])
        self.asked.set()
        await self.released.wait()
        return await self._then(request, on_deltas)


def results_in(messages):
    return [block for m in messages for block in m.content if isinstance(block, ToolResult)]


class ScriptedModel:
    """Replies go to the main conversation, or to the sub-agent whose prompt is `to`."""

    def __init__(self):
        self.requests, self.models, self.child_requests = [], [], defaultdict(list)
        self._replies = defaultdict(deque)

    def will(self, *replies, to=""):
        self._replies[to] += [r if callable(r) else reply(r) for r in replies]

    def stream_for(self, model):
        async def stream(request, on_deltas):
            asked = [c.id for message in request.messages for c in message.calls]
            assert asked == [result.call_id for result in results_in(request.messages)]
            is_child = "You are a sub-agent" in request.system
            to = next(m.text for m in request.messages if m.text[:1] != "<") if is_child else ""
            (self.child_requests[to] if is_child else self.requests).append(request)
            self.models.append(model.alias)
            return await self._replies[to].popleft()(request, on_deltas)

        return stream

    @property
    def said(self):
        """The text of each message in the last request."""
        return [message.text for message in self.requests[-1].messages]


class Session:
    def __init__(self, agent, model):
        self.agent, self.model, self.reports = agent, model, []
        self._count, self._returned = Latest(0), set()

    async def report(self, reports):
        self.reports += reports
        self._count.publish(len(self.reports))

    def all(self, kind):
        return [report for report in self.reports if isinstance(report, kind)]

    async def next(self, kind, where=lambda _: True):
        """The first such report that no earlier call has returned."""
        for index in count():
            await self._count.wait_past(index) if index == len(self.reports) else None
            report = self.reports[index]
            if index not in self._returned and isinstance(report, kind) and where(report):
                self._returned.add(index)
                return report

    async def begin(self, text, *replies, images=()):
        self.model.will(*replies)
        await self.agent.prompt(AgentPrompt(text, images))

    async def turn(self, text, *replies, images=()):
        await self.begin(text, *replies, images=images)
        return await self.ended()

    async def ended(self):
        return await self.next(TurnEnded)

    async def cancel(self):
        await self.agent.cancel()
        return await self.ended()

    async def use(self, *calls, answers=()):
        """A turn that makes these calls in one step, with these answers to its asks."""
        await self.begin("go", reply(*calls), "done")
        for answer in answers:
            (await self.next(AskOpened)).answer.send(answer)
        assert await self.ended() == TurnEnded("end_turn")
        return self.results[-len(calls) :]

    async def tool(self, name, /, **arguments):
        return (await self.use(call(name, **arguments)))[0]

    async def set(self, kind, value):
        setting = Setting("config", value, "effort") if kind == "effort" else Setting(kind, value)
        return await self.agent.change(setting, "c-1/1")

    def section(self, name):
        states = (getattr(event.state, name) for event in reversed(self.all(MetaEvent)))
        return next((state for state in states if state is not None), None)

    @property
    def id(self):
        return self.all(AgentReady)[0].provider_session_id

    @property
    def results(self):
        return results_in(self.model.requests[-1].messages)

    @property
    def text(self):
        return "".join(event.text for event in self.all(TextEvent) if not event.agent)

    @property
    def rows(self):
        return list({e.tool.id: e.tool for e in self.all(ToolEvent) if not e.agent}.values())


class NativeHome:
    def __init__(self, home, workspace):
        self.home, self.workspace = home, workspace
        self.native_dir = home / ".craze/native"
        self.native_dir.mkdir(0o700, parents=True)
        self.write(self.native_dir / "providers.toml", PROVIDERS).chmod(0o600)
        self.add_to_models("")

    def add_to_models(self, toml):
        self.write(self.native_dir / "models.toml", MODELS + toml)

    def write(self, path, content):
        path = self.workspace / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def transcript(self, session):
        return next(self.native_dir.glob(f"sessions/*/*_{session.id}.jsonl"))

    def lines(self, session):
        return [json.loads(line) for line in self.transcript(session).read_bytes().splitlines()]

    @asynccontextmanager
    async def open(
        self, *, resume="", interactive=True, admit_wake=None, config=None, scripted=True, **spec
    ):
        launch = AgentLaunch(
            spec=LaunchSpec(provider="native", **spec),
            workspace=self.workspace,
            craze_session_id="craze-1",
            resume=resume,
            interactive=interactive,
            admit_wake=admit_wake,
        )
        model = ScriptedModel()
        session = Session(
            NativeAgent(launch, config or Config(), model.stream_for if scripted else None), model
        )
        async with open_tasks() as tasks:
            tasks.start_soon(session.agent.run, session.report)
            await session.next(AgentReady)
            yield session
