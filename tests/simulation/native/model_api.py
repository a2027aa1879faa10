"""A model API for the native agent, and the ledger against which it checks each request.

The ledger knows what each call was allowed to do and what it did, and what must be remembered.
"""

import json

import trio

from craze.llm.api.messages import (
    ChatMessage,
    ModelError,
    ModelStep,
    ModelToolCall,
    TextDelta,
    TextPart,
    TokenUsage,
    ToolResult,
)

WORKSPACE_EDITS = "edits in the workspace"
_FILES = {"f": WORKSPACE_EDITS, "sub/g": WORKSPACE_EDITS, "../h": "h", "sub/.git/i": "i"}
_NEVER_RAN = ("before this call ran", "did not allow", "Not run", "read-only", "without an answer")


class Step:
    """One reply's calls. A tighter limit may come too late for them, so theirs only add up."""

    def __init__(self, permissions, always, was_cut):
        self.permissions, self.always, self.always_at_first = {permissions}, {*always}, {*always}
        self.calls, self.began, self.was_cut = [], trio.current_time(), was_cut


class Call:
    """`scope` is what an answer of "always" would name."""

    def __init__(self, tag, step, tool, scope, arguments):
        self.tag, self.step, self.tool, self.scope = tag, step, tool, scope
        self.block = ModelToolCall(tag, tool, json.dumps(arguments))
        self.approved, self.runs, self.requests = set(), 0, 0
        self.words = self.answer = self.result = None


class Ledger:
    def __init__(self, permissions):
        self.permissions, self.always, self.calls = permissions, set(), {}
        self.step = self.prompt = None
        self.remembered, self.faults = [], []
        self.is_cut, self.is_killed, self.mcp_is_down_until = False, False, -1

    def expect(self, holds, complaint):
        """Note a fault for later, since the agent would take an error for one call's failure."""
        if not holds:
            self.faults.append(complaint)

    def remember(self, *texts):
        if not self.is_killed:
            self.remembered += texts

    def check_allowed(self, call, scope):
        step = call.step
        free = {"bypass", "standard"} if scope == WORKSPACE_EDITS else {"bypass"}
        is_allowed = step.permissions & free or scope in step.always | call.approved
        self.expect(is_allowed, f"{call.tool} ran unapproved")

    def ran(self, call):
        self.check_allowed(call, call.scope)
        call.runs += 1
        self.expect(call.runs == 1, f"{call.tool} ran twice")

    def check_request(self, messages):
        asked, said = [], []
        for message in messages:
            results = [block for block in message.content if isinstance(block, ToolResult)]
            self.expect([each.call_id for each in results] == asked, "the history is not valid")
            asked = [call.id for call in message.calls]
            said += [*message.text.split(), *asked]
            for result in results:
                self._check_result(self.calls[result.call_id], result)
        self.expect(not asked and messages[-1].role != "assistant", "the history is not valid")
        kept = [word for word in said if word in self.remembered]
        self.expect(kept == [*dict.fromkeys(self.remembered)], "a step was forgotten")

    def _check_result(self, call, result):
        text, is_whole = result.text, not call.step.was_cut
        self.expect(call.result in (None, result), "a result changed")
        if not result.is_error:
            self.expect(call.answer and call.answer in text, "a success was untrue")
        elif any(words in text for words in _NEVER_RAN):
            self.expect(not call.runs, "a call ran, and its result denies it")
        elif is_whole and not call.result:
            is_down = call.tool.startswith("mcp") and self.mcp_is_down_until >= call.step.began
            self.expect(is_down or not call.answer, f"the answer of {call.tool} was lost")
            self.expect(is_down or "MCP server" not in text, "a healthy MCP server was not used")
        self.expect(not call.words or call.words in text, "words at a card were lost")
        call.result = result


class ModelApi:
    def __init__(self, rng, ledger):
        self._rng, self._ledger = rng, ledger
        # With few tools, a run meets the same one again.
        self._tools = rng.sample(["bash", "write", "webfetch"], rng.choice([1, 1, 3]))
        self.is_calm = False
        """Whether it just answers."""

    async def stream(self, request, on_deltas):
        rng, ledger, words = self._rng, self._ledger, []
        if not ledger.is_killed:
            ledger.check_request(request.messages)
        try:
            for _ in range(0 if self.is_calm else rng.randrange(3)):
                await rng.pause()
                words.append(rng.name("word"))
                ledger.remember(ledger.prompt)
                await on_deltas([TextDelta(f"{words[-1]} ")])
            await rng.pause()
        except trio.Cancelled:
            ledger.remember(*words)
            raise
        if not self.is_calm and rng.chance(0.12):
            # Before a retry, the agent tells its user that it drops the partial reply.
            ledger.remember(*[] if (retryable := rng.chance(0.6)) else words)
            raise ModelError("the stream was cut", "network", retryable=retryable)
        ledger.step = step = Step(ledger.permissions, ledger.always, ledger.is_cut)
        if not self.is_calm and rng.chance(0.7):
            tools = [tool.name for tool in request.tools if tool.name.startswith("mcp__")]
            made = (self._call(step, tools) for _ in range(rng.randint(1, 3)))
            step.calls = list({call.block.arguments: call for call in made}.values())
        ledger.calls |= {call.tag: call for call in step.calls}
        ledger.remember(ledger.prompt, *words, *(call.tag for call in step.calls))
        blocks = (TextPart(" ".join([*words, "."])), *(call.block for call in step.calls))
        stop = "tool_use" if step.calls else "end_turn"
        return ModelStep(ChatMessage("assistant", blocks), stop, TokenUsage(100, 10))

    def _call(self, step, mcp_tools):
        rng, tag = self._rng, self._rng.name("call")
        match tool := rng.choice([*self._tools, *mcp_tools]):
            case "bash":
                scope = command, folder = rng.choice(["make", "make it"]), rng.choice(["", "sub"])
                arguments = {"command": command, "workdir": folder, "timeout": 4000}
                return Call(tag, step, tool, scope, arguments)
            case "write":
                path = rng.choice([*_FILES])
                return Call(tag, step, tool, _FILES[path], {"filePath": path, "content": tag})
            case "webfetch":
                site = rng.choice(["a.test", "b.test"])
                return Call(tag, step, tool, site, {"url": f"http://{site}/{tag}"})
        return Call(tag, step, tool, tool, {"tag": tag})
