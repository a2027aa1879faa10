"""`craze import`: list the conversations that began outside craze, or take one over."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal, TypeAlias

from cyclopts import Parameter

from craze.agents.providers import resolve_provider
from craze.cli.flags.checks import workspace_path
from craze.cli.output.json_lines import Json, json_line
from craze.cli.output.table import aligned
from craze.cli.signals import fail_on_signal
from craze.cli.stderr import say
from craze.client.importing import ConversationFinder, import_conversation
from craze.errors import UsageError
from craze.store.config import load_config
from craze.store.index_rules import IndexRow
from craze.store.paths import display_path
from craze.system.ids import short_id
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text
from craze.system.units import age
from protocol.codec import member
from protocol.frozen import frozen
from protocol.times import Time

_Status: TypeAlias = Literal["importable", "imported", "unchanged"]
_say = partial(say, prefix="craze import")
_Id = Annotated[
    str | None,
    Parameter(name="ID", help="The agent's id, or its start or end. Default: list the ids."),
]
_Provider = Annotated[str | None, Parameter(help="Ask only this agent.", metavar="P")]
_Directory = Annotated[
    str | None, Parameter(name=["--workspace", "-C"], help="Where to look first.", metavar="DIR")
]


@frozen(kw_only=True)
class AgentConversation:
    """A line of `craze import --json`."""

    status: _Status
    provider: str
    provider_session_id: str
    directory: str
    title: str
    updated_at: Time
    session: str | None = member(None, always=True)
    """The craze session that it is, or null if it is not imported."""
    short: str | None = member(None, always=True)


async def import_(
    wanted: _Id = None,
    /,
    *,
    provider: _Provider = None,
    workspace: _Directory = None,
    json: Json = False,
) -> None:
    if wanted is not None and not wanted.strip():
        raise UsageError("the id is empty")
    config, directory = load_config(), workspace_path(workspace)
    named = resolve_provider(provider, config).provider if provider else None
    finder = ConversationFinder(config, named, _say)
    async with fail_on_signal():
        if wanted is None:
            await _print_list(await finder.new_in(directory), directory, json=json)
            return
        row, is_new = await import_conversation(await finder.find(wanted.strip(), directory))
        outcome = "imported" if is_new else "already here"
        said = f"{short_id(row.id)}  {outcome}  {row_text(row.title)}".rstrip()
        status: _Status = "imported" if is_new else "unchanged"
        await write_stdout(_json_line(row, status) if json else f"{said}\n")


async def _print_list(rows: Sequence[IndexRow], directory: str, *, json: bool) -> None:
    if json:
        await write_stdout("".join(map(_json_line, rows)))
    elif rows:
        now = time.time()
        table = [
            (
                row_text(row.session_id),
                row.provider,
                age(now - row.updated),
                row_text(row.title, 60),
            )
            for row in rows
        ]
        await write_stdout(aligned([("ID", "PROVIDER", "AGE", "TITLE"), *table]))
    else:
        _say(f"no conversation to import in {display_path(directory)}")


def _json_line(row: IndexRow, status: _Status = "importable") -> str:
    conversation = AgentConversation(
        status=status,
        provider=row.provider,
        provider_session_id=row.session_id,
        directory=row.cwd,
        title=row.title,
        updated_at=row.updated_at,
        session=row.craze_id or None,
        short=short_id(row.craze_id) or None,
    )
    return json_line(conversation)
