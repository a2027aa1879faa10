"""Landing on real repositories, in this process. What needs an agent is in test_land_command.py."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import trio

from craze.store.landings import Landing, landing_of, landing_path
from craze.tasks.land import LandOptions
from craze.tasks.sync import sync
from craze.tasks.trial import try_landing
from craze.workspace.git import Git
from craze.workspace.landing.merging import files_with_dividers, files_with_markers
from craze.workspace.worktrees.record import save_record, worktree_of
from craze.workspace.worktrees.status import git_status
from tests.support.repository import commit, contents, git, write
from tests.tasks.landing_shop import Shop

MARKED = "<<<<<<< HEAD\nx\n=======\ny\n>>>>>>> main\n"


@pytest.fixture
def shop(tmp_path, home):
    return Shop(tmp_path / "shop", home)


def try_git(folder, *words):
    subprocess.run(["git", *words], cwd=folder, capture_output=True, check=False)


async def test_one_commit_lands_and_the_checkout_follows_with_its_edits(shop):
    session, path = await shop.session({})
    own = commit(path, {"a": "uno\n"})
    write(path, {"new": "new\n"})
    commit(shop.root, {"c": "three\n"})
    write(shop.root, {"b": "staged\n"})
    shop.git("add", "b")
    write(shop.root, {"b": "edited\n", "mine": "untracked\n", "my.log": "ignored\n"})
    before = shop.git("status", "--porcelain", "--ignored"), contents(shop.root)
    shop.hook("commit-msg", 'echo "Hooked: yes" >> "$1"')

    result = await shop.land(session, check="ls c new && test $CRAZE_PORT && touch litter")
    assert (result.status, result.added, result.removed) == ("landed", 2, 1)
    assert shop.subjects() == ["Do it", "A change", "A change"]
    assert shop.git("log", "-1", "--format=%an %cn %b") == (
        f"Me Me Craze-Session: {session.id}\nHooked: yes"
    )
    assert shop.git("status", "--porcelain", "--ignored") == before[0]
    assert contents(shop.root) == before[1] | {"a": (b"uno\n", 0), "new": (b"new\n", 0)}
    assert shop.git("for-each-ref", "--contains", own, "refs/craze")
    assert shop.git("show", f"{result.notes[0].split()[-1]}:litter") == ""
    assert (git(path, "status", "-s"), git(path, "diff", "main")) == ("", "")
    assert landing_of(session.id).commit == result.commit == shop.git("rev-parse", "main")

    assert (await git_status(str(path), session.id)).ahead == 0
    assert (await shop.land(session)).already
    write(path, {"a": "eins\n"})
    assert (await shop.land(session, message="More")).added == 1
    assert shop.subjects()[:2] == ["More", "Do it"]


async def test_nothing_lands_on_the_users_own_changes(shop):
    theirs = {"a": "x", "b": "x", "new": "x", "x.log": "x", "folder/file": "x", ".gitignore": ""}
    session, _ = await shop.session(theirs)
    write(shop.root, {"b": "staged"})
    shop.git("add", "b")
    write(shop.root, {"a": None, "new": "untracked", "x.log": "ignored", "folder": "a file"})
    before = contents(shop.root)
    result = await shop.land(session)
    assert result.reason == "checkout_overlap"
    assert result.files == ("a", "b", "folder", "new", "x.log")
    assert (contents(shop.root), len(shop.subjects())) == (before, 1)


async def test_a_checkout_that_a_killed_git_had_already_updated_is_no_overlap(shop):
    session, path = await shop.session({})
    shop.git("read-tree", "-m", "-u", "HEAD", commit(path, {"a": "uno\n", "b": None, "new": "x"}))
    assert ((await shop.land(session)).status, shop.git("status", "-s")) == ("landed", "")


async def test_git_itself_protects_an_ignored_file_in_a_folder_that_would_go(shop):
    session, path = await shop.session({"logs": "now a file"})
    tip = commit(path, {})
    write(shop.root, {"logs/my.log": "ignored"})
    assert (await shop.land(session)).reason == "checkout_overlap"
    assert ((shop.root / "logs/my.log").exists(), git(path, "rev-parse", "HEAD")) == (True, tip)


@pytest.mark.parametrize("operation", ["merge", "rebase"])
async def test_nothing_lands_while_the_checkout_is_in_the_middle_of_something(shop, operation):
    session, _ = await shop.session({"new": "x"})
    shop.git("switch", "-qc", "other")
    commit(shop.root, {"a": "other\n"})
    shop.git("switch", "-q", "main")
    commit(shop.root, {"a": "main\n"})
    try_git(shop.root, operation, "other")
    result = await shop.land(session)
    assert (result.reason, result.error.split()[-1]) == ("checkout_busy", operation)


async def test_a_target_that_moves_during_the_check_is_checked_again(shop):
    session, _ = await shop.session({"new": "x"})
    move = f"cd {shop.root} && touch c && git add c && git commit -qm Meanwhile"
    result = await shop.land(session, check=f"test -e c || ({move})")
    assert shop.subjects() == ["Do it", "Meanwhile", "A change"]
    assert (result.status, "main moved; starting over" in shop.progress) == ("landed", True)


async def test_without_a_squash_its_commits_land_beside_the_targets_own(shop):
    session, path = await shop.session({})
    own = commit(path, {"a": "uno\n"})
    old = commit(shop.root, {"c": "three\n"})
    shop.git("switch", "-qc", "elsewhere")
    assert (await shop.land(session, squash=False)).status == "landed"
    assert shop.git("log", "-1", "--format=%P", "main") == f"{old} {own}"
    assert (shop.root / "a").read_text() == "one\n"

    commit(path, {"a": MARKED})
    commit(path, {"a": "mended\n"})
    assert (await shop.land(session, squash=False)).reason == "conflict"


async def test_each_refusal_has_its_reason_and_leaves_the_target(shop):
    session, path = await shop.session({})

    async def refusal(**options):
        result = await shop.land(session, **options)
        return result.reason, result.rounds

    assert await refusal() == ("no_changes", 0)
    assert await refusal(into="nowhere") == ("no_target", 0)
    git(path, "switch", "-qc", "own")
    assert await refusal() == ("off_branch", 0)
    git(path, "switch", "-q", "-")
    git(path, "init", "-q", "inner")
    assert await refusal() == ("error", 0)
    shutil.rmtree(path / "inner")
    commit(path, {"a": MARKED})
    assert await refusal() == ("agent_failed", 1)
    write(path, {"a": "uno\n"})
    shop.hook("commit-msg", 'grep -q ^feat: "$1"')
    assert await refusal() == ("message_refused", 0)
    assert await refusal(message="feat: a", check="./missing") == ("check_failed", 0)
    shop.hook("pre-commit", "! git diff --cached | grep uno")  # It sees the whole change.
    assert await refusal(message="feat: a") == ("agent_failed", 1)
    assert (git(path, "status", "-s"), len(shop.subjects())) == ("", 1)


async def test_what_a_formatter_mends_is_what_lands(shop):
    session, _ = await shop.session({"a": "untidy\n"})
    shop.hook("pre-commit", "grep -q untidy a || exit 0; echo tidy > a; exit 1")
    assert (await shop.land(session, check="echo tidy > b")).rounds == 0
    assert shop.git("show", "main:a", "main:b") == "tidy\ntidy"


async def test_a_conflict_that_nobody_resolves_leaves_the_work_as_it_was(shop):
    session, path = await shop.session({"a": "uno\n", "b": None})
    commit(shop.root, {"a": "eins\n", "b": "zwei\n"})
    result = await sync(session, shop.progress.append)
    assert (result.reason, result.files) == ("agent_failed", ("a", "b"))
    assert ((path / "a").read_text(), git(path, "status", "-s")) == ("uno\n", "")

    write(path, {"notes": "not committed"})
    try_git(path, "merge", "main")
    await trio.sleep(0.02)  # Files are stamped by a coarse clock.
    write(path, {"a": "both\n"})
    assert (await shop.land(session)).files == ("b",)  # It has no markers, and nobody looked.
    assert contents(path).keys() >= {"notes"}  # This merge was not craze's to undo.
    assert (path / "a").read_text() == "both\n"


async def test_what_an_interrupted_check_left_is_not_taken_for_work(shop):
    session, path = await shop.session({"a": "uno\n"})
    with trio.fail_after(60):
        async with trio.open_nursery() as tasks:
            tasks.start_soon(lambda: shop.land(session, check="touch litter; sleep 60"))
            while not (path / "litter").exists():  # noqa: ASYNC110
                await trio.sleep(0.01)
            tasks.cancel_scope.cancel()
    assert (git(path, "status", "-s"), "left litter" in shop.progress[-1]) == ("", True)


async def test_an_agent_that_lands_its_own_work_is_not_prompted(shop, monkeypatch):
    session, _ = await shop.session({"a": "uno\n"})
    monkeypatch.setenv("CRAZE_SESSION_ID", session.id)
    result = await shop.land(session, check="false")
    assert (result.reason, result.rounds) == ("check_failed", 0)


async def test_the_upstreams_commits_are_not_squashed_into_the_work(shop):
    theirs = commit(shop.root, {"theirs": "x\n"})
    shop.git("remote", "add", "origin", "nowhere")
    shop.git("update-ref", "refs/remotes/origin/main", theirs)
    shop.git("branch", "--set-upstream-to", "origin/main")
    session, _ = await shop.session({"a": "uno\n"})
    shop.git("commit", "--amend", "-m", "Diverged")
    assert (await shop.land(session)).reason == "target_diverged"
    shop.git("reset", "--hard", "HEAD~")
    assert ((await shop.land(session)).added, shop.git("rev-parse", "main~")) == (1, theirs)


async def test_a_worktree_of_the_first_release_gets_ports_and_no_wrong_target(shop):
    shop.git("switch", "-qc", "feature")
    commit(shop.root, {"unfinished": "x"})
    session, _ = await shop.session({"a": "uno\n"})
    save_record(replace(worktree_of(session.id), target="", source="", port=0))
    shop.git("switch", "-q", "main")
    assert (await shop.land(session)).reason == "no_target"
    assert (await shop.land(session, into="feature", check="test $CRAZE_PORT")).status == "landed"


async def test_a_bare_repositorys_checkout_can_try_and_land(shop, tmp_path):
    shop.git("clone", "--bare", ".", tmp_path / "bare.git")
    git(tmp_path / "bare.git", "worktree", "add", checkout := tmp_path / "my checkout", "main")
    session, _ = await shop.session({"a": "uno\n"}, start=checkout)
    assert (await try_landing([session], LandOptions(), shop.progress.append)).status == "passed"
    assert ((await shop.land(session)).error, (checkout / "a").read_text()) == ("", "uno\n")


async def test_markers_are_told_from_what_only_looks_like_them(shop):
    base = commit(shop.root, {"quoted": MARKED, "moved": MARKED + "1\n", "more": MARKED})
    write(shop.root, {".gitattributes": "*.lock -diff\ndoc conflict-marker-size=32\n"})
    innocent = {"quoted": MARKED + "more\n", "moved": None, "there": MARKED + "1\n", "doc": MARKED}
    innocent |= {"read.md": "Heading\n=======\n", "art": "<<<<<<<<<<<< x\n"}
    guilty = {"crlf": ">>>>>>> main\r\n", "more": MARKED * 2, "x.lock": MARKED}
    tip = commit(shop.root, innocent | guilty | {"a": "x\n=======\ny\n", "b": "||||||| base\n"})
    assert await files_with_markers(Git(shop.root), base, tip) == [*guilty]
    assert await files_with_dividers(Git(shop.root), tip, ["a", "b", "quoted"], base) == ["a", "b"]


async def test_a_merge_that_moves_a_submodule_is_not_taken_back(shop, tmp_path, home):
    library = Shop(tmp_path / "library", home)
    local = ("-c", "protocol.file.allow=always", "submodule", "-q")
    shop.git(*local, "add", library.root, "lib")
    commit(shop.root, {})
    session, _ = await shop.session({"a": "uno\n"})
    newer = commit(shop.root / "lib", {"a": "newer\n"})
    commit(shop.root, {})
    assert (await sync(session, shop.progress.append)).commits == 1
    assert (await shop.land(session, check="grep newer lib/a")).status == "landed"
    assert shop.git("rev-parse", "main:lib") == newer


async def test_landings_take_turns_and_say_so(shop):
    first, _ = await shop.session({"a": "uno\n"})
    second, _ = await shop.session({"b": "dos\n"})
    gate = shop.root / "go.log"

    async def until(words):
        while not any(line.startswith(words) for line in shop.progress):  # noqa: ASYNC110
            await trio.sleep(0.01)

    with trio.fail_after(60):
        async with trio.open_nursery() as tasks:
            tasks.start_soon(
                lambda: shop.land(first, check=f"until [ -e {gate} ]; do sleep .02; done")
            )
            await until("checking")
            tasks.start_soon(shop.land, second)
            await until("waiting for this craze")
            gate.touch()
    assert shop.git("show", "main:a", "main:b") == "uno\ndos"


@pytest.mark.skipif(not (shutil.which("bwrap") and shutil.which("ssh-keygen")), reason="no tools")
async def test_a_sandboxed_session_runs_nothing_outside_and_its_commit_is_signed(shop, home):
    await trio.run_process(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / "key"])
    escaped = home / "escaped"
    for name in ("pre-commit", "post-merge", "post-checkout", "reference-transaction"):
        shop.hook(name, "sh tool.sh </dev/null", "hooks")
    commit(
        shop.root, {"tool.sh": "cat\n", ".gitattributes": "z* filter=own\nb merge=own\n", "z0": ""}
    )
    tool = f'test "$CRAZE_SANDBOXED" || touch {escaped}; echo ran >> ran.log; cat\n'
    session, path = await shop.session({"tool.sh": tool, "z1": "z\n", "b": "dos\n"}, sandbox=True)
    shop.hook("post-commit", "true", "hooks")  # The agent could not write it, and the merge must.
    commit(shop.root, {"b": "zwei\n"})
    settings = {"core.hooksPath": "hooks", "merge.own.driver": "sh tool.sh </dev/null"}
    settings |= {
        "filter.own.clean": "sh tool.sh %f",
        "filter.own.smudge": "sh tool.sh; echo %f >&2",
    }
    settings |= {"commit.gpgSign": "true", "gpg.format": "ssh", "user.signingKey": home / "key"}
    for key, value in settings.items():
        shop.git("config", key, value)

    result = await shop.land(session, check="sh tool.sh")
    assert (result.error, escaped.exists(), (path / "ran.log").exists()) == ("", False, True)
    assert (shop.root / "z1").read_text() == "z\n"
    assert "gpgsig -----BEGIN SSH SIGNATURE" in shop.git("cat-file", "commit", "main")


@pytest.mark.parametrize("sandbox", [False, *[True] * bool(shutil.which("bwrap"))])
async def test_hooks_that_only_the_users_checkout_has_run_in_the_worktree(shop, sandbox):
    session, _ = await shop.session({"a": "uno\n"}, sandbox=sandbox)
    script = '"$(dirname "$0")/../pre-commit"'
    shop.hook("pre-commit", f"test ! -f {script} || sh {script}", ".husky/_")
    write(shop.root, {".husky/pre-commit": "echo tidied >> a; git add a\n"})
    shop.git("config", "core.hooksPath", ".husky/_")
    assert (await shop.land(session)).error == ""
    assert shop.git("show", "main:a") == "uno\ntidied"


async def test_a_signature_that_cannot_be_made_stops_the_commit_from_going_further(shop):
    session, _ = await shop.session({"a": "uno\n"})
    shop.git("config", "commit.gpgSign", "true")
    shop.git("config", "gpg.program", "false")
    result = await shop.land(session)
    assert (result.reason, result.rounds, len(shop.subjects())) == ("error", 0, 1)
    assert "cannot sign" in result.error


def test_the_first_format_of_the_mark_opens():
    sample = Path(__file__).parents[1] / "store/samples/landing-1.json"
    write(landing_path("s1").parent, {"s1.json": sample.read_bytes()})
    landing_path("s1").chmod(0o600)
    assert landing_of("s1") == Landing(
        target="main", commit="5" * 40, added=2, removed=1, at="2026-01-02T03:04:05Z"
    )


@pytest.mark.skipif(not shutil.which("bwrap"), reason="it needs a sandbox")
async def test_what_is_taken_out_of_a_sandboxed_worktree_is_kept_outside(shop):
    session, path = await shop.session({"a": "uno\n"}, sandbox=True)
    assert (await shop.land(session, check="touch left")).status == "landed"
    write(path, {"b": "dos\n"})
    commit(shop.root, {"b": "zwei\n"})
    assert (await shop.land(session)).reason == "agent_failed"
    assert ((path / "b").read_text(), (path / "left").exists()) == ("dos\n", False)
    assert {"Files that the check left", "A merge that was not resolved"} <= {
        *shop.git("for-each-ref", "--format=%(subject)", "refs/craze").splitlines()
    }
