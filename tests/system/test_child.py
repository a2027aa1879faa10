import os
import signal
import subprocess
from pathlib import Path
from subprocess import PIPE

import pytest
import trio

from craze.system import processes
from craze.system.child import describe_exit, open_group
from tests.support.waiting import wait_until

STUBBORN_GRANDCHILD = "trap '' TERM; sleep 600 & echo $!"
THREADS_CHILDREN = Path("/proc/thread-self/children")


def this_threads_children():
    return [int(pid) for pid in THREADS_CHILDREN.read_text().split()]


class Watcher:
    def __init__(self):
        self.heard = []

    def started(self, pgid):
        self.heard.append(("started", pgid))

    def ended(self, pgid):
        self.heard.append(("ended", pgid))


async def test_the_child_has_its_own_session_directory_and_environment(tmp_path):
    watcher, argv = Watcher(), ["/bin/sh", "-c", 'echo "$WORD $(pwd -P)"; read line']
    async with open_group(
        argv, cwd=tmp_path, env={"WORD": "hi"}, stdin=PIPE, stdout=PIPE, watcher=watcher
    ) as process:
        assert await process.stdout.receive_some() == f"hi {tmp_path}\n".encode()
        assert os.getsid(process.pid) == process.pid
        assert watcher.heard == [("started", process.pid)]
    assert watcher.heard[1:] == [("ended", process.pid)]
    assert process.returncode is not None


@pytest.mark.skipif(not THREADS_CHILDREN.exists(), reason="no list of a thread's children")
async def test_the_childs_parent_is_the_thread_that_outlives_it():
    """Linux sends a child's parent-death signal, which Grok asks for, when that thread ends."""
    async with open_group(["cat"], stdin=PIPE) as process:
        assert process.pid in this_threads_children()


async def test_a_child_gets_its_grace_to_clean_up(tmp_path):
    script = "trap 'touch cleaned; exit 7' TERM; echo up; while :; do sleep 0.05; done"
    async with open_group(["sh", "-c", script], cwd=tmp_path, stdout=PIPE, grace=60) as process:
        await process.stdout.receive_some()
    assert process.returncode == 7
    assert (tmp_path / "cleaned").exists()


async def test_a_stubborn_grandchild_ends_though_the_leader_is_gone():
    async with open_group(["sh", "-c", STUBBORN_GRANDCHILD], stdout=PIPE, grace=0.05) as process:
        grandchild = int(await process.stdout.receive_some())
        assert await process.wait() == 0
        assert processes.group_members(process.pid) == [grandchild]
    assert not processes.is_running(grandchild)


async def test_cancelling_ends_the_whole_group():
    argv = ["sh", "-c", f"{STUBBORN_GRANDCHILD}; wait"]
    with trio.CancelScope() as scope:
        async with open_group(argv, stdin=PIPE, stdout=PIPE, grace=0.05) as process:
            grandchild = int(await process.stdout.receive_some())
            scope.cancel()
            await trio.sleep_forever()
    assert process.returncode == -signal.SIGKILL
    assert not processes.is_running(grandchild)


@pytest.mark.parametrize(
    ("argv", "cause"), [(["/no/such/agent"], "No such file"), (["sh", "a\0b"], "null byte")]
)
async def test_a_spawn_error_is_an_os_error(argv, cause):
    watcher = Watcher()
    with pytest.raises(OSError, match=cause):
        async with open_group(argv, watcher=watcher):
            pass
    assert watcher.heard == []


@pytest.mark.parametrize(
    ("returncode", "text"),
    [
        (0, "exit status 0"),
        (1, "exit status 1"),
        (-9, "signal: killed"),
        (-15, "signal: terminated"),
    ],
)
def test_describe_exit(returncode, text):
    assert describe_exit(returncode) == text


def test_a_process_is_itself_only_until_it_exits(tmp_path):
    awkward_name = tmp_path / "a) S (b"
    awkward_name.symlink_to("/bin/sh")
    with subprocess.Popen([awkward_name, "-c", "read line"], stdin=PIPE) as child:
        start = processes.start_time(child.pid)
        assert processes.may_still_run(child.pid, start)
        assert not processes.may_still_run(child.pid, start + 1)
        assert processes.start_token(child.pid) == f"st1/{processes.pid_scope()}/{start}"
        child.stdin.close()
        wait_until(lambda: not processes.may_still_run(child.pid, start), "the zombie")
    assert processes.start_token(child.pid) == ""
    assert not processes.may_still_run(child.pid, None)


@pytest.mark.parametrize("pgid", [-5, 0, 1])
def test_ids_that_mean_more_than_one_group_are_refused(pgid, monkeypatch):
    monkeypatch.setattr(os, "killpg", lambda *_: pytest.fail("a signal was sent"))
    with pytest.raises(ValueError, match="not the id"):
        processes.signal_group(pgid, 0)
