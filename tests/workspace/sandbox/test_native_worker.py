import os

import pytest

from craze.agents.native.tools.confined_disk import ConfinedDisk
from tests.workspace.sandbox.conftest import sandbox_for

pytestmark = pytest.mark.usefixtures("bubblewrap")


def test_the_worker_keeps_a_hard_link_and_the_owner(project):
    linked, twin, theirs = (project / name for name in ("linked", "twin", "theirs"))
    for path in (linked, theirs):
        path.write_text("old")
    twin.hardlink_to(linked)
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(theirs, *owner)
    theirs.chmod(0o666)
    disk = ConfinedDisk(sandbox_for(project).confine)
    for path in (linked, theirs):
        disk.store(path, b"new", is_new=False)
    assert (twin.read_text(), theirs.read_text()) == ("new", "new")
    assert ((theirs.stat().st_uid, theirs.stat().st_gid), [*project.glob(".craze-*")]) == (
        owner,
        [],
    )
