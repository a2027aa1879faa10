"""Input for `test_types.py`. mypy must reject each line that names an error code, and no other."""

from typing import assert_never

from actors import Reply
from craze.session import agent_calls
from craze.session.actor import SessionHandle
from craze.session.messages import HandleCall
from craze.session.turns import TurnState
from protocol.control.calls import Empty
from protocol.control.commands import Cancel, CancelResult, Prompt, PromptResult
from protocol.control.errors import Refusal
from protocol.control.events import Turn


def wrong_reply(message: HandleCall) -> None:
    match call := message.call:
        case Prompt():
            message.reply_to(call).send(PromptResult())
        case Cancel():
            message.reply_to(call).send(PromptResult())  # rejected: arg-type


async def wrong_result_at_the_asker(session: SessionHandle) -> None:
    print((await session.call(Prompt("queue", "hello"))).queued)
    print((await session.call(Cancel())).queued)  # rejected: attr-defined
    HandleCall(Reply[CancelResult](), Cancel())
    HandleCall(Reply[Empty](), Cancel())  # rejected: misc


def wrong_outcome(done: agent_calls.AgentCallDone) -> str | Refusal:
    if isinstance(call := done.call, agent_calls.ChangeSetting):
        return done.outcome_of(call)
    assert isinstance(call, agent_calls.ApplyLimits)
    return done.outcome_of(call)  # rejected: arg-type


def misspelt_reason(refusal: Refusal) -> None:
    Refusal("closing", "the host is closing")
    Refusal("clossing", "the host is closing")  # rejected: arg-type
    print(refusal.reason == "bussy")  # rejected: comparison-overlap
    print(refusal.code == "busy")  # rejected: comparison-overlap


def misspelt_phase(state: TurnState, turn: Turn) -> None:
    print(state.phase == "open", turn.phase == "ended")
    print(state.phase == "opened")  # rejected: comparison-overlap
    print(turn.phase == "end")  # rejected: comparison-overlap


def missing_case(call: agent_calls.CancelCall) -> None:
    match call:
        case agent_calls.CancelTurn() | agent_calls.Interrupt():
            pass
        case _:
            assert_never(call)  # rejected: arg-type
