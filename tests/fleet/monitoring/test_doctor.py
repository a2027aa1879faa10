"""What `craze doctor` finds, and what it repairs."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from craze.client import hub_finder
from craze.errors import Failure
from craze.fleet.doctor import processes
from craze.fleet.doctor.findings import DoctorFinding, DoctorReport
from craze.fleet.doctor.run_checks import run_check
from craze.store.hub_record import read_hub_record
from craze.store.index import record_session
from craze.store.paths import cache_dir, index_path, journal_dir
from craze.store.registry import is_host_alive, live_hosts
from craze.system.processes import is_running
from craze.workspace.worktrees.record import worktree_of
from tests.support.repository import repository
from tests.support.waiting import wait_until

QUIET = "[notifications]\nenabled = false\n"
HEADER = '{"type":"header","format":%d,"incarnation":"i","provider":"p","cwd":"/"}\n'


@pytest.fixture
def doctor(craze):
    """The checks that found something, as `name: (status, messages)`."""

    def run(*flags):
        done = craze.run("doctor", "--json", *flags)
        report = json.loads(done.out)
        assert report["ok"] == (done.code == 0)
        assert all(each["fix"] for check in report["checks"] for each in check["findings"])
        return {
            check["name"]: (check["status"], "; ".join(f["message"] for f in check["findings"]))
            for check in report["checks"]
            if check["status"] != "ok"
        }

    craze.configure(QUIET)
    return run


def write(path, text, mode=0o600):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def journal(text, mode=0o600):
    write(journal_dir("/") / "1_i.jsonl", text, mode)


def test_a_new_machine_is_healthy_and_is_left_as_it_was(world):
    done = world.run("craze", "doctor", "--disk")
    assert (done.returncode, done.stderr) == (0, "")
    assert "warning  providers: ready: none\n         no agent is ready to start\n" in done.stdout
    assert (done.stdout[-11:], list(world.home.iterdir())) == ("2 warnings\n", [])


FAULTS = {
    "bad TOML": (lambda w: w.config("= ["), "config", "error", "not valid TOML"),
    "a typo": (lambda w: w.config("jornal = true"), "config", "warning", "did you mean journal"),
    "open home": (lambda w: w.craze_home.chmod(0o777), "directories", "error", "other users can"),
    "open cache": (lambda w: cache_dir("hosts").chmod(0o755), "directories", "error", "0755"),
    "open sockets": (lambda w: w.runtime_dir.chmod(0o755), "directories", "error", "0755"),
    "no default": (lambda w: w.config('provider = "grok"'), "providers", "error", "not found"),
    "no such agent": (lambda w: w.config('provider = "x"'), "providers", "warning", "no provider"),
    "no backend": (lambda w: w.config(""), "notifications", "warning", "no notify-send"),
    "bad index": (lambda w: write(index_path(), "\n{"), "index", "warning", "sessions.jsonl:2"),
    "lost workspace": (
        lambda w: record_session(provider="fake", session_id="s", cwd="/no/such", craze_id="s-1"),
        *("index", "warning", "whose directory is gone: s-1"),
    ),
    "newer journal": (lambda w: journal(HEADER % 9), "journals", "warning", "newer craze"),
    "bad messages": (
        lambda w: write(w.craze_home / "messages.db", "x" * 999),
        *("databases", "error", "messages.db is damaged"),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_that_needs_a_person_is_found_and_left(doctor, world, fault):
    cause, check, status, words = FAULTS[fault]
    cause(world)
    doctor("--autofix")
    found = doctor()[check]
    assert (found[0], words in found[1]) == (status, True), found


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ("journals", lambda w: journal(HEADER % 1, 0o644)),
        ("databases", lambda w: write(w.craze_home / "notices.db", "x" * 999)),
        ("search", lambda w: write(w.craze_home / "search.db", "x" * 999)),
    ],
)
def test_a_repair_is_made_only_on_request(doctor, world, check, cause):
    cause(world)
    assert doctor() == doctor() != {}
    assert (doctor("--autofix")[check][0], doctor()) == ("fixed", {})


def test_disk_reads_journals_whole_and_counts_their_size(doctor, craze):
    journal(HEADER % 1 + '{"torn' + " " * 100_000)
    assert doctor("--disk") == {}
    largest = craze.json("doctor", "--disk")["disk"][0]
    assert (Path(largest["path"]).name, largest["bytes"] > 0) == ("journal", True)
    journal(HEADER % 1 + "damage\n{}\n")
    assert (doctor(), "1_i.jsonl:2" in doctor("--disk")["journals"][1]) == ({}, True)


async def test_a_repair_that_fails_leaves_its_finding():
    async def refuse():
        raise Failure("in use")

    async def check():
        return DoctorReport("", [DoctorFinding("stray", "remove it", repair=refuse)])

    result = await run_check("x", check, autofix=True)
    assert (result.status, result.findings[0].message) == (
        "warning",
        "stray; the repair failed: in use",
    )


@pytest.mark.long
def test_stuck_and_killed_processes(doctor, craze, world, monkeypatch):
    monkeypatch.setenv("CRAZE_FAKE_STUBBORN", "1")
    session = craze.new("hello")
    craze("wait", session)
    [entry], hub = live_hosts(), read_hub_record().pid
    [agent] = world.processes("craze-fake-agent")
    with monkeypatch.context() as patch:
        patch.setattr(processes, "ANSWER_SECONDS", 60)
        assert doctor() == {}

    monkeypatch.setattr(processes, "ANSWER_SECONDS", 0.1)
    monkeypatch.setattr(hub_finder, "HELLO_SECONDS", 0.1)
    for pid in (entry.pid, hub):
        os.kill(pid, signal.SIGSTOP)
    found = doctor("--autofix")
    assert (found["hub"][0], found["hosts"][0]) == ("fixed", "error")
    assert (is_running(hub), is_running(entry.pid)) == (False, True)

    os.kill(entry.pid, signal.SIGKILL)
    wait_until(lambda: not is_running(entry.pid) and not is_host_alive(entry.host_id), "its death")
    found = doctor()
    assert found["stale_entries"][1].startswith("the registry lists 1 dead host; 1 socket")
    assert (str(agent.pid) in found["orphans"][1], is_running(agent.pid)) == (True, True)
    assert {status for status, _ in doctor("--autofix").values()} == {"fixed"}
    assert (doctor(), is_running(agent.pid)) == ({}, False)


@pytest.mark.long
def test_a_stray_worktree_with_work_in_it_goes_only_with_force(doctor, craze, world):
    repository(world.workspace, {"a.txt": "one\n"})
    session = craze.json("new", "--wait", "--worktree", "w", "sh echo work > b.txt")["session"]
    path = Path(worktree_of(session).path)
    craze("stop", session)
    wait_until(lambda: not world.processes("serve"), "the host to go")
    craze("delete", session)
    assert doctor("--autofix", "--force") == {}

    craze("restore", session)
    index_path().unlink()
    assert doctor("--autofix", "--force") == {}  # Its journal speaks for it.
    shutil.rmtree(world.craze_home / "journal")
    write(index_path(), f'{{"crazeId": "{session}\n')
    assert list(doctor("--autofix", "--force")) == ["index"]  # So does its bad line.
    index_path().with_suffix(".bad").unlink()
    assert "has 1 uncommitted change" in doctor("--autofix")["workspaces"][1]
    assert (craze.run("doctor", "--force").code, (path / "b.txt").exists()) == (2, True)
    assert doctor("--autofix", "--force")["workspaces"][0] == "fixed"
    assert (path.exists(), doctor()) == (False, {})
