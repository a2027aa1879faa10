"""Faults of the machine. During one a command works or names it, and afterwards all is well."""

import itertools
import socket
from contextlib import ExitStack, contextmanager

import psutil
import pytest

from tests.soak import checks
from tests.soak.mounts import filled, mounted, read_only
from tests.support.socket_client import SocketClient


@pytest.fixture
def _small_disk(home):
    with mounted(home, "-t", "tmpfs", "-o", "size=16m,mode=0700", "tmpfs"):
        yield


def works_or_says(site, cause, *words, **options):
    done = site.run(*words, **options)
    print(words, done.returncode, (done.stdout + done.stderr)[-600:])
    assert "Traceback" not in done.stderr
    assert done.returncode == 0 or cause in (done.stdout + done.stderr).lower()
    return done


def use_everything(site, cause):
    for words in (
        ("send", site.fake, "--wait", site.tagged("alternate 200")),
        ("send", site.native, "--wait", site.tagged("sh seq 3000")),
        ("ps",),
        ("ps", "--saved"),
        ("new", site.tagged()),
        ("new", "--wait", site.tagged()),
        ("prompt", site.tagged()),
    ):
        works_or_says(site, cause, *words)
    site.stop(site.fake)
    works_or_says(site, cause, "send", site.fake, "--wait", site.tagged())


def stop_everything(site):
    site.stop(site.fake)
    site.stop(site.native)
    site.hub().terminate()
    site.world.wait_for_no_processes()


def all_is_well(site):
    checks.check_all(site)
    checks.every_saved_session_loads(site)


@pytest.mark.usefixtures("_small_disk")
@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
def test_a_full_disk(site, home, running):
    if not running:
        stop_everything(site)
    with filled(home):
        use_everything(site, "no space left")
    assert not running or any(each.told_of_journal for each in site.witness.sightings.values())
    all_is_well(site)


@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
def test_a_read_only_home(site, home, running):
    if not running:
        stop_everything(site)
    with read_only(home):
        use_everything(site, "read-only file system")
    all_is_well(site)


@contextmanager
def frozen(process):
    process.suspend()
    try:
        yield
    finally:
        if process.is_running():
            process.resume()


def test_a_stopped_host(site):
    waiter = site.start("send", site.fake, "--wait", "--timeout", "20s", site.tagged("sleep 600"))
    site.witness.wait_for("sleep 600")
    with frozen(site.host(site.fake)):
        asking = [site.start(verb, site.fake) for verb in ("wait", "cancel", "stop")]
        asking.append(site.start("send", site.fake, site.tagged()))
        assert "unreachable" in site.run("ps").stdout
        site.converse(site.native)
        for done in (command.finish() for command in asking):
            assert (done.returncode, "did not answer" in done.stderr) == (1, True), done
        assert waiter.finish().returncode == 5
    all_is_well(site)


def test_a_stopped_hub(site):
    with frozen(hub := site.hub()):
        commands = [site.start("ps"), site.start("new", site.tagged())]
        assert site.run("send", site.fake, "--wait", site.tagged()).returncode == 0
        assert [command.finish().returncode for command in commands] == [0, 0]
        assert site.hub() != hub
    all_is_well(site)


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
def test_a_host_out_of_descriptors(site, spare):
    for session in (site.fake, site.native):
        host, path = site.host(session), site.entry(session)["socket"]
        with SocketClient(path) as client, descriptors_used_up(host, path, spare):
            site.take_turn(client, session, site.tagged("sh date >> notes"))
            site.take_turn(client, session, site.tagged("run crash"))
            site.take_turn(client, session, site.tagged())
            words = "send", session, "--wait", "--timeout", "5s", site.tagged()
            works_or_says(site, "too many open files", *words)
        assert site.host(session) == host
    all_is_well(site)


@pytest.mark.parametrize("spare", [0, 1, 2, 4])
def test_a_hub_out_of_descriptors(site, spare):
    site.stop(site.fake)
    with descriptors_used_up(site.hub(), site.hub_record().socket, spare):
        for words in (("ps",), ("new", site.tagged()), ("new", "--load", site.fake)):
            works_or_says(site, "too many open files", *words)
    all_is_well(site)


def test_commands_with_few_descriptors(site):
    """A host or hub inherits the limit from the command that starts it."""
    stop_everything(site)
    for limit in itertools.chain(range(6, 16), (18, 22)):
        under = ("sh", "-c", f'ulimit -n {limit}; exec "$@"', "sh")
        for words in (("send", site.fake, "--wait", site.tagged()), ("ps",)):
            works_or_says(site, "too many open files", *words, under=under)
        for process in site.processes("host") + site.processes("hub"):
            process.terminate()
        site.world.wait_for_no_processes()
    all_is_well(site)
