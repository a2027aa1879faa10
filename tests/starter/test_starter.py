"""The warm starter must be invisible. Every other test of real processes also runs through it."""

import json
import os
import resource
import shutil
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import craze
from craze.cli.command_table import COMMANDS
from craze.cli.main import QUICK_COMMANDS
from craze.system.interpreter import module_command
from craze.system.process_context import context_of
from craze.system.processes import is_running
from tests.support.patched_python import patch_python
from tests.support.world import STARTER, command_line, wait_until

pytestmark = pytest.mark.skipif(not context_of(os.getpid()), reason="no starter can serve here")
CONFIG = 'provider = "fake"\n[agents.fake]\ncommand = ["craze-fake-agent"]\n'
EVENT_LOOP = "anon_inode:[eventpoll]"
BROKEN_STARTER = """
import os, sys
if "craze.starter" in sys.orig_argv:
    with open(os.path.expanduser("~/tries"), "a") as tries:
        tries.write("x")
    os._exit(1)
"""
OLD_LIBC = """
import os

def closerange(first, end):
    for number in range(first, end):
        try:
            os.close(number)
        except OSError:
            pass

os.closerange = closerange
"""
WATCHED_WARM_UP = """
import os, sys

def report(what):
    frame = sys._getframe(2)
    while frame.f_code.co_filename.startswith("<frozen"):
        frame = frame.f_back
    print(what, frame.f_globals["__name__"])

def get(environ, name, get=type(os.environ).__getitem__):
    report(name)
    return get(environ, name)

def audit(event, arguments):
    if event == "open" and str(arguments[0]).startswith(home):
        report(arguments[0])

home = os.environ["HOME"]
sys.addaudithook(audit)
type(os.environ).__getitem__ = get
from craze.starter.warm_up import copy_common_pages, warm_up
import craze.starter.child
warm_up()
copy_common_pages()
assert len(sys._current_frames()) == 1, "a fork would lose a thread"
"""


@pytest.fixture
def warm(world, shared_starter):
    if not shared_starter:
        pytest.skip("these tests run with --no-starter")
    world.config(CONFIG)
    return world


@pytest.fixture
def cold(world):
    world.config(CONFIG)
    world.use_own_starter()
    return world


def reading_a_prompt(world, *before, **options):
    """Start a command that waits for its prompt. Returns it, and the process that does its work."""
    fifo = world.fifo(f"fifo-{len(list(world.root.iterdir()))}")
    command = world.start(*before, "craze", "new", "--wait", "--prompt-file", fifo, **options)

    def opened():
        try:
            return os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            assert command.process.poll() is None, command.stderr

    command.writer = os.fdopen(wait_until(opened, "the command to read"), "w")
    [worker] = wait_until(lambda: readers_of(world, fifo), "the reader")
    return command, worker


def readers_of(world, fifo):
    return [p for p in world.processes(str(fifo)) if str(fifo) in open_files(p).values()]


def open_files(process):
    found = {}
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            found[int(link.name)] = str(link.readlink())
    return found


def is_forked(process):
    return STARTER in command_line(process.parent())


@pytest.fixture
def reading(request):
    def start(*arguments, **options):
        command, worker = reading_a_prompt(*arguments, **options)
        request.addfinalizer(command.writer.close)
        return command, worker

    return start


def test_each_quick_command_exists():
    assert set(QUICK_COMMANDS) < set(COMMANDS)


def test_the_child_is_like_its_caller_and_the_next_one_is_not(warm, reading):
    (folder := warm.root / "else where").mkdir()
    (extra := warm.root / "extra").touch()
    script = f'umask 027; ulimit -Sn 200; trap "" USR1; exec "$@" 7<{extra}'
    script = f"{shutil.which('ionice')} -c idle -p $$; {script}"
    command, child = reading(warm, "sh", "-c", script, "sh", cwd=folder, env={"SECRET": "é\udcff"})
    caller = psutil.Process(command.pid)
    assert is_forked(child)
    assert (child.cmdline(), child.environ()) == (caller.cmdline(), caller.environ())
    assert (child.cwd(), child.rlimit(resource.RLIMIT_NOFILE)[0]) == (str(folder), 200)
    assert open_files(child)[7] == str(extra)
    assert status(child)["Umask"] == "0027"
    assert child.ionice().ioclass == psutil.IOPRIO_CLASS_IDLE
    assert status(child)["SigIgn"] == status(caller)["SigIgn"]

    _, later = reading(warm)
    assert is_forked(later)
    assert "SECRET" not in later.environ()
    assert later.ionice() == psutil.Process().ionice()
    assert later.rlimit(resource.RLIMIT_NOFILE) == resource.getrlimit(resource.RLIMIT_NOFILE)
    assert status(later)["Umask"] == status(psutil.Process())["Umask"]
    assert not int(status(later)["SigIgn"], 16) >> (signal.SIGUSR1 - 1) & 1
    assert str(extra) not in open_files(later).values()


def status(process):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "USR1", "KILL"])
def test_a_signal_ends_a_command_the_same_both_ways(warm, reading, name):
    endings = []
    for switch in "10":
        command, worker = reading(warm, env={"CRAZE_STARTER": switch})
        assert is_forked(worker) == (switch == "1")
        command.signal(signal.Signals[f"SIG{name}"])
        done = command.finish()
        endings.append((done.returncode, done.stderr.partition(" from ")[0]))
        wait_until(lambda: not is_running(worker.pid), "the work to end")  # noqa: B023
    assert endings[0] == endings[1]


def test_a_harmless_signal_does_not_hide_the_fatal_one(warm, reading):
    """`timeout`, and a shell that kills a stopped job, send SIGCONT after their signal."""
    command, child = reading(warm)
    caller = psutil.Process(command.pid)
    caller.suspend()
    wait_until(lambda: caller.status() == psutil.STATUS_STOPPED, "the caller to stop")
    child.suspend()  # So it is still there when the second signal is passed on.
    command.signal(signal.SIGUSR1)
    caller.resume()
    assert command.finish().returncode == -signal.SIGUSR1


def test_only_a_pipe_that_carries_nothing_can_kill_the_child(warm, reading):
    """The kernel may announce data after it was read, which killed one command in thousands."""
    _, child = reading(warm)

    def flags(number):
        return int(Path(f"/proc/{child.pid}/fdinfo/{number}").read_text().split()[3], 8)

    [armed] = [name for number, name in open_files(child).items() if flags(number) & os.O_ASYNC]
    assert armed.startswith("pipe:")


def test_a_killed_child_is_a_killed_command(warm, reading):
    command, child = reading(warm)
    child.kill()
    assert command.finish().returncode == -signal.SIGKILL
    assert not warm.processes("serve")


def test_ctrl_z_stops_the_child_and_fg_resumes_it(warm, tmux):
    fifo = warm.fifo()
    terminal = tmux.start("bash", "--norc")
    terminal.type(f"craze new --wait hold {fifo}; echo exit $?\n")
    terminal.wait_for("1s · ")  # Only the foreground job draws this line.
    [child] = [each for each in warm.processes("craze new") if is_forked(each)]
    terminal.keys("C-z")
    wait_until(lambda: child.status() == psutil.STATUS_STOPPED, "the child to stop")
    terminal.wait_for("Stopped")
    terminal.type("fg; echo then $?\n")
    warm.release(fifo)
    terminal.wait_for("then 0")


def test_hosts_and_the_hub_are_forked_and_a_sessions_commands_are_not(warm):
    warm.program("probe", "#!/bin/sh\nenv -u CRAZE_SESSION_ID craze events\n")
    assert warm.run("craze", "new", "sh probe").returncode == 0
    [hub], [host] = warm.processes("craze hub"), warm.processes("craze serve")
    assert is_forked(hub)
    assert is_forked(host)

    def workers():
        return [p for p in warm.processes("craze events") if EVENT_LOOP in open_files(p).values()]

    assert [host in each.parents() for each in wait_until(workers, "the command")] == [True]


@pytest.mark.parametrize(
    "wrapper",
    [
        ("unshare", "--user", "--map-root-user"),
        ("unshare", "--user", "--map-root-user", "--mount"),
        ("setpriv", "--no-new-privs"),
        ("nice",),
    ],
    ids=" ".join,
)
def test_a_caller_in_another_context_is_refused_even_if_it_knows_the_socket(warm, wrapper):
    """This caller skips the checks of ours, as one that wants to leave its sandbox would."""
    program = shutil.which(wrapper[0])
    if not program or warm.run(program, *wrapper[1:], "true").returncode:
        pytest.skip(f"{wrapper[0]} does not work here")
    if wrapper == ("nice",) and os.nice(0) == 19:
        pytest.skip("the priority can go no lower")
    [path] = warm.runtime_dir.glob("starter-*.sock")
    ask = (
        "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); "
        "print(s.recv(1).decode())"
    )
    assert warm.run(sys.executable, "-c", ask, path).stdout == "H\n"
    assert warm.run(program, *wrapper[1:], sys.executable, "-c", ask, path).stdout == "\n"


@pytest.mark.parametrize("says", [[], [b""], [b"H"], [b"H", b""]], ids=str)
def test_a_starter_that_hangs_up_or_falls_silent_costs_only_time(warm, says):
    """An empty word hangs up. A silent starter holds none of the caller's pipes."""
    [path] = warm.runtime_dir.glob("starter-*.sock")
    path.unlink()
    child = warm.start("sleep", "600")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        command = warm.start("craze", "status", "--help")
        with listener.accept()[0] as connection:
            for word in says:
                connection.sendall(b"H%d" % child.pid) if word else connection.close()
            done = command.finish()
    assert (done.returncode, done.stdout.count("Usage")) == (0, 1)
    assert says or not path.exists() or warm.processes(STARTER)


def test_the_setting_turns_it_off(warm, reading):
    warm.config(f"starter = false\n{CONFIG}")
    command, worker = reading(warm)
    assert worker.pid == command.pid
    warm.use_own_starter()
    assert warm.run("craze", "new", "hi").returncode == 0
    assert not warm.processes(STARTER)


@pytest.mark.long
def test_it_starts_by_itself_keeps_no_secret_and_is_replaced_when_killed(cold, reading):
    cold.env["SECRET"] = "hunter2"
    commands = [cold.start("craze", "asks") for _ in range(4)]
    assert [each.finish().returncode for each in commands] == [0] * 4
    first = cold.start_starter()
    wait_until(lambda: cold.processes(STARTER) == [first], "the others to leave")
    assert set(first.environ()) <= {"HOME", "CRAZE_RUNTIME_DIR", "LC_CTYPE"}
    command, child = reading(cold)
    assert child.ppid() == first.pid
    first.kill()
    wait_until(lambda: not is_running(first.pid), "it to die")
    with command.writer:
        command.writer.write("hi")
    assert command.finish().returncode == 0
    assert len(json.loads(cold.run("craze", "ps", "--json").stdout)["sessions"]) == 1
    assert cold.start_starter() != first


@pytest.mark.long
def test_a_killed_spare_is_replaced_and_none_outlives_its_starter(cold, reading):
    starter = cold.start_starter()
    [killed] = wait_until(cold.spares, "the spare")
    killed.kill()
    wait_until(lambda: not is_running(killed.pid), "it to die")
    assert cold.run("craze", "asks").returncode == 0
    [spare] = wait_until(cold.spares, "the next spare")
    assert reading(cold)[1] == spare
    [last] = wait_until(cold.spares, "the third spare")
    starter.kill()
    wait_until(lambda: not is_running(last.pid), "it to leave")


@pytest.mark.long
def test_a_stopped_starter_is_replaced(cold):
    (first := cold.start_starter()).suspend()
    assert cold.run("craze", "asks").returncode == 0
    wait_until(lambda: set(cold.processes(STARTER)) - {first}, "another starter")
    first.resume()
    wait_until(lambda: not is_running(first.pid), "the old one to leave")


@pytest.mark.long
def test_one_that_cannot_load_is_not_started_again_at_once(cold):
    patch_python(cold, sitecustomize=BROKEN_STARTER)
    cold.use_own_starter()
    for _ in range(3):
        assert cold.run("craze", "asks").returncode == 0
        cold.wait_for_no_processes(STARTER)
    assert (cold.home / "tries").read_text() == "x"


@pytest.mark.long
def test_it_leaves_when_idle(cold):
    done = cold.run(*module_command(STARTER), "0.1")
    assert (done.returncode, done.stderr) == (0, "")
    assert not list(cold.runtime_dir.iterdir())


@pytest.mark.long
def test_it_stays_while_a_child_works_even_if_its_spare_is_dead(cold):
    starter = psutil.Process(cold.start(*module_command(STARTER), "2").pid)
    [path] = wait_until(lambda: [*cold.runtime_dir.glob("starter-*.sock")], "its socket")
    with socket.socket(socket.AF_UNIX) as caller:
        caller.settimeout(10)
        caller.connect(str(path))
        child = int(caller.recv(16)[1:])
        [spare] = wait_until(lambda: [s for s in cold.spares() if s.pid != child], "the spare")
        spare.kill()
        with pytest.raises(psutil.TimeoutExpired):
            starter.wait(3)
    wait_until(lambda: not path.exists(), "it to leave")


@pytest.mark.long
def test_one_that_nobody_has_called_makes_way_for_a_newer_one(cold):
    """Otherwise a script that polls over SSH would leave a starter for each login."""
    assert cold.run("craze", "asks").returncode == 0
    unused = wait_until(cold.starter, "the starter")
    (cold.runtime_dir / "starter-newer.sock").touch()
    wait_until(lambda: not is_running(unused.pid), "it to leave")


@pytest.mark.long
def test_a_python_that_closes_descriptors_one_by_one_ends_at_once(cold):
    """The Pythons of conda and uv are built for a libc without `close_range`."""
    patch_python(cold, sitecustomize=OLD_LIBC)
    cold.use_own_starter()
    cold.start_starter()
    assert cold.run("craze", "asks").returncode == 0


@pytest.mark.long
def test_an_upgrade_takes_effect_at_the_next_command(cold):
    patch_python(cold)
    cold.use_own_starter()
    copy = shutil.copytree(craze.__path__[0], cold.root / "patches" / "craze")
    first = cold.start_starter()
    table = copy / "cli" / "command_table.py"
    table.write_text(table.read_text().replace("one-line summary", "upgraded summary"))
    assert "upgraded summary" in cold.run("craze", "status", "--help").stdout
    wait_until(lambda: not is_running(first.pid), "the old one to leave")

    second = cold.start_starter()
    (copy / "llm" / "models" / "catalog.toml").touch()
    assert cold.run("craze", "asks").returncode == 0
    wait_until(lambda: not is_running(second.pid), "the one with the old catalog to leave")


@pytest.mark.long
def test_warming_up_reads_nothing_that_differs_between_callers(world):
    """A child would keep the starter's answer."""
    done = world.run(sys.executable, "-c", WATCHED_WARM_UP)
    for_debugging = {"PSUTIL_DEBUG psutil._common", "_PYTHON_SUBPROCESS_USE_POSIX_SPAWN subprocess"}
    assert set(done.stdout.splitlines()) - for_debugging == set()
    assert ("PSUTIL_DEBUG" in done.stdout, done.stderr) == (True, ""), "the watch did not work"
