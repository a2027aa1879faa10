import json
import os
import resource
import subprocess
import sys
from contextlib import contextmanager

import pytest

from craze.store.paths import cache_dir
from craze.store.process_groups import GroupFile, reap_dead_hosts
from craze.store.registry import register_host
from craze.system.processes import (
    group_members,
    is_running,
    may_still_run,
    signal_group,
    start_time,
)
from tests.support.waiting import wait_until

HOST = """
import subprocess, sys, trio
from craze.store.process_groups import GroupFile
from craze.system.child import open_group

async def main():
    argv, watcher = ["sh", "-c", sys.argv[1]], GroupFile("host")
    async with open_group(argv, stdout=subprocess.PIPE, watcher=watcher) as agent:
        await agent.stdout.receive_some()
        if sys.argv[1].endswith("exit"):
            await agent.wait()
        print(agent.pid, flush=True)
        sys.stdin.read()

trio.run(main)
"""


@pytest.fixture
def record():
    return cache_dir("host-logs") / "host.pgids"


@contextmanager
def group(script):
    with subprocess.Popen(["sh", "-c", script], start_new_session=True) as leader:
        try:
            yield leader
        finally:
            signal_group(leader.pid, 9)


def as_if_its_host_died(record, **changes):
    record.write_text(json.dumps(json.loads(record.read_text()) | {"start": -1} | changes))


@pytest.mark.parametrize(
    "script",
    [
        "trap '' TERM; sleep 600 & echo; exit",
        "trap '' TERM; env -i sleep 600 & trap - TERM; echo; wait",
    ],
    ids=["the leader is gone", "the survivor has no mark"],
)
def test_what_a_killed_host_left_is_ended(script, record):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOST, script], **pipes) as host:
        pgid = int(host.stdout.readline())
        assert reap_dead_hosts() == []
        host.kill()
    members = group_members(pgid)
    assert members
    assert reap_dead_hosts(grace=0.1) == [pgid]
    wait_until(lambda: not any(map(is_running, members)), "the group to end")
    assert not record.exists()


def test_a_stranger_with_the_leaders_id_is_left_alone(record):
    with group("exec sleep 600") as stranger:
        GroupFile("host").started(stranger.pid)
        as_if_its_host_died(record, groups=[{"pgid": stranger.pid, "start": 1}])
        assert reap_dead_hosts() == []
        assert is_running(stranger.pid)
    assert not record.exists()


def test_a_strangers_leaderless_group_is_left_alone(record):
    with group("sleep 600 &") as stranger:
        stranger.wait()
        GroupFile("host").started(stranger.pid)
        as_if_its_host_died(record)
        assert reap_dead_hosts() == []
        assert group_members(stranger.pid)


@pytest.mark.parametrize("change", [{"scope": "another boot"}, {"version": 2}])
def test_a_record_that_is_not_ours_to_read_is_kept(record, change):
    with group("exec sleep 600") as agent:
        GroupFile("host").started(agent.pid)
        as_if_its_host_died(record, **change)
        assert reap_dead_hosts() == []
        assert is_running(agent.pid)
    assert record.exists()


def test_the_record_goes_with_the_last_group(record):
    watcher = GroupFile("host")
    watcher.started(os.getpid())
    watcher.started(os.getppid())
    watcher.ended(os.getppid())
    assert [each["pgid"] for each in json.loads(record.read_text())["groups"]] == [os.getpid()]
    watcher.ended(os.getpid())
    assert not record.exists()


@pytest.mark.parametrize("change", [{"mark": ""}, {"groups": [{"pgid": 2**40}]}])
def test_a_record_that_no_host_could_have_written_is_ignored(record, change):
    with group("sleep 600 &") as stranger:
        stranger.wait()
        GroupFile("host").started(stranger.pid)
        as_if_its_host_died(record, **change)
        assert reap_dead_hosts() == []
        assert group_members(stranger.pid)


def test_a_host_that_holds_its_lock_is_alive_whatever_its_start_time():
    host_id = "0123456789ab"
    with group("exec sleep 600") as agent, register_host(host_id):
        GroupFile(host_id).started(agent.pid)
        as_if_its_host_died(cache_dir("host-logs") / f"{host_id}.pgids")
        assert reap_dead_hosts() == []
        assert is_running(agent.pid)


def test_a_process_that_cannot_be_examined_is_not_taken_for_dead():
    with group("exec sleep 600") as agent:
        start, limits = start_time(agent.pid), resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
        try:
            seen = is_running(agent.pid), may_still_run(agent.pid, start), group_members(agent.pid)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        assert seen == (True, True, [agent.pid])
