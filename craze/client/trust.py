"""What a client asks or tells its user about the agent configuration in an untrusted folder.

The host enforces trust by itself, so a failure here is safe to ignore.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from craze.agents.interface import AgentLaunch
from craze.agents.providers import find_provider
from craze.agents.trust.gate import start_terms
from craze.agents.trust.review import describe, unanswered
from craze.errors import Failure
from craze.store.config import load_config
from craze.workspace.trust import trust_folder
from protocol.control.launch import LaunchSpec
from protocol.control.spawn import HostRequest
from protocol.frozen import frozen


@frozen
class TrustQuestion:
    folder: str
    """The folder that the answer is stored for."""
    files: Sequence[tuple[str, Sequence[str]]]
    """Each file's name and what it would do, as lines that are safe for a terminal."""


def trust_question(workspace: str, request: HostRequest) -> TrustQuestion | None:
    """The question to ask before `request` starts its agent in `workspace`, if there is one."""
    with suppress(Failure):  # The host's note names the cause.
        provider = find_provider(request.spec.provider, load_config())
        if provider and (findings := unanswered(workspace, provider, request.agent_bin)):
            return TrustQuestion(str(trust_folder(workspace)), list(describe(workspace, findings)))
    return None


async def start_note(workspace: str, provider_id: str) -> str:
    """The trust note that a new session there shows, for a client that does not attach to it."""

    with suppress(Failure):
        if provider := find_provider(provider_id, load_config()):
            launch = AgentLaunch(spec=LaunchSpec(), workspace=Path(workspace), craze_session_id="")
            return (await start_terms(provider, launch)).note
    return ""
