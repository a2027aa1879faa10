"""Key and click handlers for a card: the prompt that shows a permission, a question or a plan.

The composer keeps the keyboard while a card is open, so typing never answers by accident. A card
takes only its arrows and chords, and Enter once an arrow has selected a row. Text that is sent to a
card rejects the request or answers the question. It never approves.
"""

from collections.abc import Callable
from functools import partial

from craze.tui.events import Key
from craze.tui.keymap import PASS
from craze.tui.session.controller import SessionController
from craze.tui.session.turns import cancel_turn, restore_draft
from craze.tui.state.card import CardState
from craze.tui.state.draft import Draft, prompt_of
from craze.tui.state.session_view import SessionView
from craze.tui.state.slash import available_commands
from craze.tui.text.spans import ClickTarget
from protocol.control.asks import Answer, Question, rejection
from protocol.control.commands import AnswerAsk
from protocol.errors import ExpectedError


def shown_card(view: SessionView) -> CardState | None:
    """Return the open card's state once it has been drawn, so that nobody answers it unseen."""
    card, state = view.card, view.card_state
    return state if card and state and state.ask == card.body.ask else None


def clear_choice(view: SessionView) -> None:
    """Deselect the card's row, so that Enter answers only straight after the arrow keys."""
    if view.card_state:
        view.card_state.cursor = None


def press_chord(controller: SessionController, card_state: CardState, key: Key) -> bool:
    """Answer the card if `key` is the shortcut of one of its rows. Return whether it was."""
    chords = {
        row.action: partial(_send, controller, card_state, row.answer)
        for row in card_state.rows
        if row.action
    }
    return controller.keys.dispatch(key, chords)


def press(controller: SessionController, card_state: CardState, key: Key) -> bool:
    """Handle a key for the card. Return False if the key belongs to the composer."""
    view, keys = controller.view, controller.keys
    if view.editing or view.in_shell_mode:
        return False
    moves_in_draft = "\n" in view.draft.text and (
        keys.means(key, "rows_up") or keys.means(key, "rows_down")
    )
    actions: dict[str, Callable[[], object]] = {
        "card_up": partial(card_state.move, -1),
        "card_down": partial(card_state.move, 1),
        "send": partial(_enter, controller, card_state),
        "send_now": partial(_send_words, controller, card_state),
        "cancel": partial(_dismiss, controller, card_state),
    }
    if card_state.cursor is not None and card_state.item.allow_multiple:
        actions["menu_toggle"] = partial(card_state.choose, card_state.cursor)
    return not moves_in_draft and keys.dispatch(key, actions)


def click(controller: SessionController, card_state: CardState, target: ClickTarget) -> None:
    _send(controller, card_state, card_state.choose(int(target.id)))


def _enter(controller: SessionController, card_state: CardState) -> bool:
    """Handle Enter: send the typed reply or the selected row, or leave the draft to be queued."""
    has_words = card_state.takes_draft and bool(controller.view.draft.text.strip())
    if has_words and (card_state.cursor is None or card_state.item.allow_multiple):
        return _send_words(controller, card_state)
    if card_state.cursor is not None:
        rows, no = card_state.rows, rejection(card_state.ask)
        if has_words and rows and rows[card_state.cursor].answer == no:
            return _send_words(controller, card_state)
        _send(controller, card_state, card_state.confirm())
    elif controller.view.draft.text.strip():
        return PASS
    else:
        controller.flash(
            f"choose with {controller.keys.label('card_down')} first, or type your reply"
        )
    return True


def _send_words(controller: SessionController, card_state: CardState) -> bool:
    """Send the draft as the answer to a question, or as the reason for a rejection."""
    view, draft = controller.view, controller.view.draft
    text = prompt_of(draft, images_as_paths=True).text
    if not text or _is_a_command(view, text):
        return PASS
    if not view.can.answer_text:
        controller.flash("this session's host is too old to take a typed reply")
        return True
    controller.remember(text)
    view.draft, card_state.takes_draft = Draft(), True
    is_question = isinstance(card_state.ask, Question)
    answer = card_state.confirm(text) if is_question else rejection(card_state.ask, text)
    _send(controller, card_state, answer, draft)
    return True


def _is_a_command(view: SessionView, text: str) -> bool:
    return any(
        f"/{row.name}".lower() == text.split()[0].lower() for row in available_commands(view)
    )


def _dismiss(controller: SessionController, card_state: CardState) -> None:
    if isinstance(card_state.ask, Question):
        _send(controller, card_state, rejection(card_state.ask))
    else:
        cancel_turn(controller)


def _send(
    controller: SessionController,
    card_state: CardState,
    answer: Answer | None,
    words: Draft | None = None,
) -> None:
    """Send `answer`, unless it is None. If that fails, `words` return to the composer."""

    async def send(answer: Answer) -> None:
        try:
            await controller.call(AnswerAsk(ask_id, answer))
        except ExpectedError:
            if words:
                restore_draft(controller, words)
            raise
        finally:
            controller.view.answered.discard(ask_id)

    ask_id = card_state.ask.id
    if answer is None:
        return
    if controller.enqueue(partial(send, answer)):
        controller.view.answered.add(ask_id)
        controller.view.card_state, controller.view.card_scroll = None, 0
    elif words:
        restore_draft(controller, words)
