"""What the hub answers to each call but `session.connect`."""

import logging
import os
from codecs import BOM_UTF8
from collections import Counter
from json import JSONDecoder
from typing import assert_never

import trio

from actors import ActorGone
from craze import __version__
from craze.client.roster.saved import list_saved
from craze.errors import Failure
from craze.hub.context import HubContext
from craze.hub.create_options import create_options
from craze.hub.create_params import order_of
from craze.hub.creates import BeginCreate, BeginReopen, closing
from craze.hub.hosts import known_hosts
from craze.hub.subscription import RosterSubscription
from craze.store.turn_results import ResultStore
from protocol import jsonrpc
from protocol.control import hub as calls
from protocol.control.errors import Refusal
from protocol.control.hello import Endpoint, EndpointCapabilities, Hello, Welcome
from protocol.control.results import FoundResult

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
)

log = logging.getLogger(__name__)


def greet(hub: HubContext, call: Hello) -> Welcome:
    call.require_shared_protocol()
    endpoint = Endpoint("hub", hub.hub_id, __version__, os.getpid())
    return Welcome(endpoint=endpoint, capabilities=CAPABILITIES)


async def answer(
    hub: HubContext, subscription: RosterSubscription, call: calls.HubQuestion
) -> object:
    """Raises `Refusal`. A roster in the result is the subscription's baseline from here on."""
    match call:
        case calls.ListRoster():
            await hub.board.refresh()
            return subscription.baseline().roster(hub.hub_id)
        case calls.Subscribe():
            if subscription.name:
                raise Refusal("already_subscribed", "this connection is already subscribed")
            await hub.board.refresh()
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
            return await trio.to_thread.run_sync(saved_result, call, abandon_on_cancel=True)
        case calls.Create() | calls.Reopen():
            return await _start(hub, call)
        case _:
            assert_never(call)


def saved_result(call: calls.GetSavedResult) -> FoundResult:
    try:
        return ResultStore(call.id).find(call.of)
    except Failure as failure:
        raise Refusal("failed", str(failure)) from None


async def _start(hub: HubContext, call: calls.Create | calls.Reopen) -> object:
    try:
        if isinstance(call, calls.Reopen):
            return await (await hub.creates.ask(BeginReopen, call.id, call.environment)).wait()
        order, request_id = order_of(call), call.request_id or ""
        begun = await hub.creates.ask(BeginCreate, order, request_id, call.environment)
        return await begun.wait()
    except ActorGone:
        raise closing() from None


def refuse_repeated_members(line: bytes) -> None:
    """Parsers differ on which of two values counts, and here that would pick the session."""

    def check(members: list[tuple[str, object]]) -> None:
        if any(times > 1 for times in Counter(name for name, _ in members).values()):
            raise Refusal("bad_request", "a member is repeated", number=jsonrpc.INVALID_PARAMS)

    text = line.removeprefix(BOM_UTF8).decode("utf-8", "replace")
    JSONDecoder(object_pairs_hook=check).decode(text)
