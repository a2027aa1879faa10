"""Changing a session's title, labels, star and parent, whether it runs or not."""

from dataclasses import replace

from craze.client.find import running_sessions
from craze.errors import Failure
from craze.fleet.hosts import ask_host
from craze.fleet.sessions import Session
from craze.store.identities import change_identity
from craze.store.identity_rules import Identity, relabelled
from craze.store.index import retitle_session
from protocol.control.commands import SetTitle
from protocol.frozen import frozen


@frozen(kw_only=True)
class Changes:
    """None leaves a thing as it is."""

    add_labels: tuple[str, ...] = ()
    remove_labels: tuple[str, ...] = ()
    starred: bool | None = None
    parent: str | None = None
    title: str | None = None

    def onto(self, was: Identity) -> Identity:
        return replace(
            was,
            labels=relabelled(was.labels, self.add_labels, self.remove_labels),
            starred=was.starred if self.starred is None else self.starred,
            parent=was.parent if self.parent is None else self.parent,
        )


async def update_session(session: Session, changes: Changes) -> None:
    """Raises `Failure` or `Refusal`."""
    if session.is_deleted:
        raise Failure(f"session {session.short} is deleted: craze restore brings it back")
    if changes.title and not (session.host or session.rows):
        raise Failure(f"session {session.short} is not in the index, so it cannot have a title")
    change_identity(session.id, changes.onto)
    if changes.title:
        await _retitle(session, changes.title)


async def _retitle(session: Session, title: str) -> None:
    """The index first: a host that starts from now on reads it there."""
    is_saved = retitle_session(session.id, title)
    for host in running_sessions():
        if host.craze_session_id == session.id and not (host.stopping and is_saved):
            await ask_host(host, SetTitle(title))
