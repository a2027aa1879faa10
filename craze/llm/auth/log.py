"""The sign-in log. It holds only fixed words and numbers, so it is safe to share."""

import os
import stat
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path

import trio

from actors import open_tasks
from craze.llm.auth.issuer import OAUTH_CODES
from craze.llm.models.list_download import CLIENT_VERSION
from craze.system.directories import make_directories
from craze.system.files import os_error_text
from craze.system.locks import lock_within
from protocol import json_text
from protocol.text import MIB

_BACKLOG = 64
"""How many records may wait to be written. More are dropped, and counted on the next one."""
_FLUSH_SECONDS = 1
_LOCK_SECONDS = 0.5
_NUMBERS = ("port", "status", "count", "models", "elapsed_ms", "dropped")
_ALLOWED_WORDS: Mapping[str, Collection[str]] = {
    name: frozenset(words.split())
    for name, words in {
        "surface": "cli tui",
        "event": """begin browser_opened browser_failed address_copied listener_refused
            listener_refusals paste_refused redirect_received signed_in declined failed cancelled
            models_fetched models_empty models_failed""",
        "mode": "listening paste_only",
        "reason": "requested port_busy listen_failed signal no_input esc dialog shutdown context",
        "registration": "new reused",
        "refusal": "other_attempt not_ours over too_long not_address mismatch",
        "part": "scheme userinfo host port path state",
        "via": "listener paste",
        "usage": "plan off",
        "step": "begin authorize redirect exchange discovery jwks id_token install refresh models",
        "class": """refused timeout network dns tls http_redirect bad_reply bad_redirect id_token
            filesystem cancelled signed_out sign_in_again plan_usage_off usage_limited config
            other""",
        "check": "signature iss aud exp nonce subject",
        "code": " ".join((*OAUTH_CODES, "unrecognised")),
        "client_version": CLIENT_VERSION,
    }.items()
}


class SignInLog:
    """One attempt's records. The sign-in never waits for them to be written."""

    def __init__(self, native_dir: Path, surface: str) -> None:
        self.path = native_dir / "logs" / "signin.log"
        self._surface, self._attempt = surface, os.urandom(4).hex()
        self._began = trio.current_time()
        self._send, self._receive = trio.open_memory_channel[bytes](_BACKLOG)
        self._dropped, self._problem = 0, ""

    @property
    def note(self) -> str:
        """Once the log is closed, a sentence on why it is incomplete, or ""."""
        problem = self._problem or ("it was busy" if self._dropped else "")
        return problem and f"the sign-in log {self.path} was not kept whole: {problem}"

    def record(
        self, event: str, fields: Mapping[str, object] = {}, since: float | None = None
    ) -> None:
        """Queue a record. Empty fields are left out, and an unknown value becomes `invalid`."""
        elapsed = trio.current_time() - (self._began if since is None else since)
        given = {name: value for name, value in fields.items() if value}
        given["elapsed_ms"] = round(elapsed * 1000)
        given |= {"dropped": self._dropped} if self._dropped else {}
        line = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "surface": _checked("surface", self._surface),
            "attempt": self._attempt,
            **{name: _checked(name, value) for name, value in {"event": event, **given}.items()},
        }
        try:
            self._send.send_nowait(json_text.dumps(line) + b"\n")
            self._dropped = 0
        except (trio.WouldBlock, trio.ClosedResourceError):
            self._dropped += 1

    @asynccontextmanager
    async def writing_in_background(self) -> AsyncIterator[None]:
        """Write records while the block runs, and for up to a second after, even if cancelled."""
        writing = trio.CancelScope(shield=True)
        async with open_tasks() as tasks:
            tasks.start_soon(self._write, writing)
            try:
                yield
            finally:
                self._send.close()
                writing.deadline = trio.current_time() + _FLUSH_SECONDS

    async def _write(self, writing: trio.CancelScope) -> None:
        with writing, self._receive:
            async for line in self._receive:
                try:
                    await trio.to_thread.run_sync(_append, self.path, line, abandon_on_cancel=True)
                except TimeoutError:
                    self._dropped, self._problem = self._dropped + 1, "it was busy"
                except OSError as error:
                    self._problem = os_error_text(error)
        if writing.cancelled_caught:
            self._problem = self._problem or "it was busy"


def _checked(name: str, value: object) -> object:
    is_allowed = type(value) is int if name in _NUMBERS else value in _ALLOWED_WORDS[name]
    return value if is_allowed else "invalid"


def _append(path: Path, line: bytes) -> None:
    make_directories(path.parent)
    folder = path.parent.lstat()
    if not stat.S_ISDIR(folder.st_mode) or folder.st_uid != os.geteuid() or folder.st_mode & 0o022:
        raise OSError("its directory is a symbolic link, or not this user's alone")
    if (lock := lock_within(path.with_name(f"{path.name}.lock"), _LOCK_SECONDS)) is None:
        raise TimeoutError
    with lock:
        if _size_of_own_file(path) + len(line) > MIB:
            path.replace(path.with_name(f"{path.name}.1"))
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
        with os.fdopen(os.open(path, flags, 0o600), "wb") as file:
            file.write(line)


def _size_of_own_file(path: Path) -> int:
    try:
        status = path.lstat()
    except FileNotFoundError:
        return 0
    if not stat.S_ISREG(status.st_mode) or status.st_uid != os.geteuid() or status.st_nlink > 1:
        raise OSError("it is not a plain file of this user's")
    return status.st_size
