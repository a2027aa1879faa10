import os
import subprocess
import sys

import pytest

from craze.errors import Failure
from craze.store.claims import SessionHeld, Unclaimable, claim_session
from craze.store.paths import cache_dir, socket_path
from craze.store.registry import HostEntry, UnreadableEntry, live_host, live_hosts, register_host
from craze.system.locks import try_lock

HOST = "0123456789ab"
ENTRY = HostEntry(host_id=HOST, pid=42, socket="/run/a.sock")
HOLDER = f"""
from craze.store.claims import claim_session
from craze.store.registry import HostEntry, register_host
claim_session("s-1", "{HOST}")
register_host("{HOST}").write(HostEntry(host_id="{HOST}", pid=42, socket="/run/a.sock"))
print(flush=True)
input()
"""


def test_a_host_is_listed_from_its_first_write_until_its_removal():
    assert live_hosts() == []
    with register_host(HOST) as registration:
        assert live_hosts() == []
        registration.write(ENTRY)
        assert (live_hosts(), live_host(HOST), registration.exists()) == ([ENTRY], ENTRY, True)
    registration.update(ready=True)
    assert not list(cache_dir("hosts").iterdir())
    assert (live_host(HOST), registration.exists()) == (None, False)


def test_stopping_survives_a_late_write():
    with register_host(HOST) as registration:
        registration.write(ENTRY)
        registration.update(stopping=True)
        registration.write(ENTRY)
        assert live_host(HOST).stopping


def test_a_killed_host_frees_its_session_and_is_swept():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], **pipes) as holder:
        holder.stdout.readline()
        assert live_hosts() == [ENTRY]
        with pytest.raises(SessionHeld) as held:
            claim_session("s-1", "other")
        holder.kill()
    assert str(held.value) == f"that session is already running (pid {holder.pid})"
    assert held.value.host_id == HOST
    (cache_dir("hosts") / f".{HOST}.json.1234.tmp").touch()
    socket_path(HOST).touch()
    assert live_hosts() == []
    assert not socket_path(HOST).exists()
    assert not list(cache_dir("hosts").iterdir())
    with claim_session("s-1", "next") as claim:
        assert claim.path.read_text() == f"{os.getpid()} next\n"


def test_an_unreadable_live_entry_is_not_mistaken_for_no_host():
    with register_host(HOST):
        (cache_dir("hosts") / f"{HOST}.json").write_text("{")
        assert live_hosts() == []
        with pytest.raises(UnreadableEntry, match="not valid JSON"):
            live_hosts(strict=True)


def test_a_host_notices_that_its_entry_was_deleted():
    with register_host(HOST) as registration:
        registration.write(ENTRY)
        (cache_dir("hosts") / f"{HOST}.json").unlink()
        assert not registration.exists()


def test_a_holder_that_has_not_signed_yet():
    with try_lock(cache_dir("locks") / "s-1.lock"), pytest.raises(SessionHeld, match=r"\(pid \?\)"):
        claim_session("s-1", HOST)


def test_ids_cannot_leave_their_folder():
    with pytest.raises(Failure, match="12 lowercase hex"):
        register_host("../x")
    with pytest.raises(Unclaimable, match="malformed"):
        claim_session("../x", HOST)


def test_an_untrusted_lock_tree_is_not_a_held_session():
    cache_dir("locks").chmod(0o770)
    with pytest.raises(Unclaimable, match="mode is 0770"):
        claim_session("s-1", HOST)
