"""`craze info`: show all that is known of one session."""

import time
from collections.abc import Iterator
from typing import Annotated

from cyclopts import Parameter

from craze.cli.flags.checks import workspace_path
from craze.cli.output.detail_cells import (
    UNKNOWN,
    branch_text,
    cost_text,
    git_text,
    next_text,
    permissions_text,
    pull_text,
)
from craze.cli.output.json_lines import Json, json_line
from craze.cli.output.table import aligned
from craze.cli.stderr import say
from craze.client.follow.text import result_line
from craze.client.roster.row_status import moment
from craze.errors import Failure
from craze.fleet.details import SessionDetails, details_of
from craze.fleet.results import unsent_prompts
from craze.fleet.sessions import KnownSession, read_fleet
from craze.fleet.spending import TokenTotals
from craze.store.callers import own_session_id
from craze.store.paths import display_path
from craze.store.turn_results import UnsentPrompt
from craze.system.ids import short_id
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text
from craze.system.units import age_since
from protocol.codec import to_json

_Session = Annotated[
    str | None, Parameter(name="ID", help="Default: the one that this runs in, or that works here.")
]


async def info(wanted: _Session = None, /, *, json: Json = False) -> None:
    fleet = read_fleet()
    if wanted is None and not own_session_id():
        session = fleet.find_in(workspace_path(None))
    else:
        session = fleet.find(own_session_id() if wanted is None else wanted)
    details = await details_of(fleet, session)
    journals = [str(run.path) for run in fleet.runs_of(session)]
    unsent, waiting = _unsent(session), fleet.waiting.get(session.id)
    task = {"prompt": waiting.start.prompt, "after": waiting.record.when.after} if waiting else {}
    if json:
        kept = [{"text": each.row.text, "why": each.why} for each in unsent]
        whole = {**to_json(details), "unsent": kept, "journals": journals, **task}
        await write_stdout(json_line(whole))
        return
    facts = [*_facts(details), *(("unsent", row_text(each.line, 200)) for each in unsent)]
    if waiting:
        facts.append(("after", ", ".join(map(short_id, waiting.record.when.after))))
        facts.append(("prompt", waiting.start.prompt))
    facts += [("journal", display_path(path)) for path in journals]
    await write_stdout(aligned([(name, row_text(text, 5000)) for name, text in facts if text]))


def _unsent(session: KnownSession) -> tuple[UnsentPrompt, ...]:
    try:
        return unsent_prompts(session)
    except Failure as failure:
        say(str(failure), "craze info")
        return ()


def _facts(details: SessionDetails) -> Iterator[tuple[str, str]]:
    """Give the name and the text of each row. The caller drops the rows with no text."""
    lasting = f" for {age_since(moment(details.since), time.time())}" if details.since else ""
    yield "session", details.id
    yield "title", details.name
    yield "state", details.state + lasting
    yield "doing", details.doing
    yield "next", " · ".join(filter(None, (next_text(details), details.next.reason)))
    yield "result", result_line(details.result) if details.result else ""
    yield "summary", details.summary
    yield "provider", details.provider
    yield "model", details.model
    yield "permissions", permissions_text(details)
    yield "directory", display_path(details.cwd)
    yield "branch", f"{branch_text(details)} ({git_text(details)})" if details.git else ""
    yield "pull request", f"{pull_text(details)}  {details.pull.url}" if details.pull else ""
    yield from (("collision", each.described(details.id)) for each in details.collisions)
    yield "labels", ", ".join(details.labels)
    yield "starred", "yes" if details.starred else ""
    yield "parent", short_id(details.parent or "")
    yield "children", ", ".join(map(short_id, details.children))
    yield "tokens", _tokens_text(details.tokens)
    yield "cost", cost_text(details.cost)
    yield "outside craze", details.resume_command


def _tokens_text(tokens: TokenTotals | None) -> str:
    if tokens is None:
        return UNKNOWN
    cache = f"{tokens.cache_read:,} read from the cache, {tokens.cache_creation:,} written to it"
    return f"{tokens.total:,} ({tokens.input:,} in, {tokens.output:,} out, {cache})"
