"""The files that agents keep in craze's own directories, so that a purge can remove them.

The native agent keeps transcripts and saved tool output, and the demo keeps its conversations.
Every other agent keeps its history in its own home, where only that agent can delete it.
"""

import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from glob import escape
from pathlib import Path

from craze.agents.native.tools.environment import OUTPUT_FOLDER
from craze.agents.native.transcript.entries import Lineage
from craze.llm.models.files import native_dir
from craze.store.paths import cache_path
from craze.system.ids import is_session_id
from protocol.codec import DecodeError, decode
from protocol.text import MIB

SAVED_OUTPUT_NAME = re.compile(OUTPUT_FOLDER.encode() + rb"/(tool_[0-9a-f-]{36})")
"""Finds the name of a saved output file where a journal or a transcript mentions one."""


def saved_output_files() -> list[Path]:
    """The files that hold the whole of a tool's output where the model was sent only a part."""
    return list((native_dir() / OUTPUT_FOLDER).glob("tool_*"))


class StoredConversations:
    """The conversations on disk when this was made, by the agents' own session ids.

    An id that belongs to an agent which stores nothing here simply matches no file.
    """

    def __init__(self) -> None:
        self._paths: dict[str, list[Path]] = {}
        for path in native_dir().glob("sessions/*/*.jsonl"):
            self._paths.setdefault(path.stem.partition("_")[2], []).append(path)

    def transcripts(self, session_ids: Collection[str]) -> list[Path]:
        """The sessions' transcripts, after those of their sub-agents.

        In that order, a removal that is cut short can still find what it has left.
        """
        if not (own := [path for each in session_ids for path in self._paths.get(each, ())]):
            return []
        children = [path for each in session_ids for path in self._children.get(each, ())]
        return list(dict.fromkeys((*children, *own)))

    def remove(self, session_ids: Collection[str]) -> None:
        """Remove the conversations, with their plans and archives. Raises `OSError`."""
        for path in self.transcripts(session_ids):
            for beside in set(path.parent.glob(f"{escape(path.stem)}.*")) - {path}:
                if beside.is_dir():
                    shutil.rmtree(beside)
                else:
                    beside.unlink()
            path.unlink(missing_ok=True)
        for session_id in filter(is_session_id, session_ids):
            (cache_path("fake-sessions") / f"{session_id}.ndjson").unlink(missing_ok=True)

    @cached_property
    def _children(self) -> dict[str, list[Path]]:
        children: dict[str, list[Path]] = {}
        for path in (path for paths in self._paths.values() for path in paths):
            with suppress(OSError, DecodeError), path.open("rb") as file:
                parent = decode(Lineage, file.readline(MIB)).parent_session
                children.setdefault(parent, []).append(path)
        return children
