"""The program's edge, as a real process."""

import json
import shutil
import signal
import sys

import pytest

from craze import __version__
from craze.cli.commands.completion import completion
from tests.support.patched_python import patch_python


@pytest.mark.parametrize("words", [["version"], ["--no-such-flag", "-v"]])
def test_version(world, words):
    done = world.run("craze", *words)
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{__version__}\n", "")


def test_a_usage_error_is_one_line_and_exit_2(world):
    done = world.run("craze", "sk-secret")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "craze: unknown command; see craze --help\n"


def test_the_interface_needs_a_terminal_before_it_needs_a_session(world):
    done = world.run("craze", "--resume")
    assert (done.returncode, done.stderr) == (2, "craze: refusing to start TUI on a non-tty\n")
    assert not list(world.home.iterdir())


@pytest.mark.parametrize(
    ("words", "number", "code"),
    [
        ("ps", signal.SIGINT, 1),
        ("prompt hi", signal.SIGINT, 1),
        ("prompt hi", signal.SIGTERM, 1),
        ("prompt hi", signal.SIGHUP, 1),
        ("send abcd hi", signal.SIGTERM, 1),
        ("new --wait hi", signal.SIGTERM, 3),
    ],
)
def test_a_signal_during_the_imports(world, words, number, code):
    patch_python(
        world,
        cyclopts="import time\nprint('importing', flush=True)\n"
        "try:\n    time.sleep(600)\nexcept BaseException:\n    time.sleep(600)\n",
    )
    command = world.start("craze", *words.split())
    command.wait_for("importing")
    command.signal(number)
    done = command.finish()
    assert (done.returncode, done.stderr) == (code, f"craze {words.split()[0]}: interrupted\n")


def test_closed_and_full_streams(world):
    assert world.run("sh", "-c", "craze version <&- >&- 2>&-").returncode == 0
    if sys.platform == "linux":
        done = world.run("sh", "-c", "craze version >/dev/full")
        assert (done.returncode, done.stderr) == (1, "craze version: no space left on device\n")


@pytest.mark.parametrize(
    ("shell", "loading"),
    [
        ("bash --norc", "source script"),
        ("zsh -f", "autoload -Uz compinit; compinit -u -D; source script"),
        ("fish --no-config", "source script"),
    ],
)
def test_a_shell_completes_commands_flags_and_files(world, tmux, capsys, shell, loading):
    name, flag = shell.split()
    program = shutil.which(name) or pytest.skip(f"{name} is not installed")
    completion(name)
    (world.workspace / "script").write_text(capsys.readouterr().out)
    terminal = tmux.start(program, flag)
    terminal.type(f"{loading}; echo load''ed\n")
    terminal.wait_for("loaded")
    terminal.type("craze sen\tabcd --wai\t--prompt-file scr\t#")
    terminal.wait_for("craze send abcd --wait --prompt-file script #")


def test_powershell_gets_a_script(capsys):
    completion("powershell")
    assert "follow-up" in capsys.readouterr().out


def test_no_child_inherits_the_forges_token(world):
    seen = world.root / "environment"
    world.config(f'[notifications]\ncommand = "env > {seen}"\n')
    env = {"CRAZE_FORGE_TOKEN": "a-forge-token", "BYSTANDER": "kept"}
    assert world.run("craze", "notify", "hello", env=env).returncode == 0
    assert "BYSTANDER=kept" in seen.read_text()
    assert "a-forge-token" not in seen.read_text()


@pytest.mark.parametrize("words", [["diff"], ["review"], ["rewind", "--undo"], ["land"]])
def test_a_command_on_a_sessions_work_prints_its_failure_as_json(world, words):
    done = world.run("craze", *words, "--json", "nobody")
    assert done.returncode == 1
    assert done.stderr == f"craze {words[0]}: {json.loads(done.stdout)['error']['message']}\n"
