"""Reading a running session's limits from what its host reports."""

from dataclasses import replace

from protocol.control.launch import LaunchSpec
from protocol.control.rights import mode_limit
from protocol.control.session_info import SessionInfo
from protocol.control.snapshot import Settings


def limits_of(
    info: SessionInfo, saved: LaunchSpec | None = None, settings: Settings | None = None
) -> LaunchSpec:
    """A spec with the session's permissions, plan or ask mode, and sandbox.

    An attached client's `settings` are newer than `info`. A host without the capability
    `permissions` cannot change its limits, so what it `saved` in the index is still true.
    """
    if info.permissions:
        spec = LaunchSpec(mode=info.mode_limit, sandbox=info.sandboxed or None)
        spec = spec.with_permissions(info.permissions)
    else:
        asks = info.permission_mode == "prompt"
        spec = saved or LaunchSpec(permission_mode="prompt" if asks else "bypass")
    if settings and settings.permissions:
        spec = spec.with_permissions(settings.permissions.permissions)
    return replace(spec, mode=mode_limit(settings.mode or "" if settings else spec.mode))
