"""Detecting that this process runs outside the macOS login session, so the keychain is locked."""

import sys
from collections.abc import Callable

_CALLERS_SESSION = 0xFFFFFFFF
_HAS_GRAPHIC_ACCESS = 0x10


def session_attributes() -> int | None:
    """The attribute bits of our macOS security session, or None elsewhere or if unknown."""
    if sys.platform != "darwin":
        return None
    import ctypes

    try:
        security = ctypes.CDLL("/System/Library/Frameworks/Security.framework/Security")
    except OSError:
        return None
    session, attributes = ctypes.c_uint32(), ctypes.c_uint32()
    failed = security.SessionGetInfo(
        ctypes.c_uint32(_CALLERS_SESSION), ctypes.byref(session), ctypes.byref(attributes)
    )
    return None if failed else attributes.value


def outside_login_session(probe: Callable[[], int | None] = session_attributes) -> bool:
    """Whether this process is known to be outside the login session, as one started over SSH is."""
    attributes = probe()
    return attributes is not None and not attributes & _HAS_GRAPHIC_ACCESS


def describe_login_session(probe: Callable[[], int | None] = session_attributes) -> str:
    """A line for the hub's log, since its sessions inherit its login session. Empty if unknown."""
    if (attributes := probe()) is None:
        return ""
    kind = "GUI" if attributes & _HAS_GRAPHIC_ACCESS else "not GUI"
    return f"macOS login session: {kind} (audit flags {attributes:#x})"


def keychain_hint(hub_pid: int, probe: Callable[[], int | None] = session_attributes) -> str:
    """Advice to add to the error of an agent that exited, if a locked keychain may be the cause."""
    if not outside_login_session(probe):
        return ""
    return (
        "; this session runs outside your macOS login session (its launcher was started over "
        "ssh): if the agent needs the login keychain, as cursor does, stop the hub with "
        f"kill {hub_pid} (no session ends) and run this again from a terminal in your Mac's "
        "login session (a Roost tab, Terminal.app)"
    )
