"""The harness keeps tests off the real machine, and cleans up after them."""

import os
import signal
import subprocess

import pytest

from tests.support.waiting import wait_until


def test_commands_see_the_tests_home_and_a_path_of_our_own(world):
    done = world.run("sh", "-c", 'echo "$HOME $A"; command -v node; cat', stdin="é", env={"A": 1})
    assert done.stdout == f"{os.environ['HOME']} 1\né"
    assert world.runtime_dir.stat().st_mode & 0o777 == 0o700


def test_closing_ends_a_detached_process_and_no_stranger(world):
    world.run("sh", "-c", "sleep 600 >/dev/null 2>&1 &")
    [detached] = wait_until(lambda: [p for p in world.processes() if p.name() == "sleep"], "sleep")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        world.close()
        assert stranger.poll() is None
    assert detached not in world.processes()


def test_a_background_command_is_held_read_and_signalled(world):
    fifo = world.fifo()
    started = world.start("sh", "-c", f"cat {fifo}; exec sleep 600")
    world.release(fifo)
    started.wait_for("x")
    started.signal(signal.SIGTERM)
    assert started.finish().returncode == -signal.SIGTERM


def test_waiting_for_output_fails_as_soon_as_the_command_exits(world):
    with pytest.raises(AssertionError, match="exit status 3"):
        world.start("sh", "-c", "exit 3").wait_for("never")


def test_a_terminal_has_a_size_takes_keys_and_reports_the_exit(tmux):
    script = 'stty size; read -r line; echo "got $line"; read -r line; exit 4'
    terminal = tmux.start("sh", "-c", script, size=(70, 20))
    terminal.wait_for("20 70")
    terminal.type("-日本;")
    terminal.keys("Enter")
    terminal.wait_for("got -日本;")
    terminal.keys("Enter")
    assert terminal.wait_for_exit() == 4


def test_killing_a_terminal_hangs_up_on_its_command(world, tmux):
    terminal = tmux.start("cat")
    wait_until(lambda: any(p.name() == "cat" for p in world.processes()), "cat")
    terminal.kill()
    world.wait_for_no_processes()


def test_no_exit_of_a_terminals_command_is_missed(tmux):
    statuses = [tmux.start("sh", "-c", f"sleep 0.03; exit {n}").wait_for_exit() for n in range(8)]
    assert statuses == list(range(8))
