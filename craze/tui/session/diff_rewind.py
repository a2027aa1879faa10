"""The handlers of `/review`, `/diff` and `/rewind`, which show and undo a session's changes."""

from collections.abc import Awaitable, Callable
from functools import partial

from craze.errors import Failure
from craze.system.terminal_text import row_text
from craze.system.units import counted
from craze.tui.dialogs.picker import Picker
from craze.tui.session.controller import SessionController
from craze.tui.state.popups import MenuItem
from craze.workspace.rewind_text import (
    failure_reason,
    left_rows,
    rewound_heading,
    rewound_rows,
    undo_hint,
)
from protocol.control.workspace import PreviewRewind, Rewind, Rewound, ShowDiff

_MOST_DIGITS = 9
_MOST_ROWS = 1000


class _TurnPicker(Picker):
    width = 72

    def footer(self) -> str:
        return f"{self.keys.label('menu_accept')} rewind · {self.keys.label('menu_close')} close"


def review(controller: SessionController, command: str, typed: str) -> None:
    turn = _turn_named(typed, f"/{command} [turn]") if typed else 0
    if not controller.session_id:
        raise Failure(f"/{command} has to wait until the session is ready")
    controller.screens.expect_screen()
    controller.spawn(partial(_open_review, controller, turn))


def rewind(controller: SessionController, typed: str) -> None:
    words = [word.removeprefix("--") for word in typed.split()]
    what = " ".join(word for word in words if word not in ("force", "dry-run"))
    act = partial(_preview if "dry-run" in words else _rewind, controller, force="force" in words)
    if not what:
        controller.spawn(partial(_pick_turn, controller, act))
    else:
        usage = "/rewind [turn|undo] [force] [dry-run]"
        controller.enqueue(partial(act, 0 if what == "undo" else _turn_named(what, usage)))


def _turn_named(word: str, usage: str) -> int:
    if not (word.isdecimal() and len(word) <= _MOST_DIGITS and int(word)):
        raise Failure(f"usage: {usage}")
    return int(word)


async def _open_review(controller: SessionController, turn: int) -> None:
    from craze.tui.review.opening import open_hosts_diff, open_review  # It loads git and SQLite.

    if controller.shares_files or controller.machine:
        await open_review(
            controller.actions, controller.session_id, turn, machine=controller.machine
        )
    else:
        title = controller.view.listed_title
        await open_hosts_diff(controller.screens, title, controller.call, turn)


async def _pick_turn(controller: SessionController, act: Callable[[int], Awaitable[None]]) -> None:
    def chosen(choice: MenuItem) -> None:
        controller.enqueue(partial(act, int(choice.id)))

    rows = [
        MenuItem(f"{each.turn}", f"{each.turn}", row_text(each.prompt), counted(each.files, "file"))
        for each in reversed((await controller.call(ShowDiff(stat=True))).turns)
    ]
    if controller.is_on_screen:
        controller.ask(
            _TurnPicker(controller.keys, "rewind the files to before turn", rows), chosen
        )


async def _rewind(controller: SessionController, turn: int, *, force: bool) -> None:
    """Rewind to before `turn`, or undo the last rewind if it is 0.

    The host adds the heading to every client's transcript, so only the details are added here.
    """
    rewound = await controller.call(Rewind(turn, not turn, force))
    _show_result(controller, rewound, [] if rewound.count else [rewound_heading(rewound)])
    if note := undo_hint(rewound, "/rewind undo"):
        controller.view.note(note)


async def _preview(controller: SessionController, turn: int, *, force: bool) -> None:
    rewound = await controller.call(PreviewRewind(turn, not turn, force))
    _show_result(controller, rewound, [rewound_heading(rewound, is_preview=True)])


def _show_result(controller: SessionController, rewound: Rewound, heading: list[str]) -> None:
    for rows in filter(None, ([*heading, *rewound_rows(rewound)], left_rows(rewound))):
        more = [f"  and {len(rows) - _MOST_ROWS:,} more lines"] if rows[_MOST_ROWS:] else []
        controller.view.note("\n".join([*rows[:_MOST_ROWS], *more]))
    if rewound.notice:
        controller.view.note(rewound.notice)
    if fault := failure_reason(rewound):
        controller.view.show_error(fault)
