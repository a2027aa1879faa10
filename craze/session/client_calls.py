"""How the session handles each command and query of a client, and its other requests."""

from dataclasses import replace
from typing import assert_never

from craze.errors import Failure
from craze.session import agent_calls, turns
from craze.session.answers import with_clean_words
from craze.session.authority import authorize
from craze.session.event_log import StartOutcome
from craze.session.messages import (
    AskSideQuestion,
    HandleCall,
    ReadRow,
    SubscribedToLog,
    SubscribeToLog,
)
from craze.session.state import SessionActorState
from craze.session.views import info_of, row_of, state_of
from protocol.control import commands, limits, queries
from protocol.control.calls import Command, Empty
from protocol.control.errors import Refusal
from protocol.control.events import Row
from protocol.control.results import FoundResult, GetResult, ResultQuery, TurnResult
from protocol.control.workspace import Rewind
from protocol.text import size

SIDE_QUESTIONS_AT_ONCE = 2


async def handle(
    session: SessionActorState, message: HandleCall | SubscribeToLog | ReadRow | AskSideQuestion
) -> None:
    """Handle a request that can be refused. A `Refusal` from any handler is its answer."""
    try:
        match message:
            case HandleCall(call=call) if isinstance(call, Command):
                await _command(session, message, call)
            case HandleCall(call=call):
                assert not isinstance(call, Command)
                _query(session, message, call)
            case SubscribeToLog(reply, attach):
                reply.send(_subscribe(session, attach))
            case ReadRow(reply):
                turns.require_not_closed(session.turns.state)
                reply.send((row_of(session), session.log.model.seq))
            case AskSideQuestion():
                _ask_side_question(session, message)
            case _:
                assert_never(message)
    except Refusal as refusal:
        (message if isinstance(message, HandleCall) else message.reply).refuse(refusal)


async def _command(
    session: SessionActorState, message: HandleCall, call: commands.SessionCommand
) -> None:
    """A handler that is given the reply answers later, when the agent or a child has finished."""
    state, cause, redact = session.turns.state, message.cause, session.agent.redact
    match call:
        case commands.Prompt(only_first=True) if state.count or session.results.summary:
            raise Refusal("already_submitted", "the session has had its first prompt")
        case commands.Prompt():
            redacted = replace(call, text=redact(call.text))
            await session.turns.prompt(message.reply_to(call), redacted, cause)
        case commands.AddCheck():
            await session.turns.add_check(call, cause)
            message.reply_to(call).send(Empty())
        case commands.Cancel():
            await session.turns.cancel(message.reply_to(call), call, cause)
        case commands.Recover():
            await _recover(session, cause)
            message.reply_to(call).send(Empty())
        case commands.Disarm():
            session.turns.withdraw_send_now(cause)
            message.reply_to(call).send(Empty())
        case commands.AnswerAsk():
            await _answer_ask(session, call, cause)
            message.reply_to(call).send(Empty())
        case commands.Set():
            turns.require_open(state)
            session.settings.add(message.reply_to(call), call.setting, cause)
        case commands.SetPermissions():
            turns.require_open(state)
            # Either session may have been tightened since the connection allowed this.
            authorize(call, message.caller, session.config.info.session_id)
            session.limits.set_permissions(message.reply_to(call), call.permissions, cause)
        case commands.SetTitle():
            turns.require_open(state)
            session.index_entry.rename(message.reply_to(call), redact(call.title), cause)
        case commands.CancelSubagent():
            turns.require_not_closed(state)
            if call.agent_id not in session.subagents.running:
                raise Refusal("unknown_subagent", f"no running sub-agent {call.agent_id[:64]}")
            session.agent.tell(agent_calls.StopSubagent(call.agent_id, message.reply_to(call)))
        case Rewind():
            turns.require_open(state)
            session.checkpoints.rewind(
                message.reply_to(call), call, is_working=_is_working(session)
            )
        case _:
            turns.require_open(state)
            await _queue_command(session, message, call)


async def _queue_command(
    session: SessionActorState, message: HandleCall, call: commands.QueueCommand
) -> None:
    change_queue, cause, redact = session.turns.change_queue, message.cause, session.agent.redact
    match call:
        case commands.QueueAdd():
            (row,) = await change_queue(replace(call, text=redact(call.text)), cause)
            message.reply_to(call).send(commands.RowResult(row))
        case commands.QueueEdit():
            await change_queue(replace(call, text=redact(call.text)), cause)
            message.reply_to(call).send(Empty())
        case commands.QueueRemove():
            row = await _remove_row(session, call, cause)
            message.reply_to(call).send(commands.RowResult(row))
        case commands.QueueMove():
            await change_queue(call, cause)
            message.reply_to(call).send(Empty())
        case commands.QueueClear():
            message.reply_to(call).send(commands.Cleared(await change_queue(call, cause)))
        case _:
            assert_never(call)


def _query(session: SessionActorState, message: HandleCall, call: queries.SessionQuery) -> None:
    match call:
        case queries.GetState():
            message.reply_to(call).send(state_of(session))
        case queries.GetSnapshot():
            snapshot = session.log.snapshot(call.budget.snapshot_bytes, call.agent_id)
            message.reply_to(call).send(queries.SnapshotResult(snapshot))
        case GetResult():
            message.reply_to(call).send(FoundResult(_find_result(session, call.of)))
        case queries.Sync():
            turns.require_not_closed(session.turns.state)
            message.reply_to(call).send(queries.Head(session.log.model.seq))
        case queries.ListAsks():
            message.reply_to(call).send(queries.OpenAsks(session.asks.summaries()))
        case queries.GetAsk():
            message.reply_to(call).send(queries.AskResult(session.asks.record(call.ask_id)))
        case queries.RefreshModels():
            turns.require_open(session.turns.state)
            session.agent.tell(agent_calls.RefreshCatalog(call.native_dir, message.reply_to(call)))
        case _:
            assert_never(call)


async def _recover(session: SessionActorState, cause: str) -> None:
    state = session.turns.state
    turns.require_open(state)
    if state.current and state.current.limit:
        session.usage_limit.try_now()
    elif session.recovery.cut_off and state.active_turn is None:
        await session.recovery.recover(cause)
    else:
        raise Refusal("not_accepting", "no turn is interrupted or limited")


def _is_working(session: SessionActorState) -> bool:
    """Whether anything of the agent's may be writing files."""
    in_turn = session.turns.state.active_turn is not None
    return in_turn or bool(session.subagents.running) or session.agent.background_work


async def _remove_row(session: SessionActorState, call: commands.QueueRemove, cause: str) -> Row:
    """The id names a queued prompt, or an unsent one."""
    if unsent := session.unsent.row(call.row_id):
        session.unsent.remove(call.row_id, cause)
        return replace(unsent, id=call.row_id)
    (row,) = await session.turns.change_queue(call, cause)
    return row


async def _answer_ask(session: SessionActorState, call: commands.AnswerAsk, cause: str) -> None:
    answer = with_clean_words(
        call.answer, lambda text: session.turns.let_in_attachments(session.agent.redact(text))
    )
    if session.budget.is_own(call.ask_id):
        await session.budget.answer(answer, cause)
        return
    waiting = session.asks.open.get(call.ask_id)
    ends_turn = answer.cancel or bool(waiting and waiting.rejection_ends_turn)
    if text := session.asks.answer(call.ask_id, answer, cause):
        await session.turns.send_answer_text(text, cause, turn_is_over=ends_turn)
    if answer.accept:
        session.limits.accept_plan(cause)


def _find_result(session: SessionActorState, query: ResultQuery) -> TurnResult | None:
    try:
        return session.unsent.result(query) or session.results.find(query, session.log.now)
    except Failure as failure:
        raise Refusal("failed", str(failure)) from None


def _subscribe(session: SessionActorState, call: queries.Attach) -> SubscribedToLog:
    state = session.turns.state
    if state.phase == "closed":
        raise Refusal("closing", "the session is closing")
    start = session.log.open(call.cursor, call.budget)
    if state.phase == "start_failed":  # A late reader learns why, just as the early ones did.
        start.subscription.put([StartOutcome(info_of(session), state.error)])
    session.agent.tell(agent_calls.RescanCommands())
    return SubscribedToLog(start, info_of(session), ready=state.phase == "open")


def _ask_side_question(session: SessionActorState, message: AskSideQuestion) -> None:
    turns.require_open(session.turns.state)
    if not info_of(session).capabilities.aside:
        raise Refusal("aside_unsupported", "this agent takes no side questions")
    _check_side_question(message.call)
    session.budget.require_room()
    if session.agent.open_side_questions >= SIDE_QUESTIONS_AT_ONCE:
        raise Refusal(
            "aside_busy", f"{SIDE_QUESTIONS_AT_ONCE} side questions are already being answered"
        )
    session.agent.tell(
        agent_calls.AnswerSideQuestion(
            message.call, message.answer_so_far, message.withdrawn, message.reply
        )
    )


def _check_side_question(call: queries.AskAside) -> None:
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
