"""Passing a session's limits down to its descendants."""

import sys

import trio
import trio.testing

from actors import open_tasks
from craze.host.family import LimitWatcher
from craze.store.process_groups import GroupFile
from craze.store.session_rights import RightsFile
from craze.system.ids import host_id, uuid7
from protocol.control.rights import UNLIMITED


async def test_a_host_says_so_if_a_reinstall_keeps_it_from_tightening_them(world, monkeypatch):
    monkeypatch.setitem(sys.modules, "craze.fleet.update", None)
    rights = RightsFile(uuid7(), UNLIMITED, GroupFile(host_id()))
    notices, received = trio.open_memory_channel(1)
    async with open_tasks() as tasks:
        tasks.start_soon(LimitWatcher(rights).run, lambda _: None, notices.send)
        await trio.testing.wait_all_tasks_blocked()
        rights.level.publish("read-only")
        assert "reinstalled" in (await received.receive()).text
