"""`copies/`: what this machine knows of sessions on other machines whose work comes home.

`sessions/ID.json` says where a session runs. `checkouts/KEY.json` says under which name a
repository's commits are carried to other machines.
"""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path

from craze.errors import Failure
from craze.store.config_tables import MachineConfig
from craze.store.paths import craze_dir
from craze.store.private_records import read_private, write_private
from craze.system.directories import remove_tree
from craze.system.ids import is_session_id
from protocol.codec import leftovers, member
from protocol.control.launch import LaunchSpec
from protocol.control.workspace import TurnSummary
from protocol.frozen import frozen
from protocol.transfer import WorkState

VERSION = 1


@frozen(kw_only=True)
class SessionCopy:
    version: int = member(VERSION, always=True)
    session_id: str
    machine: str
    route: MachineConfig
    """How the machine was reached. The config's table of that name counts, if there is one."""
    is_gone: bool = False
    """The session no longer exists there, so the copy is all that there is."""
    job: str = ""
    """If the machine is a job of a pool, its name. The session can then get another."""
    launch: LaunchSpec = field(default_factory=LaunchSpec)
    """In a pool: the settings for its next job."""
    title: str = ""
    provider: str = ""
    worktree: str = ""
    """The name of its worktree there."""
    workspace: str
    """The folder here that matches the session's. Its journals are filed under it."""
    is_carried: bool = False
    """It started from a checkout of this machine, and not from a clone that its machine has."""
    git_dir: str = ""
    """Its repository there."""
    agreed: WorkState | None = None
    """The state in which both worktrees were last known to be."""
    is_being_replaced: bool = False
    """The session's files were being put in its place, so a difference may be no work of ours."""
    is_in_a_turn: bool = False
    """It was working when its files were copied."""
    left_out: str = ""
    turns: tuple[TurnSummary, ...] = ()
    checks: tuple[str, ...] = ()
    """The checks that were given to it from this machine."""
    is_set_up: bool = False
    is_sandboxed: bool = False
    """It has had a sandbox of its own. Its machine cannot take that back."""
    unknown: Mapping[str, object] = leftovers()


@frozen(kw_only=True)
class CarriedCheckout:
    version: int = member(VERSION, always=True)
    name: str
    """The repository's name on other machines. Part of it is random, so no other has it."""
    checkout: str
    branches: tuple[str, ...] = ()
    """Those that commits were carried from. Work that comes home can land on no other unasked."""
    unknown: Mapping[str, object] = leftovers()


def copies_dir() -> Path:
    return craze_dir() / "copies"


def carried_dir() -> Path:
    """The folder with the repositories that other machines have carried to this one."""
    return Path(os.path.realpath(craze_dir() / "carried"))


def copied_sessions() -> set[str]:
    return {path.stem for path in (copies_dir() / "sessions").glob("*.json")}


def copy_of(session_id: str) -> SessionCopy | None:
    """Raises `Failure` for a record that cannot be read."""
    if not is_session_id(session_id):
        return None
    return read_private(SessionCopy, _copy_path(session_id), VERSION)


def require_copy(session_id: str) -> SessionCopy:
    if (copy := copy_of(session_id)) is None:
        raise Failure("the session was purged meanwhile")
    return copy


def all_copies() -> list[SessionCopy]:
    """Every record that can be read."""
    found = []
    for session_id in sorted(copied_sessions()):
        with suppress(Failure):
            found.append(copy_of(session_id))
    return [*filter(None, found)]


def save_copy(copy: SessionCopy) -> None:
    if not is_session_id(copy.session_id):
        raise Failure(f"machine {copy.machine} gave a session an id that cannot be one")
    write_private(_copy_path(copy.session_id), copy)


def note_check(session_id: str, command: str) -> None:
    if (copy := copy_of(session_id)) and command not in copy.checks:
        save_copy(replace(copy, checks=(*copy.checks, command)))


def mark_gone(session_id: str) -> None:
    """Record that the session's machine no longer has it. Its copy can still be read and landed."""
    if copy := copy_of(session_id):
        save_copy(replace(copy, is_gone=True))


def forget_copy(session_id: str) -> None:
    """Remove the record, and the mirror of a clone if no other session needs it."""
    if (copy := copy_of(session_id)) is None:
        return
    _copy_path(session_id).unlink(missing_ok=True)
    mirror = mirror_dir(copy)
    if mirror.exists() and mirror not in map(mirror_dir, all_copies()):
        remove_tree(mirror)


def mirror_dir(copy: SessionCopy) -> Path:
    """The repository here that holds the commits of a clone that the session's machine has."""
    digest = hashlib.sha256(os.fsencode(f"{copy.machine}\0{copy.git_dir}")).hexdigest()
    return copies_dir() / "mirrors" / digest[:16]


def carried_checkout(key: str) -> CarriedCheckout | None:
    return read_private(CarriedCheckout, copies_dir() / "checkouts" / f"{key}.json", VERSION)


def save_carried_checkout(key: str, checkout: CarriedCheckout) -> None:
    write_private(copies_dir() / "checkouts" / f"{key}.json", checkout)


def checkout_named(name: str) -> CarriedCheckout | None:
    keys = (path.stem for path in (copies_dir() / "checkouts").glob("*.json"))
    found = (carried_checkout(key) for key in keys if name.startswith(key))
    return next((each for each in found if each and each.name == name), None)


def _copy_path(session_id: str) -> Path:
    return copies_dir() / "sessions" / f"{session_id}.json"
