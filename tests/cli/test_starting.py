"""craze on other Pythons and systems, and in projects that have Python settings of their own."""

import json
import os

import psutil

from craze.store.hub_record import read_hub_record
from craze.store.registry import live_hosts
from craze.system.processes import is_running
from tests.support.patched_python import patch_python

CONFIG = 'provider = "fake"\n[agents.fake]\ncommand = ["craze-fake-agent"]\n'

# kqueue reports a regular file as readable only while its offset is short of its end.
MACOS_KQUEUE = """
import os, stat, trio

wait_readable = trio.lowlevel.wait_readable

async def as_kqueue(file):
    number = file if isinstance(file, int) else file.fileno()
    status = os.fstat(number)
    if not stat.S_ISREG(status.st_mode):
        await wait_readable(file)
    elif os.lseek(number, 0, os.SEEK_CUR) >= status.st_size:
        await trio.sleep_forever()

trio.lowlevel.wait_readable = as_kqueue
"""

# Processes are examined through psutil, whose `create_time` moves with the clock.
MACOS_CLOCK = """
import os, sys, psutil

real, sys.platform = sys.platform, "darwin"
import craze.system.processes
sys.platform = real

create_time, step = psutil.Process.create_time, os.path.expanduser("~/stepped")
psutil.Process.create_time = lambda self: create_time(self) + os.path.exists(step)
"""


def test_a_projects_pythonpath_is_the_agents_and_never_crazes(world):
    for name in ("protocol", "actors", "trio", "json", "signal"):
        (world.workspace / f"{name}.py").write_text(f"raise SystemExit('the project has {name}')")
    world.env["PYTHONPATH"] = str(world.workspace)
    version = world.run("craze", "--version")
    assert (version.returncode, version.stderr) == (0, "")
    started = world.run("craze", "new", "--provider", "demo")
    assert (started.returncode, started.stderr) == (0, "")
    (agent,) = world.processes("craze.fake_agent")
    assert agent.environ()["PYTHONPATH"] == str(world.workspace)


def test_doctor_finds_a_python_on_which_nothing_detaches(world):
    broken = "import sys\nif 'serve' in sys.orig_argv: raise SystemExit('no such system call')"
    patch_python(world, sitecustomize=broken)
    done = world.run("craze", "doctor")
    assert done.returncode == 1
    assert "no hub or host can be started with" in done.stdout


def test_a_session_detaches_on_a_python_whose_posix_spawn_lacks_setsid(world):
    python = patch_python(world)
    real = python.rename(python.with_name("real"))
    # `-c` programs run with no `site`, so only a wrapper can take the call from them.
    python.write_text(
        '#!/bin/sh\nif [ "$2" = -c ]; then\n'
        'flags=$1 code="import os; del os.posix_spawn\n$3"; shift 3\n'
        f'exec {real} "$flags" -c "$code" "$@"; fi\nexec {real} "$@"\n'
    )
    python.chmod(0o755)
    world.config(CONFIG)
    entry = f"import sys; sys.executable = {str(python)!r}; import craze.cli.main as m; m.main()"
    done = world.run(real, "-c", entry, "new", "--wait", "hi")
    assert "echo: hi" in done.stdout, done.stderr
    (host,) = live_hosts()
    assert os.getsid(host.pid) == host.pid


def test_on_macos_a_prompt_is_read_from_a_regular_file(world):
    patch_python(world, sitecustomize=MACOS_KQUEUE)
    world.config(CONFIG)
    (world.workspace / "task").write_text("from a file")
    script = "craze prompt < task && craze new --wait --prompt-file task"
    assert world.run("sh", "-c", script).stdout.count("echo: from a file") == 2


def test_on_macos_a_stepped_clock_ends_no_session_and_hides_no_hub(world):
    patch_python(world, sitecustomize=MACOS_CLOCK)
    world.config(CONFIG)
    host = json.loads(world.run("craze", "new", "--json").stdout)["session"]["host"]["pid"]
    (agent,), hub = psutil.Process(host).children(), read_hub_record().pid
    (world.home / "stepped").touch()
    report = world.run("craze", "doctor", "--autofix").stdout
    assert is_running(agent.pid)
    assert f"pid {hub}" in report
