"""Finding which session a process acts for, and what that session may do.

A process belongs to a session if it descends from one of the session's process groups, which the
kernel reports. An agent can unset or forge `CRAZE_SESSION_ID`, so that variable is only used for
processes that have left those groups.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from craze.errors import Failure
from craze.store.paths import cache_path
from craze.store.session_rights import FOLDER, read_record, records_with_groups, running_records
from craze.system.environment import home_directory
from craze.system.ids import is_session_id, short_id
from craze.system.processes import Ancestor, ancestry
from protocol.control.rights import UNLIMITED, Rights, rights_of

_VARIABLE = "CRAZE_SESSION_ID"


def own_session_id() -> str:
    """The session that this process acts for, or `""` for a person. Raises `Failure`."""
    claimed = os.environ.get(_VARIABLE, "")
    return session_of(ancestry(os.getpid())) or (claimed if is_session_id(claimed) else "")


def session_of(processes: Sequence[Ancestor]) -> str:
    """The session that a process belongs to, given its `ancestry`, or `""`. Raises `Failure`."""
    if not processes and any(record.rights.flags for record in running_records()):
        raise Failure("cannot tell who asks, and it may be a limited session; wait for the reply")
    records = records_with_groups({process.leader for process in processes})
    owners = {group: record.session_id for record in records for group in record.groups}
    for process in processes:
        if owner := owners.get(process.leader):
            return owner
    # A descendant can set the variable to anything, so the oldest ancestor that has it decides.
    for process in reversed(processes):
        if is_session_id(named := process.environ.get(_VARIABLE, "")):
            if _known_rights(named) is not None:
                return named
            _refuse_if_limited_elsewhere(named, process)
    return ""


def current_rights(session_id: str) -> Rights:
    """A session's rights: the live ones if it runs, or else the saved ones.

    A person, whose id is `""`, has no limit. Raises `Failure`.
    """
    return (_known_rights(session_id) if is_session_id(session_id) else None) or UNLIMITED


def is_descendant(session_id: str, ancestor: str) -> bool:
    """Whether `ancestor` is the session's parent, or further up. Raises `Failure`."""
    from craze.store.metadata_rules import ancestors
    from craze.store.session_metadata import read_all_metadata  # Most processes never need SQLite.

    return ancestor in ancestors(read_all_metadata(), session_id)


def describe_limits(session_id: str, limits: Sequence[str]) -> str:
    return f"session {short_id(session_id)} is held to {' '.join(limits)}"


def why_cannot_direct(caller: str, target: str) -> str | None:
    """Why `caller` may not give work to `target`, or None if it may.

    A limited session must not get round its limits by using a freer one. Raises `Failure`.
    """
    if caller and (limits := current_rights(target).exceeded(current_rights(caller))):
        return f"{describe_limits(caller, limits)}, and session {short_id(target)} is not"
    return None


def why_outside_budget(caller: str, target: str) -> str | None:
    """Why work for `target` would get round a budget of `caller`, or None. Raises `Failure`."""
    from craze.store.budget_rules import budget_name
    from craze.store.usage_ledger import allowances_of  # Most processes never need SQLite.

    callers, targets = ({each.owner for each in allowances_of(who)} for who in (caller, target))
    if escaped := callers - targets:
        return f"session {short_id(target)} is outside {budget_name(min(escaped))}"
    return None


def require_person(action: str) -> None:
    """Raise `Failure` if this process acts for a session."""
    if caller := own_session_id():
        raise Failure(f"only a person can {action}, and this is session {short_id(caller)}")


def require_no_limit(action: str) -> None:
    """Raise `Failure` if this process acts for a session that has limits."""
    if limits := current_rights(caller := own_session_id()).flags:
        raise Failure(f"{describe_limits(caller, limits)}, so it cannot {action}")


def _known_rights(session_id: str) -> Rights | None:
    if record := read_record(session_id):
        return record.rights
    from craze.store.copies import copy_of
    from craze.store.deferred import DeferredStore, StartSession, task_id
    from craze.store.index import saved_row

    if row := saved_row(session_id):
        return rights_of(row.saved_launch)
    if (copy := copy_of(session_id)) and copy.job:
        return rights_of(copy.launch)
    task = DeferredStore().find(task_id(session_id))
    return rights_of(task.action.spec) if task and isinstance(task.action, StartSession) else None


def _refuse_if_limited_elsewhere(session_id: str, process: Ancestor) -> None:
    """Refuse a limited session that runs craze under another HOME, where its limits are unknown."""
    folder = Path(
        process.environ.get("HOME", "/"), cache_path(FOLDER).relative_to(home_directory())
    )
    if (record := read_record(session_id, folder)) and (limits := record.rights.flags):
        raise Failure(
            f"{describe_limits(session_id, limits)}, so it cannot use craze under another HOME"
        )
