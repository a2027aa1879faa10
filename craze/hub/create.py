"""`session.create`: its params, and the steps of one.

A new hub remembers no earlier create. When a caller repeats one, the hub finds its `requestId` in
a deferred record or in the host's registry entry, and takes that create over.
"""

import hashlib
import math
import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from craze.agents.providers import find_provider, refuse_launch
from craze.client.spawn import HostRefused, SpawnedHost
from craze.errors import Failure, UsageError
from craze.hub.first_prompt import await_start_and_prompt, start_failed, started_row
from craze.hub.hosts import Hosts, known_hosts
from craze.hub.scheduler import DeferredWork
from craze.store.config import load_config
from craze.store.deferred import DeferredStore, StartSession
from craze.store.paths import namespace
from craze.store.registry import HostEntry, reserved_host_id
from craze.system import ids
from craze.system.terminal_text import clean_title, row_text
from craze.workspace.worktrees.names import suggested_name
from protocol import jsonrpc
from protocol.codec import encode
from protocol.control.environment import Environment
from protocol.control.errors import Reason, Refusal
from protocol.control.hub import NO_DEFAULT_PROVIDER, Create, Created, TaskTerms
from protocol.control.launch import LaunchSpec
from protocol.control.spawn import HostRequest
from protocol.errors import ExpectedError
from protocol.frozen import frozen

START_SECONDS = 60
_TAKEN_OVER = "another hub started this session, and may or may not have sent the prompt"


@frozen
class CreateParams:
    """What a create asks for, in one normal form, so that a repeat can be compared with it."""

    cwd: str
    spec: LaunchSpec
    prompt: str = ""
    title: str = ""
    keep_default: bool = False
    task: TaskTerms | None = None
    name_from: str = ""

    @property
    def digest(self) -> str:
        """A hash that is equal for equal requests. The default `bypass` may be given or not."""
        is_plain = self.spec.permission_mode == "bypass" and not self.spec.profile
        spec = replace(self.spec, permission_mode=None) if is_plain else self.spec
        return hashlib.sha256(encode(replace(self, spec=spec))).hexdigest()


def params_of(call: Create) -> CreateParams:
    """Bring a call into its normal form. Raises `Refusal`."""
    title = clean_title(call.title or "")
    if call.title is not None and not title:
        message = "params: title has no visible text; leave it out instead"
        raise Refusal("bad_request", message, number=jsonrpc.INVALID_PARAMS)
    given = call.spec or LaunchSpec()
    spec = replace(
        given,
        provider=call.provider or given.provider,
        model=call.model or given.model,
        effort=call.effort or given.effort,
        fast=given.fast if call.fast is None else call.fast,
        permission_mode=call.permission_mode or given.permission_mode,
    )
    return CreateParams(
        os.path.normpath(call.cwd),
        spec,
        call.prompt or "",
        title,
        call.keep_default,
        call.task,
        call.name_from,
    )


def request_conflict(request_id: str) -> Refusal:
    message = f"requestId {request_id} already belongs to a create with other params"
    return Refusal("request_conflict", message)


async def create_session(
    hosts: Hosts,
    deferred: DeferredWork | None,
    params: CreateParams,
    request_id: str,
    caller_env: Environment | None,
) -> Created:
    """Spawn a host, await its start, and send the prompt. Raises `Refusal`.

    If this is cancelled, a host that is already up stays, so that a repeat finds it.
    """
    # The records come first: a host is listed before its record goes, so one of the two is seen.
    if deferred and (session_id := _stored_by_earlier_try(params, request_id)):
        return await _await_deferred(hosts, deferred, session_id)
    if entry := _host_of_earlier_try(hosts, params, request_id):
        return await _take_over(hosts, entry, params)
    may_wait = params.task or (params.prompt and load_config().max_working < math.inf)
    if deferred and (may_wait or params.spec.pool):
        return await _create_deferred(hosts, deferred, params, request_id, caller_env)
    try:
        host, entry = await _spawn(hosts, params, request_id, caller_env)
    except Failure as failure:
        if entry := _host_of_earlier_try(hosts, params, request_id):  # It took our host id.
            return await _take_over(hosts, entry, params)
        reason: Reason = "bad_request" if isinstance(failure, HostRefused) else "spawn_failed"
        raise Refusal(reason, str(failure)) from None
    try:
        return await _finish(hosts, entry, params.prompt)
    except Refusal:
        await host.end()
        raise


async def _create_deferred(
    hosts: Hosts,
    deferred: DeferredWork,
    params: CreateParams,
    request_id: str,
    caller_env: Environment | None,
) -> Created:
    """Leave the start to the scheduler, which alone hands out slots. Raises `Refusal`."""
    from craze.hub.defer import defer_start  # It brings in SQLite and git.

    spec, task = _checked_spec(params), params.task or TaskTerms()
    start = StartSession(
        workspace=params.cwd,
        spec=spec,
        prompt=params.prompt,
        title=params.title,
        check=task.check,
        land=task.land,
        remember_provider=not (spec.unattended or params.keep_default),
        request_id=request_id,
        request_hash=params.digest if request_id else "",
    )
    env = await hosts.environment(caller_env)
    try:
        session_id = await defer_start(deferred, start, task.after, env)
    except Failure as failure:
        raise Refusal("bad_request", str(failure)) from None
    return await _await_deferred(hosts, deferred, session_id)


async def _await_deferred(hosts: Hosts, deferred: DeferredWork, session_id: str) -> Created:
    from craze.hub.defer import await_start_if_due

    try:
        if waiting := await await_start_if_due(deferred, session_id):
            return Created(waiting.roster_row(), "waiting")
    except Failure as failure:
        raise start_failed(str(failure)) from None
    if entry := next((e for e in known_hosts(hosts) if e.craze_session_id == session_id), None):
        return Created(await started_row(hosts, entry), "accepted")
    ended = f"session {ids.short_id(session_id)} got its prompt, and its host has already gone"
    raise Refusal("host_unreachable", ended)


def _stored_by_earlier_try(params: CreateParams, request_id: str) -> str | None:
    """The session that a create with this id left to the scheduler. Refuses other params."""
    for task in DeferredStore().tasks() if request_id else ():
        if isinstance(task.action, StartSession) and task.action.request_id == request_id:
            if task.action.request_hash != params.digest:
                raise request_conflict(request_id)
            return task.session_id
    return None


def _host_of_earlier_try(hosts: Hosts, params: CreateParams, request_id: str) -> HostEntry | None:
    """The running host that a create with this id made. Refuses if its params differ."""
    for entry in known_hosts(hosts, strict=True) if request_id else ():
        if entry.request_id == request_id and Path(entry.socket).parent.name == namespace():
            if entry.request_hash != params.digest:
                raise request_conflict(request_id)
            return entry
    return None


async def _take_over(hosts: Hosts, entry: HostEntry, params: CreateParams) -> Created:
    if entry.ready:  # It did start, even if it is leaving by now.
        created = Created(await started_row(hosts, entry), "none")
    else:
        created = await _finish(hosts, entry, "")
    return (
        replace(created, prompt="unknown", prompt_error=_TAKEN_OVER) if params.prompt else created
    )


async def _spawn(
    hosts: Hosts, params: CreateParams, request_id: str, caller_env: Environment | None
) -> tuple[SpawnedHost, HostEntry]:
    spec = _checked_spec(params)
    env = await hosts.environment(caller_env)
    with reserved_host_id(request_id) if request_id else nullcontext(ids.host_id()) as host_id:
        request = HostRequest(
            host_id=host_id,
            workspace=params.cwd,
            spec=spec,
            title=params.title,
            suggested_name=suggested_name(params.title or params.prompt or params.name_from),
            remember_provider=not (spec.unattended or params.keep_default),
            request_id=request_id,
            request_hash=params.digest if request_id else "",
        )
        host = hosts.spawn(request, env)
        await host.ready()
    if (entry := hosts.find(host_id)) is None:
        await host.end()
        raise Failure("the session's host ended as soon as it had started")
    return host, entry


async def _finish(hosts: Hosts, entry: HostEntry, prompt: str) -> Created:
    try:
        outcome, why = await await_start_and_prompt(hosts, entry, START_SECONDS, prompt)
    except ExpectedError as error:
        if isinstance(error, Refusal) and error.reason == "start_failed":
            raise
        raise start_failed(f"its host went away: {error}") from None
    return Created(await started_row(hosts, entry), outcome, why)


def _checked_spec(params: CreateParams) -> LaunchSpec:
    """The spec with its provider resolved. Raises `Refusal` if no host could start with it."""
    if not os.path.isdir(params.cwd):  # noqa: PTH112 - `Path.is_dir` raises for an overlong name
        raise Refusal("bad_request", f"{row_text(params.cwd, 1000)} is not a directory")
    config = load_config()
    if not (name := params.spec.provider or config.provider):
        raise Refusal("bad_request", config.broken or NO_DEFAULT_PROVIDER)
    if (provider := find_provider(name, config)) is None:
        raise Refusal("bad_request", f"unknown provider {row_text(name, 64)}")
    spec = replace(params.spec, provider=provider.id)
    try:
        refuse_launch(provider, spec, environ={})
    except UsageError as error:
        raise Refusal("bad_request", str(error)) from None
    return spec
