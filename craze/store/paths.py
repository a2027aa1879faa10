"""Where craze keeps things.

The craze directory (`~/.craze`) has what must last. The cache tree (`~/.cache/craze`) has locks,
logs and the records of running processes. The runtime tree has sockets.
"""

import hashlib
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from craze.errors import Failure, UsageError
from craze.system.directories import (
    UnusableDirectory,
    check_socket_path,
    private_directory,
    private_fault,
)
from craze.system.environment import SANDBOX_VARIABLE, chosen_craze_home, home_directory
from protocol.text import head, size

SCRATCH = "scratch"
"""The folder of the cache tree that holds each sandbox's `/tmp`."""
_SLUG_BYTES = 200


def craze_dir() -> Path:
    """The directory of the settings, the session index and the journals. It may not exist yet."""
    return chosen_craze_home() or home_directory() / ".craze"


def config_path() -> Path:
    return craze_dir() / "config.toml"


def index_path() -> Path:
    return craze_dir() / "sessions.jsonl"


def daily_cap_path() -> Path:
    """In a pool's job: the daily cap of the machine that submitted it."""
    return craze_dir() / "daily-cap.json"


def usage_limits_dir() -> Path:
    return craze_dir() / "usage-limits"


def pulls_dir() -> Path:
    return craze_dir() / "ci" / "pulls"


def runners_dir() -> Path:
    return craze_dir() / "runners"


def journal_dir(workspace: str | Path) -> Path:
    return craze_dir() / "journal" / slug(workspace)


def refuse_craze_config() -> None:
    """Refuse to run with `CRAZE_CONFIG` set.

    To ignore it would run a session under settings that the user did not mean.
    """
    if os.environ.get("CRAZE_CONFIG"):
        raise UsageError(
            "CRAZE_CONFIG is not supported: unset it, and set CRAZE_HOME to the directory "
            "that holds config.toml"
        )


def refuse_in_sandbox() -> None:
    """Refuse to run in a sandbox, where craze would seem to have no sessions."""
    if os.environ.get(SANDBOX_VARIABLE):
        raise Failure("this runs in a sandbox, where craze's sessions and keys are out of reach")


def slug(workspace: str | Path) -> str:
    """A workspace's path as one file name. Two workspaces can share one."""
    whole = "--" + re.sub(r"[/\\:]", "-", str(workspace).removeprefix("/")) + "--"
    if size(whole) <= _SLUG_BYTES:
        return whole
    ending = f"-{_digest(whole)}--"
    return head(whole, _SLUG_BYTES - len(ending)) + ending


def display_path(path: str | Path) -> str:
    """`path` with the home directory written as `~`."""
    text, home = str(path), str(home_directory())
    return "~" + text.removeprefix(home) if f"{text}/".startswith(f"{home}/") else text


def cache_path(name: str) -> Path:
    """Where a folder of the cache tree is, without making or checking it."""
    return home_directory() / ".cache" / "craze" / name


def cache_dir(name: str) -> Path:
    """A folder of the cache tree, made if need be and checked. Raises `UnusableDirectory`."""
    root = cache_path(name).parent
    with suppress(OSError):  # It exists, or the next step says what is wrong.
        root.parent.mkdir(0o700)
    return private_directory(private_directory(root, own_group_ok=True) / name, own_group_ok=True)


def existing_cache_dir(name: str) -> Path | None:
    """Like `cache_dir`, but return None if the folder is missing, so a reader creates nothing."""
    try:
        cache_path(name).lstat()
    except FileNotFoundError:
        return None
    except OSError:
        pass  # `cache_dir` names the cause.
    return cache_dir(name)


def namespace() -> str:
    """A digest of the craze directory's path, which gives it its own sockets and hub."""
    return _digest(str(craze_dir()))


def socket_path(name: str) -> Path:
    """The socket of a host id, or of `hub`.

    Makes its directories, or raises `UnusableDirectory`.
    """
    *preferred, last = runtime_bases()
    for base in preferred:
        with suppress(UnusableDirectory):
            return _socket_under(base, name)
    return _socket_under(last, name)


def runtime_bases() -> list[Path]:
    """The directories for sockets, best first. `TMPDIR` is not used, as it is often too long."""
    if chosen := os.environ.get("CRAZE_RUNTIME_DIR"):
        if not Path(chosen).is_absolute():
            raise UnusableDirectory("CRAZE_RUNTIME_DIR must be an absolute path")
        return [Path(os.path.normpath(chosen))]
    uid, bases = os.geteuid(), []
    if (xdg := Path(os.environ.get("XDG_RUNTIME_DIR", ""))).is_absolute():
        bases.append(xdg / "craze")
    with suppress(OSError):
        login = Path(f"/run/user/{uid}")
        if sys.platform == "linux" and not private_fault(login.lstat(), uid):
            bases.append(login / "craze")
    return [*bases, Path(f"/tmp/craze-{uid}")]


def _socket_under(base: Path, name: str) -> Path:
    path = Path(os.path.realpath(base.parent), base.name, namespace(), f"{name}.sock")
    check_socket_path(path)
    private_directory(base)
    return private_directory(path.parent) / path.name


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:8]
