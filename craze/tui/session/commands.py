"""Running a built-in slash command."""

from collections.abc import Callable
from functools import partial

from craze.errors import Failure
from craze.tui.dialogs.help import Help
from craze.tui.session import connecting, diff_rewind, settings, side_question
from craze.tui.session.controller import SessionController
from craze.tui.session.navigation import cycle_tasks, find
from craze.tui.state.draft import Draft
from craze.tui.state.slash import commands
from protocol.control.commands import QueueClear, Set, SetTitle, Stop
from protocol.control.settings import SlashRow, SlashRun


def run_command(seat: SessionController, row: SlashRow, argument: str) -> None:
    """A command that cannot run raises `Failure`, and keeps its draft."""
    view, run = seat.view, row.run
    assert run
    if run.kind != "local" and run.method != Stop.METHOD and view.phase != "ready":
        raise Failure(f"/{row.name} has to wait until the session is ready")
    if seat.is_busy and not row.while_working:
        return view.note(f"Finish or stop the running work first, then /{row.name}.")
    typed, view.draft = view.draft, Draft()
    if run.arg == "required" and not argument:
        return view.note(f"usage: /{row.name} <{run.arg_hint.strip('<>')}>")
    try:
        _action(seat, run, argument)()
    except Failure:
        view.draft = typed
        raise


def _action(seat: SessionController, run: SlashRun, argument: str) -> Callable[[], object]:
    if run.kind == "unavailable":
        return partial(seat.view.complain, run.reason)
    if run.setting:
        return partial(settings.change, seat, partial(seat.call, Set(run.setting)))
    actions: dict[str, Callable[[], object]] = {
        SetTitle.METHOD: partial(seat.send, SetTitle(argument)),
        Stop.METHOD: partial(seat.leave, "quit"),
        "aside": partial(side_question.begin, seat, argument),
        "model": partial(settings.choose_model, seat, argument),
        "effort": partial(settings.choose_effort, seat, argument),
        "permissions": partial(settings.choose_permissions, seat, argument),
        "theme": partial(settings.choose_theme, seat, argument),
        "help": lambda: seat.ask(Help(seat.keys, commands(seat.view))),
        "connect": partial(connecting.connect, seat),
        "clear": partial(_clear, seat),
        "tasks": partial(cycle_tasks, seat),
        "find": partial(find, seat, argument),
        "diff": partial(diff_rewind.show_diff, seat, argument),
        "rewind": partial(diff_rewind.rewind, seat, argument),
        "export": partial(_export, seat, argument),
        "new": partial(seat.leave, "new"),
        "sessions": partial(seat.leave, "list"),
        "detach": partial(seat.leave, "detach"),
        "exit": partial(seat.leave, "quit"),
    }
    unknown = partial(seat.view.complain, "this craze cannot run that command")
    return actions.get(run.method or run.picker or run.local or run.kind, unknown)


def _clear(seat: SessionController) -> None:
    view = seat.view
    view.log.clear(view.model)
    view.main_viewport.follow()
    view.offers_plan, seat.shell.unsent = False, ()
    if view.model.queue:
        seat.send(QueueClear())


def _export(seat: SessionController, name: str) -> None:
    from craze.tui.session.exporting import export

    export(seat, name)
