"""Earlier prompts, and stepping through them in the composer."""

from dataclasses import dataclass, field

from craze.store.history import add_to_history, read_history
from craze.tui.state.draft import Draft


@dataclass
class PromptHistory:
    _prompts: list[str] = field(default_factory=list)
    """While stepping: the draft that was there, then the history, newest first."""
    _index: int = 0

    def remember(self, text: str, session_id: str) -> None:
        self._prompts, self._index = [], 0
        if text.strip():
            add_to_history(text, session_id)

    def is_showing(self, draft: Draft) -> bool:
        return self._index > 0 and self._prompts[self._index] == draft.text

    def step(self, draft: Draft, back: int) -> None:
        """An edited prompt counts as a new draft, which stepping forward comes back to."""
        if not self.is_showing(draft):
            earlier = [text for text in read_history() if text != draft.text] if back > 0 else []
            self._prompts, self._index = [draft.text, *earlier], 0
        if 0 <= self._index + back < len(self._prompts):
            self._index += back
            draft.set(self._prompts[self._index])
