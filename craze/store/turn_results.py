"""`results/ID/`: the result of each of a session's turns, and its prompts that never ran.

Only the session's host writes these files. `state.json` names the newest result, so reading that
costs two small files however many there are. Each file is replaced by rename.
"""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Literal, TypeVar

from craze.errors import Failure
from craze.store.journal_events import EventReader
from craze.store.journal_reader import UnreadableJournal, find_journal
from craze.store.paths import craze_dir, display_path
from craze.system.directories import make_directories
from craze.system.files import os_error_text, os_errors_as, read_text, replace_file, sync_file
from craze.system.ids import is_session_id
from protocol.codec import DecodeError, encode, from_json, leftovers, member, parse_json
from protocol.control.events import Event, Row, TurnEvent
from protocol.control.launch import LaunchSpec
from protocol.control.results import NEWEST, FoundResult, ResultQuery, ResultSummary, TurnResult
from protocol.control.session_info import Hold
from protocol.frozen import frozen
from protocol.patterns import lazy_pattern
from protocol.transcript.results import as_host_died, summary_of
from protocol.transcript.shell_context import strip
from protocol.transcript.turn_output import TurnOutput


def with_journaled_output(running: TurnResult, workspace: str) -> TurnResult:
    """Add to a turn that never ended what it had said and done when its host died.

    `running` was stored as the turn began, so only the journal has the rest. It blocks, and reads
    the journal backward as far as the turn's start.
    """
    path = find_journal(workspace, running.incarnation)
    if path is None or not (events := _events_of_last_turn(path, running.turn)):
        return running
    output = TurnOutput()
    output.notes += running.notes
    for event in events:
        output.fold(event)
    return output.added_to(running, events[-1].at)


def _events_of_last_turn(path: Path, turn_id: str) -> list[Event]:
    """The events of the journal's last turn, or none if that is not `turn_id`.

    A turn that only ran a check gives none either, since its result repeats the turn before it.
    """
    events: list[Event] = []
    with suppress(UnreadableJournal):
        for event in EventReader(path, with_replay=False).backward():
            events.append(event)
            if isinstance(event, TurnEvent) and event.turn.phase == "started":
                is_wanted = event.turn.id == turn_id and event.turn.origin != "check"
                return events[::-1] if is_wanted else []
    return []


T = TypeVar("T")
VERSION = 1
RUN_ENDED = "the session ended"
_TEXT_WITHHELD = "its text was not kept, since the journal was off"
_STATE, _UNSENT = "state.json", "unsent.json"
_RESULT = lazy_pattern(r"(\d+)-turn-(\d+)\.json")


class DamagedResults(Failure):
    """One of the files cannot be decoded, and not because a newer craze wrote it."""


@frozen(kw_only=True)
class _Record:
    version: int = member(VERSION, required=True)
    unknown: Mapping[str, object] = leftovers()


@frozen(kw_only=True)
class UnfinishedTurn:
    """What a later host needs in order to go on with a turn."""

    incarnation: str
    recovered: tuple[str, ...] = ()
    """The earlier runs whose queue that run took over. A kill may have left it in their name."""
    rest: Literal["prompt", "work", "check", "queue"]
    """The first thing that is left to do. With `prompt`, the agent has not had that yet."""
    prompt: Row
    """The request that began it, with its check."""
    files: tuple[str, ...] = ()
    """What it had changed when its files were last recorded."""
    limited: Hold | None = None
    unknown: Mapping[str, object] = leftovers()

    @property
    def hold(self) -> Hold:
        """The session's state for as long as no host runs this turn."""
        return self.limited or Hold("interrupted", "its turn was cut off")


@frozen(kw_only=True)
class FirstTurnSession:
    """What a load needs, should the host die in its first turn before it has saved its row."""

    provider_session_id: str
    launch: LaunchSpec
    title: str = ""
    """Empty while the first prompt stands in for it."""
    is_title_pinned: bool = False


@frozen(kw_only=True)
class ResultsState(_Record):
    """The content of `state.json`."""

    count: int = 0
    """How many results there are."""
    last: ResultSummary | None = None
    running: TurnResult | None = None
    """The turn that has begun and not ended. If no host runs, it was cut off."""
    stopped: bool = False
    open_turn: UnfinishedTurn | None = None
    """Unlike `running`, it outlasts a host that a signal stops, and the next load."""
    never_prompted: bool = False
    """No turn has reached the agent, so it has kept no conversation that could be loaded."""
    first_turn_session: FirstTurnSession | None = None


@frozen(kw_only=True)
class _StoredResult(_Record):
    result: TurnResult


@frozen(kw_only=True)
class UnsentPrompt:
    id: str = ""
    incarnation: str
    row: Row
    """The prompt as it was queued. Its text is empty if the journal was off."""
    why: str = ""
    unknown: Mapping[str, object] = leftovers()

    @property
    def line(self) -> str:
        return f"never sent, as {self.why}: {strip(self.row.text) or _TEXT_WITHHELD}"


@frozen(kw_only=True)
class StoredPrompts(_Record):
    """The content of `unsent.json`."""

    issued: int = 0
    unsent: tuple[UnsentPrompt, ...] = ()
    waiting: tuple[UnsentPrompt, ...] = ()
    """The prompts in the queue. If no host runs, they count as unsent too."""


class ResultStore:
    """One session's results folder. Each method raises `Failure`.

    Unless `keeps_text` is set, no text of the user or the agent is stored.
    """

    def __init__(self, session_id: str, *, keeps_text: bool = True) -> None:
        if not is_session_id(session_id):
            raise Failure("that is not a session's id")
        self.folder, self.keeps_text = craze_dir() / "results" / session_id, keeps_text
        self._unsynced: set[Path] = set()

    def state(self) -> ResultsState:
        return self._read(ResultsState, _STATE) or ResultsState()

    def prompts(self) -> StoredPrompts:
        return self._read(StoredPrompts, _UNSENT) or StoredPrompts()

    def result(self, query: ResultQuery = NEWEST) -> TurnResult | None:
        """Among the turns whose end is stored, the newest that `query` names."""
        for name in self._names(query):
            if (stored := self._read(_StoredResult, name)) and query.matches(stored.result):
                return stored.result
        return None

    def find(self, query: ResultQuery = NEWEST) -> FoundResult:
        """Find a result for a session that has no host.

        A turn that never ended counts as cut off.
        """
        state = self.state()
        if state.running and query.matches(state.running):
            running = with_journaled_output(state.running, state.running.directory)
            return FoundResult(as_host_died(running), state.stopped)
        return FoundResult(self._dropped(query) or self.result(query), state.stopped)

    def summary(self) -> ResultSummary | None:
        """The summary of the newest result, for a session that has no host."""
        state = self.state()
        return summary_of(as_host_died(state.running)) if state.running else state.last

    def results_after(self, count: int) -> Iterator[tuple[int, TurnResult]]:
        """Yield the results after the `count`th, newest first, each with its position."""
        for later, number in takewhile(lambda each: each[0] > count, self._listed()):
            if stored := self._read(_StoredResult, _name(later, number)):
                yield later, stored.result

    def save_result(self, count: int, result: TurnResult) -> None:
        """Store `result` as the session's `count`th."""
        self._write(_name(count, result.number), _StoredResult(result=self._kept(result)))

    def save_state(self, state: ResultsState) -> None:
        if (turn := state.open_turn) and not self.keeps_text:
            turn = replace(turn, prompt=Row(turn.prompt.id, check=turn.prompt.check))
        running = state.running and self._kept(state.running)
        if turn:
            self._mark_open()
        self._write(_STATE, replace(state, running=running, open_turn=turn))
        if not turn:
            self._unmark_open()

    def save_prompts(self, prompts: StoredPrompts) -> None:
        if not self.keeps_text:
            unsent, waiting = map(_without_text, (prompts.unsent, prompts.waiting))
            prompts = replace(prompts, unsent=unsent, waiting=waiting)
        self._write(_UNSENT, prompts)

    def set_damage_aside(self) -> None:
        """Rename the files that cannot be read, and recount the results so none is overwritten."""
        for kind, name in ((ResultsState, _STATE), (StoredPrompts, _UNSENT)):
            try:
                self._read(kind, name)
            except DamagedResults:
                with suppress(OSError):
                    (self.folder / name).rename(self.folder / f"{name}.damaged")
        if self._read(ResultsState, _STATE) is None and (listed := self._listed()):
            count, number = listed[0]
            last = ResultSummary(number=number, status="failed", error="its result is damaged")
            with suppress(DamagedResults):
                if stored := self._read(_StoredResult, _name(count, number)):
                    last = summary_of(stored.result)
            self.save_state(ResultsState(count=count, last=last))

    def take_unsynced(self) -> set[Path]:
        """Return the files that were written since the last call, to pass to `sync_files`."""
        paths, self._unsynced = self._unsynced, set()
        return paths

    def remove(self) -> int:
        """Remove the folder, and return how many results it had."""
        count = len(self._listed())
        self._unmark_open()
        with (
            os_errors_as(f"cannot remove {display_path(self.folder)}"),
            suppress(FileNotFoundError),
        ):
            shutil.rmtree(self.folder)
        return count

    def _mark_open(self) -> None:
        """Leave an empty file, so that a list finds the open turns without reading every state."""
        mark = _open_turns_dir() / self.folder.name
        with os_errors_as(f"cannot write {display_path(mark)}"):
            if not mark.exists():
                make_directories(mark.parent)
                mark.touch(0o600)
                self._unsynced.add(mark.parent)

    def _unmark_open(self) -> None:
        with suppress(OSError):  # A mark that is left over costs only a read.
            (_open_turns_dir() / self.folder.name).unlink()

    def _names(self, query: ResultQuery) -> Iterator[str]:
        """The files that may match, newest first.

        The folder is listed only if the newest does not.
        """
        state = self.state()
        if state.last and query.number in (0, state.last.number):
            yield _name(state.count, state.last.number)
        for count, number in self._listed() if query != NEWEST else ():
            if count < state.count and query.number in (0, number):
                yield _name(count, number)

    def _listed(self) -> list[tuple[int, int]]:
        """The position and the turn number of each stored result, newest first."""
        found = (_RESULT.fullmatch(path.name) for path in self.folder.glob("*.json"))
        return sorted(((int(each[1]), int(each[2])) for each in found if each), reverse=True)

    def _dropped(self, query: ResultQuery) -> TurnResult | None:
        prompts = self.prompts() if query.row else StoredPrompts()
        return dropped(prompts.unsent + prompts.waiting, query)

    def _kept(self, result: TurnResult) -> TurnResult:
        if self.keeps_text:
            return result
        check = result.check and replace(result.check, output="")
        return replace(
            result, message="", plan="", auto_answered=(), check=check, text_withheld=True
        )

    def _read(self, kind: type[T], name: str) -> T | None:
        path = self.folder / name
        try:
            value = parse_json(read_text(path).encode())
            if from_json(_Record, value).version <= VERSION:
                return from_json(kind, value)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise Failure(f"cannot read {display_path(path)}: {os_error_text(error)}") from None
        except DecodeError as error:
            raise DamagedResults(f"{display_path(path)} is damaged: {error}") from None
        raise Failure(f"{display_path(path)} was written by a newer craze")

    def _write(self, name: str, record: _Record) -> None:
        path = self.folder / name
        with os_errors_as(f"cannot write {display_path(path)}"):
            make_directories(self.folder)
            replace_file(path, encode(record) + b"\n", durable=False)
        self._unsynced |= {path, self.folder}


def sessions_with_open_turns() -> list[str]:
    """The sessions whose state may have an `open_turn`, oldest first."""
    return sorted(path.name for path in _open_turns_dir().glob("*") if is_session_id(path.name))


def _open_turns_dir() -> Path:
    return craze_dir() / "open-turns"


def dropped(prompts: tuple[UnsentPrompt, ...], query: ResultQuery) -> TurnResult | None:
    """The result of the queued prompt that `query` names, if that is one of `prompts`."""
    for each in prompts if query.row else ():
        if (each.incarnation, each.row.id) == (query.incarnation, query.row):
            return TurnResult(
                status="dropped", error=each.why, incarnation=each.incarnation, row=each.row.id
            )
    return None


def sync_files(paths: set[Path]) -> None:
    """Block until these files are on the disk. One that was replaced or purged is skipped."""
    for path in paths:
        with suppress(OSError):
            sync_file(path)


def _name(count: int, number: int) -> str:
    return f"{count}-turn-{number}.json"


def _without_text(prompts: tuple[UnsentPrompt, ...]) -> tuple[UnsentPrompt, ...]:
    return tuple(replace(each, row=Row(each.row.id, "", each.row.queued_at)) for each in prompts)
