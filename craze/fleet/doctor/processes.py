"""Checks the hub and the hosts, and looks for what killed hosts left behind."""

import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from actors import fan_out
from craze import __version__
from craze.client.detached_process import HOST_MARK, spawn_detached
from craze.client.hub import open_hub
from craze.client.hub_finder import NoHubRunning, reach_hub
from craze.client.session import open_session
from craze.client.transport import Unreachable, socket_dialer
from craze.errors import Failure
from craze.fleet.doctor.findings import DoctorFinding, DoctorReport
from craze.store.hub_record import live_hub_record
from craze.store.paths import cache_path, display_path, existing_cache_dir, socket_path
from craze.store.process_groups import orphaned_groups, reap_dead_hosts
from craze.store.registry import HostEntry, UnreadableEntry, is_host_alive, live_host, live_hosts
from craze.system.environment import host_environment
from craze.system.ids import is_host_id, short_id
from craze.system.terminal_text import row_text
from craze.system.units import counted
from protocol.errors import ExpectedError

ANSWER_SECONDS = 5
_AT_ONCE = 32
_SPAWN_SECONDS = 30


async def check_hub() -> DoctorReport:
    if why := await _why_nothing_detaches():
        fix = "reinstall craze; until then, CRAZE_DETACH=0 runs sessions in the terminal"
        text = f"no hub or host can be started with {sys.executable}: {why}"
        return DoctorReport("cannot start", [DoctorFinding(text, fix, "error")])
    if (record := live_hub_record()) is None:
        return DoctorReport("not running; it starts when it is needed")
    summary, why = f"pid {record.pid}", f"no answer in {ANSWER_SECONDS} s"
    with trio.move_on_after(ANSWER_SECONDS):
        try:
            async with open_hub(socket_dialer(record.socket)) as hub:
                version = hub.welcome.endpoint.craze_version
        except Unreachable as error:
            text = f"the hub cannot be reached: {error}"
            return DoctorReport(
                summary, [DoctorFinding(text, f"kill {record.pid}; no session ends", "error")]
            )
        text = f"the hub runs craze {version}, and this is {__version__}"
        older = DoctorFinding(text, f"kill {record.pid}; no session ends")
        return DoctorReport(summary, [] if version == __version__ else [older])
    fix = "end it; no session ends with it"
    return DoctorReport(
        summary, [DoctorFinding(f"the hub is stuck: {why}", fix, "error", _end_stuck_hub)]
    )


async def check_hosts() -> DoctorReport:
    """Check that each host answers. There is no repair, since its agent may be at work."""
    alive = [path.stem for path in _entries() if is_host_alive(path.stem)]
    findings = await fan_out(_check_host, alive, limit=_AT_ONCE)
    return DoctorReport(f"{len(alive)} running", [each for each in findings if each])


async def check_stale_entries() -> DoctorReport:
    findings = []
    if dead := [path for path in _entries() if not is_host_alive(path.stem)]:
        text = f"the registry lists {counted(len(dead), 'dead host')}"
        findings.append(DoctorFinding(text, "remove the entries", repair=_sweep_registry))
    sockets = socket_path("hub").parent.glob("*.sock")
    if unused := [
        path for path in sockets if is_host_id(path.stem) and not is_host_alive(path.stem)
    ]:
        text = f"{counted(len(unused), 'socket')} that no host listens on"
        findings.append(DoctorFinding(text, "remove them", repair=partial(_remove_sockets, unused)))
    return DoctorReport("left by killed hosts" if findings else "none", findings)


async def check_orphans() -> DoctorReport:
    if not (groups := orphaned_groups()):
        return DoctorReport("none")
    text = f"killed hosts left agents running, in process groups {', '.join(map(str, groups))}"
    repair = partial(trio.to_thread.run_sync, reap_dead_hosts)
    return DoctorReport(
        counted(len(groups), "process group"), [DoctorFinding(text, "end them", repair=repair)]
    )


async def _why_nothing_detaches() -> str | None:
    """Return why no detached process can start, or None if one can.

    The trial is a real host with an empty request, which it refuses on its ready pipe.
    """
    with tempfile.NamedTemporaryFile() as log:
        with trio.move_on_after(_SPAWN_SECONDS), suppress(Failure):
            process = spawn_detached(
                ["serve", "--request", "{}"],
                mark=HOST_MARK,
                env=host_environment(),
                log=Path(log.name),
                reparent=True,
            )
            try:
                if await process.first_line():
                    return None
            finally:
                await process.end(ANSWER_SECONDS)
        said = log.read().decode(errors="replace").strip().splitlines()
    return row_text(said[-1]) if said else "a trial process did not answer"


def _entries() -> list[Path]:
    """List the registry's files. `live_hosts` would remove the stale ones unreported."""
    directory = existing_cache_dir("hosts")
    return sorted(p for p in directory.glob("*.json") if is_host_id(p.stem)) if directory else []


async def _check_host(host_id: str) -> DoctorFinding | None:
    try:
        entry = live_host(host_id)
    except UnreadableEntry as error:
        lock = display_path(cache_path("hosts") / f"{host_id}.lock")
        return DoctorFinding(str(error), f"kill the process that {lock} names", "error")
    if entry is None or entry.stopping:
        return None
    why = f"no answer in {ANSWER_SECONDS} s"
    with trio.move_on_after(ANSWER_SECONDS):
        try:
            return await _check_session(entry)
        except ExpectedError as error:
            why = str(error)
    if (latest := live_host(host_id)) is None or latest.stopping:
        return None
    short = short_id(entry.craze_session_id or host_id)
    fix = f"if it stays so, kill -9 {entry.pid}; `craze send {short}` loads the session again"
    return DoctorFinding(f"the host of session {short} cannot be reached: {why}", fix, "error")


async def _check_session(entry: HostEntry) -> DoctorFinding | None:
    """Ask a host about its session, and return what is wrong with it, if anything."""
    async with open_session(socket_dialer(entry.socket), "cli") as session:
        row, version = session.row, session.welcome.endpoint.craze_version
    name = f"session {short_id(row.session_id)}"
    stop = f"craze stop {short_id(row.session_id)}"
    if row.start_failed:
        return DoctorFinding(f"{name} did not start: {row.start_err}", stop)
    if not await trio.Path(row.workspace).is_dir():
        return DoctorFinding(f"{name} runs in {display_path(row.workspace)}, which is gone", stop)
    if version != __version__:
        fix = f"once it is idle, {stop}; its next prompt loads it in this version"
        return DoctorFinding(f"{name} runs craze {version}, and this is {__version__}", fix)
    return None


async def _end_stuck_hub() -> None:
    """Look for the hub as any client does, which ends a hub that is stuck."""
    with suppress(NoHubRunning):
        await reach_hub(start=False)


async def _sweep_registry() -> None:
    live_hosts()


async def _remove_sockets(paths: list[Path]) -> None:
    for path in paths:
        await trio.Path(path).unlink(missing_ok=True)
