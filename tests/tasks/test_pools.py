"""The rules of pools that need no engine. `tests/cluster` has the real ones."""

import json
import time
from dataclasses import replace
from pathlib import Path

import pytest
import trio

from craze.agents.interface import AgentLaunch, AgentPrompt, Briefing, Handover
from craze.cli.commands import job as job_command
from craze.client.pools import kubernetes, nomad
from craze.client.pools.engine import JobStatus, engine_of
from craze.errors import Failure
from craze.fleet.update import tighten_descendants
from craze.forge.secret_scan import readable_credentials
from craze.store import usage_ledger as ledger
from craze.store.budget_rules import LedgerEntry
from craze.store.config_tables import MachineConfig, PoolConfig, read_pool
from craze.store.copies import SessionCopy, copy_of, save_copy
from craze.store.deferred import (
    Condition,
    Deferred,
    DeferredStore,
    LandSession,
    StartSession,
    task_id,
)
from craze.store.index import record_session
from craze.store.session_metadata import save_parent_and_labels
from craze.system.ids import uuid7
from craze.tasks.pools.start import job_settings, start_in_pool, time_zone
from protocol.codec import decode, from_json
from protocol.control.launch import LaunchSpec
from protocol.control.settings import Spend
from protocol.times import format_time
from protocol.transfer import BudgetUse, DailyCap, WorkState

POOL = PoolConfig(engine="nomad", image="craze", env=("KEY",))


@pytest.mark.parametrize(
    ("table", "fault"),
    [
        ({"engine": "slurm"}, "engine must be"),
        ({"image": ""}, "it needs an image"),
        ({"engine": "kubernetes", "image": "", "command": "/craze"}, "Kubernetes needs an image"),
        ({"env": ["KEY=secret"]}, "without their values"),
        ({"env": {"KEY": "secret"}}, "without their values"),
        ({"args": ["-token=secret"]}, "belongs in the environment"),
        ({"memory": 0}, "above 0"),
        ({"memory": "2Gi"}, "memory"),
        ({"idle": "soon"}, "idle must"),
        ({"config": "pool.toml"}, "must start with"),
    ],
)
def test_a_bad_pool_is_one_line_that_shows_no_secret(table, fault):
    with pytest.raises(ValueError, match=fault) as raised:
        read_pool("farm", {"engine": "nomad", "image": "craze"} | table)
    assert "secret" not in str(raised.value)


def test_a_job_gets_the_listed_variables_over_its_link_and_none_in_its_definition():
    assert job_settings(POOL, {"KEY": "secret", "OTHER": "1"}).variables == {"KEY": "secret"}
    for engine in (nomad, kubernetes):
        assert "KEY" not in json.dumps(engine.definition(POOL, "job"))
    with pytest.raises(Failure, match="lists KEY, which the environment lacks"):
        job_settings(POOL, {})


async def test_nomad_stays_with_its_cluster_but_stores_no_password():
    env = {"NOMAD_ADDR": "https://me:secret@nomad", "NOMAD_NAMESPACE": "a", "NOMAD_TOKEN": "secret"}
    assert (await engine_of(POOL, env).pinned()).args == ("-namespace=a",)


async def test_nomad_stays_with_its_default_cluster_too():
    pinned = await engine_of(POOL, {}).pinned()
    assert pinned.args == ("-address=http://127.0.0.1:4646", "-namespace=default")


@pytest.mark.parametrize(
    ("text", "fault"), [(None, "does not exist"), ("[agents", "is not valid TOML")]
)
def test_a_bad_config_is_refused_before_any_job_is_submitted(tmp_path, text, fault):
    if text:
        (tmp_path / "farm.toml").write_text(text)
    with pytest.raises(Failure, match=f"the pool's config .*farm.toml {fault}"):
        job_settings(replace(POOL, env=(), config=str(tmp_path / "farm.toml")), {})


@pytest.mark.parametrize("sandboxed", [True, False])
def test_the_keys_that_go_to_a_job_are_looked_for_in_what_is_published(
    world, monkeypatch, sandboxed
):
    (world.home / "farm.toml").write_text('[agents.a]\nenv = { A_TOKEN = "in-the-file-4711" }\n')
    world.config(
        '[pools.farm]\nengine = "nomad"\nimage = "craze"\n'
        'env = ["FARM_KEY", "REGION"]\nconfig = "~/farm.toml"\n'
    )
    monkeypatch.setenv("FARM_KEY", "listed-4711")
    monkeypatch.setenv("REGION", "eu-central-1")
    found = readable_credentials("demo", world.workspace, sandboxed=sandboxed)
    assert {"in-the-file-4711", "listed-4711"} <= found
    assert "eu-central-1" not in found


def test_a_session_s_use_comes_home_from_each_job_and_counts_once(world, monkeypatch):
    def on(machine):
        monkeypatch.setenv("CRAZE_HOME", str(world.root / machine))

    entry = LedgerEntry(spend=Spend(cost_pico_usd=60), tokens=7)
    for job in ("first", "second"):
        on("home")
        earlier = ledger.use_of("s")
        on(job)
        ledger.adopt_use("s", "there", earlier)
        ledger.open_account("s", sources=(), saved={"cost": 100}, given={})
        (allowance,) = ledger.settle(ledger.Spender("s", "demo", "there"), entry, 0)
        use = ledger.use_of("s")
        on("home")
        for each in (use, use, earlier):
            ledger.adopt_use("s", "here", each)
    assert (allowance.used, allowance.is_used_up) == (120, True)
    assert ledger.spending_by("repository", "") == {"here": Spend(cost_pico_usd=120)}


def test_a_job_counts_the_rest_of_the_day_against_the_cap_and_its_own_use_once(world, monkeypatch):
    def use(session, tokens, now=0):
        return ledger.settle(ledger.Spender(session, "demo", ""), LedgerEntry(tokens=tokens), now)

    world.config("max_daily_tokens = 100")
    use("other", 60)
    use("s", 30)
    cap = ledger.daily_cap_without("s", 0)
    monkeypatch.setenv("CRAZE_HOME", str(world.root / "job"))
    ledger.save_daily_cap(cap)
    assert [(each.used, each.limit) for each in use("s", 45)] == [(105, 100)]
    assert [(each.used, each.limit) for each in use("s", 1, now=86400)] == [(1, 100)]
    ledger.save_daily_cap(DailyCap())
    assert use("s", 1) == ()


@pytest.mark.parametrize(("own", "expected"), [(20, (5, 20)), (50, (65, 100))])
def test_a_job_keeps_its_own_daily_cap_while_that_has_less_room(world, own, expected):
    world.config(f"max_daily_tokens = {own}")
    ledger.save_daily_cap(DailyCap(ledger.day_of(0), (BudgetUse("tokens", 60, 100, 100),)))
    [cap] = ledger.settle(ledger.Spender("s", "demo", ""), LedgerEntry(tokens=5), 0)
    assert (cap.used, cap.limit) == expected


@pytest.mark.parametrize("offset", ["+0530", "-0800", "+0000"])
def test_a_job_gets_this_time_zone(world, offset):
    assert world.run("date", "+%z", env={"TZ": time_zone(offset)}).stdout == f"{offset}\n"


async def test_a_child_whose_job_has_ended_or_is_queued_is_tightened_with_its_parent(world):
    parent, ended, queued = uuid7(), uuid7(), uuid7()
    tight, spec = LaunchSpec().with_permissions("prompt"), LaunchSpec(pool="farm")
    record_session(provider="demo", session_id="p", cwd="/", craze_id=parent, launch=tight)
    place = {"machine": "farm-1", "route": MachineConfig(), "workspace": "/", "job": "job"}
    save_copy(SessionCopy(session_id=ended, is_gone=True, launch=spec, **place))
    record = Deferred(
        id=task_id(queued),
        session_id=queued,
        created_at=format_time(0),
        begun_at=format_time(0),
        job_pending="pool farm: cpu exhausted",
        when=Condition(),
        action=StartSession(workspace="/", spec=spec, prompt="hi"),
    )
    DeferredStore().save(record)
    for child in (ended, queued):
        save_parent_and_labels(child, parent, ())
    assert await tighten_descendants(parent) == []
    assert copy_of(ended).launch.permissions == "prompt"
    assert DeferredStore().find(record.id).action.spec.permissions == "prompt"


async def test_no_job_is_submitted_while_the_daily_cap_is_used_up(world):
    pool = '[pools.farm]\nengine = "nomad"\nimage = "craze"\n'
    world.config(f"max_daily_tokens = 5\n{pool}")
    ledger.settle(ledger.Spender("other", "demo", ""), LedgerEntry(tokens=5), time.time())
    start = StartSession(workspace="/", spec=LaunchSpec(pool="farm"), prompt="hi")
    record = Deferred(id="task-s", session_id="s", created_at="", when=Condition(), action=start)
    held = await start_in_pool(record, start, {})
    assert (held.job, held.job_pending) == ("", "pool farm: the daily cap is used up")
    world.config(pool)
    freed = await start_in_pool(held, start, {})
    assert (bool(freed.job), freed.job_pending) == (True, "")


async def test_a_start_that_is_retried_after_its_job_has_finished_still_lands(world):
    world.config('[pools.farm]\nengine = "nomad"\nimage = "craze"\n')
    id, came_home = uuid7(), WorkState(tip="1" * 40, tree="2" * 40)
    place = {"machine": "farm-1", "route": MachineConfig(), "workspace": "/", "job": "job"}
    save_copy(SessionCopy(session_id=id, is_gone=True, agreed=came_home, **place))
    start = StartSession(workspace="/", spec=LaunchSpec(pool="farm"), prompt="hi", land=True)
    task = {"id": task_id(id), "session_id": id, "created_at": format_time(0), "job": "job"}
    DeferredStore().save(record := Deferred(**task, when=Condition(), action=start))
    kept = await start_in_pool(record, start, {"PATH": ""})  # No engine can be asked.
    assert (kept.action, kept.when, kept.job) == (LandSession(), Condition(after_turn=True), "")


async def test_a_job_waits_a_day_for_its_hub_after_its_last_host(
    world, monkeypatch, autojump_clock
):
    began, hour = trio.current_time(), 3600
    monkeypatch.setattr(job_command, "live_hosts", lambda: trio.current_time() <= began + 20 * hour)
    await job_command.job()
    assert trio.current_time() - began == (20 + 24) * hour


def _allocation(index, status, **more):
    return {"ID": f"a{index}", "CreateIndex": index, "ClientStatus": status, **more}


@pytest.mark.parametrize(
    ("allocations", "status"),
    [
        ([_allocation(1, "running")], JobStatus("running", place="a1")),
        ([_allocation(1, "unknown")], JobStatus("pending", "it is starting")),
        (
            [_allocation(2, "running"), _allocation(1, "lost", DesiredDescription="node is down")],
            JobStatus("ended", "node is down"),
        ),
    ],
)
def test_only_a_nomad_job_s_first_allocation_counts(allocations, status):
    assert nomad.status_of(from_json(nomad.NomadJob, {"Allocations": allocations})) == status


@pytest.mark.parametrize(
    ("state", "phase", "status"),
    [
        ({"running": {}}, "Running", JobStatus("running", place="pod")),
        ({"waiting": {"reason": "ErrImagePull"}}, "Pending", JobStatus("pending", "ErrImagePull")),
        (
            {"terminated": {"reason": "OOMKilled", "exitCode": 137}},
            "Failed",
            JobStatus("ended", "OOMKilled, exit code 137"),
        ),
        ({}, "Failed", JobStatus("ended", "its pod ended")),
    ],
)
def test_a_pod_s_status(state, phase, status):
    containers = [{"name": "sidecar", "state": {"running": {}}}, {"name": "craze", "state": state}]
    pod = {"metadata": {"name": "pod"}, "status": {"phase": phase, "containerStatuses": containers}}
    assert kubernetes.status_of_pod(from_json(kubernetes.KubeObject, pod)) == status


def test_a_job_s_record_opens_and_outlasts_the_stop_of_its_session():
    record = decode(Deferred, Path(__file__).with_name("job-1.json").read_bytes())
    assert (record.action.pool, record.action.settings.cpu) == ("farm", 1000)
    (store := DeferredStore()).save(record)
    store.withdraw(record.action.session_id, keep_start=False)
    assert store.find(record.id) == record


def test_a_fresh_conversation_is_briefed_once_and_not_before_a_slash_command():
    handover = Handover("", "so far")
    launch = AgentLaunch(
        spec=LaunchSpec(), workspace=Path(), craze_session_id="s", handover=handover
    )
    briefing = Briefing(launch)
    sent = [briefing.added_to(AgentPrompt(text)).text for text in ("/model", "one", "two")]
    assert sent == ["/model", "so far\n\none", "two"]
