"""`initialize` and `authenticate`: who each side is, what it can do, and how to log in."""

from collections.abc import Mapping
from dataclasses import field

from protocol.acp.calls import AcpCall, readable
from protocol.codec import member
from protocol.frozen import frozen

VERSION = 1


@frozen
class Implementation:
    name: str = ""
    version: str = ""


@frozen
class Initialize(AcpCall):
    METHOD = "initialize"
    protocol_version: int
    client_info: Implementation
    client_capabilities: object


@frozen
class AuthMethod:
    id: str
    name: str = ""
    description: str = ""
    type: str = ""
    """`terminal` means running the agent's own command with `args` added."""
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)


@frozen
class Authenticate(AcpCall):
    METHOD = "authenticate"
    method_id: str
    meta: object = member(None, name="_meta")


@frozen
class AgentCapabilities:
    """Each group is an open set of names, in which `{}` and `true` both mean "supported"."""

    load_session: bool = False
    prompt_capabilities: object = None
    mcp_capabilities: object = None
    session_capabilities: object = None
    meta: object = member(None, name="_meta")

    @property
    def images(self) -> bool:
        return _has(self.prompt_capabilities, "image")

    @property
    def mcp_over_http(self) -> bool:
        return _has(self.mcp_capabilities, "http")

    @property
    def resume(self) -> bool:
        return self.offers("resume")

    def offers(self, name: str) -> bool:
        """Whether it has the optional method `session/NAME`."""
        return _has(self.session_capabilities, name)


@frozen
class InitializeResult:
    protocol_version: int
    agent_info: Implementation = member(Implementation())
    agent_capabilities: AgentCapabilities = member(AgentCapabilities())
    auth_methods: tuple[object, ...] = ()
    meta: object = member(None, name="_meta")

    @property
    def logins(self) -> list[AuthMethod]:
        return readable(AuthMethod, self.auth_methods)

    @property
    def terminal_logins(self) -> list[AuthMethod]:
        return [login for login in self.logins if login.type == "terminal"]

    @property
    def names(self) -> list[str]:
        """What reveals the agent behind a wrapper: its name, and the ids of its logins."""
        return [self.agent_info.name, *(login.id for login in self.logins)]

    def offers_login(self, method_id: str) -> bool:
        return any(login.id == method_id for login in self.logins)


def _has(group: object, name: str) -> bool:
    return isinstance(group, dict) and group.get(name) not in (None, False)
