"""Running the built-in slash commands, with the handlers of `/clear`, `/export` and `/btw`."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from craze.agents.slash.catalog import ACTION_COMMANDS
from craze.client.session import OutcomeUnknown
from craze.errors import Failure
from craze.fleet.run_transcript import journaled_entries
from craze.store.earlier_runs import earlier_runs, session_runs
from craze.store.paths import display_path
from craze.system.files import os_errors_as
from craze.tui.dialogs.action import ActionDialog
from craze.tui.dialogs.pager import HelpDialog
from craze.tui.session import diff_rewind, settings
from craze.tui.session.controller import SessionController
from craze.tui.session.navigation import cycle_tasks, find
from craze.tui.state.action import ActionOutcome
from craze.tui.state.aside import Aside
from craze.tui.state.draft import Draft
from craze.tui.state.slash import available_commands
from craze.tui.text.export import as_markdown
from protocol.control.commands import QueueClear, Set, SetTitle, Stop
from protocol.control.queries import AskAside, CancelAside
from protocol.control.session_info import SessionInfo
from protocol.control.settings import SlashRow, SlashRun
from protocol.control.snapshot import Entry
from protocol.errors import ExpectedError


def run_command(controller: SessionController, row: SlashRow, argument: str) -> None:
    """Run the command in `row`. If it cannot run, raise `Failure` and keep the draft."""
    view, run = controller.view, row.run
    assert run
    if run.kind != "local" and run.method != Stop.METHOD and view.phase != "ready":
        raise Failure(f"/{row.name} has to wait until the session is ready")
    if controller.is_busy and not row.while_working:
        view.note(f"Finish or stop the running work first, then /{row.name}.")
        return
    typed, view.draft = view.draft, Draft()
    if run.arg == "required" and not argument:
        view.note(f"usage: /{row.name} <{run.arg_hint.strip('<>')}>")
        return
    try:
        _action(controller, run, argument)()
    except Failure:
        view.draft = typed
        raise


def _action(controller: SessionController, run: SlashRun, argument: str) -> Callable[[], object]:
    """Return the handler for a command. A local command is found under its own name."""
    if run.kind == "unavailable":
        return partial(controller.view.show_error, run.reason)
    if run.setting:
        return partial(settings.change, controller, partial(controller.call, Set(run.setting)))
    actions: dict[str, Callable[[], object]] = {
        SetTitle.METHOD: partial(controller.send, SetTitle(argument)),
        Stop.METHOD: partial(controller.leave, "quit"),
        "aside": partial(begin_side_question, controller, argument),
        "model": partial(settings.choose_model, controller, argument),
        "effort": partial(settings.choose_effort, controller, argument),
        "permissions": partial(settings.choose_permissions, controller, argument),
        "theme": partial(settings.choose_theme, controller, argument),
        "help": lambda: controller.ask(
            HelpDialog(controller.keys, available_commands(controller.view))
        ),
        "connect": partial(settings.connect_provider, controller),
        "clear": partial(_clear, controller),
        "tasks": partial(cycle_tasks, controller),
        "find": partial(find, controller, argument),
        "diff": partial(diff_rewind.review, controller, "diff", argument),
        "review": partial(diff_rewind.review, controller, "review", argument),
        "rewind": partial(diff_rewind.rewind, controller, argument),
        "export": partial(_export, controller, argument),
        "new": partial(controller.leave, "new"),
        "sessions": partial(controller.leave, "list"),
        "detach": partial(controller.leave, "detach"),
        "exit": partial(controller.leave, "quit"),
    }
    actions |= {row.name: partial(_act, controller, row.name, argument) for row in ACTION_COMMANDS}
    unknown = partial(controller.view.show_error, "this craze cannot run that command")
    return actions.get(run.method or run.picker or run.local or run.kind, unknown)


def _act(controller: SessionController, name: str, argument: str) -> None:
    """Begin an action such as `/land`. A fork opens, unless the user has turned to other things."""

    def open_started(outcome: ActionOutcome) -> None:
        dialog = controller.screens.dialog
        is_watched = isinstance(dialog, ActionDialog) and dialog.action.outcome is outcome
        if outcome.started and is_watched and controller.is_on_screen:
            if not outcome.details:
                controller.screens.dismiss()
            controller.leave(outcome.started)

    if controller.view.phase != "ready":
        raise Failure(f"/{name} has to wait until the session is ready")
    controller.actions.run(
        name, controller.session_id, argument, open_started, machine=controller.machine
    )


def _clear(controller: SessionController) -> None:
    view = controller.view
    view.log.clear(view.model)
    view.main_viewport.follow()
    view.offers_plan, controller.shell.unsent = False, ()
    if view.model.queue:
        controller.send(QueueClear())


def _export(controller: SessionController, name: str) -> None:
    """Save the transcript as Markdown. If the view holds only its end, read the journals."""
    view, main = controller.view, controller.view.model.main
    folder = Path(view.workspace if controller.is_local else ".")
    name = name or time.strftime("craze-%Y%m%d-%H%M%S.md")
    path = folder / (Path.home() / name[2:] if name.startswith("~/") else name)
    if main.trimmed or main.windowed or any(entry.cut for entry in main.entries):
        controller.spawn(partial(_export_from_journals, controller, path))
    else:
        _write_export(path, as_markdown(view.listed_title, main.entries))
        view.note(f"exported to {display_path(path)}")


async def _export_from_journals(controller: SessionController, path: Path) -> None:
    view = controller.view
    entries: Iterable[Entry] = view.model.main.entries[:]
    caveat = ": only what is shown, since this machine has no journal of the rest"
    info = view.mirror.info if view.mirror and controller.is_local else None
    if info and bool(await trio.to_thread.run_sync(_is_all_journaled, info)):
        entries, caveat = journaled_entries(info.workspace, info.session_id), ""
    await trio.to_thread.run_sync(_write_export, path, as_markdown(view.listed_title, entries))
    view.note(f"exported to {display_path(path)}{caveat}")


def _is_all_journaled(info: SessionInfo) -> bool:
    earlier = earlier_runs(session_runs(info.workspace, info.session_id), info.incarnation)
    return bool(earlier.runs) and earlier.is_whole


def _write_export(path: Path, document: Iterable[str]) -> None:
    with (
        os_errors_as(f"could not write {display_path(path)}"),
        path.open("x", encoding="utf-8") as file,
    ):
        file.writelines(document)


def begin_side_question(controller: SessionController, question: str) -> None:
    """Carry out `/btw`: open a thread of questions that leaves no trace in the session."""
    controller.view.aside = Aside(draft=Draft.of(question))
    ask_side_question(controller)


def ask_side_question(controller: SessionController) -> None:
    """Send the side thread's draft as its next question."""
    aside = controller.view.aside
    if aside is None or not (question := aside.draft.text.strip()):
        return
    if aside.asking:
        controller.flash("still answering")
    elif aside.is_full:
        controller.flash("this thread is full")
    else:
        call = AskAside(os.urandom(6).hex(), question, aside.prior())
        aside.draft = Draft()
        aside.ask(call.aside_id, question, controller.screens.now())
        controller.spawn(partial(_ask_side_question, controller, aside, call))


def close_side_question(controller: SessionController) -> None:
    async def cancel(aside_id: str) -> None:
        with suppress(ExpectedError):
            await controller.call(CancelAside(aside_id))

    aside, controller.view.aside = controller.view.aside, None
    if aside and aside.asking:
        controller.spawn(partial(cancel, aside.asking))


async def _ask_side_question(controller: SessionController, aside: Aside, call: AskAside) -> None:
    try:
        if controller.view.aside is aside:
            aside.answer(await controller.call(call))
    except OutcomeUnknown:
        aside.fail("connection lost — ask again")
    except ExpectedError as error:
        aside.fail(str(error))
