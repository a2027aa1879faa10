"""How every client with a message box sends a prompt, and keeps it in the history."""

from craze.agents.known_keys import without_keys
from craze.store.prompt_history import add_to_history
from protocol.control.commands import PromptMode
from protocol.control.errors import Refusal
from protocol.control.session_info import Capabilities
from protocol.transcript.model import SessionModel


def mode_for_now(text: str, can: Capabilities, model: SessionModel) -> PromptMode:
    """Choose how to send a prompt that should not wait. `send_now` cancels the running turn."""
    if not can.interject:
        return "send_now"
    # `/compact` needs a turn of its own, and only a turn that craze began takes more text.
    return "queue" if text.split()[:1] == ["/compact"] or not model.turn.id else "interject"


def missed_its_turn(error: Exception, mode: PromptMode) -> bool:
    """Say whether a prompt was refused only because its turn is over, and so should be queued."""
    is_over = isinstance(error, Refusal) and error.reason in ("not_in_turn", "foreign_turn")
    return is_over and mode != "queue"


def attaches_images(can: Capabilities, mode: PromptMode) -> bool:
    """Say whether images go with the prompt. If they cannot, their marks name their files."""
    return can.prompt_images and mode != "interject"


def image_mark(number: int, path: str, *, is_attached: bool) -> str:
    """Return the text that stands for an image in a prompt."""
    return f"[Image #{number}]" if is_attached else f"[Image #{number}: {path}]"


def remember_prompt(text: str, session_id: str = "") -> None:
    """Add what a person typed to the prompt history, which gets no key."""
    add_to_history(without_keys(text), session_id)
