"""Answering the card that is showing.

The composer keeps the keyboard while a card is open, so typing is only ever typing. A card takes
its arrows and chords, and Enter once an arrow has chosen a row. Words that are sent to it reject
what it asks or answer its question, and never approve.
"""

from collections.abc import Callable
from functools import partial

from craze.tui.events import Key
from craze.tui.keymap import PASS
from craze.tui.session.cancelling import cancel_turn
from craze.tui.session.controller import SessionController
from craze.tui.session.sending import give_back
from craze.tui.state.card import Picks
from craze.tui.state.draft import Draft
from craze.tui.state.message import message_of
from craze.tui.state.slash import commands
from craze.tui.state.view import SessionView
from craze.tui.text.spans import ClickTarget
from protocol.control.asks import Answer, Question, rejection
from protocol.control.commands import AnswerAsk
from protocol.errors import ExpectedError


def shown_card(view: SessionView) -> Picks | None:
    """The open card, once it has been painted: nobody answers what they have not been shown."""
    return view.picks if view.card and view.picks and view.picks.ask == view.card.body.ask else None


def unchoose(view: SessionView) -> None:
    """Enter takes a row only straight after the arrows, with nothing typed or opened between."""
    if view.picks:
        view.picks.cursor = None


def press_chord(seat: SessionController, picks: Picks, key: Key) -> bool:
    chords = {
        row.action: partial(_send, seat, picks, row.answer) for row in picks.rows if row.action
    }
    return seat.keys.dispatch(key, chords)


def press(seat: SessionController, picks: Picks, key: Key) -> bool:
    """False for a key that is the composer's."""
    view, keys = seat.view, seat.keys
    if view.editing or view.in_shell_mode:
        return False
    moves_in_draft = "\n" in view.draft.text and (
        keys.means(key, "rows_up") or keys.means(key, "rows_down")
    )
    actions: dict[str, Callable[[], object]] = {
        "card_up": partial(picks.move, -1),
        "card_down": partial(picks.move, 1),
        "send": partial(_enter, seat, picks),
        "send_now": partial(_send_words, seat, picks),
        "cancel": partial(_dismiss, seat, picks),
    }
    if picks.cursor is not None and picks.item.allow_multiple:
        actions["menu_toggle"] = partial(picks.choose, picks.cursor)
    return not moves_in_draft and keys.dispatch(key, actions)


def click(seat: SessionController, picks: Picks, target: ClickTarget) -> None:
    _send(seat, picks, picks.choose(int(target.id)))


def _enter(seat: SessionController, picks: Picks) -> bool:
    has_words = picks.takes_draft and bool(seat.view.draft.text.strip())
    if has_words and (picks.cursor is None or picks.item.allow_multiple):
        return _send_words(seat, picks)
    if picks.cursor is not None:
        is_rejecting = picks.rows and picks.rows[picks.cursor].answer == rejection(picks.ask)
        if has_words and is_rejecting:
            return _send_words(seat, picks)
        _send(seat, picks, picks.confirm())
    elif seat.view.draft.text.strip():
        return PASS
    else:
        seat.flash(f"choose with {seat.keys.label('card_down')} first, or type your reply")
    return True


def _send_words(seat: SessionController, picks: Picks) -> bool:
    view, draft = seat.view, seat.view.draft
    text = message_of(draft, images_as_paths=True).text
    if not text or _is_a_command(view, text):
        return PASS
    if not view.can.answer_text:
        seat.flash("this session's host is too old to take a typed reply")
        return True
    seat.remember(text)
    view.draft, picks.takes_draft = Draft(), True
    is_question = isinstance(picks.ask, Question)
    _send(seat, picks, picks.confirm(text) if is_question else rejection(picks.ask, text), draft)
    return True


def _is_a_command(view: SessionView, text: str) -> bool:
    return any(f"/{row.name}".lower() == text.split()[0].lower() for row in commands(view))


def _dismiss(seat: SessionController, picks: Picks) -> None:
    if isinstance(picks.ask, Question):
        _send(seat, picks, rejection(picks.ask))
    else:
        cancel_turn(seat)


def _send(
    seat: SessionController, picks: Picks, answer: Answer | None, words: Draft | None = None
) -> None:
    """If the answer is not taken, `words` go back into the composer."""

    async def send(answer: Answer) -> None:
        try:
            await seat.call(AnswerAsk(ask_id, answer))
        except ExpectedError:
            if words:
                give_back(seat, words)
            raise
        finally:
            seat.view.answered.discard(ask_id)

    ask_id = picks.ask.id
    if answer is None:
        return
    if seat.order(partial(send, answer)):
        seat.view.answered.add(ask_id)
        seat.view.picks, seat.view.card_scroll = None, 0
    elif words:
        give_back(seat, words)
