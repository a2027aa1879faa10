"""What the session does with each command and query. A `Refusal` raised here is the answer."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any, assert_never, cast

from actors import Reply
from craze.agents.interface import Agent
from craze.errors import Failure
from craze.session import turns
from craze.session.answer_text import with_clean_words
from craze.session.messages import AgentCall, AskSideQuestion, HandleCall, answer_with
from craze.session.state import SessionActorState
from craze.session.views import info_of, state_of
from protocol.control import commands, limits, queries
from protocol.control.calls import Empty
from protocol.control.errors import Refusal
from protocol.control.results import FoundResult, GetResult
from protocol.control.workspace import Rewind
from protocol.text import size

ASIDES_AT_ONCE = 2
ASIDE_SECONDS = 600


async def perform(session: SessionActorState, message: HandleCall) -> None:
    call, cause = message.call, message.cause
    reply: Reply[Any] = message.reply_to(cast(Any, call))
    conductor = session.conductor
    if isinstance(
        call,
        commands.QueueCommand
        | commands.Set
        | commands.SetPermissions
        | commands.SetTitle
        | queries.RefreshModels,
    ):
        turns.require_open(conductor.state)
    if isinstance(call, commands.Prompt | commands.QueueAdd | commands.QueueEdit):
        call = replace(call, text=session.agent.redact(call.text))
    match call:
        case commands.Prompt():
            await conductor.prompt(reply, call, cause)
        case commands.AddCheck():
            await conductor.add_check(call, cause)
            reply.send(Empty())
        case commands.Cancel():
            await conductor.cancel(reply, call, cause)
        case commands.Disarm():
            if conductor.state.armed is None:
                raise Refusal("not_accepting", "no prompt is waiting to be sent now")
            conductor.disarm("withdrawn", cause=cause)
            reply.send(Empty())
        case (
            commands.QueueAdd()
            | commands.QueueEdit()
            | commands.QueueRemove()
            | commands.QueueMove()
            | commands.QueueClear()
        ):
            reply.send(await _change_queue(session, call, cause))
        case commands.Set():
            session.settings.add(reply, call.setting, cause)
        case commands.SetPermissions():
            session.limits.set_permissions(reply, call.permissions, cause)
        case commands.SetTitle():
            session.identity.rename(reply, session.agent.redact(call.title), cause)
        case commands.CancelSubagent():
            _cancel_subagent(session, reply, call.agent_id)
        case Rewind():
            turns.require_open(conductor.state)
            work = conductor.state.holder is not None, session.subagents.running
            is_working = any(work) or session.agent.background_work
            session.checkpoints.rewind(reply, call, is_working=is_working)
        case commands.AnswerAsk():
            await _answer(session, call, cause)
            reply.send(Empty())
        case _:
            _query(session, reply, call)


async def _change_queue(
    session: SessionActorState, call: commands.QueueCommand, cause: str
) -> object:
    if isinstance(call, commands.QueueRemove) and (unsent := session.unsent.row(call.row_id)):
        session.unsent.remove(call.row_id, cause)
        return commands.RowResult(replace(unsent, id=call.row_id))
    rows = await session.conductor.change_queue(call, cause)
    if isinstance(call, commands.QueueAdd | commands.QueueRemove):
        return commands.RowResult(*rows)
    return commands.Cleared(rows) if isinstance(call, commands.QueueClear) else Empty()


async def _answer(session: SessionActorState, call: commands.AnswerAsk, cause: str) -> None:
    answer = with_clean_words(call.answer, session.agent.redact)
    session.conductor.let_in_attachments(answer.reason, *(answer.texts or {}).values())
    pending = session.asks.open.get(call.ask_id)
    ends_turn = answer.cancel or bool(pending and pending.rejection_ends_turn)
    if message_to_agent := session.asks.answer(call.ask_id, answer, cause):
        await session.conductor.pass_on(message_to_agent, cause, turn_is_over=ends_turn)
    if answer.accept:
        session.limits.accept_plan(cause)


def _query(session: SessionActorState, reply: Reply[Any], call: queries.SessionQuery) -> None:
    match call:
        case queries.GetState():
            reply.send(state_of(session))
        case queries.GetSnapshot():
            reply.send(
                queries.SnapshotResult(
                    session.log.snapshot(call.budget.snapshot_bytes, call.agent_id)
                )
            )
        case GetResult(query):
            try:
                found = session.unsent.result(query) or session.results.find(query, session.log.now)
            except Failure as failure:
                raise Refusal("failed", str(failure)) from None
            reply.send(FoundResult(found))
        case queries.Sync():
            require_not_closed(session)
            reply.send(queries.Head(session.log.model.seq))
        case queries.ListAsks():
            reply.send(queries.OpenAsks(session.asks.summaries()))
        case queries.GetAsk():
            reply.send(queries.AskResult(session.asks.record(call.ask_id)))
        case queries.RefreshModels():
            _send_errand(session, reply, lambda agent: agent.refresh_models(call.native_dir))
        case _:
            assert_never(call)


def require_not_closed(session: SessionActorState) -> None:
    if session.conductor.state.phase == "closed":
        turns.require_open(session.conductor.state)


def put_aside(session: SessionActorState, message: AskSideQuestion) -> None:
    turns.require_open(session.conductor.state)
    if not info_of(session).capabilities.aside:
        raise Refusal("aside_unsupported", "this agent takes no side questions")
    _check_aside(message.call)
    if session.asides >= ASIDES_AT_ONCE:
        raise Refusal("aside_busy", f"{ASIDES_AT_ONCE} side questions are already being answered")

    def done(outcome: queries.AsideAnswer | Refusal) -> None:
        session.asides -= 1
        answer_with(message.reply, outcome)

    session.asides += 1
    session.agent.send(AgentCall(partial(_answer_aside, message), done, limit=ASIDE_SECONDS))


async def _answer_aside(message: AskSideQuestion, agent: Agent) -> queries.AsideAnswer:
    with message.scope:
        answer = await agent.aside(message.call, message.stream)
        if not answer.text.strip():
            raise Refusal("failed", "the agent gave no answer")
        return answer
    raise Refusal("context", "the side question was cancelled")


def _check_aside(call: queries.AskAside) -> None:
    if not call.question.strip():
        raise Refusal("bad_request", "the question is empty")
    if len(call.prior) > limits.ASIDE_HISTORY:
        raise Refusal("bad_request", f"prior holds at most {limits.ASIDE_HISTORY} exchanges")
    for exchange in (queries.Exchange(call.question, ""), *call.prior):
        if (
            size(exchange.question) > limits.ASIDE_QUESTION
            or size(exchange.answer) > limits.ASIDE_ANSWER
        ):
            raise Refusal("text_too_long", "a question is at most 32 KiB, and an answer 64 KiB")


def _cancel_subagent(session: SessionActorState, reply: Reply[Empty], agent_id: str) -> None:
    require_not_closed(session)
    if agent_id not in session.subagents.running:
        raise Refusal("unknown_subagent", f"no running sub-agent {agent_id[:64]}")
    _send_errand(session, reply, lambda agent: agent.cancel_subagent(agent_id))


def _send_errand(
    session: SessionActorState, reply: Reply[Any], job: Callable[[Agent], Awaitable[object]]
) -> None:
    session.agent.send(AgentCall(job, lambda outcome: answer_with(reply, outcome or Empty())))
