"""What must hold after any fault."""

import json
import subprocess
from collections import Counter
from contextlib import suppress

import psutil

from craze.store.deferred import DeferredStore
from craze.store.journal_reader import read_journal
from craze.system.locks import is_held
from tests.soak.machine import TAG
from tests.soak.observer import entries
from tests.support.waiting import DEADLINE, wait_until
from tests.support.world import STARTER, command_line


def check_all(machine):
    """A session that the fault has added is stopped again, so that every round costs the same."""
    no_command_hangs(machine)
    no_stored_work_is_left()
    hosts_settle(machine)
    running = {entry["crazeSessionId"] for entry in machine.hosts()}
    sessions_work(machine, {machine.fake, machine.native} | running)
    for added in running - {machine.fake, machine.native}:
        machine.stop(added)
    no_command_hangs(machine)
    all_that_was_seen_is_journaled(machine)
    no_prompt_ran_twice(machine)
    no_orphan(machine)
    no_stale_lock(machine)
    no_crash_was_logged(machine)


def no_command_hangs(machine, within=DEADLINE):
    """Each ends, and one that fails says why without a traceback."""
    while machine.commands:
        command = machine.commands.pop()
        try:
            command.process.wait(within)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"a command hangs: {command.process.args}") from None
        done = command.finish()
        assert "Traceback" not in done.stderr, f"{done.args} crashed: {done.stderr}"
        assert done.returncode <= 0 or done.stderr or done.stdout, f"{done.args} failed silently"


def hosts_settle(machine):
    wait_until(lambda: not _unlisted_hosts(machine), "each host to be listed, or to leave")
    wait_until(lambda: not any(e.get("stopping") for e in machine.hosts()), "stopping hosts to go")


def no_stored_work_is_left(within=DEADLINE):
    def left():
        listing = DeferredStore().listing()
        return listing.records + listing.problems

    wait_until(lambda: not left(), lambda: f"this stored work to go: {left()}", within=within)


def sessions_work(machine, sessions):
    for session in sorted(sessions):
        if session in machine.sessions() or not machine.entry(
            session
        ):  # Its first prompt saves it.
            machine.load(session)
        machine.converse(session)


def every_saved_session_loads(machine):
    assert machine.sessions() >= {machine.fake, machine.native}
    for session in sorted(machine.sessions()):
        machine.stop(session)
        sessions_work(machine, [session])
        machine.stop(session)


def all_that_was_seen_is_journaled(machine):
    for incarnation, run in list(machine.observer.runs.items()):
        is_last_look = not run.is_watching
        seen, last_seq = run.events.copy(), run.last_seq
        events = []
        for path in machine.world.craze_home.glob(f"journal/*/*_{incarnation}.jsonl"):
            lines = map(json.loads, path.read_bytes().split(b"\n")[:-1])
            events = [(line["seq"], line["event"]) for line in lines if line["type"] == "event"]
            list(read_journal(path, containing=b'"type":"prompt'))
        seqs, journaled = [seq for seq, _ in events], dict(events)
        assert seqs == list(range(1, len(seqs) + 1)), f"{incarnation} has a gap or a repeat"
        if run.told_of_journal:
            seen = {seq: event for seq, event in seen.items() if seq in journaled}
        else:
            assert last_seq <= len(journaled), f"{incarnation} lacks events up to {last_seq}"
        for seq, event in seen.items():
            assert journaled[seq] == event, f"{incarnation} has another event {seq}"
            del run.events[seq]
        if is_last_look:
            del machine.observer.runs[incarnation]


def no_prompt_ran_twice(machine):
    tags = Counter(TAG.findall(machine.prompt_log.read_text()))
    assert not (twice := [tag for tag, times in tags.items() if times > 1]), f"{twice} ran twice"


def no_orphan(machine, within=DEADLINE):
    """What is left is a hub, a starter, a web server, and each session's listed host and agent."""

    def orphans():
        hosts = {entry["crazeSessionId"]: entry["pid"] for entry in machine.hosts()}.values()
        kept = {machine.hub_record().pid, *hosts, machine.web.server and machine.web.server.pid}
        for pid in hosts:
            with suppress(psutil.Error):
                kept |= {child.pid for child in psutil.Process(pid).children(recursive=True)}
        found = [p for p in machine.world.processes() if p.pid not in kept]
        return [*map(command_line, found + machine.world.processes(STARTER)[1:])]

    wait_until(lambda: not orphans(), lambda: f"these orphans to end: {orphans()}", within=within)


def no_stale_lock(machine, within=DEADLINE):
    """Nor any other file by which a dead process would still seem to be there."""

    def stale():
        world, hosts = machine.world, machine.hosts()
        owners = {"hub"} | {e[key] for e in hosts for key in ("hostId", "crazeSessionId")}
        cache = world.home / ".cache/craze"
        in_use = [path for path in world.home.rglob("*.lock") if is_held(path)]
        marks = [*cache.glob("hosts/*"), *cache.glob("*/*.pgids"), *world.runtime_dir.glob("*/*")]
        found = [p for p in in_use + marks if p.stem not in owners and p.parent.name != "hubs"]
        return found + list(world.workspace.glob(".git/**/*.lock"))

    wait_until(lambda: not stale(), lambda: f"these stale files to go: {stale()}", within=within)


def no_crash_was_logged(machine):
    for log in machine.world.home.glob(".cache/craze/host-logs/*.log"):
        text = log.read_text(errors="replace")
        assert "Traceback" not in text, f"{log.name} tells of a crash: {text[-3000:]}"
    if server := machine.web.server:
        assert "Traceback" not in server.stderr, f"the web server crashed: {server.stderr[-3000:]}"


def _unlisted_hosts(machine):
    listed = {entry["pid"] for entry in entries(machine.world.home)}
    return [process for process in machine.processes("host") if process.pid not in listed]
