"""`craze asks` and `craze answer`: what the sessions wait for, and answering without attaching."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from cyclopts import Parameter

from craze.cli.flags.checks import exclusive
from craze.cli.flags.machine import MachineFlag, chosen_machine, every_machine
from craze.cli.flags.waiting import SessionId
from craze.cli.output.json_lines import Json, json_line
from craze.cli.places import chosen_place
from craze.cli.stderr import say
from craze.client.find import checked_id, checked_token
from craze.client.locator import NotRunning
from craze.client.session import RemoteSession
from craze.client.transport import Unreachable
from craze.errors import Failure
from craze.fleet.asks.choices import choose
from craze.fleet.asks.inbox import Inbox, OpenAsk, asks_of, read_inbox, visit
from craze.fleet.asks.text import ask_as_json, plain_ask
from craze.store.callers import own_session_id
from craze.system.ids import short_id
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text
from protocol.control.asks import AskRecord
from protocol.control.commands import AnswerAsk
from protocol.control.errors import Refusal
from protocol.control.queries import GetAsk

_OPTION_HELP = "Pick this option, by number, id or label. Give one for each question."
_REASON_HELP = "Reject, and tell the agent why, or what to do instead."
_TEXT_HELP = "Answer a question in your own words. Give one for each question."


async def asks(
    session: Annotated[
        str | None, Parameter(name="ID", help="Only this session's asks, and uncut.")
    ] = None,
    /,
    *,
    json: Json = False,
    machine: MachineFlag = None,
    all_machines: Annotated[bool, Parameter(help="List here and on each of [machines].")] = False,
) -> int:
    exclusive(machine=machine is not None, all_machines=all_machines)
    exclusive(session=session is not None, all_machines=all_machines)
    if session is not None:
        inbox = await _inbox_of(checked_id(session), machine)
    else:
        machines = every_machine("craze asks") if all_machines else [chosen_machine(machine)]
        inbox = await read_inbox(machines)
    for gap in inbox.gaps:
        say(gap.message, "craze asks")
    if json:
        listed = [ask_as_json(ask) for ask in inbox.asks]
        await write_stdout(json_line({"asks": listed, "errors": list(inbox.gaps)}))
    elif inbox.asks or not inbox.gaps:
        shown = [plain_ask(ask, time.time(), whole=session is not None) for ask in inbox.asks]
        await write_stdout("\n".join(shown) or "no open asks\n")
    return int(not all_machines and any(not gap.session_id for gap in inbox.gaps))


async def answer(
    session: SessionId,
    ask: Annotated[str, Parameter(name="ASK", help="The ask's id, as `craze asks` shows it.")],
    /,
    *,
    allow: Annotated[bool, Parameter(help="Allow a permission, this once.")] = False,
    reject: Annotated[
        bool, Parameter(help="Reject a permission or plan; skip a question.")
    ] = False,
    option: Annotated[list[str] | None, Parameter(help=_OPTION_HELP, metavar="N")] = None,
    accept: Annotated[bool, Parameter(help="Accept a plan.")] = False,
    reason: Annotated[str, Parameter(help=_REASON_HELP, metavar="TEXT")] = "",
    text: Annotated[list[str] | None, Parameter(help=_TEXT_HELP, metavar="TEXT")] = None,
    json: Json = False,
    machine: MachineFlag = None,
) -> None:
    given = {"allow": allow, "reject": reject, "option": option, "accept": accept}
    exclusive(**given)
    verdict = next((name for name, value in given.items() if value), "")
    wanted, ask_id = checked_id(session), checked_token(ask, "the ask's id")
    async with _visit(wanted, machine) as host:
        if host.row.session_id == own_session_id():
            raise Failure("a session cannot answer its own ask")
        record = await _open_record(host, ask_id)
        if not (verdict or reason or text or json):
            found = OpenAsk(chosen_machine(machine), host.row, record)
            await write_stdout(plain_ask(found, time.time(), whole=False))
        choice = choose(record.body.ask, verdict, option or (), text or (), reason)
        if choice.answer.has_words and not host.row.capabilities.answer_text:
            raise Failure("this session's host is too old to take --reason or --text")
        await host.call(AnswerAsk(ask_id, choice.answer), incarnation=host.row.incarnation)
    if json:
        named = {"session": host.row.session_id, "id": ask_id, "kind": record.kind}
        await write_stdout(json_line({**named, "outcome": choice.outcome, "answer": choice.answer}))
    else:
        said = f"{choice.outcome} {ask_id}: {', '.join(choice.labels)}".removesuffix(": ")
        await write_stdout(row_text(said) + "\n")


async def _inbox_of(wanted: str, machine: str | None) -> Inbox:
    try:
        async with _visit(wanted, machine) as host:
            return Inbox(await asks_of(chosen_machine(machine), host))
    except _Ended:
        return Inbox()


class _Ended(Failure):
    """The session has no host."""


@asynccontextmanager
async def _visit(wanted: str, machine: str | None) -> AsyncIterator[RemoteSession]:
    try:
        located = await chosen_place(machine).find(wanted)
    except NotRunning as saved:
        raise _Ended(f"session {short_id(saved.session_id)} has ended, and its asks too") from None
    try:
        async with visit(chosen_machine(machine), located.dialer) as host:
            yield host
    except Unreachable as error:
        raise Failure(f"cannot reach session {short_id(located.session_id)}: {error}") from None


async def _open_record(host: RemoteSession, ask_id: str) -> AskRecord:
    try:
        record = (await host.call(GetAsk(ask_id))).ask
    except Refusal as refusal:
        if refusal.reason == "unknown_ask":
            raise Failure(f"{refusal}; `craze asks` lists the open ones") from None
        raise
    if record.status != "open":
        raise Failure(f"{ask_id} is no longer open ({record.outcome.replace('_', ' ')})")
    return record
