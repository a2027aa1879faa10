"""The program's edge, as a real process."""

import shutil
import signal
import sys

import pytest

from craze import __version__

HEAVY = {"cattrs", "httpx", "markdown_it", "psutil", "pygments", "rich", "tomlkit", "trio", "urwid"}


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


def test_ctrl_c_during_the_imports(world):
    (world.root / "cyclopts.py").write_text(
        "import time\nprint('importing', flush=True)\n"
        "try:\n    time.sleep(600)\nexcept BaseException:\n    time.sleep(600)\n"
    )
    command = world.start("craze", "prompt", "hi", env={"PYTHONPATH": world.root})
    command.wait_for("importing")
    command.signal(signal.SIGINT)
    done = command.finish()
    assert (done.returncode, done.stderr) == (1, "craze prompt: interrupted\n")


def test_closed_and_full_streams(world):
    assert world.run("sh", "-c", "craze version <&- >&- 2>&-").returncode == 0
    if sys.platform == "linux":
        done = world.run("sh", "-c", "craze version >/dev/full")
        assert (done.returncode, done.stderr) == (1, "craze version: no space left on device\n")


def test_bash_completes_commands_and_flags(world):
    if not shutil.which("bash"):
        pytest.skip("bash is not installed")
    script = """
        eval "$(craze completion bash)"
        try() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _craze; echo "${COMPREPLY[*]}"; }
        try craze prom; try craze prompt --follow
    """
    assert world.run("bash", "-c", script).stdout.split() == ["prompt", "--follow-up"]


@pytest.mark.parametrize("shell", ["zsh", "fish", "powershell"])
def test_the_other_shells_get_a_script(shell, capsys):
    from craze.cli.about import completion

    completion(shell)
    assert "follow-up" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "heavy"),
    [
        (["version"], set()),
        (["attach"], {"trio", "cattrs"}),
        (["serve", "-c"], {"trio", "cattrs"}),
        (["--continue"], {"trio", "cattrs"}),
        (["prompt", "--provider", "demo", "hi"], {"trio", "cattrs"}),
    ],
)
def test_a_command_imports_only_what_it_uses(world, words, heavy):
    code = "import sys; from craze.cli.main import main; main(); print('\\n', *sys.modules)"
    done = world.run(sys.executable, "-P", "-c", code, *words)
    imported = set(done.stdout.splitlines()[-1].split())
    assert imported & HEAVY == heavy | ({"psutil"} & imported if sys.platform != "linux" else set())
