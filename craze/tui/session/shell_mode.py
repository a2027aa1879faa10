"""Shell mode: runs a draft that starts with `!`, and keeps its result for the next prompt."""

from dataclasses import replace
from functools import partial

import trio

from craze.system.files import os_error_text
from craze.system.terminal_text import strip_controls
from craze.tui.desktop.programs import KEPT_BYTES, TIME_LIMIT, run_shell
from craze.tui.session.controller import SessionController
from craze.tui.state.draft import Draft
from protocol.control.snapshot import Entry
from protocol.control.tools import Tool
from protocol.text import size, truncate_start
from protocol.transcript.shell_context import ShellRun

_RESULTS = 3
_NO_STATUS = -1


def run_shell_draft(controller: SessionController) -> None:
    view, command = controller.view, controller.view.draft.text[1:].strip()
    if not controller.is_local:
        controller.flash("this session is on another machine")
    elif view.phase != "ready":
        controller.flash("the session is not ready yet")
    elif controller.shell.running:
        controller.flash("a command is already running")
    elif command:
        controller.remember(view.draft.text)
        view.draft, controller.shell.running = Draft(), trio.CancelScope()
        view.main_viewport.follow()
        tool = Tool(kind="execute", raw_input=command, status="in_progress")
        entry = view.log.add(Entry("", "shell", tool=tool), view.model)
        controller.spawn(partial(_run, controller, entry, tool, controller.shell.running))


def with_result(runs: tuple[ShellRun, ...], run: ShellRun) -> tuple[ShellRun, ...]:
    """Return `runs` with `run` added. The oldest are dropped to fit the count and size limits."""
    kept, room = list[ShellRun](), KEPT_BYTES
    for each in reversed((*runs, run)[-_RESULTS:]):
        if kept and size(each.command) + size(each.output) > room:
            break
        kept.insert(0, replace(each, output=truncate_start(each.output, room)))
        room -= size(each.command) + size(each.output)
    return tuple(kept)


async def _run(
    controller: SessionController, entry: Entry, tool: Tool, scope: trio.CancelScope
) -> None:
    def show(output: str) -> None:
        nonlocal tool
        tool = replace(tool, content_text=output)
        controller.view.log.update(replace(entry, tool=tool))
        controller.invalidate()

    status, ending = None, "killed"
    try:
        with scope:
            status = await run_shell(tool.raw_input, controller.view.workspace, show)
            ending = f"timed out after {TIME_LIMIT}s" if status is None else ""
    except OSError as error:
        ending = f"could not run it: {os_error_text(error)}"
    finally:
        controller.shell.running = None
    tool = replace(tool, status="completed", title=f"exit {status}" if status else ending)
    show(tool.content_text)
    run = ShellRun(
        tool.raw_input, _NO_STATUS if status is None else status, strip_controls(tool.content_text)
    )
    controller.shell.unsent = with_result(controller.shell.unsent, run)
