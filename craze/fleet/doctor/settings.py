"""Checks of what the user sets up: the config, the directories, providers and notifications."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

import trio

from craze.agents.availability import provider_states, state_of
from craze.agents.providers import find_provider
from craze.client.notifications import NoBackend, find_backend
from craze.errors import Failure
from craze.fleet.doctor.findings import Checked, Finding
from craze.store.config import load_config
from craze.store.paths import (
    cache_path,
    config_path,
    craze_dir,
    display_path,
    existing_cache_dir,
    socket_path,
)
from craze.system.directories import UnusableDirectory
from craze.workspace.sandbox.bubblewrap import Bubblewrap
from craze.workspace.sandbox.network import Network
from protocol.text import MIB

LEAST_FREE_BYTES = 100 * MIB
_CACHE_FOLDERS = ("hosts", "hubs", "locks", "host-logs")
_TRUST_FIX = "look at who changed it; then make it yours and private, as with chmod 700"


async def check_config() -> Checked:
    config, shown = load_config(), display_path(config_path())
    if config.broken:
        return Checked(shown, [Finding(config.problems[0], "correct the file", "error")])
    findings = [Finding(problem, "correct or remove that setting") for problem in config.problems]
    return Checked(shown if config_path().exists() else f"no {shown}; the defaults hold", findings)


async def check_directories() -> Checked:
    """No repair: a directory that others could write to may have been written to."""
    findings = list(_of_craze_dir(craze_dir()))
    for name in _CACHE_FOLDERS:
        try:
            existing_cache_dir(name)
        except UnusableDirectory as error:
            findings.append(Finding(str(error), _TRUST_FIX, "error"))
    places = [craze_dir(), cache_path("hosts").parent]
    try:
        places.append(socket_path("0" * 12).parent.parent)
    except UnusableDirectory as error:
        fix = "make it private, or set CRAZE_RUNTIME_DIR to a short, private directory"
        findings.append(Finding(str(error), fix, "error"))
    return Checked(", ".join(map(display_path, places)), list(dict.fromkeys(findings)))


async def check_providers() -> Checked:
    """An agent that is neither the default nor in the config is nothing to miss."""
    config, findings = load_config(), []
    ready = [each.id for each in provider_states(config) if each.state == "ready"]
    for name in filter(None, dict.fromkeys((config.provider, *config.agent_paths, *config.agents))):
        is_default = name == config.provider
        if (provider := find_provider(name, config)) is None:
            fix = "`craze providers --all` lists the names"
            findings.append(Finding(f"config.toml names {name}, which is no provider", fix))
        elif (state := state_of(provider)).state != "ready":
            text = f"{name}{', the default,' if is_default else ''} cannot start: {state.reason}"
            findings.append(Finding(text, state.fix, "error" if is_default else "warning"))
    if not ready and not findings:
        fix = "install one that `craze providers --all` lists, or run `craze auth login`"
        findings.append(Finding("no agent is ready to start", fix))
    return Checked(f"ready: {', '.join(ready) or 'none'}", findings)


async def check_sandbox() -> Checked:
    """Only a user who has turned it on, or installed bubblewrap, misses a sandbox."""
    if sys.platform != "linux":
        return Checked("Seatbelt is part of the system")
    is_on = load_config().sandbox.enabled
    if not (is_on or shutil.which("bwrap")):
        return Checked("bubblewrap is not installed; only --sandbox and some limits need it")
    try:
        await trio.to_thread.run_sync(Bubblewrap, Network(hosts=()))
    except Failure as failure:
        fix = "until that is put right, no sandboxed session starts"
        finding = Finding(str(failure), fix, "error" if is_on else "warning")
        return Checked("bubblewrap cannot start", [finding])
    return Checked("bubblewrap starts")


async def check_notifications() -> Checked:
    settings, findings = load_config().notifications, []
    if not settings.enabled:
        return Checked("off")
    if bool(settings.quiet_hours_start) != bool(settings.quiet_hours_end):
        fix = "set both quiet_hours_start and quiet_hours_end"
        findings.append(Finding("quiet hours have only one end, and are ignored", fix))
    try:
        backend = find_backend(settings)
    except NoBackend as error:
        fix = "install it, or under [notifications] set a command or enabled = false"
        return Checked("none can be shown", [*findings, Finding(str(error), fix)])
    if backend == "command" and not shutil.which(program := settings.command[0]):
        findings.append(Finding(f"{program} was not found", "correct [notifications] command"))
    return Checked(f"through {'the command' if backend == 'command' else backend}", findings)


def _of_craze_dir(path: Path) -> Iterator[Finding]:
    if not os.path.lexists(path):
        return
    shown = display_path(path)
    if not path.is_dir():
        yield Finding(f"{shown} is not a directory", "move it away, or set CRAZE_HOME", "error")
        return
    status = path.stat()
    if status.st_uid != os.geteuid():
        yield Finding(f"{shown} belongs to another user (uid {status.st_uid})", _TRUST_FIX, "error")
    elif status.st_mode & stat.S_IWOTH:
        text = f"other users can write to {shown}, and its config runs commands"
        yield Finding(text, _TRUST_FIX, "error")
    elif not os.access(path, os.W_OK):
        yield Finding(f"{shown} cannot be written to", f"chmod 700 {shown}", "error")
    if (free := shutil.disk_usage(path).free) < LEAST_FREE_BYTES:
        text = f"the disk of {shown} has {free // MIB} MiB free"
        yield Finding(text, "make room; `craze doctor --disk` shows what craze takes")
