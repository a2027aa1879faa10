"""What a spawner asks of a new host, and the one line that the host answers on its ready pipe."""

from protocol.codec import member
from protocol.control.launch import LaunchSpec
from protocol.frozen import frozen

READY_LINE_BYTES = 64 * 1024


@frozen(kw_only=True)
class HostRequest:
    host_id: str
    workspace: str = ""
    """An absolute path. A load runs where its session ran, and may leave this empty."""
    spec: LaunchSpec = member(LaunchSpec())
    """A new session needs a provider here. On a load, what is set overrides what was saved."""
    load: str = ""
    """A craze session id, or `<provider>:<provider session id>`."""
    session_id: str = ""
    """The id of a new session that has waited. Its parent and labels are recorded already."""
    start_commit: str = ""
    """Where its worktree's branch begins instead. The spec's base still gives the target."""
    agent_bin: str = ""
    title: str = ""
    suggested_name: str = ""
    """A name for a worktree that the spec leaves unnamed, made from the title or the prompt."""
    without_included: bool = False
    """Copy none of the ignored files of `.worktreeinclude`, which often hold secrets."""
    remember_provider: bool = False
    """Save the provider as the default once it has started."""
    request_id: str = ""
    request_hash: str = ""


@frozen
class Holder:
    """The process that has a session's claim. One that has not signed it yet has no host id."""

    host_id: str
    craze_session_id: str
    pid: int = 0


@frozen(kw_only=True)
class ReadyLine:
    ok: bool
    host_id: str = ""
    socket: str = ""
    craze_session_id: str = ""
    craze_version: str = ""
    error: str = ""
    refused: bool = False
    """The request was at fault, so another host would say the same."""
    held: Holder | None = None
