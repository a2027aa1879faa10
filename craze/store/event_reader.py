"""Reading a journal's events as it grows."""

from collections.abc import Iterator
from pathlib import Path

from craze.store.journal_reader import UnreadableJournal
from craze.store.paths import display_path
from craze.system.files import reason
from protocol import json_text
from protocol.codec import from_json
from protocol.control.events import Event

_REPLAYED = b'"replayed":true'  # Inside a JSON string its quotes would be escaped.


class EventReader:
    """A journal's events, from `offset` on. Iterating again gives those that were added since."""

    def __init__(self, path: Path, offset: int = 0, *, with_replay: bool) -> None:
        """Without `with_replay`, the history that the agent told again on a load is left out."""
        self.offset = offset
        """Just past the last whole line that was read."""
        self.damaged = 0
        """How many lines could not be understood. They cost the others nothing."""
        self._path, self._with_replay = path, with_replay

    def __iter__(self) -> Iterator[tuple[int, Event]]:
        """Raises `UnreadableJournal`."""
        try:
            with self._path.open("rb") as file:
                file.seek(self.offset)
                for line in file:
                    if not line.endswith(b"\n"):
                        return
                    self.offset += len(line)
                    if numbered := self._event_in(line):
                        yield numbered
        except OSError as error:
            shown = display_path(self._path)
            raise UnreadableJournal(f"cannot read the journal {shown}: {reason(error)}") from None

    def _event_in(self, line: bytes) -> tuple[int, Event] | None:
        if line.isspace() or (not self._with_replay and _REPLAYED in line):
            return None
        try:
            members = json_text.loads(line)
            if members["type"] == "event" and "event" in members:
                return int(members["seq"]), from_json(Event, members["event"])
        except (ValueError, TypeError, KeyError):
            self.damaged += 1
        return None
