"""Faults of the machine. During one a command works or names it, and afterwards all is well."""

import itertools
import socket
from contextlib import ExitStack, contextmanager

import psutil
import pytest

from tests.soak import checks
from tests.soak.mounts import filled, mounted, read_only
from tests.support.socket_client import SocketClient
from tests.support.waiting import wait_until


@pytest.fixture
def _small_disk(home):
    with mounted(home, "-t", "tmpfs", "-o", "size=16m,mode=0700", "tmpfs"):
        yield


def works_or_says(machine, cause, *words, **options):
    done = machine.run(*words, **options)
    print(words, done.returncode, (done.stdout + done.stderr)[-600:])
    assert "Traceback" not in done.stderr
    assert done.returncode == 0 or cause in (done.stdout + done.stderr).lower()
    return done


def use_everything(machine, cause):
    for words in (
        ("send", machine.fake, "--wait", machine.tagged("alternate 200")),
        ("send", machine.native, "--wait", machine.tagged("sh seq 3000")),
        ("ps",),
        ("ps", "--saved"),
        ("new", machine.tagged()),
        ("new", "--wait", machine.tagged()),
        ("prompt", machine.tagged()),
    ):
        works_or_says(machine, cause, *words)
    machine.stop(machine.fake)
    works_or_says(machine, cause, "send", machine.fake, "--wait", machine.tagged())


def stop_everything(machine):
    machine.stop(machine.fake)
    machine.stop(machine.native)
    machine.hub().terminate()
    machine.world.wait_for_no_processes()


def all_is_well(machine):
    checks.check_all(machine)
    checks.every_saved_session_loads(machine)


@pytest.mark.usefixtures("_small_disk")
@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
def test_a_full_disk(machine, home, running):
    if not running:
        stop_everything(machine)
    with filled(home):
        use_everything(machine, "no space left")
    assert not running or any(each.told_of_journal for each in machine.observer.runs.values())
    all_is_well(machine)


@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
def test_a_read_only_home(machine, home, running):
    if not running:
        stop_everything(machine)
    with read_only(home):
        use_everything(machine, "read-only file system")
    all_is_well(machine)


@contextmanager
def frozen(process):
    process.suspend()
    try:
        yield
    finally:
        if process.is_running():
            process.resume()


def test_a_stopped_host(machine):
    prompt = machine.tagged("sleep 600")
    waiter = machine.start("send", machine.fake, "--wait", "--timeout", "20s", prompt)
    # The turn's event is too early a sign: the host may not have answered the sender yet.
    wait_until(lambda: machine.times_heard(prompt), "the agent to have its prompt")
    with frozen(machine.host(machine.fake)):
        asking = [machine.start(verb, machine.fake) for verb in ("wait", "cancel", "stop")]
        asking.append(machine.start("send", machine.fake, machine.tagged()))
        assert "unreachable" in machine.run("ps").stdout
        machine.converse(machine.native)
        for done in (command.finish() for command in asking):
            assert (done.returncode, "did not answer" in done.stderr) == (1, True), done
        assert waiter.finish().returncode == 5
    all_is_well(machine)


def test_a_stopped_hub(machine):
    with frozen(hub := machine.hub()):
        commands = [machine.start("ps"), machine.start("new", machine.tagged())]
        assert machine.run("send", machine.fake, "--wait", machine.tagged()).returncode == 0
        assert [command.finish().returncode for command in commands] == [0, 0]
        assert machine.hub() != hub
    all_is_well(machine)


@contextmanager
def descriptors_used_up(process, path, spare):
    """Idle clients take all that a lowered limit leaves, but for `spare`."""
    before = process.rlimit(psutil.RLIMIT_NOFILE)
    limit = process.num_fds() + 16
    with ExitStack() as crowd:
        process.rlimit(psutil.RLIMIT_NOFILE, (limit, before[1]))
        while process.num_fds() < limit - spare:
            crowd.enter_context(SocketClient(path))
        if not spare:
            crowd.enter_context(socket.socket(socket.AF_UNIX)).connect(path)
        yield
        if process.is_running():
            process.rlimit(psutil.RLIMIT_NOFILE, before)


@pytest.mark.parametrize("spare", [0, 1, 2, 4])
def test_a_host_out_of_descriptors(machine, spare):
    for session in (machine.fake, machine.native):
        host, path = machine.host(session), machine.entry(session)["socket"]
        with SocketClient(path) as client, ExitStack() as shortage:
            attached = client.call("session.attach", sessionId=session)  # Now the host knows it.
            client.call("session.detach", sessionId=session, subscription=attached["subscription"])
            shortage.enter_context(descriptors_used_up(host, path, spare))
            machine.take_turn(client, session, machine.tagged("sh date >> notes"))
            machine.take_turn(client, session, machine.tagged("run crash"))
            machine.take_turn(client, session, machine.tagged())
            words = "send", session, "--wait", "--timeout", "5s", machine.tagged()
            works_or_says(machine, "too many open files", *words)
        assert machine.host(session) == host
    all_is_well(machine)


@pytest.mark.parametrize("spare", [0, 1, 2, 4])
def test_a_hub_out_of_descriptors(machine, spare):
    machine.stop(machine.fake)
    with descriptors_used_up(machine.hub(), machine.hub_record().socket, spare):
        for words in (("ps",), ("new", machine.tagged()), ("new", "--load", machine.fake)):
            works_or_says(machine, "too many open files", *words)
    all_is_well(machine)


def test_commands_with_few_descriptors(machine):
    """A host or hub inherits the limit from the command that starts it."""
    stop_everything(machine)
    for limit in itertools.chain(range(6, 16), (18, 22)):
        under = ("sh", "-c", f'ulimit -n {limit}; exec "$@"', "sh")
        for words in (("send", machine.fake, "--wait", machine.tagged()), ("ps",)):
            works_or_says(machine, "too many open files", *words, under=under)
        for process in machine.processes("host") + machine.processes("hub"):
            process.terminate()
        machine.world.wait_for_no_processes()
    all_is_well(machine)
