"""`craze service`, with a stand-in for the service manager."""

import plistlib
import shutil
import subprocess
import sys

import pytest

from craze.system.user_service import remove_service, write_service


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_units_and_uninstall_leaves_none(world, tmp_path):
    world.program("systemctl", f'#!/bin/sh\necho "$@" >> {tmp_path}/calls')
    env = {"LANG": 'odd "100%" \\ $value', "ANTHROPIC_API_KEY": "sk-ant-not-for-the-unit"}
    assert world.run("craze", "service", "install", env=env).returncode == 0
    folder = world.home / ".config/systemd/user"
    units = [
        folder / "default.target.wants/craze.service",
        folder / "timers.target.wants/craze.timer",
    ]
    verified = subprocess.run(
        [shutil.which("systemd-analyze"), "--user", "verify", *(each.resolve() for each in units)],
        env={"HOME": str(world.home), "XDG_RUNTIME_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (verified.returncode, "craze." in verified.stderr) == (0, False), verified.stderr
    assert "sk-ant" not in units[0].read_text()

    assert world.run("craze", "service", "uninstall").returncode == 0
    assert list(folder.rglob("craze*")) == []
    assert (tmp_path / "calls").read_text().splitlines() == [
        "--user daemon-reload",
        "--user start craze.timer",
        "--user stop craze.timer",
    ]


def test_the_launchd_job_starts_at_login_and_leaves_the_hub_running(home, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    [path] = write_service("craze", ["/a & b/python", "start"], {"PATH": "/bin"})
    job = plistlib.loads(path.read_bytes())
    assert path == home / "Library/LaunchAgents/craze.plist"
    assert job["ProgramArguments"] == ["/a & b/python", "start"]
    assert (job["RunAtLoad"], job["AbandonProcessGroup"]) == (True, True)
    assert (remove_service("craze"), path.exists()) == ([path], False)
