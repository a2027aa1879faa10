"""`craze status`: set or print a session's one-line summary."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from craze.agents.known_keys import without_keys
from craze.cli.output.json_lines import Json, json_line
from craze.errors import UsageError
from craze.fleet.host_calls import roster_row
from craze.fleet.sessions import Fleet, KnownSession, read_fleet
from craze.fleet.summaries import DEFAULT_SECONDS, set_summary, summary_of
from craze.store.callers import own_session_id
from craze.system.ids import is_session_id
from craze.system.stdio import write_stdout
from craze.system.terminal_text import strip_controls
from craze.system.units import parse_limit

SUMMARY_CHARS = 500
_LOOKS_LIKE_AN_ID = 8


async def status(
    *words: Annotated[
        str, Parameter(name="WORDS", help="A session's id, unless inside one; then the summary.")
    ],
    clear: Annotated[bool, Parameter(help="Remove the summary.")] = False,
    ttl: Annotated[
        str | None, Parameter(help="How much more work outdates it: 5m, or never.", metavar="D")
    ] = None,
    json: Json = False,
) -> None:
    fleet = read_fleet()
    session, rest = _session_and_rest(fleet, words)
    text = " ".join(strip_controls(without_keys(" ".join(rest))).split())
    if rest and (clear or not 1 <= len(text) <= SUMMARY_CHARS):
        limit = f"a summary is 1 to {SUMMARY_CHARS} visible characters"
        raise UsageError("--clear takes no summary" if clear else limit)
    if ttl is not None and not text:
        raise UsageError("--ttl needs a summary")
    if text or clear:
        set_summary(session.id, text, _seconds(ttl))
    summary = text if text or clear else summary_of(fleet, session, await roster_row(session))
    if json:
        await write_stdout(json_line({"id": session.id, "summary": summary}))
    elif summary and not text:
        await write_stdout(f"{summary}\n")


def _session_and_rest(fleet: Fleet, words: Sequence[str]) -> tuple[KnownSession, Sequence[str]]:
    """Split the words into the session that is meant and its summary.

    Inside a session the id is optional, so there a word such as `1000` must not pass for a part of
    another session's id.
    """
    if not (own := own_session_id()):
        if not words:
            raise UsageError("give a session's id: this does not run inside one")
        return fleet.find(words[0]), words[1:]
    if words and is_session_id(first := words[0]):
        is_hex = set(first) <= set("0123456789abcdef-")
        if first in fleet.sessions or (is_hex and len(first) >= _LOOKS_LIKE_AN_ID):
            return fleet.find(first), words[1:]
    return fleet.find(own), words


def _seconds(ttl: str | None) -> float:
    try:
        return DEFAULT_SECONDS if ttl is None else parse_limit(ttl)
    except ValueError as error:
        raise UsageError(f"--ttl {error}, or never") from None
