"""`craze pr` against the mock of GitHub. tests/forge_real has more cases, against Gitea."""

import pytest

from craze.store.ci_records import forget_ci, read_ci
from craze.store.message_rules import inbox_of
from craze.store.messages import read_stream
from craze.tasks.push import ForgeBranch
from craze.tasks.session_work import open_work
from craze.tasks.work_access import find_target
from tests.forge.github import GitHub
from tests.runner.machine import RunnerMachine
from tests.support.repository import git
from tests.support.waiting import wait_until
from tests.tasks import pull_shop
from tests.tasks.landing_shop import IDENTITY

GH = """#!/bin/sh
test "$*" = "auth token --hostname {host}" && test -z "$GH_ENTERPRISE_TOKEN" && echo {token}
"""


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path) as github:
        yield github


@pytest.fixture
def shop(tmp_path, home, github):
    return pull_shop.PullShop(tmp_path / "shop", home, github)


async def test_from_draft_to_merged(shop):
    await pull_shop.from_draft_to_merged(shop)


async def test_no_key_leaves_and_a_rewrite_replaces_only_our_own(shop, monkeypatch):
    await pull_shop.no_key_leaves_and_a_rewrite_replaces_only_our_own(shop, monkeypatch)


@pytest.mark.parametrize("reason", ["pull_merged", "pull_closed"])
async def test_work_that_is_pushed_just_after_the_end_is_not_called_an_update(shop, reason):
    await pull_shop.ended_just_before_a_push(shop, reason)


@pytest.mark.parametrize("is_squashed", [True, False])
async def test_one_that_was_merged_with_anothers_commit_is_found_without_its_record(
    shop, github, is_squashed
):
    session, _ = await shop.session({"a": "one\n"})
    opened = await shop.pr(session)
    forget_ci(session.id)  # As after a kill just before the record was saved.
    theirs = git(
        github.bare, "commit-tree", f"{opened.commit}^{{tree}}", "-p", opened.commit, "-mx"
    )
    for ref in (f"refs/heads/{opened.branch}", "refs/pull/1/head"):
        git(github.bare, "update-ref", ref, theirs)
    github.merge(1)
    if not is_squashed:
        git(github.bare, "update-ref", "refs/heads/main", theirs)
    assert (await shop.pr(session)).status == "merged"
    assert len(github.pulls()) == 1


async def test_a_pull_request_whose_commit_is_unknown_is_not_taken_for_the_sessions(shop):
    session, _ = await shop.session({"a": "one\n"})
    async with open_work(session, print) as work:
        target = await find_target(work.shell.worktree)
        unpushed = ForgeBranch(work=work, remote=None, target=target, base=target.commit)
        assert not await unpushed.shares_work("")


def test_with_only_ghs_token_a_running_host_takes_up_the_watch(world, github):
    machine = RunnerMachine(world, github)
    (world.home / ".gitconfig").write_text(IDENTITY)
    git(world.workspace, "remote", "add", "origin", f"{github.url}/{github.repo}.git")
    gh = world.program("gh", GH.format(host=github.url.partition("//")[2], token=github.token))
    world.env["GH_ENTERPRISE_TOKEN"] = "for-another-server"
    prompt = "Fixes #9 for @ann\nsh echo x > a; pwd"
    started = machine.json(
        "new", "--provider=demo", "--worktree=topic", "--wait", "--check=true", prompt
    )
    session = started["session"]
    git(worktree := started["directory"], "add", "a")
    git(worktree, "commit", "-qm", "Add a")
    github.set_status(git(worktree, "rev-parse", "HEAD"), "failure")

    assert machine.json("pr", session)["status"] == "opened"
    (pull,) = github.pulls()
    text = pull["title"] + pull["body"]
    assert not any(each in text for each in ("#9", "@ann", str(world.home)))
    assert all(each in text for each in ("sh echo x > a", "exit 0", "a (added)", "check passed"))
    wait_until(lambda: read_stream(inbox_of(session), after=0), "the host to tell of the failure")
    assert read_ci(session).cell == "#1 open, failing"

    assert machine.craze("stop", session).returncode == 0
    github.merge(1)
    purged = machine.craze("purge", session)
    assert purged.returncode == 0, purged.stderr
    assert machine.files_with(github.token) == [gh.name]
