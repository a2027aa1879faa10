"""`/diff` and `/rewind`: looking at what the turns changed, and taking it back."""

from collections.abc import Awaitable, Callable
from functools import partial

from actors import Latest, open_tasks
from craze.errors import Failure
from craze.system.terminal_text import row_text
from craze.tui.dialogs.diff import WHOLE_SESSION, DiffViewer
from craze.tui.dialogs.picker import Picker
from craze.tui.session.controller import SessionController
from craze.tui.state.popups import MenuItem
from craze.tui.text.units import counted
from craze.workspace.text import left_rows, rewound_heading, rewound_rows, shortfall, way_back
from protocol.control.workspace import PreviewRewind, Rewind, Rewound, ShowDiff

_MOST_DIGITS = 9
_MOST_ROWS = 1000


class _TurnPicker(Picker):
    width = 72

    def footer(self) -> str:
        return f"{self.keys.label('menu_accept')} rewind · {self.keys.label('menu_close')} close"


def show_diff(seat: SessionController, typed: str) -> None:
    turn = _turn_named(typed, "/diff [turn]") if typed else WHOLE_SESSION
    seat.spawn(partial(_open_viewer, seat, turn))


def rewind(seat: SessionController, typed: str) -> None:
    words = [word.removeprefix("--") for word in typed.split()]
    what = " ".join(word for word in words if word not in ("force", "dry-run"))
    act = partial(_preview if "dry-run" in words else _rewind, seat, force="force" in words)
    if not what:
        seat.spawn(partial(_pick_turn, seat, act))
    else:
        usage = "/rewind [turn|undo] [force] [dry-run]"
        seat.order(partial(act, 0 if what == "undo" else _turn_named(what, usage)))


def _turn_named(word: str, usage: str) -> int:
    if not (word.isdecimal() and len(word) <= _MOST_DIGITS and int(word)):
        raise Failure(f"usage: {usage}")
    return int(word)


async def _open_viewer(seat: SessionController, turn: int) -> None:
    async def follow_the_turn() -> None:
        shown = turn
        while True:
            shown = await wanted.wait_past(shown)
            viewer.show(shown, await seat.call(ShowDiff(shown)))
            seat.touch()

    wanted = Latest(turn)
    viewer = DiffViewer(seat.keys, wanted.publish)
    viewer.show(turn, await seat.call(ShowDiff(turn)))
    if seat.is_on_stage:
        async with open_tasks() as tasks:
            tasks.start_soon(follow_the_turn)
            await seat.stage.ask(viewer)


async def _pick_turn(seat: SessionController, act: Callable[[int], Awaitable[None]]) -> None:
    def chosen(choice: MenuItem) -> None:
        seat.order(partial(act, int(choice.id)))

    rows = [
        MenuItem(f"{each.turn}", f"{each.turn}", row_text(each.prompt), counted(each.files, "file"))
        for each in reversed((await seat.call(ShowDiff(stat=True))).turns)
    ]
    if seat.is_on_stage:
        seat.ask(_TurnPicker(seat.keys, "rewind the files to before turn", rows), chosen)


async def _rewind(seat: SessionController, turn: int, *, force: bool) -> None:
    """The host tells every client what was put back, in one line. Turn 0 is an undo."""
    rewound = await seat.call(Rewind(turn, not turn, force))
    _tell(seat, rewound, [] if rewound.count else [rewound_heading(rewound)])
    if remark := way_back(rewound, "/rewind undo"):
        seat.view.note(remark)


async def _preview(seat: SessionController, turn: int, *, force: bool) -> None:
    rewound = await seat.call(PreviewRewind(turn, not turn, force))
    _tell(seat, rewound, [rewound_heading(rewound, is_preview=True)])


def _tell(seat: SessionController, rewound: Rewound, heading: list[str]) -> None:
    for rows in filter(None, ([*heading, *rewound_rows(rewound)], left_rows(rewound))):
        more = [f"  and {len(rows) - _MOST_ROWS:,} more lines"] if rows[_MOST_ROWS:] else []
        seat.view.note("\n".join([*rows[:_MOST_ROWS], *more]))
    if rewound.notice:
        seat.view.note(rewound.notice)
    if fault := shortfall(rewound):
        seat.view.complain(fault)
