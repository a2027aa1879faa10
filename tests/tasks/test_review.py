"""Reviewing a session: scopes, comments, viewed marks and reverts, on real repositories."""

import json
import time
from dataclasses import replace
from pathlib import Path

import pytest
import trio

from actors import Latest
from craze.client.follow.context import Deadline, FollowContext
from craze.client.locator import LocalLocator
from craze.errors import Failure
from craze.fleet.sessions import KnownSession, read_fleet
from craze.store.metadata_rules import SessionMetadata
from craze.store.reviews import ReviewStore
from craze.tasks.comment_places import PlacedComment
from craze.tasks.comments import (
    TEXT_BYTES,
    add_comment,
    add_comment_at,
    list_comments,
    remove_comments,
    review_prompt,
    send_comments,
)
from craze.tasks.revert import revert
from craze.tasks.review import SINCE_LAST_LOOK, load_review, mark_looked, set_viewed
from craze.tasks.rewind import rewind_files
from craze.workspace.diffs.line_tracking import LineMap
from craze.workspace.worktrees.creation import create_worktree
from craze.workspace.worktrees.record import worktree_of
from protocol.control.limits import QUEUED_TEXT
from protocol.control.workspace import FileRevert, Rewind
from tests.delegation.delegator import Delegator
from tests.fleet.journals import WrittenRun
from tests.support.repository import commit, contents, git, repository, write
from tests.workspace.checkpoints.turns import Turns

LINES = "".join(f"line {number}\n" for number in range(1, 31))
GIT = "git -c user.name=Test -c user.email=test@example.invalid"


def edited(**numbers):
    """`LINES`, with each keyword in place of the line that it gives."""
    text = LINES
    for word, number in numbers.items():
        text = text.replace(f"line {number}\n", f"{word}\n")
    return text


def session_in(path):
    return KnownSession("session-1", "fake", str(path), SessionMetadata())


def changed_lines(review):
    return {
        file.path: [
            line.sign + line.text for hunk in file.hunks for line in hunk.lines if line.sign != " "
        ]
        for file in review.files
    }


@pytest.fixture
def shop(tmp_path):
    return repository(tmp_path / "shop", {"long": LINES, "a": "a\n"})


@pytest.fixture
async def path(shop):
    return (await create_worktree(str(shop), "session-1"))[1]


@pytest.mark.parametrize(
    ("old", "new", "lines", "now"),
    [
        ("a|b|c", "x|y|a|b|c", (2, 3), (4, 5)),
        ("a|b|c", "a|    b\r|c", (2, 2), (2, 2)),
        ("a|b|c|d", "a|x|y|c|d", (1, 3), (1, 4)),
        ("a|b|c|d", "c|d", (2, 3), (1, 1)),
        ("a|b|c|d", "b|c|d|a", (1, 1), (4, 4)),
        ("a|b|c", "a|x|c", (2, 2), None),
        ("a|end|b|c|end", "b|c|end", (2, 2), None),
        ("a|b||c", "a||c", (2, 3), None),
        ("a", "", (1, 1), None),
    ],
)
def test_lines_are_followed_or_gone(old, new, lines, now):
    old, new = (text.replace("|", "\n").encode() for text in (old, new))
    assert LineMap(old, new).follow(*lines) == now


async def test_a_turn_and_the_last_look_leave_out_what_a_merge_brought(shop, path):
    session, turns = session_in(path), Turns(path)
    await turns.turn(f"sed -i.x 's/line 2$/first/' long; rm long.x; {GIT} commit -qam First")
    first = await load_review(session)
    await mark_looked(session, first)
    assert (await set_viewed(session, first, first.files[0], True)).viewed == {"long"}
    assert (await load_review(session, SINCE_LAST_LOOK)).files == ()

    commit(shop, {"long": edited(theirs=15), "other": "other\n"})
    await turns.turn(f"{GIT} merge -q --no-edit main; echo second >> long")

    for scope in (2, SINCE_LAST_LOOK):
        assert changed_lines(await load_review(session, scope)) == {"long": ["+second"]}
    whole = await load_review(session)
    assert changed_lines(whole) == {"long": ["-line 2", "+first", "+second"]}
    assert (whole.viewed, whole.target, len(whole.turns)) == (set(), "main", 2)


async def test_the_last_look_of_a_session_with_no_worktree(shop):
    session, turns = session_in(shop), Turns(shop)
    await turns.turn("echo b > a; echo 1 > seen")
    await mark_looked(session, await load_review(session))
    await turns.turn("echo a > a; echo more >> long")
    newer = await load_review(session, SINCE_LAST_LOOK)
    assert changed_lines(newer) == {"a": ["-b", "+a"], "long": ["+more"]}


async def test_comments_follow_their_lines_through_edits_and_a_rename(path):
    session = session_in(path)
    write(path, {"long": edited(new=10)})
    shown = await load_review(session)
    write(path, {"long": None, "moved": "top\n" + edited(new=10)})
    await add_comment(session, shown, shown.files[0], "new", 10, 11, "As it was shown")
    await add_comment(session, shown, shown.files[0], "old", 10, 10, "Removed")
    await add_comment_at(session, "moved", "new", 21, 21, "By its place")

    def places(comments):
        return {each.id: (each.place(), each.excerpt, each.is_stale) for each in comments}

    review = await load_review(session)
    assert all(comment.is_in_diff for comment in review.comments)
    assert places(review.comments) == {
        1: ("moved:11-12", "new\nline 11", False),
        2: ("moved:10", "line 10", False),
        3: ("moved:21", "line 20", False),
    }
    write(path, {"moved": edited(gone=20)})
    assert places(await list_comments(session)) == {
        1: ("moved:11", "new\nline 11", False),
        2: ("moved:10", "line 10", True),
        3: ("moved:21", "line 20", True),
    }


async def test_no_comment_is_lost_to_other_writers_or_to_a_failed_send(shop, monkeypatch):
    session = session_in(shop)
    async with trio.open_nursery() as nursery:
        for line in range(1, 6):
            nursery.start_soon(add_comment_at, session, "long", "new", line, line, "Why?")
    with pytest.raises(Failure, match="session"):
        await send_comments(session)
    monkeypatch.setenv("CRAZE_SESSION_ID", "reviewer-1")
    assert (await add_comment_at(session, "a", "new", 1, 1, "Mine")).author == "reviewer-1"
    with pytest.raises(Failure, match="only its own"):
        await remove_comments(session, [6, 1])
    await remove_comments(session, [6])
    assert sorted(each.id for each in await list_comments(session)) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(("seconds_later", "has_arrived"), [(60, True), (-60, False)])
async def test_a_cut_off_send_is_looked_up_in_the_journals_of_an_ended_session(
    shop, seconds_later, has_arrived
):
    """The same words in an earlier turn were another send."""

    class CannotLoad(LocalLocator):
        async def load(self, session_id):
            raise Failure("it cannot be loaded")

    session, context = session_in(shop), FollowContext(CannotLoad(str), Deadline(Latest(0)))
    comment = await add_comment_at(session, "a", "new", 1, 1, "Why?")
    with pytest.raises(Failure, match="session"):  # It never hears that the prompt was accepted.
        await send_comments(session)
    run = WrittenRun(session.id, cwd=shop, at=time.time() + seconds_later)
    run.turn(review_prompt([comment])[0], "Because.").saved().close()
    with pytest.raises(Failure, match="already reached" if has_arrived else "cannot be loaded"):
        await send_comments(session, context)
    assert await list_comments(session) == (() if has_arrived else (comment,))


@pytest.mark.parametrize(
    ("name", "line", "text", "cause"),
    [
        ("../secret", 1, "x", "outside"),
        ("out/secret", 1, "x", "outside"),
        ("missing", 1, "x", "no readable file"),
        ("a", 2, "x", "has 1 line"),
        ("a", 1, " \x1b[2J", "empty"),
        ("a", 1, "x" * (TEXT_BYTES + 1), "at most"),
    ],
    ids=range(6),
)
async def test_a_bad_comment_is_refused(tmp_path, name, line, text, cause):
    write(tmp_path, {"secret": "key\n", "work/a": "a\n"})
    (tmp_path / "work/out").symlink_to(tmp_path)
    with pytest.raises(Failure, match=cause):
        await add_comment_at(session_in(tmp_path / "work"), name, "new", line, line, text)


def test_a_prompt_holds_whole_comments_up_to_its_limit():
    comment = PlacedComment(
        **dict(id=1, path="web/a.md", side="old", first=1, last=2, author="", at=""),  # noqa: C408
        text="Why?",
        excerpt="```\nx",
        is_stale=False,
    )
    prompt, _ = review_prompt([comment], "web")
    assert prompt.endswith("\n\n1. a.md:1-2 (removed lines)\n````\n```\nx\n````\nWhy?")
    prompt, count = review_prompt([replace(comment, text="#" * TEXT_BYTES)] * 5)
    assert (count, prompt.count("#"), len(prompt) <= QUEUED_TEXT) == (3, 3 * TEXT_BYTES, True)


async def test_hunks_and_files_are_reverted_and_had_back_and_the_agent_is_told(path):
    session, original = session_in(path), contents(path)
    await (turns := Turns(path)).begin()
    write(path, {"long": None, "moved": edited(one=2, two=25), "a": None, "new/b": "b\n"})
    await turns.end()
    worked, review = contents(path), await load_review(session)

    moved = review.files[1]
    await revert(session, review, moved, moved.hunks[1])
    assert (path / "moved").read_text() == edited(one=2)
    with pytest.raises(Failure, match="no longer as this diff shows it"):
        await revert(session, review, moved, moved.hunks[0])
    for file in (review := await load_review(session)).files:
        await revert(session, review, file)
    assert contents(path) == original

    for _ in range(3):
        await rewind_files(session.id, Rewind(undo=True))
    turns = Turns(path)
    assert "reverted changes in them: moved." in (await turns.begin()).note
    await turns.end()
    await rewind_files(session.id, Rewind(undo=True))
    assert contents(path) == worked


async def test_a_revert_keeps_line_endings_and_follows_no_link(shop, path, tmp_path):
    git(shop, "config", "core.autocrlf", "true")
    session = session_in(path)
    await Turns(path).turn(r"printf 'b\r\n' > a; mkdir in; echo 1 > in/file")
    review = await load_review(session)
    await revert(session, review, review.files[0])
    assert (path / "a").read_bytes() == b"a\r\n"
    (path / "in").rename(tmp_path / "out")
    (path / "in").symlink_to(tmp_path / "out")
    with pytest.raises(Failure, match="no longer"):
        await revert(session, review, review.files[1])
    assert (tmp_path / "out/file").exists()


@pytest.mark.parametrize(
    "name", ["../a", "/a", "a/../../b", ".git/config", "a/.GIT/b", "\x002e", ""]
)
def test_a_host_takes_no_revert_of_a_path_outside_the_checkout(name):
    assert "inside the checkout" in FileRevert(name, "", "").fault()


async def test_the_first_format_opens_and_keeps_what_it_does_not_know():
    store, sample = ReviewStore("session-1"), Path(__file__).with_name("review-1.json").read_text()
    write(store.folder, {"review.json": sample})
    (store.folder / "review.json").chmod(0o600)
    record = await store.update(lambda record: record)
    assert (record.comments[0].excerpt, record.viewed[0].path) == ("two\nthree", "a.txt")
    assert json.loads((store.folder / "review.json").read_text()) == json.loads(sample)


async def comment_and_revert_while_it_runs(session):
    class SlowLocator(LocalLocator):
        async def find(self, wanted):
            await add_comment_at(session, "a", "new", 1, 1, "Added meanwhile")
            return await super().find(wanted)

    text, picture = (review := await load_review(session)).files
    assert (await revert(session, review, picture)).removed == ("pic",)
    await add_comment_at(session, "a", "new", 2, 2, "sh sleep 60")
    await send_comments(session, FollowContext(SlowLocator(str), Deadline(Latest(0))))
    assert [each.text for each in await list_comments(session)] == ["Added meanwhile"]
    with pytest.raises(Failure, match="at work"):
        await revert(session, review, text)


@pytest.mark.long
def test_a_worktree_is_shown_commented_on_and_purged_by_commands(world):
    repository(world.workspace, {"a": "a\n"})
    user = Delegator(world)
    session = user.new("--worktree", "work", r"sh echo b >> a; printf '\0' > pic")["session"]
    work = Path(worktree_of(session).path)
    user.stop()

    [text, picture] = user.json("diff", user.short)["files"]
    added = {"sign": "+", "oldNumber": 0, "newNumber": 2, "text": "b"}
    assert (text["hunks"][0]["lines"][1], picture["isBinary"]) == (added, True)
    write(world.root, {"patch": world.run("craze", "diff", user.short).stdout})
    git(world.workspace, "apply", world.root / "patch")
    assert contents(world.workspace) == contents(work)

    assert user.json("review", user.short, "add", "a:2", "Why", "b?")["excerpt"] == "b"
    assert user.json("review", user.short, "send")["sent"] == 1
    user.json("wait", user.short)
    assert user.prompts[-1].endswith("1. a:2\n```\nb\n```\nWhy b?")
    assert ReviewStore(session).read().comments == ()

    trio.run(comment_and_revert_while_it_runs, read_fleet().find(session))
    user.json("purge", user.short, "--force")
    assert not ReviewStore(session).folder.exists()
