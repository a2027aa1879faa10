"""The files and commands that have systemd or launchd run a command at login, and on a timer."""

import os
import plistlib
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from craze.errors import Failure
from craze.system.environment import chosen_craze_home, home_directory
from craze.system.files import os_error_text, replace_file
from craze.system.terminal_text import row_text

EVERY_MINUTES = 5
_MANAGER_SECONDS = 30
_SERVICE = """\
[Unit]
Description=Start craze's hub if work waits for it

[Service]
Type=oneshot
ExecStart={command}
{variables}
# The hub and its sessions must outlive the command that starts them.
KillMode=process

[Install]
WantedBy=default.target
"""
_TIMER = f"""\
[Unit]
Description=Bring craze's hub back if it has died

[Timer]
OnCalendar=*:0/{EVERY_MINUTES}

[Install]
WantedBy=timers.target
"""
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "%": "%%", "\n": r"\n", "\r": r"\r"})


def service_name(namespace: str) -> str:
    """Each `CRAZE_HOME` has a hub of its own, and so a service of its own."""
    return f"craze-{namespace}" if chosen_craze_home() else "craze"


def is_installed(name: str) -> bool:
    return any(path.exists() for path in _paths(name))


def write_service(name: str, command: Sequence[str], variables: Mapping[str, str]) -> list[Path]:
    """Write the files that take effect at the next login, and return them. Raises `OSError`."""
    if sys.platform == "darwin":
        contents = [_launchd_job(name, command, variables)]
    else:
        contents = [os.fsencode(_systemd_service(command, variables)), _TIMER.encode()]
    for path, content in zip(_paths(name), contents, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, content, mode=0o644)
    for link in _links(name):  # As `systemctl enable` does, which needs a running manager.
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(link.parent.parent / link.name)
    return _paths(name)


def remove_service(name: str) -> list[Path]:
    """Remove the files, and return those that were there. Raises `OSError`."""
    found = [path for path in _paths(name) if path.exists()]
    for path in (*_links(name), *found):
        path.unlink(missing_ok=True)
    return found


def start_timer(name: str) -> None:
    """Have the running manager take the service up now. Raises `Failure`."""
    if sys.platform == "darwin":
        _run("launchctl", "load", "-w", str(_paths(name)[0]))
    else:
        _run("systemctl", "--user", "daemon-reload")
        _run("systemctl", "--user", "start", f"{name}.timer")


def stop_timer(name: str) -> None:
    """Raises `Failure`. The hub and the sessions run on."""
    if sys.platform == "darwin":
        _run("launchctl", "remove", name)
    else:
        _run("systemctl", "--user", "stop", f"{name}.timer")


def _paths(name: str) -> list[Path]:
    if sys.platform == "darwin":
        return [home_directory() / "Library" / "LaunchAgents" / f"{name}.plist"]
    chosen = Path(os.environ.get("XDG_CONFIG_HOME", ""))
    folder = (chosen if chosen.is_absolute() else home_directory() / ".config") / "systemd" / "user"
    return [folder / f"{name}.service", folder / f"{name}.timer"]


def _links(name: str) -> list[Path]:
    targets = {".service": "default.target.wants", ".timer": "timers.target.wants"}
    units = (path for path in _paths(name) if path.suffix in targets)
    return [path.parent / targets[path.suffix] / path.name for path in units]


def _systemd_service(command: Sequence[str], variables: Mapping[str, str]) -> str:
    def quoted(word: str) -> str:
        return f'"{word.translate(_ESCAPES)}"'

    lines = (f"Environment={quoted(f'{name}={value}')}" for name, value in variables.items())
    return _SERVICE.format(command=" ".join(map(quoted, command)), variables="\n".join(lines))


def _launchd_job(name: str, command: Sequence[str], variables: Mapping[str, str]) -> bytes:
    job = {
        "Label": name,
        "ProgramArguments": list(command),
        "EnvironmentVariables": dict(variables),
        "RunAtLoad": True,
        "StartInterval": EVERY_MINUTES * 60,
        "AbandonProcessGroup": True,
    }
    return plistlib.dumps(job)


def _run(*command: str) -> None:
    try:
        done = subprocess.run(
            command, capture_output=True, stdin=subprocess.DEVNULL, timeout=_MANAGER_SECONDS
        )
    except OSError as error:
        raise Failure(f"{command[0]}: {os_error_text(error)}") from None
    except subprocess.TimeoutExpired:
        raise Failure(f"{command[0]} did not answer") from None
    if done.returncode:
        said = row_text(done.stderr.decode(errors="replace"), 300)
        raise Failure(f"{command[0]}: {said or f'exit status {done.returncode}'}")
