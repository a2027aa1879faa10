"""The runs of sessions, as their journals tell them. Everything here blocks."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from craze.store.journal_lines import DiagNote, Header
from craze.store.journal_reader import UnreadableJournal, read_journal
from craze.store.paths import craze_dir, display_path, journal_dir
from craze.system.files import reason
from craze.system.ids import is_session_id
from protocol import json_text
from protocol.codec import from_json
from protocol.control.events import Event
from protocol.times import Time

_OPENING_LINES = 8
_REPLAYED = b'"replayed":true'  # Inside a JSON string its quotes would be escaped.


@dataclass(frozen=True)
class Run:
    path: Path
    session_id: str
    incarnation: str
    provider: str
    workspace: str
    started_at: Time


def journal_root() -> Path:
    return craze_dir() / "journal"


def journal_paths(workspace: str | None = None) -> list[Path]:
    """Of one workspace or of all, oldest first."""
    if workspace is None:
        return sorted(journal_root().glob("*/*.jsonl"), key=lambda path: path.name)
    return sorted(journal_dir(workspace).glob("*.jsonl"))


def read_run(path: Path) -> Run | None:
    """None until the journal has named its session. Raises `UnreadableJournal`."""
    lines = islice(read_journal(path), _OPENING_LINES)
    if not isinstance(header := next(lines, None), Header):
        return None
    for line in lines:
        if isinstance(line, DiagNote) and line.kind == "craze_session":
            named = line.fields.get("crazeSessionId")
            if isinstance(named, str) and is_session_id(named):
                return Run(path, named, header.incarnation, header.provider, header.cwd, header.ts)
    return None


def read_runs(paths: Iterable[Path]) -> list[Run]:
    """A journal that cannot be read belongs to no session."""
    runs = []
    for path in paths:
        with suppress(UnreadableJournal):
            runs.append(read_run(path))
    return [run for run in runs if run]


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
