"""Asking `craze transfer` on another machine, and moving commits with git over the same link."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from craze.client.connection import ConnectionLost
from craze.client.machines.link import git_url, link_variables, run_craze
from craze.client.machines.machine import Machine
from craze.errors import Failure
from craze.store.config import load_config
from craze.store.copies import SessionCopy, require_copy, save_copy
from craze.workspace.git import Git, GitFailed
from protocol.codec import DecodeError, decode, encode
from protocol.control.rights import Level, Rights, held_to
from protocol.transfer import Tighten, TransferRequest

T = TypeVar("T")
_ONLY_THESE_REFS = ("--quiet", "--recurse-submodules=no")
_is_offline = ContextVar("is_offline", default=False)


@contextmanager
def without_machines() -> Iterator[None]:
    """In the block, each copy is taken as it is, as if its machine were gone."""
    token = _is_offline.set(True)
    try:
        yield
    finally:
        _is_offline.reset(token)


def is_reachable(copy: SessionCopy) -> bool:
    return not (copy.is_gone or _is_offline.get())


def machine_of(copy: SessionCopy) -> Machine:
    """Raises `Failure` unless `is_reachable`."""
    if _is_offline.get():
        raise Failure(f"that needs {copy.machine}, which --machine local leaves out")
    if copy.is_gone:
        raise Failure(f"the session is gone from {copy.machine}; only its copy here is left")
    return Machine(copy.machine, load_config().machines.get(copy.machine, copy.route))


async def send_request(machine: Machine, request: TransferRequest) -> bytes:
    """Return the answer's JSON. Raises `Failure`, which names the machine."""
    assert machine.route
    with machine.named_in_errors():
        try:
            return await run_craze(machine.route, ["transfer"], encode(request))
        except ConnectionLost as failure:
            is_old = 'unknown command "transfer"' in str(failure)
            cause = str(failure).removeprefix("craze transfer: ")
            raise ConnectionLost("its craze is too old for this" if is_old else cause) from None


async def ask_machine(machine: Machine, request: TransferRequest, answer: type[T]) -> T:
    """Raises `Failure`, which names the machine."""
    try:
        return decode(answer, await send_request(machine, request))
    except DecodeError as error:
        raise Failure(f"machine {machine.name}: its answer cannot be read: {error}") from None


async def tighten_there(session_id: str, level: Level) -> None:
    """Hold a session to `level` where it runs, and in any later job. Raises `Failure`."""
    copy = require_copy(session_id)
    save_copy(replace(copy, launch=held_to(copy.launch, Rights(level=level))))
    if is_reachable(copy):
        await send_request(machine_of(copy), Tighten(session_id, level))


async def push_refs(machine: Machine, here: Path, there: str, refspecs: Sequence[str]) -> None:
    """Push from the repository `here` to the one at the path `there`. Raises `Failure`."""
    pushing = ("push", *_ONLY_THESE_REFS, "--no-follow-tags", "--no-signed")
    await _run_git(machine, here, pushing, there, refspecs)


async def fetch_refs(
    machine: Machine, here: Path, there: str, refspecs: Sequence[str], *, is_mirror: bool = False
) -> None:
    """Fetch into the repository `here`. The user's own takes only sound objects."""
    checking = () if is_mirror else ("-c", "fetch.fsckObjects=true")
    fetching = (*checking, "fetch", *_ONLY_THESE_REFS, "--no-tags", "--no-write-fetch-head")
    shallow = ("--update-shallow",) if is_mirror else ()
    await _run_git(machine, here, (*fetching, "--no-auto-gc", *shallow), there, refspecs)


async def _run_git(
    machine: Machine, here: Path, command: Sequence[str], there: str, refspecs: Sequence[str]
) -> None:
    assert machine.route
    git = Git(here, {**link_variables(), "GIT_ALLOW_PROTOCOL": "ext"})
    try:
        await git.run(*command, "--", git_url(machine.route, there), *refspecs)
    except GitFailed as failure:
        raise Failure(f"machine {machine.name}: {failure}") from None
