"""Work that is carried to another machine and comes home. The machine is a second home."""

import inspect
import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from cyclopts import App

from craze.cli import any_machine
from craze.cli.command_table import COMMANDS
from craze.cli.routing import without_machine_flag
from craze.client.machines.carry import left_behind
from craze.client.machines.room import sessions_that_fit
from craze.fleet.listing.items import ListItem
from craze.fleet.next_step import NextStep
from craze.store.config_tables import read_machine
from craze.store.copies import SessionCopy, copy_of
from craze.store.private_records import read_rebuildable
from protocol.codec import encode
from protocol.transfer import Room, StopIfIdle
from tests.agents.driver import needs_sandbox
from tests.hub.conftest import CONFIG
from tests.support.repository import commit, git, repository
from tests.support.waiting import wait_until

BOX = ("--machine", "box")
GIB = 2**30


def start(inline, command, *more):
    return inline.json("new", *BOX, "--worktree", "--wait", *more, f"mend the roof\nsh {command}")


@pytest.mark.long
def test_carried_work_is_reviewed_mended_there_and_landed_here(inline, world, far):
    here = world.workspace
    short = start(inline, "echo two > a.txt; echo new > n.txt")["short"]
    [there] = far.glob(".craze/worktrees/*/mend-roof")
    assert short in inline("wait", "mend-roof")
    assert "+two" in inline("diff", short, *BOX)
    assert "+new" in inline("diff", short, "--turn", "1")
    assert short in inline("search", "mend the roof")
    assert "carried" not in (offered := inline("providers", "--hub", *BOX))
    assert "mend-roof" not in offered
    inline("update", short, *BOX, "--title", "It's a\\ $roof")
    assert inline.json("info", short)["name"] == "It's a\\ $roof"
    inline("review", short, *BOX, "add", "a.txt:1", "Why two?")
    assert inline("review", short, "send").startswith("sent 1 comment")
    assert "Why two?" in inline("wait", short)

    commit(here, {"c.txt": "theirs\n"})
    assert inline.json("sync", short)["commits"] == 1
    assert (there / "c.txt").read_text() == "theirs\n"

    inline("send", short, "--wait", "sh echo broken > n.txt")
    check = "grep -q mended n.txt || { printf 'sh echo mended > n.txt'; false; }"
    landed = inline.json("land", short, *BOX, "--check", check)
    assert (landed["status"], landed["rounds"], landed.get("notes")) == ("landed", 1, None)
    assert [(here / name).read_text() for name in ("a.txt", "n.txt")] == ["two\n", "mended\n"]
    assert git(there, "rev-parse", "HEAD") == git(here, "rev-parse", "main")
    assert inline.json("ps", *BOX)["sessions"] == []
    inline("purge", short)
    assert (there.exists(), git(here, "branch", "--list", "craze/*")) == (False, "")
    assert copy_of(landed["session"]) is None


@pytest.mark.long
def test_a_landing_takes_along_what_changed_there_during_its_check(inline, world, far):
    settings = (world.home / ".craze/config.toml").read_text()
    world.config(settings + "[sandbox]\nremote_work = false\n")
    short = start(inline, "echo one > n.txt")["short"]
    [there] = far.glob(".craze/worktrees/*/mend-roof")
    check = f"grep -q two n.txt || echo two >> '{there}/n.txt'"
    assert inline.json("land", short, "--check", check)["status"] == "landed"
    assert (world.workspace / "n.txt").read_text() == "one\ntwo\n"
    assert git(there, "rev-parse", "HEAD") == git(world.workspace, "rev-parse", "main")


@pytest.mark.long
def test_a_landings_stop_spares_a_turn_that_has_just_begun_there(inline, world, far):
    session = start(inline, "true")["session"]
    inline("send", session, "sh touch begun; sleep 600")
    wait_until(lambda: [*far.glob(".craze/worktrees/*/mend-roof/begun")], "the turn")
    request = encode(StopIfIdle(session)).decode()
    refused = world.run("craze", "transfer", env={"HOME": str(far)}, stdin=request)
    assert refused.stderr == "craze transfer: it has been given more work\n"
    assert "working" in inline("ps", *BOX).lower()


@pytest.mark.long
def test_a_conflict_goes_there_and_work_lands_once_the_machine_is_gone(inline, world, far):
    here = world.workspace
    short = start(inline, r"printf '\0ours' > b.bin", "--check", "test -e a.txt")["short"]
    before = git(here, "rev-parse", "HEAD")
    commit(here, {"b.bin": b"\0theirs"})
    git(here, "commit", "-q", "--amend", "-m", "Leave it alone")
    refused = json.loads(inline.outcome("land", short, "--json")[1])
    assert (refused["reason"], refused["files"], refused["rounds"]) == ("conflict", ["b.bin"], 3)

    git(here, "commit", "-q", "--amend", "-m", r"sh printf '\0both' > b.bin")
    assert inline.json("sync", short)["rounds"] == 1
    inline("stop", short)
    shutil.rmtree(far / ".craze/carried")
    world.config(CONFIG + '[machines.box]\ncommand = ["false"]\n')
    assert inline.outcome("land", short)[0] == 3
    landed = inline.json("land", short, "--machine", "local")
    assert (landed["check"], (here / "b.bin").read_bytes()) == ("test -e a.txt", b"\0both")
    assert git(here, "rev-parse", "main~2") == before
    assert "mend the roof" in inline("logs", short, "--machine", "local")


@needs_sandbox
@pytest.mark.long
def test_the_agents_code_runs_here_only_in_a_sandbox(inline, world, far):
    mark = world.home / "reached"
    (hook := world.workspace / ".git/hooks/pre-commit").parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\nsh try.sh\n")
    hook.chmod(0o755)
    commit(world.workspace, {"try.sh": ""})
    settings = (world.home / ".craze/config.toml").read_text()
    world.config(settings + '[worktree]\nsetup = "sh try.sh"\nteardown = "sh try.sh"\n')
    short = start(inline, f"echo 'touch {mark}; test $CRAZE_SANDBOXED' > try.sh")["short"]
    inline("land", short, "--dry-run", "--check", "sh try.sh")
    assert inline.json("land", short, "--check", "sh try.sh")["status"] == "landed"
    inline("purge", short)
    assert not mark.exists()


@needs_sandbox
@pytest.mark.long
def test_a_command_that_misses_a_hidden_file_is_told_of_the_sandbox(inline, world, far):
    (tool := world.home / "tool").write_text("#!/bin/sh\n")
    tool.chmod(0o755)
    short = start(inline, "echo two > a.txt")["short"]
    [note] = json.loads(inline.outcome("land", short, "--json", "--check", str(tool))[1])["notes"]
    assert "`read` under [sandbox]" in note
    assert note in inline.outcome("land", short, "--dry-run", "--json", "--check", str(tool))[1]
    settings = (world.home / ".craze/config.toml").read_text() + f'[worktree]\nsetup = "{tool}"\n'
    world.config(settings)
    assert note in inline.outcome("land", short)[1]
    world.config(settings + f'[sandbox]\nread = ["{tool}"]\n')
    assert inline.json("land", short, "--check", str(tool))["status"] == "landed"


@pytest.mark.long
def test_without_a_sandbox_work_lands_only_once_the_config_allows_it(inline, world, far):
    short = start(inline, "echo two > a.txt")["short"]
    (world.bin / "bwrap").write_text("#!/bin/sh\necho no namespaces >&2; exit 1\n")
    (world.bin / "bwrap").chmod(0o755)
    code, said, _ = inline.outcome("land", short)
    assert (code, "remote_work = false" in said) == (3, True), said
    assert "+two" in inline("diff", short)
    settings = (world.home / ".craze/config.toml").read_text()
    world.config(settings + "[sandbox]\nremote_work = false\n")
    assert inline.json("land", short, "--check", "true")["status"] == "landed"


@pytest.mark.long
def test_work_in_the_machines_own_clone_is_reviewed_here_and_lands_there(inline, world, far):
    clone = far / "shop"
    git(far, "clone", "-q", world.workspace, clone)
    git(clone, "config", "user.name", "Test")
    git(clone, "config", "user.email", "test@example.invalid")
    words = ("--machine", "auto", "-C", "shop", "--worktree", "--wait", "sh echo two > a.txt")
    short = inline.json("new", *words)["short"]
    inline("review", short, *BOX, "add", "a.txt:1", "Why two?")
    assert "│ two" in inline("review", short, "list")
    assert inline.json("land", short, *BOX)["status"] == "landed"
    assert [(each / "a.txt").read_text() for each in (clone, world.workspace)] == ["two\n", "one\n"]


@pytest.mark.long
@pytest.mark.parametrize("is_carried", [True, False])
def test_a_wait_ends_with_the_landing_wherever_that_is(inline, world, far, is_carried):
    checkout, where = world.workspace, ()
    if not is_carried:
        checkout, where = far / "shop", ("-C", "shop")
        git(far, "clone", "-q", world.workspace, checkout)
        git(checkout, "config", "user.name", "Test")
        git(checkout, "config", "user.email", "test@example.invalid")
    result = inline.json("new", *BOX, *where, "--land", "--wait", "sh echo two > a.txt")
    assert (checkout / "a.txt").read_text() == "two\n"
    assert result["notes"][-1] == f"landed on main as {git(checkout, 'rev-parse', 'main')[:10]}"
    assert inline.json("wait", result["short"], *BOX)["notes"] == result["notes"]


def functions_of(name):
    command = getattr(any_machine, name)
    if not isinstance(command, App):
        return [command]
    apps = [command, *(command[word] for word in command if word[0] != "-")]
    return [each.default_command for each in apps if each.default_command]


def test_every_command_that_takes_a_session_takes_a_machine():
    with_flag, lacking = set(), set()
    for name in COMMANDS:
        for function in functions_of(name):
            parameters = inspect.signature(function).parameters
            if "machine" in parameters:
                with_flag.add(name)
            elif {"session", "ids"} & parameters.keys():
                lacking.add(name)
    assert lacking == {"prompt", "sessions", "serve", "frame"}  # Theirs is a group of start flags.
    assert with_flag >= {"land", "info", "status", "msg", "events", "open", "sandbox", "search"}
    assert not with_flag & {"version", "auth", "task"}


@pytest.mark.parametrize(
    ("words", "sent"),
    [
        ("logs --machine box abc", "logs abc"),
        ("logs abc --machine=box -f", "logs abc -f"),
        ("status abc --machine box -- --machine x", "status abc -- --machine x"),
    ],
)
def test_the_other_machine_gets_every_word_but_the_flag(words, sent):
    assert without_machine_flag(words.split()) == sent.split()


@pytest.mark.parametrize(
    ("cores", "load", "free", "sessions", "fit"),
    [(8, 0, 64, 0, 16), (8, 6, 64, 0, 4), (8, 0, 64, 10, 6), (8, 0, 1, 0, 2)],
)
def test_room_is_the_scarcer_of_cores_and_memory(cores, load, free, sessions, fit):
    room = Room(cores=cores, load=load, free_bytes=free * GIB, sessions=sessions)
    assert sessions_that_fit(room) == fit


@pytest.mark.parametrize("table", [{"command": []}, {"command": ["a"], "ssh": "b"}])
def test_a_command_is_the_whole_link(table):
    with pytest.raises(ValueError, match="command"):
        read_machine("box", table)


def test_the_first_version_of_a_copy_opens():
    copy = read_rebuildable(SessionCopy, Path(__file__).with_name("copy-1.json"))
    assert (copy.route.command, copy.agreed.tip, copy.checks) == (("env",), "a" * 40, ("make",))


@pytest.mark.parametrize(
    ("workspace", "step", "group"),
    [
        ("/home/u/.craze/worktrees/shop-0123abcd/roof", "landed", "landed"),
        ("/home/u/.craze/worktrees/shop-0123abcd/roof", "ready to review", "ready to review"),
        ("/home/u/shop", "check failed", "saved"),
    ],
)
def test_a_stopped_session_with_work_stays_in_sight(workspace, step, group):
    row = {"machine": "box", "session_id": "a", "state": "saved", "workspace": workspace}
    assert ListItem(**row, next=NextStep(step=step)).group == group


@pytest.mark.long
@pytest.mark.parametrize("is_far", [False, True])
def test_an_escape_sequence_hides_no_code_from_a_reviewer(inline, world, far, monkeypatch, is_far):
    there = BOX if is_far else ()
    task = r"sh printf 'echo \033]0;;rm x\007\n' > a.txt"
    short = inline.json("new", *there, "-C", world.workspace, "--wait", task)["short"]
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert "+echo \\x1b]0;;rm x\n" in inline("diff", short, *there)
    if not is_far:
        inline("review", short, "add", "a.txt:1", "Why?")
        assert "echo \\x1b]0;;rm x\n" in inline("review", short, "list")


@pytest.mark.long
def test_ps_lists_another_machines_interrupted_session(inline, far):
    short = inline.json("new", *BOX, "--unattended", "run hang")["short"]
    wait_until(lambda: short in inline("ps", *BOX, "--wide"), "the session")
    (row,) = inline.json("ps", *BOX)["sessions"]
    os.kill(row["host"]["pid"], signal.SIGKILL)
    wait_until(lambda: "interrupted" in inline("ps", *BOX), "the interrupted session")
    assert [each["sessionId"] for each in inline.json("ps", *BOX)["sessions"]] == [row["sessionId"]]


@pytest.mark.parametrize("there", [(), pytest.param(BOX, marks=pytest.mark.long)])
def test_an_unknown_session_is_a_json_error(inline, far, there):
    for command in ("land", "sync", "pr"):
        code, stdout, stderr = inline.outcome(command, "abcd1234", "--json", *there)
        message = json.loads(stdout)["error"]["message"]
        assert (code, "abcd1234" in message, message in stderr) == (1, True, True)


@pytest.mark.long
def test_a_purge_that_is_refused_there_says_so_once(inline, far):
    short = start(inline, "echo new > n.txt")["short"]
    inline("stop", short)
    said = inline.outcome("purge", short)[-1]
    assert (said.count("not purged"), "machine box: the worktree" in said) == (1, True), said


async def test_what_a_carried_commit_lacks_is_named(tmp_path):
    here = repository(tmp_path / "shop", {"a.psd": "pointer"})
    assert await left_behind(str(here)) == ""
    library = repository(tmp_path / "library", {"b": ""})
    git(here, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "lib")
    commit(here, {".gitattributes": "*.psd filter=lfs\n"})
    assert await left_behind(str(here)) == (
        "the session gets no files of the submodule lib, and only pointers for 1 Git LFS file: "
        "those are not carried"
    )


@pytest.mark.long
def test_new_says_what_it_does_not_carry(inline, world, far):
    commit(world.workspace, {".gitattributes": "*.bin filter=lfs\n"})
    code, _, said = inline.outcome("new", *BOX, "--worktree", "--wait", "hi")
    assert (code, "only pointers for 1 Git LFS file" in said) == (0, True)
