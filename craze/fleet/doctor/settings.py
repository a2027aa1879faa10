"""Checks what the user sets up: config, directories, agents, sandbox, notifications, forges."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

import trio

from actors import fan_out
from craze.agents.availability import provider_states, state_of
from craze.agents.providers import find_provider
from craze.client.notifications import NoBackend, find_backend
from craze.errors import Failure
from craze.fleet.doctor.findings import DoctorFinding, DoctorReport
from craze.forge.profiles import DEFAULT_NAME, load_profile, overrides, profile_names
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
_FORGE_SECONDS = 10


async def check_config() -> DoctorReport:
    config, shown = load_config(), display_path(config_path())
    if config.broken:
        return DoctorReport(shown, [DoctorFinding(config.problems[0], "correct the file", "error")])
    findings = [
        DoctorFinding(problem, "correct or remove that setting") for problem in config.problems
    ]
    return DoctorReport(
        shown if config_path().exists() else f"no {shown}; the defaults hold", findings
    )


async def check_directories() -> DoctorReport:
    """Check that craze's directories are private.

    There is no repair, since a directory that others could write to may have been tampered with.
    """
    findings = list(_check_craze_dir(craze_dir()))
    for name in _CACHE_FOLDERS:
        try:
            existing_cache_dir(name)
        except UnusableDirectory as error:
            findings.append(DoctorFinding(str(error), _TRUST_FIX, "error"))
    directories = [craze_dir(), cache_path("hosts").parent]
    try:
        directories.append(socket_path("0" * 12).parent.parent)
    except UnusableDirectory as error:
        fix = "make it private, or set CRAZE_RUNTIME_DIR to a short, private directory"
        findings.append(DoctorFinding(str(error), fix, "error"))
    return DoctorReport(", ".join(map(display_path, directories)), list(dict.fromkeys(findings)))


async def check_providers() -> DoctorReport:
    """Check the default agent and those in the config. Any other may well be missing."""
    config, findings = load_config(), []
    ready = [each.id for each in provider_states(config) if each.state == "ready"]
    fallbacks = (name for agent in config.agents.values() for name in agent.fallback)
    named = (config.provider, *config.agent_paths, *config.agents, *fallbacks)
    for name in filter(None, dict.fromkeys(named)):
        is_default = name == config.provider
        if (provider := find_provider(name, config)) is None:
            fix = "`craze providers --all` lists the names"
            findings.append(DoctorFinding(f"config.toml names {name}, which is no provider", fix))
        elif (state := state_of(provider)).state != "ready":
            text = f"{name}{', the default,' if is_default else ''} cannot start: {state.reason}"
            findings.append(DoctorFinding(text, state.fix, "error" if is_default else "warning"))
    if not ready and not findings:
        fix = "install one that `craze providers --all` lists, or run `craze auth login`"
        findings.append(DoctorFinding("no agent is ready to start", fix))
    return DoctorReport(f"ready: {', '.join(ready) or 'none'}", findings)


async def check_sandbox() -> DoctorReport:
    """Check that the sandbox starts, if it is turned on or bubblewrap is installed."""
    if sys.platform != "linux":
        return DoctorReport("Seatbelt is part of the system")
    is_on = load_config().sandbox.enabled
    if not (is_on or shutil.which("bwrap")):
        return DoctorReport("bubblewrap is not installed; only --sandbox and some limits need it")
    try:
        await trio.to_thread.run_sync(Bubblewrap, Network(hosts=()))
    except Failure as failure:
        fix = "until that is put right, no sandboxed session starts"
        finding = DoctorFinding(str(failure), fix, "error" if is_on else "warning")
        return DoctorReport("bubblewrap cannot start", [finding])
    return DoctorReport("bubblewrap starts")


async def check_notifications() -> DoctorReport:
    settings, findings = load_config().notifications, []
    if not settings.enabled:
        return DoctorReport("off")
    if bool(settings.quiet_hours_start) != bool(settings.quiet_hours_end):
        fix = "set both quiet_hours_start and quiet_hours_end"
        findings.append(DoctorFinding("quiet hours have only one end, and are ignored", fix))
    try:
        backend = find_backend(settings)
    except NoBackend as error:
        fix = "install it, or under [notifications] set a command or enabled = false"
        return DoctorReport("none can be shown", [*findings, DoctorFinding(str(error), fix)])
    if backend == "command" and not shutil.which(program := settings.command[0]):
        findings.append(
            DoctorFinding(f"{program} was not found", "correct [notifications] command")
        )
    return DoctorReport(f"through {'the command' if backend == 'command' else backend}", findings)


def _check_craze_dir(path: Path) -> Iterator[DoctorFinding]:
    if not os.path.lexists(path):
        return
    shown = display_path(path)
    if not path.is_dir():
        yield DoctorFinding(
            f"{shown} is not a directory", "move it away, or set CRAZE_HOME", "error"
        )
        return
    status = path.stat()
    if status.st_uid != os.geteuid():
        yield DoctorFinding(
            f"{shown} belongs to another user (uid {status.st_uid})", _TRUST_FIX, "error"
        )
    elif status.st_mode & stat.S_IWOTH:
        text = f"other users can write to {shown}, and its config runs commands"
        yield DoctorFinding(text, _TRUST_FIX, "error")
    elif not os.access(path, os.W_OK):
        yield DoctorFinding(f"{shown} cannot be written to", f"chmod 700 {shown}", "error")
    if (free := shutil.disk_usage(path).free) < LEAST_FREE_BYTES:
        text = f"the disk of {shown} has {free // MIB} MiB free"
        yield DoctorFinding(text, "make room; `craze doctor --disk` shows what craze takes")


async def check_runners() -> DoctorReport:
    """Check each forge profile: its file, its clone, and whether the forge accepts its token."""
    by_variables = [DEFAULT_NAME] if "forge" in overrides(os.environ) else []
    if not (names := sorted({*profile_names(), *by_variables})):
        return DoctorReport("no forge is connected")
    findings = await fan_out(_check_runner, names, limit=8)
    return DoctorReport(f"connected: {', '.join(names)}", [*filter(None, findings)])


async def _check_runner(name: str) -> DoctorFinding | None:
    from craze.forge.connect import checked_clone, verify_access

    fault = f"the forge did not answer in {_FORGE_SECONDS} s"
    with trio.move_on_after(_FORGE_SECONDS):
        try:
            checked_clone(profile := load_profile(name))
            await verify_access(profile)
            return None
        except Failure as failure:
            fault = str(failure)
    flag = "" if name == DEFAULT_NAME else f" --name {name}"
    return DoctorFinding(
        f"profile {name}: {fault}",
        f"mend that, or change the profile with craze runner connect{flag}",
        "error",
    )
