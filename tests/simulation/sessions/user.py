"""A person or script at the real client, doing things at random over a link that keeps breaking."""

from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace

import trio

from actors import ActorGone, Reply, open_tasks
from craze.client.mirror import SessionEnded
from craze.client.session import OutcomeUnknown, SessionOver, open_session
from craze.client.transport import Unreachable
from craze.host.command_dispatcher import Submit
from protocol.control import commands
from protocol.control.asks import Answer, Plan, Question, rejection
from protocol.control.errors import Refusal
from protocol.control.launch import PERMISSIONS
from protocol.control.notifications import EventArrived
from protocol.control.results import Check
from protocol.control.settings import Setting, UnsentSection
from protocol.control.workspace import Rewind
from tests.simulation.link import linked_streams
from tests.support.cut_stream import CutStream

ROUNDS = 3


@dataclass
class Observations:
    """What the users were told, and what was seen that no journal holds."""

    accepted: list = field(default_factory=list)
    refused: list = field(default_factory=list)
    unheard: list = field(default_factory=list)
    """Prompts whose events had not been folded when their reply came."""
    views: list = field(default_factory=list)
    """Each client's model as it left, and whether it saw the session end."""
    checked: list = field(default_factory=list)
    """The prompts that were sent with a check."""
    images: dict = field(default_factory=dict)
    """The images that each prompt was sent with."""
    answers: list = field(default_factory=list)
    """The ask and the words of each answer that a browser was told had been taken."""
    stop_reasons: dict = field(default_factory=dict)
    """How an editor was told that each of its prompts had ended."""
    words_shown: dict = field(default_factory=dict)
    """How much of the agent's text an editor had by then, unless it had loaded the session anew."""
    closed_unfenced: bool = False
    loosened: bool = False
    """Some user has asked for permissions under which craze approves."""


def dialer(host, rng):
    @asynccontextmanager
    async def dial():
        if host.stopped.is_set():
            raise Unreachable("no such socket")
        ours, theirs = linked_streams(rng.choice([1, 1, 4]))
        await host.handle.accept(theirs)
        async with CutStream(ours, rng.choice([8, 15, 30, 10**6])) as stream:
            yield stream

    return dial


async def be_a_user(host, rng, observed):
    for _ in range(rng.few(1, 3)):
        await trio.sleep(rng.randrange(4))
        with suppress(Unreachable, Refusal, SessionOver):
            async with open_session(dialer(host, rng), "test") as session:
                await _visit(session, rng, observed)


async def come_late(host, rng, observed, is_leaving):
    """A prompt that a connection has just read as the host means to go. Few others hit that."""
    await is_leaving.wait()
    call, reply = commands.Prompt("queue", rng.name("late"), command_id="1"), Reply()
    with suppress(Refusal, ActorGone):
        await host.handle.refs.dispatcher.tell(Submit(reply, "late", call))
        await reply.wait()
        observed.accepted.append(call.text)


async def _visit(session, rng, observed):
    heard = []
    await rng.pause()
    if attached := rng.chance(0.8):
        await session.attach(heard.append, when=rng.choice(["now", "ready"]))
    try:
        async with open_tasks() as tasks:
            for _ in range(rng.few(2, 15)):
                await rng.pause()
                if rng.chance(0.2):
                    tasks.start_soon(_act, session, rng, observed, None)
                else:
                    await _act(session, rng, observed, heard if attached else None)
            if rng.chance(0.25):
                with suppress(OutcomeUnknown):
                    await session.call(commands.Stop())
                await session.over()
    finally:
        if attached:
            observed.views.append((session.mirror.model, SessionEnded() in heard))


async def _act(session, rng, observed, heard):
    call = _choose(session.mirror.model, rng)
    is_prompt = isinstance(call, commands.QueueEdit) or (
        isinstance(call, commands.Prompt) and call.text and call.mode != "interject"
    )
    observed.loosened |= getattr(call, "permissions", "") in ("bypass", "full")
    if isinstance(call, commands.Prompt):
        observed.images[call.text] = call.images
    if getattr(call, "check", None) and is_prompt:
        observed.checked.append(call.text)
    earlier = len(heard or ())
    try:
        await session.call(call)
    except Refusal:
        observed.refused += [call.text] if is_prompt else []
    except (OutcomeUnknown, SessionOver):
        pass
    else:
        observed.accepted += [call.text] if is_prompt else []
        news = (heard or [])[earlier:]
        steady = (
            heard
            and session.mirror.synchronized
            and all(isinstance(each, EventArrived) for each in news)
        )
        if is_prompt and steady and repr(call.text) not in repr(news):
            observed.unheard.append(call.text)


def _choose(model, rng):
    """Mostly something that fits what the user sees, and now and then anything at all."""
    rows = [row.id for row in model.queue]
    unsent = [row.id for row in (model.settings.unsent or UnsentSection()).rows]
    text, check = rng.name("p"), Check(rng.name("c"), ROUNDS)
    images = (f"/{text}.png",) if text.endswith(("1", "3", "5")) else ()
    is_blind = rng.chance(0.25)
    if model.asks and rng.chance(0.6):
        return _answer(rng.choice([*model.asks.values()]).body.ask, rng)
    calls = [
        *[commands.Prompt("queue", text, images=images)] * 4,
        *[commands.Prompt("queue", text, images=images, check=check)] * 3,
        commands.Prompt("queue", rng.name("check"), check=replace(check, alone=True)),
        commands.Prompt("send_now", text, images=images),
        commands.Set(Setting("model", rng.name("m"))),
        commands.Set(Setting("mode", rng.choice(["agent", "plan", "ask"]))),
        commands.SetPermissions(rng.choice([*PERMISSIONS, "prompt"])),
    ]
    if is_blind:
        calls += [commands.AnswerAsk("perm-1", Answer(option_id="allow")), Rewind(turn=1)] * 2
    if model.turn.id or is_blind:
        calls += [
            commands.AddCheck(check, model.turn.id or "turn-1"),
            commands.Prompt("interject", rng.name("i")),
            commands.Cancel(rng.choice(["", model.turn.id])),
            commands.Disarm(),
        ]
    if rows or is_blind:
        row = rng.choice(rows or ["q-1"])
        calls += [
            commands.AddCheck(check, row_id=row),
            commands.Prompt(rng.choice(["queue", "send_now"]), from_row=row),
            commands.QueueEdit(row, rng.name("e")),
            commands.QueueMove(row, rng.randrange(3)),
            commands.QueueRemove(row),
        ]
    if unsent or is_blind:
        row = rng.choice(unsent or ["u-1"])
        calls += [commands.Prompt("queue", from_row=row), commands.QueueRemove(row)]
    return rng.choice(calls)


def _answer(ask, rng):
    words = rng.name("words-")
    if rng.chance(0.5):
        answer = rejection(ask, words)
    elif isinstance(ask, Question):
        answer = Answer(texts={ask.questions[0].id: words})
    else:
        answer = Answer(accept=True) if isinstance(ask, Plan) else Answer(option_id="allow")
    return commands.AnswerAsk(ask.id, answer)
