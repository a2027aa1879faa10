"""`hello`, the first call on every connection, and its reply."""

from protocol.codec import member
from protocol.control import limits
from protocol.control.calls import Call
from protocol.control.errors import Refusal
from protocol.control.session_info import RetryHorizon
from protocol.frozen import frozen

PROTOCOL = 1


SENDER = "sender"
"""The kind of a client that attaches only to hand over a prompt."""


@frozen
class ClientName:
    kind: str
    name: str = ""
    version: str = ""
    capabilities: object = None

    @property
    def is_watching(self) -> bool:
        """Whether this client shows somebody the turns that end while it is attached."""
        return self.kind not in (SENDER, "hub")


@frozen
class Resume:
    client_id: str
    token: str


@frozen
class Endpoint:
    kind: str
    """`host` or `hub`."""
    host_id: str
    craze_version: str
    pid: int


@frozen(kw_only=True)
class EndpointCapabilities:
    roster_subscribe: bool = member(False, always=True)
    session_create: bool = member(False, always=True)
    multiplex: bool = member(False, always=True)
    connect: bool = member(False, always=True)
    snapshot: bool = member(False, always=True)
    attach_when_now: bool = member(False, always=True)
    create_options: bool = False
    create_title: bool = False
    reopen: bool = False
    create_spec: bool = False
    caller_environment: bool = False
    saved_results: bool = False
    keep_default: bool = False
    create_task: bool = False
    name_from: bool = False
    pools: bool = False


@frozen
class Codecs:
    event: int = member(1, always=True)
    snapshot: int = member(1, always=True)


@frozen
class LineLimits:
    inbound_line: int = member(limits.INBOUND_LINE, always=True)
    outbound_line: int = member(limits.OUTBOUND_LINE, always=True)


@frozen(kw_only=True)
class Welcome:
    """The members that may be absent are a host's; the hub knows no clients."""

    protocol: int = member(PROTOCOL, required=True)
    endpoint: Endpoint
    client_id: str = ""
    token: str = ""
    resumed: bool | None = None
    capabilities: EndpointCapabilities
    codecs: Codecs = member(Codecs(), required=True)
    limits: LineLimits = member(LineLimits(), always=True)
    retry_horizon: RetryHorizon | None = None


@frozen
class Hello(Call[Welcome]):
    METHOD = "hello"
    protocols: tuple[int, ...]
    client: ClientName
    resume: Resume | None = None
    auth: object = None
    via: object = None

    def fault(self) -> str | None:
        if not self.protocols or not self.client.kind:
            return "protocols and client.kind must not be empty"
        return None if self.auth is None and self.via is None else "auth and via are not supported"

    def require_shared_protocol(self) -> None:
        if PROTOCOL not in self.protocols:
            message = f"no shared protocol version: this end speaks {PROTOCOL}"
            raise Refusal("protocol_version", message, result={"supported": [PROTOCOL]})
