"""Pools on a real Nomad, whose jobs run this checkout's craze with the fake agent."""

import json
import os
import signal
import time
from functools import partial
from pathlib import Path

import psutil

from craze.client.pools.nomad import definition
from craze.store.budget_rules import LedgerEntry
from craze.store.config_tables import PoolConfig
from craze.store.hub_record import read_hub_record
from craze.store.paths import config_path
from craze.store.usage_ledger import Spender, settle
from tests.forge_real.gitea import running_gitea
from tests.forge_real.project import Project
from tests.runner.machine import RunnerMachine, pushed_in
from tests.support.repository import commit, git
from tests.support.stored_files import files_with

FARM = ("--pool", "farm")


def test_six_tasks_share_room_for_three_and_five_land_when_one_job_is_killed(cluster, world):
    gate = world.root / "gate"

    def task(number):
        work = f"echo {number} > f{number}; until test -e {gate}; do sleep 1; done"
        check = f"touch left-by-check; test -s f{number}"
        return cluster.new(*FARM, "--land", f"--check={check}", f"--title=t{number}", f"sh {work}")

    sessions = [task(number) for number in range(6)]

    def is_full():
        table = cluster.craze("ps")
        return table.count(" working ") == 3 and "cpu exhausted on 1 node" in table

    cluster.until(is_full, "three to work, and three to wait")
    assert cluster.craze("ps").count(" waiting  ") == 3
    assert "pools: 1 pool, 6 jobs" in world.run("craze", "doctor").stdout

    os.kill(read_hub_record().pid, signal.SIGKILL)  # The next hub submits nothing twice.
    job = cluster.job_of(sessions[0])
    cluster.nomad("job", "stop", "-detach", "-yes", job)
    cluster.craze("ps")
    lost = json.loads(world.run("craze", "wait", "--json", sessions[0]).stdout)
    assert (lost["status"], lost["error"][:17]) == ("failed", "its job was lost:")
    gate.touch()

    cluster.until(lambda: len(cluster.landed()) == 5, "five to land, with no client")
    assert sorted(cluster.landed()) == [f"t{number}" for number in range(1, 6)]
    assert git(cluster.root, "ls-files").split() == ["README", "f1", "f2", "f3", "f4", "f5"]
    assert (cluster.root / "f5").read_text() == "5\n"
    cluster.until(lambda: not cluster.jobs(), "every job to be removed")
    cluster.until(lambda: not Path("/tmp", job).exists(), "a job's home to be removed")
    assert "echo 3 > f3" in cluster.craze("logs", sessions[3])
    listed = cluster.craze("ps", "--all")
    assert all(each[-8:] in listed for each in sessions)


def test_a_session_outlasts_its_job_and_gets_only_the_listed_variables(cluster, world):
    cluster.configure(idle="3s")
    look = 'echo one > a; test "${#LISTED_KEY}" = 18 && echo "has it, and ${UNLISTED:-no other}"'
    first = json.loads(cluster.craze("new", *FARM, "--provider=shell", "--wait", "--json", look))
    session = first["session"]
    assert first["message"].startswith("has it, and no other")
    cluster.until(lambda: not cluster.jobs(), "the idle job to end")
    assert "+one" in cluster.craze("diff", session)
    assert "has it" in cluster.craze("result", session)

    cluster.configure(idle="10m")
    assert "one\n18\n" in cluster.craze("send", session, "--wait", "cat a; echo ${#LISTED_KEY}")
    job = cluster.job_of(session)

    def bridges():
        found = psutil.process_iter(["cmdline", "environ"])
        inside = (each.info for each in found if f"/tmp/{job}" in str(each.info["environ"]))
        return sum("bridge" in each["cmdline"] for each in inside)

    cluster.until(lambda: bridges() == 1, "no link but the hub's to be left in the job")
    secret = world.env["LISTED_KEY"]
    assert secret not in cluster.nomad("job", "inspect", job)
    assert not [*files_with(secret, world.home, Path("/tmp", job))]
    assert "has it" in cluster.craze("logs", session)
    cluster.craze("stop", session)
    cluster.until(lambda: not cluster.jobs(), "the job to end with its session")
    assert "Agent: has it, and no other" in cluster.craze("send", session, "--wait", 'echo "$p"')
    cluster.craze("stop", session)
    cluster.until(lambda: not cluster.jobs(), "the job to end")

    commit(cluster.root, {"b": "moved on\n"})
    cluster.craze("land", session)
    assert (cluster.root / "a").read_text() == "one\n"
    cluster.craze("purge", session)
    assert session[-8:] not in cluster.craze("ps", "--all")


def test_a_budget_outlasts_a_job_and_a_sandbox_lets_the_listed_variables_in(cluster):
    work = 'echo "length ${#LISTED_KEY} in $CRAZE_SANDBOXED"; sleep 60'
    flags = "--provider=shell", "--sandbox", "--max-time=5s", "--wait"
    said = cluster.craze("new", *FARM, *flags, work, code=4)
    assert "is waiting: pool farm: " in said
    session = cluster.craze("ps", "--quiet").strip()
    cluster.craze("stop", session)
    cluster.until(lambda: not cluster.jobs(), "the job to end")
    assert "length 18 in 1" in cluster.craze("logs", session)
    said = cluster.craze("send", session, "--wait", "true", code=4)
    assert ("is waiting: pool farm: " in said, "is used up" in said) == (True, True)
    inside = {"CRAZE_SESSION_ID": cluster.new("--max-time=1h", "--wait", "hi")}
    assert "cannot cover a session in a pool" in cluster.craze(
        "new", *FARM, "x", env=inside, code=1
    )


def test_a_race_runs_in_a_pool_with_room_for_one(cluster):
    cluster.configure(cpu=2000)
    race = "race", *FARM, "--with=demo,demo", "--check=test -s a", "--land", "sh echo 1 > a"
    assert cluster.craze(*race).count(" passed ") == 2
    assert (cluster.root / "a").read_text() == "1\n"
    cluster.until(lambda: not cluster.jobs(), "both jobs to end")


def test_no_job_is_left_by_a_stop_a_failed_start_or_a_lost_record(cluster, world):
    cluster.configure(cpu=9000)
    session = cluster.new(*FARM, "hello")
    prefix = cluster.job_of(session).rpartition(session[-8:])[0]
    cluster.craze("stop", session)
    cluster.until(lambda: not cluster.jobs(), "the pending job to be removed")

    cluster.configure(command="/no/craze")
    failed = world.run("craze", "new", *FARM, "--wait", "hello")
    assert '"/no/craze" could not be found' in failed.stdout + failed.stderr
    cluster.until(lambda: not cluster.jobs(), "the failed job to be removed")
    unreachable = {"NOMAD_ADDR": "http://127.0.0.1:1"}
    assert "connection refused" in cluster.craze("new", *FARM, "hi", code=1, env=unreachable)

    for name in (f"{prefix}stray", "craze-of-somebody-else"):
        job = definition(PoolConfig(engine="nomad", cpu=9000), name)
        cluster.nomad("job", "run", "-detach", "-json", "-", stdin=json.dumps(job))
    assert f"no session here has the job {prefix}stray" in world.run("craze", "doctor").stdout
    world.run("craze", "doctor", "--autofix")
    assert [*cluster.jobs()] == ["craze-of-somebody-else"]


def test_the_runner_works_in_a_pool_also_after_a_job_has_ended(cluster, world):
    world.workspace = world.root / "clone"
    world.workspace.mkdir()
    with running_gitea() as gitea:
        for user in ("member", "bot"):
            gitea.add_user(user)
        machine = RunnerMachine(world, forge := Project(gitea))
        machine.connect(
            "--check", "touch checked; test -s answer", "--ci-interval", "1s", provider="shell"
        )
        machine.until = cluster.until  # A wait can span the start of a job.
        machine.start(*FARM)
        number = machine.assign("echo 41 > answer; echo in $PWD")
        result = machine.post(number, "Pushed")
        assert "in /tmp/craze-" in result
        assert "The check passed." in result
        assert forge.read(pushed_in(result), "answer") == "41"
        (pull,) = forge.pulls()
        assert "checked (added)" not in pull["body"]

        cluster.craze("stop", cluster.craze("ps", "--quiet").strip())
        cluster.until(lambda: not cluster.jobs(), "the job to end")
        forge.comment("member", number, "@bot mend it\necho 2 >> answer; echo mended")
        mended = pushed_in(machine.post(number, "mended"))
        assert forge.read(mended, "answer") == "41\n2"
        forge.set_status(mended, "failure", "unit tests")
        machine.until(lambda: "https://ci.example/7" in machine.prompts()[-1], "CI's failure")

        forge.edit("owner", pull["number"], title="Do a thing")  # It is no longer a draft.
        forge.merge(pull["number"])
        machine.until(lambda: "deleted session" in machine.runner.stderr, "the clean-up")
        cluster.until(lambda: not cluster.jobs(), "the job to end")


def test_a_job_that_lacks_the_agent_is_given_up_at_once(cluster):
    said = cluster.craze("new", *FARM, "--provider=claude", "--wait", "hello", code=3)
    assert "agent binary not found" in said
    cluster.until(lambda: not cluster.jobs(), "the job to be removed")
    assert cluster.logs().count("agent binary not found") == 1


def test_children_in_a_pool_are_tightened_with_their_parent(cluster):
    cluster.configure(cpu=2000)
    parent = cluster.new("--wait", "hi")
    child = partial(cluster.new, *FARM, "run permission", env={"CRAZE_SESSION_ID": parent})
    cluster.craze("wait", ended := child())
    cluster.craze("stop", ended)
    cluster.until(lambda: not cluster.jobs(), "the job to end")
    cluster.craze("wait", running := child())
    pending = child()
    cluster.until(lambda: "cpu exhausted" in cluster.craze("ps"), "a job to be pending")

    cluster.craze("update", parent, "--permissions=prompt")
    cluster.craze("send", running, "--wait", "run permission", code=4)
    cluster.craze("stop", running)
    cluster.craze("wait", pending, code=4)
    cluster.craze("stop", pending)
    cluster.craze("send", ended, "--wait", "run permission", code=4)
    cluster.craze("stop", ended)
    cluster.until(lambda: not cluster.jobs(), "the jobs to end")
    cluster.craze("update", ended, "--permissions=full")
    cluster.craze("send", ended, "--wait", "run permission")


def test_the_daily_cap_holds_a_running_job_until_there_is_room(cluster, world):
    settings = config_path().read_text()
    world.config(f"max_daily_tokens = 100000\n{settings}")
    session = cluster.new(*FARM, "--wait", "run usage")
    cluster.craze("send", session, "sleep 600")
    settle(Spender("other", "demo", ""), LedgerEntry(tokens=90_000), time.time())
    said = cluster.craze("wait", session, "--timeout=90s", code=4)
    assert "The daily cap of 100k tokens is used up (110k" in said

    world.config(settings)
    cluster.until(lambda: world.run("craze", "wait", session).returncode == 0, "the turn to go on")
