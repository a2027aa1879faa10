"""Removing transcripts, with all that lies beside them and those of their sub-agents."""

import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from craze.agents.native.transcript.entries import Lineage
from protocol.codec import DecodeError, decode
from protocol.text import MIB


def remove_transcripts(native_dir: Path, session_ids: Collection[str]) -> int:
    """How many there were. An id of another agent's matches none. Raises `OSError`."""
    transcripts = {
        path: path.stem.partition("_")[2] for path in native_dir.glob("sessions/*/*.jsonl")
    }
    own = [path for path, session_id in transcripts.items() if session_id in session_ids]
    if not own:
        return 0
    # Children go first, so that a removal that is cut short still finds the rest.
    children = [path for path in transcripts if _parent_of(path) in session_ids]
    for path in (*children, *own):
        for beside in (each for each in path.parent.iterdir() if _lies_beside(each, path)):
            if beside.is_dir():
                shutil.rmtree(beside)
            else:
                beside.unlink()
        path.unlink(missing_ok=True)
    return len({*children, *own})


def _lies_beside(other: Path, transcript: Path) -> bool:
    return other != transcript and other.name.startswith(f"{transcript.stem}.")


def _parent_of(path: Path) -> str | None:
    with suppress(OSError, DecodeError), path.open("rb") as file:
        return decode(Lineage, file.readline(MIB)).parent_session or None
    return None
