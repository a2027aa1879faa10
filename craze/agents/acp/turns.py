"""The running turn and its one end, and the quirks that change how an agent's turn is read."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import trio

from craze.agents.acp.tool_calls import ToolCalls
from craze.agents.interface import TurnEnded, UsageLimit
from craze.agents.report_batch import ReportBatch
from craze.agents.usage_limits import with_limit
from protocol.acp.calls import unwrap_error
from protocol.control.events import Err
from protocol.frozen import frozen
from protocol.text import KIB, truncate_bytes


@frozen(kw_only=True)
class Quirks:
    """The habits of a particular agent. `QUIRKS` has them by the name in its greeting."""

    replay_noise: tuple[str, ...] = ()
    """The beginnings of texts that the agent adds to a replay, although nobody said them."""
    replays_whole_prompts: bool = False
    """In a replay, each chunk is a prompt of its own, although no message id says so."""
    silence_is_failure: bool = False
    """When its model fails, it ends the turn normally but with no output."""
    mode_marker: str = ""
    """It announces a new mode as message text that begins with this."""
    rejection_ends_turn: bool = False
    """It cancels its turn when a permission is rejected."""
    has_subagents: bool = False
    """It streams each sub-agent as a session, which can be cancelled. No greeting says so."""


QUIRKS: Mapping[str, Quirks] = {
    "@agentclientprotocol/claude-agent-acp": Quirks(
        replay_noise=("[Request interrupted by user",), has_subagents=True
    ),
    "@agentclientprotocol/codex-acp": Quirks(has_subagents=True),
    "codex-acp": Quirks(replays_whole_prompts=True),
    "gemini-cli": Quirks(
        replay_noise=("<session_context>", "[Function Call:", "[Function Response:"),
        replays_whole_prompts=True,
        mode_marker="[MODE_UPDATE] ",
    ),
    "pi-acp": Quirks(replays_whole_prompts=True, silence_is_failure=True),
}


@dataclass(eq=False)
class AcpTurn:
    text: str
    preparing: trio.CancelScope = field(default_factory=trio.CancelScope)
    """Surrounds the work before the prompt is sent, so that a cancel can stop that."""
    sent: bool = False
    cancelled: bool = False
    has_output: bool = False
    failure: str | None = None
    """None until the agent signals an error in an update. Its later text then collects here."""
    is_limited: bool = False
    """The agent's error says, as data, that a usage limit caused it."""
    resets_at: float | None = None
    agent_id: str = ""
    """The agent's own id for this turn, in a dialect that gives turns ids."""


class AcpTurns:
    def __init__(
        self, reports: ReportBatch, tools: ToolCalls, send_cancel: Callable[[], None]
    ) -> None:
        self._reports, self._tools, self._send_cancel = reports, tools, send_cancel
        self.current: AcpTurn | None = None
        self.foreign = ""
        """The id of a turn that the agent began by itself."""
        self.quirks = Quirks()

    def note_output(self, text: str = "") -> None:
        """Record that the running turn has produced something."""
        if turn := self.current:
            turn.has_output = True
            if turn.failure is not None:
                turn.failure = truncate_bytes(turn.failure + text, 4 * KIB)

    def cancel(self) -> None:
        """End a turn whose prompt is not sent yet, or else ask the agent to cancel, once."""
        turn = self.current
        if turn and not turn.sent:
            turn.preparing.cancel()
            self.end(turn, "cancelled")
        elif (turn and not turn.cancelled) or self.foreign:
            self._send_cancel()
        if turn:
            turn.cancelled = True

    def end(self, turn: AcpTurn, stop_reason: str = "", error: Err | None = None) -> None:
        """Report the end of `turn`, unless it is over already: several messages may claim to end
        it.
        """
        if turn is not self.current:
            return
        self.current = None
        if error and turn.cancelled:  # Some agents report the abort that a cancel causes.
            stop_reason, error = "cancelled", None
        if stop_reason == "end_turn" and not turn.cancelled:
            error = self._hidden_error(turn)
        if error or turn.cancelled or stop_reason == "cancelled":
            self._tools.end_unfinished("failed" if error else "cancelled")
        limit = UsageLimit(turn.resets_at) if error and turn.is_limited else None
        ending = TurnEnded("" if error else stop_reason, error, limit=limit)
        self._reports.add(with_limit(ending, time.time()))

    def _hidden_error(self, turn: AcpTurn) -> Err | None:
        """The error in a turn that the agent ended as a success, if there is one."""
        if turn.failure is not None:
            return Err(unwrap_error(turn.failure) or "the agent reported an error", "provider")
        if turn.has_output or turn.text.lstrip().startswith("/"):
            return None
        if self.quirks.silence_is_failure:
            return Err("the agent gave no reply, which is how it reports a model error", "provider")
        self._reports.notice("empty_turn", "the agent ended the turn without any output")
        return None
