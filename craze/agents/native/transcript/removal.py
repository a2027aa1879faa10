"""Removing transcripts, with all that lies beside them and those of their sub-agents."""

import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from glob import escape
from pathlib import Path

from craze.agents.native.transcript.entries import Lineage
from protocol.codec import DecodeError, decode
from protocol.text import MIB


class TranscriptFolder:
    """The transcripts that there are at one moment."""

    def __init__(self, native_dir: Path) -> None:
        self._paths: dict[str, list[Path]] = {}
        for path in native_dir.glob("sessions/*/*.jsonl"):
            self._paths.setdefault(path.stem.partition("_")[2], []).append(path)

    def of(self, session_ids: Collection[str]) -> list[Path]:
        """Sub-agents' come first, so that a removal that is cut short still finds the rest.

        An id of another agent's matches none.
        """
        if not (own := [path for each in session_ids for path in self._paths.get(each, ())]):
            return []
        children = [path for each in session_ids for path in self._children.get(each, ())]
        return list(dict.fromkeys((*children, *own)))

    def remove(self, transcripts: Sequence[Path]) -> None:
        """Raises `OSError`."""
        for path in transcripts:
            for beside in set(path.parent.glob(f"{escape(path.stem)}.*")) - {path}:
                if beside.is_dir():
                    shutil.rmtree(beside)
                else:
                    beside.unlink()
            path.unlink(missing_ok=True)

    @cached_property
    def _children(self) -> dict[str, list[Path]]:
        children: dict[str, list[Path]] = {}
        for path in (path for paths in self._paths.values() for path in paths):
            with suppress(OSError, DecodeError), path.open("rb") as file:
                parent = decode(Lineage, file.readline(MIB)).parent_session
                children.setdefault(parent, []).append(path)
        return children
