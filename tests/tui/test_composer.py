"""Mentions, pastes, images, shell mode, history and the editor."""

import os
from pathlib import Path

import pytest
from PIL import Image

from craze.client.images import attach_image, image_paths
from craze.errors import Failure
from craze.store.attachments import attachments_dir
from craze.store.prompt_history import read_history
from craze.tui.desktop import programs
from craze.tui.desktop.files import git_branch, list_files
from craze.tui.events import Key, Paste
from craze.tui.session.shell_mode import with_result
from protocol.transcript.shell_context import ShellRun


def picture(path, size=(16, 16), **options):
    Image.new("RGB", size, "red").save(path, **options)
    return path


async def test_a_mention_is_picked_through_its_folder(world, open_tui):
    (world.workspace / "my notes").mkdir()
    (world.workspace / "my notes" / "a.md").touch()
    async with open_tui() as tui:
        await tui.play("see @my<wait:idle><tab><enter>")
        assert tui.view.draft.text == 'see @"my notes/a.md" '
        assert "nothing matches" in await tui.play("@zz<wait:idle>")
        assert 'echo: see @"my notes/a.md" @zz' in await tui.play("<enter><wait:idle>")


async def test_files_come_from_git_or_else_from_a_walk(world, monkeypatch):
    monkeypatch.setenv("PATH", world.env["PATH"])
    for name in ("kept", "ignored", "node_modules/x"):
        (world.workspace / name).parent.mkdir(exist_ok=True)
        (world.workspace / name).touch()
    assert (await list_files(str(world.workspace))).lines == "kept\nignored"
    (world.workspace / ".gitignore").write_text("ignored\nnode_modules\n")
    world.run("git", "init", "-b", "topic/x")
    # A sandboxed agent can make a repository, and craze lists its files from outside the sandbox.
    world.run("git", "config", "core.fsmonitor", f"touch {world.root / 'ran'} #")
    assert (await list_files(str(world.workspace))).lines == "kept\n.gitignore"
    assert not (world.root / "ran").exists()
    assert git_branch(str(world.workspace / "node_modules")) == "topic/x"
    assert (await list_files("/no/such")).note == "could not list files: no such file or directory"


async def test_pastes_are_cleaned_refused_or_attached(open_tui):
    async with open_tui("prompt-dump") as tui:
        await tui.steps(Paste("a\r\n\tb\x1b[2J\x07"))
        assert tui.view.draft.text == "a\n\tb"
        assert "that paste is not text" in await tui.steps(Paste("\x89PNG\0\0"))
        assert "[Pasted #1 · 100 KiB]" in await tui.steps(Paste("0123456789abcde\n" * 6400))
        await tui.play("<enter><wait:idle>")
        [saved] = attachments_dir().iterdir()
        assert tui.view.model.turn.text == f"a\n\tb[Pasted text: {saved}]"
        assert saved.read_text() == "0123456789abcde\n" * 6400


async def test_a_pasted_path_becomes_an_image(world, open_tui):
    path = picture(world.root / "a shot.png")
    async with open_tui("prompt-dump") as tui:
        assert "❯ [Image #1]" in await tui.play(f"<paste:'{path}'><wait:idle>")
        assert "image: image/png" in await tui.play("<enter><wait:idle>")
        screen = await tui.play(f"<paste:{f'{path}{os.linesep}' * 11}><wait:idle>")
        assert "image not attached: a message holds 10 images" in screen
        assert tui.view.draft.text.count("a shot.png") == 11


async def test_ctrl_v_takes_an_image_and_else_text(world, open_tui):
    path = picture(world.root / "a.png")
    world.program(
        "wl-paste", f'#!/bin/sh\ncase "$*" in *image*) cat {path};; *) echo -n words;; esac'
    )
    world.env["WAYLAND_DISPLAY"] = "test"
    async with open_tui() as tui:
        await tui.play("<ctrl-v><wait:idle>")
        path.unlink()
        assert "❯ [Image #1]words" in await tui.play("<ctrl-v><wait:idle>")


@pytest.mark.parametrize(
    ("paste", "paths"),
    [
        ("/a\\ b.PNG '/c d.jpg'", ["/a b.PNG", "/c d.jpg"]),
        ("/a b.png\n", ["/a b.png"]),
        ("file:///a%20b.gif", ["/a b.gif"]),
        ("look at /a.png", []),
        ("a.png", []),
    ],
)
def test_which_pastes_are_images(paste, paths):
    assert image_paths(paste) == list(map(Path, paths))


def test_an_image_is_scaled_and_stripped(tmp_path):
    exif = Image.Exif()
    exif[0x010F] = "secret camera"
    stored = attach_image(picture(tmp_path / "a.jpg", (4000, 100), exif=exif))
    with Image.open(stored) as image:
        assert (image.size, stored.suffix) == ((2000, 50), ".jpg")
    assert b"secret" not in stored.read_bytes()
    assert attach_image(picture(tmp_path / "a.gif")).suffix == ".png"
    with pytest.raises(Failure, match="at least 8×8"):
        attach_image(picture(tmp_path / "tiny.png", (7, 9)))
    with pytest.raises(Failure, match="not an image"):
        attach_image(b"text")


async def test_a_shell_command_runs_here_and_rides_with_the_next_message(open_tui):
    async with open_tui() as tui:
        assert "shell · enter run · esc clear" in await tui.play("!seq 25; exit 3")
        screen = await tui.play("<enter><wait:idle><resize:100,40>")
        assert "! seq 25; exit 3\n  │ … 5 earlier lines" in screen
        assert "│ 25\n  exit 3" in screen
        await tui.play(" !hi<enter><wait:idle>")
        assert tui.view.model.turn.text.startswith('<shell_context>\n<command exit="3">seq 25')
        assert tui.view.model.main.entries[0].text == "!hi"
        await tui.play("again<enter><wait:idle>")
        assert tui.view.model.turn.text == "again"


async def test_a_shell_command_is_killed_with_its_children(world, open_tui, monkeypatch):
    async with open_tui() as tui:
        await tui.play("!sleep 601 & echo up$?; sleep 602<enter><wait:text:up0>")
        assert "a command is already running" in await tui.play("!true<enter>")
        assert "killed" in await tui.play("<ctrl-c><wait:idle>")
        await tui.play("<esc>!sleep 603 & echo ok<enter><wait:idle>")
        assert not world.processes("sleep 60")
        monkeypatch.setattr(programs, "TIME_LIMIT", 0.01)
        assert "timed out after" in await tui.play("!sleep 604<enter><wait:idle>")


def test_shell_results_share_one_size():
    runs = ()
    for number, size in enumerate((1, 1, 1, 1, 9000, 9000)):
        runs = with_result(runs, ShellRun(str(number), 0, "x" * size))
        assert [run.command for run in runs] == list(["0", "01", "012", "123", "234", "5"][number])


async def test_history_is_stepped_through_searched_and_kept(open_tui):
    async with open_tui() as tui:
        await tui.play("red apple<enter><wait:idle>green pear<enter><wait:idle>unsent<up><up><up>")
        assert tui.view.draft.text == "red apple"
        await tui.play("<down><down>")
        assert tui.view.draft.text == "unsent"
        await tui.play("<ctrl-r>PEAR gr<enter>!")
        await tui.quit("<ctrl-c><ctrl-d>")
    assert read_history() == ["green pear!", "green pear", "red apple"]


async def test_no_draft_is_lost_whichever_way_the_run_ends(open_tui):
    async with open_tui("hang") as tui:
        await tui.play("go<enter><wait:working>row<enter><wait:text:1 queued>displaced")
        await tui.play("<up><enter> edited")
        first = tui.view
        tui.headless.switcher.current.controller.leave("new")
        await tui.play("<wait:gone:1 queued><wait:idle>last")
        assert tui.view is not first
    assert set(read_history()) == {"go", "row", "row edited", "displaced", "last"}


async def test_the_editor_replaces_the_draft_unless_it_fails(world, open_tui, monkeypatch):
    runs = world.root / "runs"
    script = f'#!/bin/sh\necho >> {runs}; sed -i s/old/new/ "$1"'
    world.env["EDITOR"] = str(world.program("editor", script))
    async with open_tui() as tui:
        await tui.play("old text")
        tui.headless.screens.handle([Key("ctrl+x")] * 2)
        assert "❯ new text" in await tui.play("<wait:idle>")
        assert runs.read_text() == "\n"
        monkeypatch.setenv("EDITOR", "no-such-editor")
        screen = await tui.play("<ctrl-x><wait:idle>")
        assert "could not run no-such-editor" in screen
        assert "❯ new text" in screen
