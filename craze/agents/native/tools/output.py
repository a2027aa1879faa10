"""Keeping a tool's output within what a model is sent, and saving the rest to a file."""

import codecs
import os
import time
from contextlib import suppress
from pathlib import Path

from craze.agents.native.tools.environment import OUTPUT_FOLDER, ToolEnvironment
from craze.system.directories import make_directories
from craze.system.files import os_error_text
from craze.system.ids import uuid7
from craze.system.redaction import RedactedStream
from protocol.text import KIB, MIB, head, size, tail

OUTPUT_LINES = 2000
OUTPUT_BYTES = 50 * KIB
SAVED_BYTES = 100 * MIB
KEPT_SECONDS = 7 * 24 * 3600


class SavedOutput:
    """A file for a tool's whole output. If the disk refuses it, the call still succeeds."""

    def __init__(self, env: ToolEnvironment) -> None:
        # A purge finds the file by this name, even if a killed host never recorded it.
        self.path = env.native_dir / OUTPUT_FOLDER / f"tool_{uuid7()}_{env.session_id}"
        self._redacted = RedactedStream(env.known_keys)
        self._room = SAVED_BYTES
        self._fault = ""

    def append(self, text: str, *, is_last: bool = False) -> None:
        if self._fault or self._room < 0:
            return
        text = self._redacted.feed(text) + (self._redacted.flush() if is_last else "")
        data = text.encode("utf-8", "replace")
        try:
            make_directories(self.path.parent)
            with open(self.path, "ab", opener=lambda p, flags: os.open(p, flags, 0o600)) as file:
                file.write(data[: self._room])
        except OSError as error:
            self._fault = os_error_text(error)
        self._room -= len(data)

    def location_note(self) -> str:
        """A sentence that tells the model where the whole output is."""
        if self._fault:
            return f"The rest could not be saved: {self._fault}."
        what = "The first 100 MiB are" if self._room < 0 else "All of it is"
        return f"{what} in {self.path}; use grep, or read with an offset."


def keep_head(text: str, env: ToolEnvironment) -> str:
    """`text` if it is within the limits, else its start and where to find the rest."""
    kept = "".join(head(text, OUTPUT_BYTES).splitlines(keepends=True)[:OUTPUT_LINES])
    if len(kept) == len(text):
        return text
    saved = SavedOutput(env)
    saved.append(text, is_last=True)
    return f"{kept}\n\n[The output was cut here. {saved.location_note()}]"


class OutputCapture:
    """Collects a command's output as it comes: decoded, redacted, and in bounded memory."""

    def __init__(self, env: ToolEnvironment) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._redacted = RedactedStream(env.redactor)
        self._saved = SavedOutput(env)
        self._saving = self._dropped = self._closed = False
        self._unread = ""
        self.head = ""
        self.received = 0

    @property
    def recent(self) -> str:
        return self._unread

    def feed(self, data: bytes) -> None:
        self.received += len(data)
        self._add(self._redacted.feed(self._decoder.decode(data)))

    def close(self) -> None:
        self._closed = True
        self._add(self._redacted.feed(self._decoder.decode(b"", True)) + self._redacted.flush())

    def save(self) -> Path:
        """Write all output, past and to come, to a file."""
        if not self._saving:
            self._saving = True
            self._saved.append(self._unread, is_last=self._closed)
        return self._saved.path

    def pop_unread(self) -> str:
        """Return the output since the last call, cut to its end if it is over the limits."""
        kept = "".join(tail(self._unread, OUTPUT_BYTES).splitlines(keepends=True)[-OUTPUT_LINES:])
        if self._dropped or len(kept) < len(self._unread):
            self.save()
            kept = f"[Only the end of the output is shown. {self._saved.location_note()}]\n\n{kept}"
        self._unread, self._dropped = "", False
        return kept

    def _add(self, text: str) -> None:
        if size(self.head) < KIB:
            self.head += text[:KIB]
        if self._saving:
            self._saved.append(text, is_last=self._closed)
        self._unread += text
        if len(self._unread) > OUTPUT_BYTES:
            self.save()
            self._unread, self._dropped = self._unread[-OUTPUT_BYTES:], True


def sweep_saved_output(native_dir: Path) -> None:
    """Delete the saved output that is older than a week."""
    for path in (native_dir / OUTPUT_FOLDER).glob("tool_*"):
        with suppress(OSError):
            if time.time() - path.lstat().st_mtime > KEPT_SECONDS:
                path.unlink()
