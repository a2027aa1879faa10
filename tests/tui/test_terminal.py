"""The TUI on a real pty: what it reads, what it writes, and what it leaves behind."""

import re
import signal
import sys

import pytest
from urwid.display.escape import process_keyqueue

from craze.store.attachments import attachments_dir
from craze.store.prompt_history import read_history
from craze.store.registry import live_hosts
from craze.tui.events import Key, Mouse, Paste
from craze.tui.terminal.decoder import Decoder, respelled
from craze.tui.terminal.palette import Palette
from craze.tui.text.spans import ACCENT, PLAIN, Style
from craze.tui.themes import Theme
from tests.tui.flow import outlive_the_terminal, send
from tests.tui.pty_run import PtyRun

FAKE = 'provider = "fake"\n[agents.fake]\ncommand = ["craze-fake-agent"]\n'
CRAZE = ("craze", "--provider", "fake")
READY = "◆ agent"
# The real command. SIGUSR1 makes its next frame raise, as a bug would, and SIGUSR2 Trio's own loop.
CRASHES = (signal.SIGUSR1, signal.SIGUSR2)
CRASHING = """
import signal, sys
from craze.cli.main import main
def fail_in(function):
    def watch(frame, event, _):
        if event == "call" and frame.f_code.co_name == function:
            raise RuntimeError("an unexpected fault")
    return lambda *_: sys.setprofile(watch)
signal.signal(signal.SIGUSR1, fail_in("_compose"))
signal.signal(signal.SIGUSR2, fail_in("get_events"))
sys.exit(main())
"""


@pytest.fixture(autouse=True)
def _fake_provider(world):
    world.config(FAKE)


def assert_restored(run):
    modes = dict(re.findall(rb"\x1b\[\?(\d+)([hl])", bytes(run.output)))
    assert {mode for mode, state in modes.items() if state == b"h"} == {b"25"}
    assert run.output.rindex(b"\x1b]111") > run.output.rindex(b"\x1b]11;#")
    assert run.modes() == run.modes_before


def test_a_session_outlives_its_terminal(world, tmux):
    gate = world.fifo()
    outlive_the_terminal(
        world,
        tmux,
        ask="run permission",
        output="hello",
        slow=f"hold {gate}",
        finish=lambda: world.release(gate),
        ending="echo: hold",
    )


def test_in_process_a_closed_terminal_ends_the_session(world, tmux):
    terminal = tmux.start(*CRAZE, "--no-force", env={"CRAZE_DETACH": "0"})
    terminal.wait_for(READY)
    send(terminal, "run permission")
    terminal.wait_for("or type why not")
    terminal.keys("Escape")
    terminal.wait_for("cancelled")
    terminal.resize(39, 12)
    terminal.wait_for("terminal too small")
    terminal.kill()
    world.wait_for_no_processes()


@pytest.mark.parametrize(
    ("ending", "hosts_left"),
    [("\x03\x04", 0), ("\x11", 1), (signal.SIGTERM, 1), *((each, 1) for each in CRASHES)],
    ids=["ctrl+d", "detach", "SIGTERM", "crash", "crash in Trio"],
)
def test_the_terminal_is_restored(world, ending, hosts_left):
    with PtyRun(world, sys.executable, "-c", CRASHING, *CRAZE[1:]) as run:
        run.wait_for(READY)
        run.write("run hang-ack\rqueued\runsent")
        run.wait_for_bytes(b"\x1b[?1003h")
        run.wait_for("❯ unsent")
        (run.write if isinstance(ending, str) else run.process.send_signal)(ending)
        assert run.finish() == (ending in CRASHES)
        assert_restored(run)
        on_the_shells_screen = run.output.rpartition(b"\x1b[?1049l")[2]
        assert (b"an unexpected fault" in on_the_shells_screen) == (ending in CRASHES)
        assert (b"keeps running; `craze attach " in on_the_shells_screen) == (ending == "\x11")
    assert read_history()[0] == "unsent"
    assert len([host for host in live_hosts() if not host.stopping]) == hosts_left


def test_a_suspended_craze_gives_the_terminal_back_and_keeps_its_draft(world):
    with PtyRun(world, "bash", "--norc", "--noediting", env={"CRAZE_DETACH": "0"}) as run:
        run.write(f"{' '.join(CRAZE)}\n")
        run.wait_for(READY)
        run.write("abc\x1a")
        run.wait_for_bytes(b"Stopped")
        assert_restored(run)
        start = len(run.output)
        run.write("fg; exit\n")
        run.wait_for_bytes(READY.encode(), start)
        run.write("d")
        run.wait_for("❯ abcd")
        run.write("\x03\x04")
        assert run.finish() == 0
        assert_restored(run)


def test_keys_pastes_and_escape_sequences(world):
    editor = world.program("editor", '#!/bin/sh\nread word; echo "$word" > "$1"')
    with PtyRun(
        world, *CRAZE, env={"CRAZE_DETACH": "0", "EDITOR": editor, "COLORTERM": "24bit"}
    ) as run:
        run.wait_for(READY)
        assert b"38;2;232;163;61" in run.output
        run.write("a\nb\x1b[200~c\r")
        run.read(0.1)
        run.write("\n日本".encode()[:-1])
        run.write("日本".encode()[-1:] + b"\x1b[201~")
        run.wait_for("日本")
        assert [row.rstrip() for row in run.screen.display[-6:-3]] == ["❯ a", "  bc", "  日本"]

        run.write("\x1b[200~" + "0123456789abcd\r\n" * 7000 + "\x1b[201~")
        run.wait_for("[Pasted #1")
        assert [path.read_text() for path in attachments_dir().iterdir()] == [
            "0123456789abcd\n" * 7000
        ]
        assert "echo:" not in run.text()

        run.write("\x18")
        run.until(lambda: run.modes() == run.modes_before, "the editor")
        run.write("run escapes\r")
        run.wait_for("❯ run escapes")
        start = len(run.output)
        run.write("\rrun hang-ack\r")  # A turn as short as the first may never be drawn.
        run.wait_for("ack: run hang-ack")
        run.wait_for_bytes("❖".encode(), start)
        start_of_cancel = len(run.output)
        run.write("\x1b")
        run.wait_for_bytes("✦".encode(), start_of_cancel)
        assert not re.search(rb"\x1b\]52|\x1b\[2J|\xc2[\x80-\x9f]", run.output[start:])

        run.write("\x19")
        run.wait_for_bytes(b"\x1b]52;c;", start)
        run.write("\x03")
        assert run.finish() == 0
        assert_restored(run)


def test_the_terminal_can_be_left_alone(world):
    world.config(f"terminal_title = false\n{FAKE}")
    with PtyRun(world, "craze", "--no-mouse", "--no-background") as run:
        run.wait_for("provider")
        run.write("\x03")
        assert run.finish() == 0
    assert not re.search(rb"\x1b\][02];|\x1b\]1[01];#|\x1b\]11[01]|\x1b\[\?100[0-3]h", run.output)


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (b"\x1b[1092::97;5u", "ctrl+a"),
        (b"\x1b[1092::97;7u", "ctrl+alt+a"),
        (b"\x1b[1092:1060:97;2u", "Ф"),
        (b"\x1b[106::99;5u", "ctrl+j"),  # On Dvorak the letter counts, and not its place.
    ],
)
def test_a_chord_works_on_any_layout(sent, expected):
    names, _ = process_keyqueue(list(respelled(sent)), more_available=False)
    assert Decoder().decode(names) == [Key(expected)]


def test_decoding():
    keys = ["meta enter", " ", "page up", "shift tab", ("mouse press", 4, 1, 2), "<0>"]
    events = Decoder().decode([*keys, "begin paste", "a", "enter", "up", "<255>", "end paste"])
    assert [event.name if isinstance(event, Key) else event for event in events] == [
        "alt+enter",
        "space",
        "pgup",
        "shift+tab",
        Mouse("wheel up", 1, 2),
        Paste("a\r\ufffd"),
    ]


@pytest.mark.parametrize(
    ("colours", "background", "style", "expected"),
    [
        (2**24, True, PLAIN, ("#c9c9d4", "#0c0c11")),
        (2**24, False, PLAIN, ("default", "default")),
        (2**24, True, Style(bg="selection"), ("#c9c9d4", "#43321c")),
        (256, True, Style("ok", "added"), ("#6fbf73", "#0c0c11")),
        (16, True, ACCENT, ("brown", "default")),
        (16, True, Style(bg="selection"), ("default,standout", "default")),
        (1, True, ACCENT, ("default", "default")),
    ],
)
def test_colours_step_down(colours, background, style, expected):
    attribute = Palette(Theme("craze-dark"), colours, background).attribute(style)
    assert (attribute.foreground, attribute.background) == expected
