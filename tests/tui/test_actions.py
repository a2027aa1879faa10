"""The commands that act on a whole session, and the check for unknown commands."""

import os

import pytest
import trio

from craze.errors import Failure
from craze.store.prompt_history import read_history
from craze.store.session_metadata import save_parent_and_labels
from craze.tui.actions.table import parse_flags, propose
from craze.tui.options import OpenList
from craze.tui.state.action import SessionAction
from craze.tui.state.slash import unknown_command
from craze.workspace.worktrees.record import worktree_of
from protocol.control.events import MetaEvent
from protocol.control.settings import Delta, SlashRow, SlashRun, SlashSection
from tests.support.repository import git, repository
from tests.support.waiting import wait_until
from tests.tasks.landing_shop import Shop
from tests.tui.offline_screen import OfflineScreen


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("land", "", {}),
        ("land", " --keep --into=next -m 'a b'", {"--keep": "", "--into": "next", "-m": "a b"}),
        ("land", '--check "make -j2" --no-squash', {"--check": "make -j2", "--no-squash": ""}),
        ("fork", "--turn 2 don't use --force", {"--turn": "2", "words": "don't use --force"}),
        ("land", "--into --keep", None),
        ("land", "--check 'make", None),
        ("land", "--check make test", None),
        ("purge", "--force=no", None),
        ("purge", "--forse", None),
        ("shell", "ls", None),
    ],
)
def test_flags(name, text, flags):
    if flags is None:
        with pytest.raises(Failure, match=f"usage: /{name}"):
            parse_flags(name, text)
    else:
        assert parse_flags(name, text) == flags


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("/lnad now", "there is no /lnad; did you mean /land?"),
        ("/deplyo", "there is no /deplyo; did you mean /deploy?"),
        ("/zzz", "there is no /zzz here."),
        ("/Deploy it", None),
        ("/ops:deploy", None),
        ("/etc/hosts is wrong", None),
        ("/etc is full", None),
        ("/README.md is stale", None),
        (" /lnad", None),
        ("/", None),
    ],
)
def test_which_commands_are_unknown(text, told):
    row = SlashRow("deploy", "", "plugin", "ops", "ops:deploy", run=SlashRun("prompt"))
    screen = OfflineScreen().feed(MetaEvent(Delta(slash=SlashSection((row,)))))
    assert unknown_command(screen.view, text) == told


async def test_a_purge_warns_of_the_childrens_work_too(world):
    shop = Shop(world.workspace, world.home)
    (parent, _), (child, _) = await shop.session({"x": ""}), await shop.session({"y": ""})
    save_parent_and_labels(child.id, parent.id, ())
    action = SessionAction("purge", parent.id)
    warning = (await propose(action, {"--children": ""}, None, must_keep=False)).warning
    assert warning.startswith("Its worktree has")
    assert f"Session {child.short}'s worktree has" in warning


async def test_the_prompt_of_a_fork_that_fails_is_kept(world):
    flags = parse_flags("fork", "try it in Rust")
    with pytest.raises(Failure, match="no session"):
        await propose(SessionAction("fork", "abcd"), flags, None, must_keep=False)
    assert read_history() == ["try it in Rust"]


async def test_only_an_unknown_command_needs_a_second_enter(open_tui):
    async with open_tui(wait=False) as tui:
        await tui.play("<wait:text:❯>/research early<enter>/zzz <enter>")
        await tui.play("<wait:text:echo: /research early><wait:text:there is no /zzz><wait:idle>")
        assert tui.view.draft.text == "/zzz "
        await tui.play("<ctrl-u>/lnad it<enter><wait:text:did you mean /land?>")
        assert (tui.view.draft.text, tui.view.model.running) == ("/lnad it", False)
        await tui.play("<enter><wait:text:echo: /lnad it>")
        await tui.play("/sync<enter><wait:text:it has no worktree of its own>")


@pytest.mark.long
async def test_work_is_forked_landed_and_purged_without_leaving(world, open_tui, monkeypatch):
    repository(world.workspace, {"a.txt": "zero\n"})
    git(world.workspace, "config", "user.name", "Test")
    git(world.workspace, "config", "user.email", "test@example.com")
    shell, gate, done = world.bin / "my-shell", world.home / "gate", world.home / "done"
    world.program(shell.name, f'#!/bin/sh\necho "$CRAZE_PORT" > port.txt; : > {done}\n')
    async with open_tui(detach=True, first_screen=OpenList(), wait=False) as tui:
        await tui.play("<wait:text:new session>--worktree=first sh echo one > a.txt<enter>")
        await tui.play("<wait:text:ready to review><enter><wait:text:← sessions><wait:idle>")
        first = worktree_of(tui.view.mirror.info.session_id)
        await tui.play("/purge<enter><wait:text:Yes, purge it><down><enter>")
        assert "uncommitted" in await tui.see("was not purged")

        await tui.play("<esc>/fork --turn 1 carry on<enter><wait:text:after turn 1><down><enter>")
        screen = await tui.play("<wait:text:+ Briefing><wait:idle>")
        assert "❯ carry on" in screen
        assert "❯ You are taking over" not in screen
        fork = worktree_of(tui.view.mirror.info.session_id)
        monkeypatch.setenv("SHELL", str(shell))
        await tui.play("/shell<enter>")
        await trio.to_thread.run_sync(wait_until, done.exists, "the shell")
        monkeypatch.setenv("SHELL", "/bin/sh")

        os.mkfifo(gate)
        await tui.play(f"/land --check 'cat {gate}'<enter><wait:text:2 files, +2 −1>")
        assert "Yes, land it" in await tui.play("<enter><down>x<enter>")
        await tui.play("<down><enter><wait:text:checking: cat><esc><wait:text:/land Fork of>")
        await tui.play("<ctrl-d><wait:text:/land is running><enter>")
        await trio.Path(gate).write_text("")
        await tui.play("<wait:text:✓ /land><wait:text:✓ 1 landed>")
        assert git(world.workspace, "show", "HEAD:port.txt") == str(fork.port) != str(first.port)

        await tui.play("<up>/purge --force<enter><wait:text:Yes, purge it><down><enter>")
        await tui.see("✓ purged")
        assert not await trio.Path(first.path).exists()
