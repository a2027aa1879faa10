"""The session list over real detached hosts."""

import errno
import os
import re
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from craze.fleet.summaries import set_summary
from craze.store.deferred import Condition, Deferred, DeferredStore, LandSession, task_id
from craze.store.index import read_index, record_session, remove_sessions, retitle_session
from craze.store.paths import index_path
from craze.store.prompt_history import read_history
from craze.store.registry import live_hosts
from craze.tui.key_script import parse_script
from craze.tui.options import OpenList
from tests.hub.conftest import CONFIG
from tests.hub.sshd import start_sshd
from tests.support.repository import git, repository, write
from tests.support.waiting import wait_until


async def test_sessions_are_started_answered_stopped_and_reopened_from_the_list(world, open_tui):
    (world.home / "api").mkdir()
    async with open_tui(detach=True, no_force=True) as tui:
        await tui.play("first<enter><wait:idle><left><wait:text:· here>")
        assert "names no directory" in await tui.play("@nowhere hi<enter>")
        assert "can't start grok" in await tui.play("<esc>/provider grok<enter>")
        await tui.play("<esc><esc>/model <wait:text:last seen>small<enter>")
        assert "new session → ~/api · cursor · fake-small" in await tui.play(
            "@~/a<enter>run permission"
        )
        await tui.play("<enter><wait:text:started in ~/api><wait:text:permission: echo hello>")

        await tui.play("<esc><wait:text:← sessions><wait:text:! 1 needs you>my draft")
        await tui.click("! 1 needs you")
        await tui.play("<wait:text:2 running><up><wait:text:$ echo hello><ctrl-y>")
        await tui.play("<wait:text:allowed: run permission><wait:text:1 unread><wait:text:│ hello>")

        screen = await tui.play("<enter><wait:text:Fake Small>run hang-ack<enter><wait:text:ack:>")
        assert "my draft" not in screen
        await tui.play("<left><wait:text:working 1><ctrl-x><wait:text:stopped: ><wait:text:2 idle>")
        assert "ctrl+x again closes it" in await tui.play("<ctrl-x>")
        await tui.play("<ctrl-x><wait:text:saved · 1 not running>")
        assert "no session to go back to" in await tui.play("<esc>")

        assert "❯ my draft" in await tui.play("<ctrl-f>first<enter><wait:text:← sessions>")
        await tui.play("<ctrl-u><left><wait:text:1 running><down><enter>")
        row = tui.where("run permission")  # Once it is selected, the preview has the title too.
        await tui.play(f"<click:{row}><click:{row}><wait:text:restored>")
        result = await tui.quit("<left><wait:text:2 running><ctrl-c><ctrl-c>")
        assert (result.exit_code, "keeps running" in result.lines[0]) == (0, True)
    assert len(live_hosts()) == 2


async def test_closing_a_session_calls_off_its_deferred_work(world, open_tui):
    async with open_tui(detach=True) as tui:
        await tui.play("first<enter><wait:idle><left><wait:text:1 idle>")
        session = tui.view.mirror.info.session_id
        later = Condition(not_before="2999-01-01T00:00:00Z")
        DeferredStore().save(
            Deferred(
                id=task_id(session),
                session_id=session,
                created_at=later.not_before,
                when=later,
                action=LandSession(),
            )
        )
        await tui.play("<ctrl-x><ctrl-x><wait:text:closed: >")
    assert DeferredStore().find(task_id(session)) is None


async def test_a_directory_alone_waits_for_its_prompt_and_a_lost_host_brings_the_list(
    world, open_tui
):
    async with open_tui(detach=True) as tui:
        [first] = live_hosts()
        await tui.play("<left><wait:text:· here>@. <enter><wait:text:not started>")
        assert len(live_hosts()) == 1
        await tui.play("hello<enter><wait:text:echo: hello>")
        [second] = [host for host in live_hosts() if host.pid != first.pid]
        psutil.Process(second.pid).kill()
        await tui.play("<wait:text:lost the connection to that session><wait:text:· ended>")


async def test_saved_sessions_are_kept_current_though_no_host_is_seen_to_come_or_go(
    world, open_tui
):
    def save(name):
        return record_session(provider="cursor", session_id=name, cwd="/srv", title=name)

    old = save("old one")
    async with open_tui(detach=True) as tui:
        await tui.play("<left><wait:text:· here><wait:text:1 not running><down><enter>")
        save("brief one")
        await tui.see("brief one")
        retitle_session(old.id, "renamed")
        await tui.see("renamed")
        remove_sessions([old.id])
        assert "brief one" in await tui.play("<wait:gone:renamed>")


async def test_saved_sessions_appear_though_the_first_read_of_the_index_fails(
    world, open_tui, monkeypatch
):
    def flaky_open(path, *rest, **options):
        if path == index_path() and faults:
            raise faults.pop()
        return real_open(path, *rest, **options)

    record_session(provider="cursor", session_id="old", cwd="/srv", title="old")
    real_open, faults = os.open, [OSError(errno.EIO, "Input/output error")]
    async with open_tui(detach=True) as tui:
        await tui.play("<wait:idle>")
        monkeypatch.setattr(os, "open", flaky_open)
        assert "1 not running" in await tui.play("<left><wait:text:1 not running>")
    assert not faults


async def test_prompts_start_back_to_back_as_confined_as_the_session_that_was_joined(
    world, open_tui, bubblewrap
):
    async with open_tui(detach=True, sandbox=True) as tui:
        await tui.quit("first<enter><wait:idle><ctrl-q>")
    async with open_tui(detach=True, continue_=True) as tui:
        assert "· sandbox ·" in await tui.play("<left><wait:text:· here>")
        tui.headless.screens.handle(parse_script("one<enter>two<enter>--worktree three<enter>four"))
        assert "starting 3…" in tui.screen
        await tui.play("<wait:gone:starting ><wait:text:❯ --worktree three>")
        await tui.play("<ctrl-d>")
        assert "--worktree three" not in await tui.play("<ctrl-c>")
        assert "needle" not in await tui.play("<ctrl-f>needle<ctrl-d><ctrl-c>")
        await tui.quit("<ctrl-d>")
    wait_until(lambda: len(read_index()) == 3, "the hosts to save their sessions")
    sandboxes = {row.title: row.saved_launch.sandbox for row in read_index()}
    assert sandboxes == {"first": True, "one": True, "two": True}
    assert read_history()[0] == "--worktree three\nfour"


@pytest.mark.long
async def test_worktrees_collide_and_a_summary_and_a_hit_lead_to_them(world, open_tui):
    repository(world.workspace, {"a.txt": "zero\n"})
    async with open_tui(detach=True, size=(120, 30)) as tui:
        await tui.play("a needle<enter><wait:idle>flood 99<enter><wait:idle>")
        await tui.play("sh echo mine > a.txt<enter><wait:idle><left><wait:text:· here>")
        assert "--base needs --worktree" in await tui.play("--base main hi<enter>")
        screen = await tui.play("<esc>--w<tab><backspace>=fix --base main sh echo its > a.txt")
        assert "workspace · worktree fix from main · cursor" in screen
        await tui.play("<enter><wait:text:started in a worktree of >")
        await tui.see("⇄ a.txt with sh echo its > a.txt (would conflict)")
        assert "craze/fix" in git(world.workspace, "branch")

        set_summary(tui.view.mirror.info.session_id, "half way")
        await tui.see("⇄ half way · exit 0")
        await tui.play("<ctrl-f>O: A NEEDLE<wait:text:in transcripts 1>")
        screen = await tui.play("<enter><wait:text:find · >")
        assert "  echo: a needle\n" in screen
        assert "more below" in await tui.play("<esc>")

        await tui.play("<left><wait:text:1 idle><ctrl-x><ctrl-x><wait:text:1 not running>")
        await tui.play("<ctrl-f>o: a needle<wait:text:in transcripts 1>")
        tui.headless.screens.current._controller.view.here_ended = (
            False  # As when the roster hears first.
        )
        await tui.play("<enter><wait:text:find · >")
        assert tui.view.search.found


async def test_the_list_opens_alone_and_leads_from_ask_to_ask_and_from_worktree_to_worktree(
    world, open_tui
):
    repository(world.workspace, {"a.txt": "zero\n"})
    alone = {"first_screen": OpenList(), "wait": False, "provider": "cursor", "no_force": True}
    async with open_tui(detach=True, size=(140, 30), **alone) as tui:
        await tui.see("No sessions yet")
        assert live_hosts() == []
        assert "plan mode · cursor" in await tui.play("--plan ")
        await tui.play("<esc>--worktree=one run permission<enter><wait:text:needs you 1>")
        assert "/workspace · worktree · cursor" in await tui.play("run permission")
        await tui.play("<enter><wait:text:needs you 2>")
        assert "worktrees" not in await tui.play("@")
        folders = {Path(host.workspace) for host in live_hosts()}
        assert len(folders - {world.workspace}) == 2

        [first] = [host for host in live_hosts() if host.workspace.endswith("/one")]
        write(Path(first.workspace), {"a.txt": "one\ntwo\n"})
        await tui.play("<backspace><ctrl-y><wait:text:allowed: ><wait:text:❯ ! run permission>")
        screen = await tui.play("<ctrl-y><wait:text:unread 1><wait:text:ready to review 1>")
        assert re.search(r"◆ run permission .* \+2 −1 .* workspace +one ", screen)
        await tui.play("<up><enter><wait:text:← sessions><left><wait:text:◇ run permission>")
        await tui.play("<ctrl-x><ctrl-x><wait:text:1 running><wait:text:not running>")
        assert "ready to review 1" in tui.screen
    listed = world.run("craze", "ps", "--all", "--no-hub").stdout
    assert re.search(r"stopped .*/workspace@craze/one .* ready to review \+2 -1 ", listed)


@pytest.mark.long
async def test_a_session_on_another_machine_is_started_answered_and_opened(world, open_tui):
    world.config(CONFIG)
    with closing(start_sshd(world)) as sshd:
        world.config(CONFIG + sshd.machine("box"))
        async with open_tui(detach=True, no_force=True, provider="fake") as tui:
            await tui.play("<left><wait:text:· here>@box:~/project run permission<enter>")
            await tui.play("<wait:text:started in box:~/project><wait:text:needs you 1><up>")
            assert "box:project" in await tui.see("$ echo hello")
            await tui.play("<ctrl-y><wait:text:2 idle><enter><wait:text:← sessions>")
            await tui.play("<wait:text:│ hello>!ls<enter><wait:text:on another machine>")
            assert len(live_hosts()) == 1
