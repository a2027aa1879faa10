"""What every test gets: a home of its own, a clean environment and repeatable property tests."""

import os
import shutil
import signal
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")
pytest_plugins = ["tests.support.world", "tests.support.tmux"]

OUTSIDE_SETTINGS = (
    "CRAZE_*",
    "XDG_*",
    "TMUX*",
    "STY",
    "HERDR_*",
    "ROOST_*",
    "GIT_*",
    "SSH_*",
    "NO_COLOR",
    "*_API_KEY",
    "*_PROXY",
)

settings.register_profile(
    "craze",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("craze")


def _reset_inherited_signals():
    """Give the tests' processes default signals, however pytest itself was started.

    `nohup` and a shell's `&` ignore signals, and a child would inherit that. A child does not
    inherit a handler, so one that does nothing keeps pytest as deaf as it was asked to be.
    """
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:  # Python's own two.
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGINT, signal.default_int_handler)


_reset_inherited_signals()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since a test of real processes spends much of its time waiting."""
    return os.cpu_count() + 1


def pytest_itemcollected(item):
    if "world" in item.fixturenames:
        item.add_marker("processes")


@pytest.fixture
def home(tmp_path_factory):
    """The test's HOME. It is apart from `tmp_path`, which stays empty."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def runtime_dir():
    """The test's CRAZE_RUNTIME_DIR: mode 0700, and short enough for a socket's path."""
    path = Path(tempfile.mkdtemp(prefix="cz", dir="/tmp")).resolve()
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture(scope="session")
def silent_desktop(tmp_path_factory):
    """Ahead on the PATH, so that a host started outside a `world` shows no real notification."""
    folder = tmp_path_factory.mktemp("desktop")
    for name in ("notify-send", "osascript"):
        (folder / name).write_text("#!/bin/sh\n")
        (folder / name).chmod(0o755)
    return folder


@pytest.fixture(autouse=True)
def _private_environment(monkeypatch, home, runtime_dir, silent_desktop):
    monkeypatch.setenv("PATH", str(silent_desktop), prepend=os.pathsep)
    for name in list(os.environ):
        if any(fnmatchcase(name.upper(), pattern) for pattern in OUTSIDE_SETTINGS):
            monkeypatch.delenv(name)
    monkeypatch.setenv("CRAZE_STARTER", "0")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("CRAZE_RUNTIME_DIR", str(runtime_dir))
