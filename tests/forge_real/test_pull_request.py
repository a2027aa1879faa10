import signal

import pytest

from craze.store.ci_records import forget_ci, read_ci
from craze.workspace.worktrees.record import worktree_of
from tests.forge_real.gitea import PASSWORD
from tests.forge_real.project import Project
from tests.support.repository import commit, git, write
from tests.support.waiting import wait_until
from tests.tasks import pull_shop
from tests.tasks.landing_shop import IDENTITY


@pytest.fixture
def shop(tmp_path, home, gitea):
    return pull_shop.PullShop(tmp_path / "shop", home, Project(gitea))


async def test_from_draft_to_merged(shop):
    await pull_shop.from_draft_to_merged(shop)


async def test_no_key_leaves_and_a_rewrite_replaces_only_our_own(shop, monkeypatch):
    await pull_shop.no_key_leaves_and_a_rewrite_replaces_only_our_own(shop, monkeypatch)


@pytest.mark.parametrize("reason", ["pull_merged", "pull_closed"])
async def test_work_that_is_pushed_just_after_the_end_is_not_called_an_update(shop, reason):
    await pull_shop.ended_just_before_a_push(shop, reason)


async def test_a_rerun_changes_nothing_even_without_its_record(shop):
    session, path = await shop.session({})
    assert (await shop.pr(session)).reason == "no_changes"
    write(path, {"a": "one\n"})
    assert (await shop.pr(session)).status == "opened"
    assert (await shop.pr(session)).status == "up_to_date"
    shop.forge.merge(1)
    forget_ci(session.id)
    assert (await shop.pr(session)).status == "merged"
    assert len(shop.forge.pulls()) == 1


async def test_one_that_a_person_opened_and_merged_is_not_opened_again(shop):
    session, path = await shop.session({})
    branch, tip = worktree_of(session.id).branch, commit(path, {"a": "one\n"})
    shop.forge.push(path, branch)
    shop.git("update-ref", f"refs/remotes/origin/{branch}", tip)
    shop.forge.call("member", "POST", "/pulls", {"head": branch, "base": "main", "title": "Mine"})
    shop.forge.merge(1)
    assert (await shop.pr(session)).status == "merged"
    assert len(shop.forge.pulls()) == 1


async def test_a_rewrite_that_drops_anothers_commit_gets_it_back(shop):
    session, path = await shop.session({"a": "one\n"})
    opened = await shop.pr(session)
    theirs = shop.push_as_another(opened.branch, opened.commit, {"theirs": "t\n"})
    assert (await shop.pr(session)).commit == theirs
    commit(path, {"b": "two\n"})
    assert (await shop.pr(session)).status == "updated"
    git(path, "reset", "-q", "--hard", opened.commit)
    commit(path, {"c": "three\n"})
    assert theirs in git(path, "rev-list", (await shop.pr(session)).commit)


@pytest.mark.parametrize("sandbox", [False, True])
async def test_pre_push_runs_as_the_session_and_can_refuse(shop, home, sandbox, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", shop.forge.token)
    shop.hook("pre-push", f'touch {home}/escaped; echo "$1$GH_TOKEN $(cat)"; test -e ok')
    session, path = await shop.session({"a": "one\n"}, sandbox=sandbox)
    refused, branch = await shop.pr(session), worktree_of(session.id).branch
    assert refused.reason == "hook_failed", refused
    assert f"origin refs/heads/{branch} {shop.git('rev-parse', branch)}" in refused.output
    assert [each["name"] for each in shop.forge.call("owner", "GET", "/branches")] == ["main"]
    write(path, {"ok": ""})
    assert (await shop.pr(session)).status == "opened"
    assert (home / "escaped").exists() != sandbox


async def test_the_users_own_credentials_push_to_a_fork(shop):
    forge = shop.forge
    fork = forge.call("stranger", "POST", "/forks", {})["full_name"]  # The token cannot push there.
    forge.call("owner", "PUT", "/collaborators/bot", {"permission": "read"})
    shop.git("remote", "rename", "origin", "upstream")
    url = forge.url.replace("//", f"//stranger:{PASSWORD}@")
    shop.git("remote", "add", "origin", f"{url}/{fork}.git")
    session, _ = await shop.session({"a": "one\n"})
    opened = await shop.pr(session)
    assert opened.status == "opened", opened
    forget_ci(session.id)
    assert (await shop.pr(session)).status == "up_to_date"
    assert [each["head"]["repo"]["full_name"] for each in forge.pulls()] == [fork]


@pytest.mark.parametrize("step", ["committing", "pushing", "opening"])
def test_a_rerun_after_a_kill_ends_with_one_pull_request(machine, step):
    (machine.world.home / ".gitconfig").write_text(IDENTITY)
    machine.craze("forge", "connect", stdin=machine.forge.token)
    machine.json("new", "--provider=demo", "--worktree=topic", "--wait", "sh echo x > a")
    killed = machine.world.start("craze", "pr", "topic")
    wait_until(lambda: step in killed.stderr, lambda: killed.stderr)
    killed.signal(signal.SIGKILL)
    result = machine.json("pr", "topic")
    (pull,) = machine.forge.pulls()
    assert (result["number"], machine.forge.read(pull["head"]["sha"], "a")) == (1, "x")


def test_connect_open_watch_merge_and_purge(machine, gitea):
    forge = machine.forge
    (machine.world.home / ".gitconfig").write_text(IDENTITY)
    issue = forge.open_issue("member", "Stay open", "")
    words = f"Fixes #{issue}, closes {forge.url}/{forge.repo}/issues/{issue} for @stranger"
    prompt = f"{words}\n```\nfixes #{issue} @stranger\n```\n&#64;stranger\nsh echo x > a"
    session = machine.json("new", "--provider=demo", "--worktree=topic", "--wait", prompt)[
        "session"
    ]
    refused = machine.craze("pr", session)
    assert (refused.returncode, refused.stdout.count("\n")) == (3, 1)
    assert "run `craze forge connect`" in refused.stdout
    assert machine.craze("forge", "connect", stdin=forge.token).returncode == 0

    opened = machine.json("pr", session)
    forge.set_status(opened["commit"], "success")
    wait_until(lambda: "#2 open, passing" in machine.craze("ps", "--wide").stdout, "CI in ps")
    page = gitea.http.get(opened["url"]).text
    assert "Fi\N{WORD JOINER}xes" in page
    assert 'href="/stranger"' not in page

    assert machine.craze("stop", session).returncode == 0
    forge.merge(opened["number"])
    wait_until(lambda: "landed" in machine.craze("ps", "--all").stdout, "the merge in ps")
    assert read_ci(session).cell == "#2 merged"
    assert machine.craze("purge", session).returncode == 0
    assert forge.call("owner", "GET", f"/issues/{issue}")["state"] == "open"
    assert machine.files_with(forge.token) == ["profile.json"]


def test_a_routines_run_opens_one_draft(machine):
    (machine.world.home / ".gitconfig").write_text(IDENTITY)
    machine.craze("forge", "connect", stdin=machine.forge.token)
    flags = ("--cron=@yearly", "--provider=demo", "--check=test -e a", "--pr")
    machine.json("routine", "add", "deps", *flags, "sh echo x > a")
    machine.json("routine", "run", "deps")
    wait_until(lambda: "/pulls/1" in machine.craze("routine", "status", "deps").stdout, "its link")
    (pull,) = machine.forge.pulls()
    assert pull["title"].startswith("WIP: deps-")
    assert machine.forge.read(pull["head"]["sha"], "a") == "x"
