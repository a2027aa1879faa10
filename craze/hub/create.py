"""Carrying out one `session.create`, or taking over the one that an earlier hub began."""

import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from craze.agents.providers import find_provider, refuse_launch
from craze.client.spawn import HostRefused, SpawnedHost
from craze.errors import Failure, UsageError
from craze.hub.create_params import CreateParams, conflict
from craze.hub.first_prompt import start_failed, started_row, visit
from craze.hub.hosts import Hosts, known_hosts
from craze.store.config import load_config
from craze.store.paths import namespace
from craze.store.registry import HostEntry, reserved_host_id
from craze.system import ids
from craze.system.terminal_text import row_text
from protocol.control.environment import Environment
from protocol.control.errors import Reason, Refusal
from protocol.control.hub import NO_DEFAULT_PROVIDER, Created
from protocol.control.launch import LaunchSpec
from protocol.control.spawn import HostRequest
from protocol.errors import ExpectedError

START_SECONDS = 60
_INHERITED = "another hub started this session, and may or may not have sent the prompt"


async def create(
    hosts: Hosts, order: CreateParams, request_id: str, sent: Environment | None
) -> Created:
    """Raises `Refusal`. If this is cancelled, a host that is up stays for the retry to find."""
    if entry := _begun_before(hosts, order, request_id):
        return await _take_over(hosts, entry, order)
    try:
        host, entry = await _spawn(hosts, order, request_id, sent)
    except Failure as failure:
        if entry := _begun_before(hosts, order, request_id):  # It has the id that ours wanted.
            return await _take_over(hosts, entry, order)
        reason: Reason = "bad_request" if isinstance(failure, HostRefused) else "spawn_failed"
        raise Refusal(reason, str(failure)) from None
    try:
        return await _finish(hosts, entry, order.prompt)
    except Refusal:
        await host.end()
        raise


def _begun_before(hosts: Hosts, order: CreateParams, request_id: str) -> HostEntry | None:
    for entry in known_hosts(hosts, strict=True) if request_id else ():
        if entry.request_id == request_id and Path(entry.socket).parent.name == namespace():
            if entry.request_hash != order.digest:
                raise conflict(request_id)
            return entry
    return None


async def _take_over(hosts: Hosts, entry: HostEntry, order: CreateParams) -> Created:
    created = await _finish(hosts, entry, "")
    return replace(created, prompt="unknown", prompt_error=_INHERITED) if order.prompt else created


async def _spawn(
    hosts: Hosts, order: CreateParams, request_id: str, sent: Environment | None
) -> tuple[SpawnedHost, HostEntry]:
    spec = _checked_spec(order)
    env = await hosts.environment(sent)
    with reserved_host_id(request_id) if request_id else nullcontext(ids.host_id()) as host_id:
        request = HostRequest(
            host_id=host_id,
            workspace=order.cwd,
            spec=spec,
            title=order.title,
            remember_provider=not (spec.unattended or order.keep_default),
            request_id=request_id,
            request_hash=order.digest if request_id else "",
        )
        host = hosts.spawn(request, env)
        await host.ready()
    if (entry := hosts.find(host_id)) is None:
        await host.end()
        raise Failure("the session's host ended as soon as it had started")
    return host, entry


async def _finish(hosts: Hosts, entry: HostEntry, prompt: str) -> Created:
    try:
        outcome, why = await visit(hosts, entry, START_SECONDS, prompt)
    except ExpectedError as error:
        if isinstance(error, Refusal) and error.reason == "start_failed":
            raise
        raise start_failed(f"its host went away: {error}") from None
    return Created(await started_row(hosts, entry), outcome, why)


def _checked_spec(order: CreateParams) -> LaunchSpec:
    if not os.path.isdir(order.cwd):  # noqa: PTH112 - `Path.is_dir` raises for an overlong name
        raise Refusal("bad_request", f"{row_text(order.cwd, 1000)} is not a directory")
    config = load_config()
    if not (name := order.spec.provider or config.provider):
        raise Refusal("bad_request", config.broken or NO_DEFAULT_PROVIDER)
    if (provider := find_provider(name, config)) is None:
        raise Refusal("bad_request", f"unknown provider {row_text(name, 64)}")
    spec = replace(order.spec, provider=provider.id)
    try:
        refuse_launch(provider, spec, environ={})
    except UsageError as error:
        raise Refusal("bad_request", str(error)) from None
    return spec
