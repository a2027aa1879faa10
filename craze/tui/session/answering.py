"""Answering the card that is showing."""

from collections.abc import Callable
from functools import partial

from craze.tui.events import Key
from craze.tui.session.cancelling import cancel_turn
from craze.tui.session.seat import Seat
from craze.tui.text.spans import Target
from craze.tui.widgets.card import ANSWER_KINDS, picks_for
from protocol.control.asks import Answer, Ask, Permission, Question
from protocol.control.commands import AnswerAsk

_DIGITS = "123456789"


def press(seat: Seat, ask: Ask, key: Key) -> bool:
    if isinstance(ask, Question) and key.text and key.text in _DIGITS:
        _answer(seat, ask, picks_for(seat.view, ask).pick(_DIGITS.index(key.text)))
        return True
    return seat.keys.dispatch(key, _actions(seat, ask))


def click(seat: Seat, ask: Ask, target: Target) -> None:
    if target.kind == "option" and isinstance(ask, Question):
        _answer(seat, ask, picks_for(seat.view, ask).pick(int(target.id)))
    elif target.kind == "answer" and (action := _actions(seat, ask).get(target.id)):
        action()


def _actions(seat: Seat, ask: Ask) -> dict[str, Callable[[], object]]:
    answer = partial(_answer, seat, ask)
    if isinstance(ask, Question):
        picks = picks_for(seat.view, ask)
        return {
            "menu_up": partial(picks.move, -1),
            "menu_down": partial(picks.move, 1),
            "menu_toggle": picks.toggle,
            "menu_accept": lambda: answer(picks.confirm()),
            "menu_close": partial(answer, Answer(skip=True)),
        }
    if isinstance(ask, Permission):
        options = {action: ask.option_of_kind(*kinds) for action, kinds in ANSWER_KINDS.items()}
        answers = {action: Answer(each.option_id) for action, each in options.items() if each}
    else:
        answers = {"allow": Answer(accept=True), "reject": Answer(reject=True)}
    actions = {action: partial(answer, given) for action, given in answers.items()}
    return {**actions, "cancel": partial(cancel_turn, seat)}


def _answer(seat: Seat, ask: Ask, answer: Answer | None) -> None:
    async def send(answer: Answer) -> None:
        try:
            await seat.call(AnswerAsk(ask.id, answer))
        finally:
            seat.view.answered.discard(ask.id)

    if answer and seat.order(partial(send, answer)):
        seat.view.answered.add(ask.id)
        seat.view.picks, seat.view.card_scroll = None, 0
