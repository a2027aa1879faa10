"""Tracks the turns of `craze prompt`, and decides how long to wait for more. No I/O."""

import math

from protocol.control import events

FOREIGN_TURN_SECONDS = 60.0
DRAIN_SECONDS = 1.5
QUIET_SECONDS = 0.25
_OUTPUT = (events.TextEvent, events.ThoughtEvent, events.ToolEvent, events.PlanEvent)


class TurnChain:
    """Follows the session's events, in order. The caller gives all times on one clock."""

    def __init__(self) -> None:
        self.failure = ""
        """Why the run fails, if a turn has gone wrong."""
        self.failure_was_logged = False
        """Whether an event has already reported `failure`."""
        self.queued = 0
        self._turn: events.Turn | None = None
        self._is_accounted_for = False
        """True once the turn needs no warning that it was silent."""
        self._turns_ended = 0
        self._children: dict[str, bool] = {}
        """For each sub-agent's id, whether it is still running."""
        self._idle_since = self._last_event = 0.0

    def handle(self, event: events.Event, now: float) -> str:
        """Note an event. Return a line for stderr, or "" if there is nothing to say."""
        self._last_event = now
        if isinstance(event, _OUTPUT):
            self._is_accounted_for = True
            return ""
        match event:
            case events.TurnEvent(turn=turn) if turn.phase == "started":
                self._turn, self._is_accounted_for = turn, turn.text.startswith("/")
            case events.TurnEvent(turn=turn):
                return self._end(turn, now)
            case events.QueueEvent(queue_change=change):
                self.queued += {"queued": 1, "sent": -1, "removed": -1}.get(change, 0)
                self._idle_since = now
            case events.SubagentEvent(subagent=child):
                self._children[child.id] = event.subagent_change != "finished"
            case events.NoticeEvent():
                self._is_accounted_for |= event.notice.kind == "empty_turn"
                return event.notice.text
        return ""

    def deadline(self) -> float:
        """Say when to stop waiting for another event.

        If prompts are still `queued` then, the run has failed.
        """
        if self._turn or not (self._turns_ended or self.queued):
            return math.inf
        if self.queued:  # Only a turn that the agent began can hold the queue up.
            return self._idle_since + FOREIGN_TURN_SECONDS
        if not self._children:
            return -math.inf
        quiet = math.inf if any(self._children.values()) else self._last_event + QUIET_SECONDS
        return min(quiet, self._idle_since + DRAIN_SECONDS)

    def _end(self, turn: events.Turn, now: float) -> str:
        started, self._turn, self._idle_since = self._turn, None, now
        self._turns_ended += 1
        if turn.err_class == "foreign_turn" and started and started.origin == "drain":
            return ""  # The prompt is back in the queue.
        if turn.err or turn.stop_reason != "end_turn":
            self.failure = turn.err or f"the turn ended early ({turn.stop_reason or 'no reason'})"
            self.failure_was_logged = not turn.synthetic
            return ""
        return "" if self._is_accounted_for else "the agent ended the turn without any output"
