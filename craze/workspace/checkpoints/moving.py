"""Taking a session's checkpoints along to where its repository is now.

A store belongs to a repository's path, and the sessions that work there must share one.
"""

from craze.errors import Failure
from craze.system.files import reason
from craze.workspace.checkpoints.ledger import Header, read_ledger, saved_header, session_dir
from craze.workspace.checkpoints.removal import leave_store
from craze.workspace.checkpoints.store import Store
from craze.workspace.repository import find_repository, real


async def move_checkpoints(session_id: str, workspace: str) -> None:
    """The caller holds the session's claim. It can be repeated. Raises `Failure`."""
    if (old := saved_header(session_id)) is None:
        return
    if repository := find_repository(workspace):
        inside = str(real(workspace).relative_to(repository.root))
        new = Header(root=str(repository.root), store=repository.key, inside=inside)
    elif old.inside == ".":  # It has lost its `.git`, and its checkpoints are still of use.
        new = Header(root=str(real(workspace)), store=old.store)
    else:
        return
    if new == old:
        return
    ledger = read_ledger(session_id)
    try:
        if new.store != old.store:
            await _copy(session_id, Store(old.store), Store(new.store))
            (session_dir(session_id) / "index").unlink(missing_ok=True)
        ledger.append(new)
        if new.store != old.store:
            await leave_store(Store(old.store), session_id)
    except OSError as error:
        raise Failure(f"cannot move the checkpoints: {reason(error)}") from None


async def _copy(session_id: str, old: Store, new: Store) -> None:
    with await old.enter(), await new.enter():
        names = (path.name for path in old.references(session_id).glob("[!.]*"))
        if kept := sorted(names):
            asked = "".join(f"{each}\n" for each in kept).encode()
            (packs := new.path / "objects" / "pack").mkdir(exist_ok=True)
            await old.git().run("pack-objects", "--revs", "-q", str(packs / "pack"), stdin=asked)
            new.keep(session_id, *kept)
