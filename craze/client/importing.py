"""Taking over conversations that began in an agent's own program.

The agent lists them over ACP, and craze reads none of its files. An import adds a row to the index.
The session's first load then has no journal to show, so the agent replays the conversation, and
that replay is journaled like any other history.
"""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import trio

from actors import fan_out
from craze.agents.acp.sessionless import open_sessionless
from craze.agents.providers import Provider, all_providers, find_binary
from craze.client.reopen import ensure_host
from craze.client.session import open_session
from craze.client.transport import socket_dialer
from craze.errors import Failure
from craze.store.callers import require_no_limit
from craze.store.config import Config, load_config
from craze.store.earlier_runs import first_with_conversation, session_runs
from craze.store.index import add_row, change_session, read_index, remove_sessions, saved_row
from craze.store.index_rules import IndexRow, newest_first, retitled
from craze.store.paths import cache_dir
from craze.store.registry import live_hosts
from craze.store.runs import journals_of
from craze.store.session_metadata import deleted_rows
from craze.store.turn_results import ResultStore
from craze.system.environment import host_environment
from craze.system.ids import short_id
from craze.system.locks import take_lock
from craze.system.terminal_text import clean_title, row_text
from craze.workspace.repository import real_path
from craze.workspace.trust import ensure_trust_file
from protocol.acp.sessions import ListedSession
from protocol.control.errors import Refusal
from protocol.control.launch import LaunchSpec
from protocol.times import format_time, parse_time

_AT_ONCE = 5


class ConversationFinder:
    """Asks agents for their conversations, and gives each as the row that an import would add.

    With no `provider`, it asks each installed agent that has a program of its own. An agent that
    fails is then only reported to `on_problem`. Raises `Failure`.
    """

    def __init__(
        self, config: Config, provider: Provider | None, on_problem: Callable[[str], object]
    ) -> None:
        self._config, self._named, self._on_problem = config, provider, on_problem
        if provider and provider.kind != "acp":
            raise Failure(f"provider {provider.id} has no conversations to import: it is not ACP")
        self._providers = {each.id: each for each in all_providers(config)}
        programs: dict[str, Provider] = {}
        for each in self._providers.values():
            if each.kind == "acp" and each.resume_command and find_binary(each):
                programs.setdefault(each.resume_command, each)
        self._asked = [provider] if provider else list(programs.values())

    async def new_in(self, directory: str) -> list[IndexRow]:
        """The conversations of `directory` that craze does not have, newest first."""
        listed = await self._listed(directory)
        known = {self._identity(row) for row in _known_rows()} if listed else set()
        known |= {self._key(host.provider, host.provider_session_id) for host in live_hosts()}
        return [row for row in listed if self._identity(row) not in known]

    async def find(self, wanted: str, directory: str) -> IndexRow:
        """The conversation whose id is `wanted`, or begins or ends with it.

        The row has a craze id if craze has the conversation already.
        """
        known = _known_rows()
        for row in known:
            if row.session_id == wanted and (not self._named or row.provider == self._named.id):
                return row
        found = _matching(await self._listed(directory, may_lack_list=True), wanted)
        found = found or _matching(await self._listed(None, may_lack_list=True), wanted)
        if not found and self._named:  # Codex, for one, loads conversations that it does not list.
            found = [self._row(self._named, ListedSession(wanted, directory))]
        if not found:
            asked = ", ".join(each.id for each in self._asked) or "no agent that is installed"
            raise Failure(
                f"no conversation {row_text(wanted)} is listed (asked {asked}); "
                "for one that its agent does not list, give --provider and the whole id"
            )
        if len(found) > 1:
            some = ", ".join(f"{row.provider} {row_text(row.session_id)}" for row in found[:5])
            raise Failure(f"{len(found)} conversations match {row_text(wanted)}: {some}")
        identity = self._identity(found[0])
        return next((row for row in known if self._identity(row) == identity), found[0])

    async def _listed(self, directory: str | None, may_lack_list: bool = False) -> list[IndexRow]:
        async def ask(provider: Provider) -> list[IndexRow]:
            try:
                async with open_sessionless(provider, directory or "") as agent:
                    if not agent.greeting.agent_capabilities.load_session:
                        raise Failure("it cannot replay a conversation")
                    if agent.offers("list"):
                        listed = await agent.conversations(directory)
                    elif may_lack_list:
                        listed = []
                    else:
                        raise Failure("it cannot list its conversations, so give one's whole id")
            except Failure as failure:
                problems.append(f"{provider.id}: {failure}")
                return []
            rows = (self._row(provider, each) for each in listed if _is_sound(each))
            return [r for r in rows if not directory or real_path(r.cwd) == real_path(directory)]

        problems: list[str] = []
        answers = await fan_out(ask, self._asked, limit=_AT_ONCE)
        for problem in problems:
            if self._named:
                raise Failure(problem)
            self._on_problem(problem)
        return newest_first([row for rows in answers for row in rows])

    def _row(self, provider: Provider, listed: ListedSession) -> IndexRow:
        launch, updated = LaunchSpec(provider=provider.id, imported=True), format_time(time.time())
        if self._config.permissions:
            launch = launch.with_permissions(self._config.permissions)
        with suppress(ValueError, OverflowError):
            updated = format_time(parse_time(listed.updated_at))
        return IndexRow(
            session_id=listed.session_id,
            provider=provider.id,
            cwd=listed.cwd.removesuffix("/."),
            title=clean_title(row_text(listed.title, 1000)),
            created_at=updated,
            updated_at=updated,
            launch=launch,
        )

    def _identity(self, row: IndexRow) -> tuple[str, str]:
        return self._key(*row.key)

    def _key(self, provider_id: str, session_id: str) -> tuple[str, str]:
        """Providers such as `claude` and `claude-cli` run one program, and share its history."""
        provider = self._providers.get(provider_id)
        return (provider.resume_command if provider else "") or provider_id, session_id


def add_import(found: IndexRow) -> tuple[IndexRow, bool]:
    """Add a found conversation to the index, and say if it is new. Blocks, and raises `Failure`."""
    require_no_limit("import a conversation")
    if any(row.slot == found.slot for row in deleted_rows(found.session_id)):
        short = short_id(found.id)
        raise Failure(f"that is session {short}, which is deleted: craze restore brings it back")
    ensure_trust_file()  # It trusts the folders that have rows, so it goes before this one.
    return add_row(found)


async def import_conversation(found: IndexRow) -> tuple[IndexRow, bool]:
    """Make a stopped session of a row from `find`. Also says if it is new. Raises `Failure`.

    Imports of one conversation take turns, since one that fails takes its row back. One that was
    killed is finished by the next.
    """
    digest = hashlib.sha256(os.fsencode(":".join(found.key))).hexdigest()[:32]
    with await take_lock(cache_dir("imports") / f"{digest}.lock"):
        row, is_new = await trio.to_thread.run_sync(add_import, found)
        if not (is_new or await trio.to_thread.run_sync(_is_unfinished, row)):
            return row, False
        try:
            prompt = await _load_once(row)
        except BaseException:  # A cancellation too, or half a transcript would pass for the whole.
            if is_new:
                _take_back(row)
            raise
        change_session(row.id, lambda saved: retitled(saved, prompt, "prompt"))
        return saved_row(row.id) or row, is_new


def _is_unfinished(row: IndexRow) -> bool:
    """Whether an import added `row`, and did not get as far as its transcript and its title."""
    if not (row.saved_launch.imported and load_config().journal):
        return False
    return not (row.title and first_with_conversation(session_runs(row.cwd, row.id)))


def _take_back(row: IndexRow) -> None:
    ResultStore(row.id).remove()
    remove_sessions([row.id])
    for path in journals_of(row.cwd, row.id):
        path.unlink()


async def _load_once(row: IndexRow) -> str:
    """Have a host journal the agent's replay. Returns the first prompt, for a missing title."""
    with trio.CancelScope(shield=True):  # A host that was left starting would save the row again.
        host = await ensure_host(row, env=host_environment(own_provider=False))
    try:
        async with open_session(socket_dialer(host.socket), "cli") as session:
            await session.attach(when="ready")
            entries = session.mirror.model.main.entries[:]
    except Refusal as refusal:
        raise Failure(f"{row.provider} did not load it: {refusal.cause or refusal}") from None
    finally:
        if host.spawned:
            await host.spawned.end()
    if not any(entry.kind in ("user", "assistant", "tool") for entry in entries):
        raise Failure(f"{row.provider} has nothing to replay for {row_text(row.session_id)}")
    return next((entry.text for entry in entries if entry.kind == "user"), "")


def _known_rows() -> list[IndexRow]:
    return [*read_index(), *deleted_rows()]


def _is_sound(listed: ListedSession) -> bool:
    return bool(listed.session_id) and listed.cwd.startswith("/") and "\0" not in listed.cwd


def _matching(rows: Sequence[IndexRow], wanted: str) -> list[IndexRow]:
    return [row for row in rows if row.session_id == wanted] or [
        row for row in rows if row.session_id.startswith(wanted) or row.session_id.endswith(wanted)
    ]
