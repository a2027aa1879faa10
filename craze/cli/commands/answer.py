"""`craze answer`: answer a session's permission, question or plan without attaching."""

import time
from typing import Annotated

from cyclopts import Parameter

from craze.cli.any_machine import MachineFlag
from craze.cli.commands.asks import connect_by_id
from craze.cli.flags.checks import exclusive
from craze.cli.flags.machine import chosen_machine
from craze.cli.flags.waiting import SessionId
from craze.cli.output.json_lines import Json, json_line
from craze.client.find import checked_id, checked_token
from craze.client.session import RemoteSession
from craze.errors import Failure
from craze.fleet.asks.choices import choose
from craze.fleet.asks.inbox import ListedAsk
from craze.fleet.asks.text import plain_ask
from craze.store.callers import own_session_id
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text
from protocol.control.asks import AskRecord
from protocol.control.commands import AnswerAsk
from protocol.control.errors import Refusal
from protocol.control.queries import GetAsk

_OPTION_HELP = "Pick this option, by number, id or label. Give one for each question."


_REASON_HELP = "Reject, and tell the agent why, or what to do instead."


_TEXT_HELP = "Answer a question in your own words. Give one for each question."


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
    async with connect_by_id(wanted, machine) as host:
        if host.row.session_id == own_session_id():
            raise Failure("a session cannot answer its own ask")
        record = await _open_record(host, ask_id)
        if not (verdict or reason or text or json):
            found = ListedAsk(chosen_machine(machine), host.row, record)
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


async def _open_record(host: RemoteSession, ask_id: str) -> AskRecord:
    """Fetch the ask from its host. Raises `Failure` if it is unknown or no longer open."""
    try:
        record = (await host.call(GetAsk(ask_id))).ask
    except Refusal as refusal:
        if refusal.reason == "unknown_ask":
            raise Failure(f"{refusal}; `craze asks` lists the open ones") from None
        raise
    if record.status != "open":
        raise Failure(f"{ask_id} is no longer open ({record.outcome.replace('_', ' ')})")
    return record
