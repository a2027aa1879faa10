"""Going on with a turn that an earlier host left unfinished.

While a turn is open, the session keeps an `UnfinishedTurn` on disk, in the same file as its newest
result. So wherever a host is killed, the turn counts as either ended or unfinished, and never as
both. The next host goes on with it by itself if it was only waiting for a usage limit. Otherwise
the session is `interrupted` until a client recovers it, or begins another turn.
"""

from dataclasses import replace

from craze.agents.interface import AgentPrompt
from craze.session import continuations, turns
from craze.session.turn_runner import TurnRunner
from craze.session.unsent import UnsentPrompts
from craze.store.turn_results import UnfinishedTurn
from protocol.control.events import Row
from protocol.control.session_info import Hold


def unfinished_turn(
    state: turns.TurnState, incarnation: str, recovered: tuple[str, ...], limited: Hold | None
) -> UnfinishedTurn | None:
    """What would be left of the session's turn if its host died now."""
    if (turn := state.current) is None:
        return None
    request, check = turn.request or turn.prompt, turn.check
    if check:
        check = replace(check, rounds=max(check.rounds - turn.rounds, 1))
    left = UnfinishedTurn(
        incarnation=incarnation,
        recovered=recovered,
        rest="work",
        prompt=Row(
            turn.row.id if turn.row else "", request.text, images=request.images, check=check
        ),
        files=turn.recorded.files or (),
        limited=limited,
    )
    is_cancelled = state.cancelling or (turn.ending and turn.ending.stop_reason == "cancelled")
    if is_cancelled:
        return replace(left, rest="queue")
    if turns.is_check_due(state) or turn.begins_with_check:
        return replace(left, rest="check")
    return left if turn.sent or turn.request else replace(left, rest="prompt")


def resumed_turn(left: UnfinishedTurn) -> turns.ResumedTurn | None:
    """The turn that does the rest of `left`, or None if only its queue is left."""
    request, check = AgentPrompt(left.prompt.text, left.prompt.images), left.prompt.check
    if left.rest == "check" and check:
        prompt = AgentPrompt(f"check: {check.command}")
        return turns.ResumedTurn(prompt, replace(check, alone=True), request, left.files)
    check = check and replace(check, alone=False)
    if left.rest == "work":
        words = continuations.after_limit if left.limited else continuations.after_interruption
        prompt = AgentPrompt(words(request.text))
        return turns.ResumedTurn(prompt, check, request, left.files, names_files=not left.limited)
    return turns.ResumedTurn(request, check) if left.rest == "prompt" and request.text else None


class Recovery:
    def __init__(
        self,
        left: UnfinishedTurn | None,
        incarnation: str,
        turns: TurnRunner,
        unsent: UnsentPrompts,
    ) -> None:
        self.cut_off = left
        """The turn that an earlier host left, until this one begins a turn."""
        self._incarnation, self._turns, self._unsent = incarnation, turns, unsent
        self._to_store = left
        self._recovered: tuple[str, ...] = ()

    def to_store(self, limited: Hold | None) -> UnfinishedTurn | None:
        """The turn to keep on disk now. A close leaves it as it was, since a reboot is one."""
        state = self._turns.state
        if state.count:
            self.cut_off = None
        if state.phase != "closed":
            self._to_store = self.cut_off or unfinished_turn(
                state, self._incarnation, self._recovered, limited
            )
        return self._to_store

    def forget(self) -> None:
        self.cut_off = self._to_store = None

    async def recover(self, cause: str) -> None:
        """Put the cut-off turn's queue back, and begin the rest of that turn."""
        left, self.cut_off = self.cut_off, None
        assert left
        self._recovered = (*left.recovered, left.incarnation)
        queued = self._unsent.take_back(left)
        await self._turns.resume(resumed_turn(left), queued, cause)
