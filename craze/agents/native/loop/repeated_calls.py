"""Stopping a model that makes the same call over and over."""

import json
from collections.abc import Iterable

from craze.llm.api.messages import ModelToolCall
from protocol import json_text

REFUSE_FROM = 3
END_FROM = 5


class LoopGuard:
    def __init__(self) -> None:
        self.tripped = False
        """The turn must end."""
        self._last = ("", "")
        self._in_a_row = 0

    def refusals(self, calls: Iterable[ModelToolCall]) -> dict[str, str]:
        """Count the calls, and say by id why any of them must not run."""
        refused = {}
        for call in calls:
            same = (call.name, _canonical(call.arguments))
            self._last, self._in_a_row = same, self._in_a_row + 1 if same == self._last else 1
            self.tripped |= self._in_a_row >= END_FROM
            if self.tripped:
                refused[call.id] = "Not run: the turn was ended for repeating one call."
            elif self._in_a_row >= REFUSE_FROM:
                refused[call.id] = (
                    f"Not run: this is the same call {self._in_a_row} times in a row. "
                    "Try something else, or tell the user what is in the way."
                )
        return refused


def _canonical(arguments: str) -> str:
    try:
        return json.dumps(json_text.loads(arguments.encode()), sort_keys=True)
    except ValueError:
        return arguments
