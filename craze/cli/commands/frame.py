"""`craze frame`: play keys into the TUI, with no terminal, and print its last frame."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from craze.cli.flags.checks import exclusive
from craze.cli.flags.launch import NO_SESSION_FLAGS, Continue, SessionFlags
from craze.cli.open_tui import open_launcher
from craze.cli.resolved_flags import resolve_flags
from craze.cli.signals import fail_on_signal
from craze.cli.usage_errors import one_of
from craze.errors import UsageError
from craze.store.config import load_config
from craze.store.index import record_session
from craze.system.units import parse_duration
from craze.tui.frame import Frame
from craze.tui.headless import HeadlessTui, WaitTimedOut, in_colour, open_headless
from craze.tui.key_script import Step, WaitStep, parse_script
from craze.tui.options import OpenFirst, PickSaved
from craze.tui.themes import DEFAULT, NAMES, find_theme

_MOST_CELLS = 1000


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class FrameFlags:
    keys: Annotated[
        str, Parameter(help="Text and <tokens> to play.", allow_leading_hyphen=True)
    ] = ""
    cols: Annotated[int, Parameter(help="The screen's width.")] = 100
    rows: Annotated[int, Parameter(help="The screen's height.")] = 30
    timeout: Annotated[str, Parameter(help="How long each wait may take.")] = "10s"
    theme: Annotated[str, Parameter(help="The colour theme.")] = DEFAULT
    fake_script: Annotated[str, Parameter(help="The fake agent's script.")] = ""
    seed_session: Annotated[
        tuple[str, ...], Parameter(help="A saved session, as provider:id:title. Repeatable.")
    ] = ()
    ansi: Annotated[bool, Parameter(help="Print in true colour.")] = False
    print_frames: Annotated[bool, Parameter(help="Print every frame to stderr.")] = False
    freeze: Annotated[bool, Parameter(help="Stop the clock and the spinner.")] = False


_DEFAULTS = FrameFlags()


async def frame(
    *,
    flags: FrameFlags = _DEFAULTS,
    session: SessionFlags = NO_SESSION_FLAGS,
    continue_: Continue = False,
    resume: Annotated[
        bool, Parameter(name=["--resume", "-r"], help="Pick a saved session.")
    ] = False,
) -> None:
    exclusive(continue_=continue_, resume=resume)
    steps, wait_seconds = parse_script(flags.keys), _wait_seconds(flags.timeout)
    if (theme := find_theme(flags.theme or DEFAULT)) is None:
        raise UsageError(f"--theme must be {one_of(NAMES)}")
    if not all(1 <= cells <= _MOST_CELLS for cells in (flags.cols, flags.rows)):
        raise UsageError(f"--cols and --rows must be from 1 to {_MOST_CELLS}")
    with _empty_home(flags.fake_script):
        settings = resolve_flags(session, load_config())
        _seed(flags.seed_session, settings.workspace)
        stopped = float(int(time.time()))
        async with (
            fail_on_signal(),
            open_launcher(settings, continue_=continue_, resume=resume) as launcher,
            open_headless(
                launcher,
                PickSaved() if resume else OpenFirst(),
                theme,
                (flags.cols, flags.rows),
                wait_seconds=wait_seconds,
                clock=(lambda: stopped) if flags.freeze else time.time,
            ) as headless,
        ):
            await _play(headless, steps, flags)


async def _play(headless: HeadlessTui, steps: Sequence[Step], flags: FrameFlags) -> None:
    def printed(frame: Frame) -> str:
        return in_colour(frame, headless.screens.theme) if flags.ansi else frame.text

    if flags.print_frames:
        headless.on_frame = lambda frame: print(printed(frame), "\f", sep="\n", file=sys.stderr)
    await headless.wait_for_first_screen()
    try:
        # A script that opens with a wait for text may be about the start itself.
        watches_start = steps and isinstance(steps[0], WaitStep) and steps[0].until == "text"
        script = steps if watches_start else [WaitStep("started"), *steps]
        print(printed(await headless.play(script)))
    except WaitTimedOut:
        print(printed(headless.screens.frame), file=sys.stderr)
        raise


def _wait_seconds(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError:
        raise UsageError("--timeout must be a duration such as 10s") from None


def _seed(sessions: Sequence[str], workspace: str) -> None:
    """Add the sessions of `--seed-session` to the index."""
    for session in sessions:
        provider, _, rest = session.partition(":")
        session_id, _, title = rest.partition(":")
        if not (provider and session_id):
            raise UsageError("--seed-session must be provider:id:title")
        record_session(provider=provider, session_id=session_id, cwd=workspace, title=title)


@contextmanager
def _empty_home(fake_script: str) -> Iterator[None]:
    """Switch to a temporary home, so that none of the user's files is read or written.

    The control socket is off too, so the session runs in this process.
    """
    with tempfile.TemporaryDirectory(prefix="craze-frame-") as home:
        for name in ("CRAZE_HOME", "CRAZE_PROVIDER"):
            os.environ.pop(name, None)
        os.environ.update(HOME=home, CRAZE_JOURNAL="0", CRAZE_CONTROL_SOCKET="0")
        if fake_script:
            os.environ["CRAZE_FAKE_SCRIPT"] = fake_script
        yield
