"""`/diff` and `/rewind`: looking at what the turns changed, and taking it back."""

from functools import partial

from actors import Latest, open_tasks
from craze.errors import Failure
from craze.system.terminal_text import row_text
from craze.tui.dialogs.diff import WHOLE_SESSION, DiffViewer
from craze.tui.dialogs.picker import Picker
from craze.tui.session.seat import Seat
from craze.tui.state.popups import Choice
from craze.tui.text.figures import counted
from craze.workspace.wording import rewound_line, untouched_line
from protocol.control.workspace import Rewind, ShowDiff

_MOST_DIGITS = 9


class _TurnPicker(Picker):
    width = 72

    def footer(self) -> str:
        return f"{self.keys.label('menu_accept')} rewind · {self.keys.label('menu_close')} close"


def show_diff(seat: Seat, typed: str) -> None:
    turn = _turn_named(typed, "/diff [turn]") if typed else WHOLE_SESSION
    seat.spawn(partial(_open_viewer, seat, turn))


def rewind(seat: Seat, typed: str) -> None:
    words = [word.removeprefix("--") for word in typed.split()]
    force, what = "force" in words, " ".join(word for word in words if word != "force")
    if not what:
        seat.spawn(partial(_pick_turn, seat, force))
    else:
        turn = 0 if what == "undo" else _turn_named(what, "/rewind [turn|undo] [force]")
        seat.order(partial(_rewind, seat, Rewind(turn, what == "undo", force)))


def _turn_named(word: str, usage: str) -> int:
    if not (word.isdecimal() and len(word) <= _MOST_DIGITS and int(word)):
        raise Failure(f"usage: {usage}")
    return int(word)


async def _open_viewer(seat: Seat, turn: int) -> None:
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


async def _pick_turn(seat: Seat, force: bool) -> None:
    def chosen(choice: Choice) -> None:
        seat.order(partial(_rewind, seat, Rewind(int(choice.id), force=force)))

    rows = [
        Choice(f"{each.turn}", f"{each.turn}", row_text(each.prompt), counted(each.files, "file"))
        for each in reversed((await seat.call(ShowDiff(stat=True))).turns)
    ]
    if seat.is_on_stage:
        seat.ask(_TurnPicker(seat.keys, "rewind the files to before turn", rows), chosen)


async def _rewind(seat: Seat, call: Rewind) -> None:
    """The host tells every client what was put back."""
    rewound = await seat.call(call)
    outcome = "/rewind undo takes this back" if rewound.count else rewound_line(rewound)
    for remark in filter(None, (untouched_line(rewound), outcome)):
        seat.view.note(remark)
