"""Saved and running sessions for a test to find."""

from contextlib import contextmanager

import pytest

from craze.store.index import record_session
from craze.store.registry import HostEntry, register_host
from craze.system import ids


def saved(world, provider="cursor", *, cwd=None, **more):
    """A row in the index, as a host that has since gone would have left it."""
    more = {"session_id": f"fake-{ids.host_id()}", "craze_id": ids.uuid7(), **more}
    return record_session(provider=provider, cwd=str(cwd or world.workspace), **more)


@contextmanager
def listed(**fields):
    """A live entry in the registry, with no host behind it."""
    host_id = ids.host_id()
    entry = {"pid": 1, "socket": "/no/socket", "craze_session_id": ids.uuid7(), **fields}
    with register_host(host_id) as registration:
        registration.write(HostEntry(host_id=host_id, **entry))
        yield registration.entry


@pytest.fixture
def fake_cursor(world, monkeypatch):
    """The fake agent as provider cursor, also for hosts that the test's own process spawns."""
    world.program("cursor-agent", '#!/bin/sh\nexec craze-fake-agent "$@"\n')
    for name, value in world.env.items():
        monkeypatch.setenv(name, value, prepend=":" if name == "PATH" else None)
