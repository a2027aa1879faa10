"""Erases what purged sessions left in the files that all sessions share. Everything here blocks."""

import re
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from craze.agents.stored_files import SAVED_OUTPUT_NAME, saved_output_files
from craze.fleet.journal_scan import mapped
from craze.store import attachments
from craze.store.host_logs import remove_logs
from craze.store.journal_lines import EventLine, JournalLine, PromptNote
from craze.store.paths import cache_path
from craze.store.prompt_history import forget_prompts, history_path
from craze.store.runs import Run, journal_paths
from craze.store.turn_results import ResultStore
from craze.system.ids import short_id
from protocol.codec import DecodeError, decode
from protocol.times import parse_time

_ATTACHMENT = re.compile(rb"attachments/([0-9a-f]{16}\.[a-z]+)")
_TYPED = re.compile(rb'"type":"prompt"|"eventType":"(queue|turn)"')


def erase_shared_traces(
    session_ids: Collection[str], runs: Sequence[Run], transcripts: Sequence[Path]
) -> None:
    """Erase the sessions' prompt history, attachments, saved output, logs and result files.

    Call this before their journals and transcripts are removed: only those say what was theirs.
    """
    results = [ResultStore(each) for each in session_ids]
    records = [*(run.path for run in runs), *transcripts]
    records += [path for store in results for path in store.folder.glob("*")]
    prompts = {text for run in runs for text in _typed_into(run.path)}
    forget_prompts(session_ids, prompts, lambda texts: _erase_attachments(texts, records))
    _erase_saved_output(session_ids, records)
    remove_logs(session_ids, [*filter(None, map(_span, runs))])
    shorts = set(map(short_id, session_ids))
    for result in cache_path("results").glob("*.md"):
        if any(result.name.startswith(f"{short}-") for short in shorts):
            result.unlink(missing_ok=True)


def _typed_into(journal: Path) -> Iterator[str]:
    """Give a journal's prompts, those that never left the queue too. Damaged lines are skipped."""
    with suppress(FileNotFoundError), journal.open("rb") as file:
        for text in filter(_TYPED.search, file):
            with suppress(DecodeError):
                match decode(JournalLine, text):
                    case (
                        PromptNote(text=typed)
                        | EventLine(event={"queue": {"text": str(typed)}})
                        | EventLine(event={"turn": {"text": str(typed)}})
                    ):
                        yield typed


def _erase_attachments(history_lines: Sequence[bytes], records: Sequence[Path]) -> None:
    """Erase pasted files. They are named by content, so one that another session pasted stays."""
    folder = attachments.attachments_dir()
    if not (there := {path.name for path in folder.glob("*")}):
        return
    typed = [name.decode() for line in history_lines for name in _ATTACHMENT.findall(line)]
    if not (own := there & {*typed, *_named_in(records, _ATTACHMENT)}):
        return
    ours, since = set(records), time.time() - attachments.KEPT_SECONDS
    others = [path for path in journal_paths() if path not in ours and _changed(path) > since]
    with mapped(history_path()) as history:
        in_history = [name.decode() for name in _ATTACHMENT.findall(history)]
    shared = {name for name in own if in_history.count(name) > typed.count(name)}
    for name in own - shared - _named_in(others, _ATTACHMENT):
        (folder / name).unlink(missing_ok=True)


def _erase_saved_output(session_ids: Collection[str], records: Sequence[Path]) -> None:
    """Erase saved tool output.

    Its name ends in the session's id, except for files of the first release, which are found by
    their mention in the records.
    """
    saved = saved_output_files()
    named = _named_in(records, SAVED_OUTPUT_NAME) if saved else set()
    for path in saved:
        if path.name in named or path.name.split("_", 2)[-1] in session_ids:
            path.unlink(missing_ok=True)


def _named_in(paths: Iterable[Path], pattern: re.Pattern[bytes]) -> set[str]:
    names: set[str] = set()
    for path in paths:
        with mapped(path) as data:
            names.update(name.decode() for name in pattern.findall(data))
    return names


def _span(run: Run) -> tuple[float, float] | None:
    with suppress(ValueError, OverflowError):
        return parse_time(run.started_at), _changed(run.path)
    return None


def _changed(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return 0
