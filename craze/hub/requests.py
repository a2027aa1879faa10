"""The hub's answer to each call but `session.connect`, which takes over its connection."""

import logging
import os
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from json import JSONDecoder
from typing import assert_never

import trio

from actors import ActorGone, Ref, StopRequest
from craze import __version__
from craze.agents.availability import OUTSIDE_LOGIN, ProviderState, provider_states
from craze.agents.providers import find_provider
from craze.client.roster.actor import RosterHandle
from craze.client.roster.saved import as_utc, list_saved, with_held
from craze.errors import Failure
from craze.hub.create import params_of
from craze.hub.create_actor import BeginCreate, BeginReopen, CreatesMessage, hub_closing
from craze.hub.hosts import Hosts, known_hosts
from craze.hub.subscription import RosterSubscription
from craze.session.authority import forbidden
from craze.store.callers import current_rights, describe_limits, why_cannot_direct
from craze.store.config import load_config
from craze.store.copies import carried_dir, copied_sessions
from craze.store.index import read_index, rows_mentioning
from craze.store.turn_results import ResultStore
from protocol import jsonrpc
from protocol.control import hub as calls
from protocol.control.errors import Refusal
from protocol.control.hello import Endpoint, EndpointCapabilities, Hello, Welcome
from protocol.control.hub import CreateOptions, ProviderOption, RecentDir
from protocol.control.launch import LaunchSpec
from protocol.control.results import FoundResult
from protocol.frozen import frozen

RECENT_DIRS = 20


def _with_held(roster: calls.Roster) -> calls.Roster:
    try:
        return with_held(roster)
    except Failure as failure:  # The running sessions are listed all the same.
        log.warning("%s", failure)
        return roster


def create_options(environ: Mapping[str, str]) -> CreateOptions:
    """The options for a session with `environ`. This reads the disk, so run it in a thread."""
    config = load_config()
    default = find_provider(config.provider, config)
    return CreateOptions(
        providers=tuple(map(as_option, provider_states(config, agent_bin="", environ=environ))),
        default_provider=default.id if default else "",
        default_permissions=config.permissions or "",
        recent_dirs=_recent_dirs(),
    )


def as_option(state: ProviderState) -> ProviderOption:
    fix = state.fix
    if state.reason == OUTSIDE_LOGIN:  # Hosts inherit the hub's login session, not the caller's.
        fix = f'kill {os.getpid()} (no session ends), then run "craze ps" in a terminal on the Mac'
    return ProviderOption(state.id, state.label, state.state, state.reason, fix)


def _recent_dirs() -> tuple[RecentDir, ...]:
    """A worktree belongs to one session, so the checkout that it came from stands for it."""
    from craze.workspace.worktrees.origin import origin_of  # An idle hub does without it.

    found: dict[str, RecentDir] = {}
    with suppress(Failure):
        for row in read_index():
            origin = origin_of(row.cwd, row.id)
            path = origin.directory if origin else row.cwd
            has_files = path.startswith("/") and not path.startswith(f"{carried_dir()}/")
            if path not in found and has_files and os.path.isdir(path):  # noqa: PTH112 - it must not raise
                found[path] = RecentDir(path, as_utc(row.updated_at))
            if len(found) == RECENT_DIRS:
                break
    return tuple(found.values())


CAPABILITIES = EndpointCapabilities(
    roster_subscribe=True,
    session_create=True,
    connect=True,
    create_options=True,
    create_title=True,
    reopen=True,
    create_spec=True,
    caller_environment=True,
    saved_results=True,
    keep_default=True,
    create_task=True,
    name_from=True,
    pools=True,
)

log = logging.getLogger(__name__)


@frozen(kw_only=True)
class HubContext:
    """The addresses that a connection is given. It changes nothing here, except by a message."""

    hub_id: str
    hosts: Hosts
    roster: RosterHandle
    creates: Ref[CreatesMessage]
    stop: StopRequest
    """Once this is made, each connection answers the request that it has read, and closes."""


def greet(hub: HubContext, call: Hello) -> Welcome:
    call.require_shared_protocol()
    endpoint = Endpoint("hub", hub.hub_id, __version__, os.getpid())
    return Welcome(endpoint=endpoint, capabilities=CAPABILITIES)


async def answer(
    hub: HubContext, subscription: RosterSubscription, call: calls.HubQuestion
) -> object:
    """Carry out a call, and return its result. Raises `Refusal`.

    Queue the result with no `await` in between: later changes are told relative to a roster in it.
    """
    match call:
        case calls.ListRoster():
            await hub.roster.refresh()
            roster = subscription.baseline().roster(hub.hub_id)
            return await trio.to_thread.run_sync(_with_held, roster) if call.held else roster
        case calls.Subscribe():
            if subscription.name:
                raise Refusal("already_subscribed", "this connection is already subscribed")
            await hub.roster.refresh()
            roster = subscription.baseline().roster(hub.hub_id)
            return calls.Subscribed(**vars(roster), subscription=subscription.open())
        case calls.GetCreateOptions():
            environ = await hub.hosts.environment(call.environment)
            return await trio.to_thread.run_sync(create_options, environ, abandon_on_cancel=True)
        case calls.ListSaved():
            live = known_hosts(hub.hosts, strict=True)
            return await trio.to_thread.run_sync(
                list_saved, call, live, log.warning, abandon_on_cancel=True
            )
        case calls.GetSavedResult():
            return await trio.to_thread.run_sync(_saved_result, call, abandon_on_cancel=True)
        case calls.Create() | calls.Reopen():
            return await _create_or_reopen(hub, call)
        case _:
            assert_never(call)


def _saved_result(call: calls.GetSavedResult) -> FoundResult:
    try:
        return ResultStore(call.id).find(call.of)
    except Failure as failure:
        raise Refusal("failed", str(failure)) from None


async def _create_or_reopen(
    hub: HubContext, call: calls.Create | calls.Reopen
) -> calls.Created | calls.Reopened:
    try:
        if isinstance(call, calls.Reopen):
            reopened = await hub.creates.ask(BeginReopen, call.id, call.environment)
            return await reopened.wait()
        params, request_id = params_of(call), call.request_id or ""
        created = await hub.creates.ask(BeginCreate, params, request_id, call.environment)
        return await created.wait()
    except ActorGone:
        raise hub_closing() from None


def refuse_repeated_members(line: bytes) -> None:
    """Refuse a request that has a JSON member twice.

    Parsers differ on which value counts, so a proxy could check one session and the hub open
    another.
    """

    def check(members: list[tuple[str, object]]) -> None:
        if any(times > 1 for times in Counter(name for name, _ in members).values()):
            raise Refusal("bad_request", "a member is repeated", number=jsonrpc.INVALID_PARAMS)

    text = line.removeprefix(BOM_UTF8).decode("utf-8", "replace")
    JSONDecoder(object_pairs_hook=check).decode(text)


def on_behalf_of(caller: str, call: calls.Create | calls.Reopen) -> calls.Create | calls.Reopen:
    """Limit a call that comes from inside the session `caller`. Raises `Refusal`.

    A new session is the caller's child, whichever parent it names. A saved one is reopened only if
    the caller may direct it.
    """
    if isinstance(call, calls.Create):
        return replace(call, spec=replace(call.spec or LaunchSpec(), parent=caller))
    try:
        if call.id in copied_sessions():
            if limits := current_rights(caller).flags:
                raise forbidden(f"{describe_limits(caller, limits)}, so it cannot use a pool")
            if why := why_cannot_direct(caller, call.id):
                raise forbidden(why)
        for row in rows_mentioning(call.id):
            is_named = call.id in (row.id, ":".join(row.key))
            if is_named and (why := why_cannot_direct(caller, row.craze_id)):
                raise forbidden(why)
    except Failure as failure:
        raise forbidden(str(failure)) from None
    return call
