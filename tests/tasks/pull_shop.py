"""A clone that is connected to a forge, and the runs of `craze pr` that every forge must pass."""

from craze.fleet.pulls import refresh_pulls
from craze.forge.profiles import Profile, save_profile
from craze.store.ci_records import forget_ci, read_ci
from craze.tasks.pull_request import open_pull_request
from craze.workspace.worktrees.merged import has_reached_target
from craze.workspace.worktrees.record import worktree_of
from tests.support.repository import commit, git, write
from tests.tasks.landing_shop import IDENTITY, Shop

KEY = "sk-test-1234567890abcdef"


class PullShop(Shop):
    def __init__(self, root, home, forge):
        (home / ".gitconfig").write_text(IDENTITY)
        root.mkdir()
        forge.clone(root)
        self.root, self.forge, self.progress = root, forge, []
        address = {"forge": forge.kind, "url": forge.url, "repository": forge.repo}
        save_profile("own", Profile(**address, token=forge.token, directory=str(root)))

    async def pr(self, session, **options):
        return await open_pull_request(session, self.progress.append, **options)

    def push_as_another(self, branch, start, files):
        other = self.root.with_name("other")
        git(self.root, "worktree", "add", "-q", "--detach", other, start)
        made = commit(other, files)
        self.forge.push(other, f"HEAD:refs/heads/{branch}")
        git(self.root, "worktree", "remove", other)
        return made


async def from_draft_to_merged(shop):
    commit(shop.root, {"local": "not pushed\n"})
    session, path = await shop.session({"a": "one\n"})
    opened = await shop.pr(session, draft=True)
    assert (opened.status, opened.draft) == ("opened", True), opened
    assert opened.notes == (
        "the pull request also carries 1 commit of your main that the forge lacks",
    )
    (pull,) = shop.forge.pulls()
    assert pull["title"].removeprefix("WIP: ") == "Do it"
    assert read_ci(session.id).cell == "#1 draft"

    shop.forge.edit("member", 1, body=f"My words\r\n{pull['body']}", title="My title")
    theirs = shop.push_as_another(opened.branch, opened.commit, {"theirs": "t\n"})
    write(path, {"a": "two\n"})
    forget_ci(session.id)  # As after a kill just before the record was saved.
    updated = await shop.pr(session)
    assert (updated.status, updated.number) == ("updated", 1), updated
    assert theirs in git(path, "rev-list", updated.commit)
    (pull,) = shop.forge.pulls()
    assert (pull["title"], pull["body"][:8]) == ("My title", "My words")
    assert "3 files changed" in pull["body"]

    shop.forge.merge(1)
    await refresh_pulls([session.id], within=60, fresh_for=0)
    assert read_ci(session.id).cell == "#1 merged"
    assert await has_reached_target(worktree_of(session.id))
    write(path, {"later": "work\n"})
    assert (await shop.pr(session)).reason == "pull_merged"
    assert len(shop.forge.pulls()) == 1


async def no_key_leaves_and_a_rewrite_replaces_only_our_own(shop, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", KEY)
    session, path = await shop.session({"a": KEY})
    branch = worktree_of(session.id).branch
    shop.push_as_another(branch, "main", {"unrelated": "u\n"})
    refused = await shop.pr(session)
    assert (refused.reason, refused.error) == ("secret", "the file `a` holds a credential")

    commit(path, {"a": "<<<<<<< HEAD\nx\n=======\ny\n>>>>>>> main\n"})
    write(path, {"a": "clean\n"})
    opened = await shop.pr(session)
    assert (opened.status, opened.branch) == ("opened", f"{branch}-{session.short}"), opened
    assert git(path, "rev-list", "--count", f"main..{opened.commit}") == "1"

    git(path, "commit", "-q", "--amend", "-m", "Reworded")
    assert (await shop.pr(session)).commit == git(path, "rev-parse", "HEAD") != opened.commit
    assert git(path, "log", "--format=%s", "main..") == "Reworded"

    shop.forge.edit("member", 1, state="closed")
    assert (await shop.pr(session)).reason == "pull_closed"
    assert len(shop.forge.pulls()) == 1


async def ended_just_before_a_push(shop, reason):
    def end_it(step):
        if step.startswith("pushing") and reason == "pull_merged":
            shop.forge.merge(1, keep_branch=True)
        elif step.startswith("pushing"):
            shop.forge.edit("member", 1, state="closed")

    session, path = await shop.session({"a": "one\n"})
    await shop.pr(session)
    (before,) = shop.forge.pulls()
    write(path, {"b": "two\n"})
    assert (await open_pull_request(session, end_it)).reason == reason
    assert (await shop.pr(session)).reason == reason
    assert read_ci(session.id).cell == f"#1 {reason.removeprefix('pull_')}"
    assert [each["body"] for each in shop.forge.pulls()] == [before["body"]]
    assert not await has_reached_target(worktree_of(session.id))
