"""The messages that open, list and end sessions, and that set a mode, a model or an option."""

from protocol.acp.calls import AcpCall, dig, readable
from protocol.codec import member
from protocol.frozen import frozen


@frozen
class Pair:
    name: str
    value: str


@frozen
class McpOverStdio:
    name: str
    command: str
    args: tuple[str, ...]
    env: tuple[Pair, ...]


@frozen
class McpOverHttp:
    TAG = ("type", "http")
    name: str
    url: str
    headers: tuple[Pair, ...]


@frozen(kw_only=True)
class NewSession(AcpCall):
    METHOD = "session/new"
    cwd: str
    mcp_servers: tuple[McpOverStdio | McpOverHttp, ...]
    meta: object = member(None, name="_meta")


@frozen(kw_only=True)
class LoadSession(NewSession):
    """The agent replays the conversation as updates, and then replies."""

    METHOD = "session/load"
    session_id: str


@frozen(kw_only=True)
class ResumeSession(LoadSession):
    """A load without the replay."""

    METHOD = "session/resume"


@frozen
class CloseSession(AcpCall):
    METHOD = "session/close"
    session_id: str


@frozen
class DeleteSession(AcpCall):
    METHOD = "session/delete"
    session_id: str


@frozen
class ListAgentSessions(AcpCall):
    METHOD = "session/list"
    cwd: str | None = None
    cursor: str | None = None


@frozen
class ListedSession:
    session_id: str
    cwd: str
    title: str = ""
    updated_at: str = ""


@frozen
class SessionMode:
    id: str
    name: str = ""
    description: str = ""


@frozen
class ModeState:
    current_mode_id: str = ""
    available_modes: tuple[object, ...] = ()


@frozen
class ModelInfo:
    model_id: str
    name: str = ""


@frozen
class ModelState:
    """ACP's schema no longer has this, but agents still send it."""

    current_model_id: str = ""
    available_models: tuple[object, ...] = ()


@frozen
class Choice:
    value: str
    name: str = ""
    description: str = ""


@frozen
class Option:
    id: str
    type: str
    name: str = ""
    category: str = ""
    current_value: object = None
    options: tuple[object, ...] = ()

    @property
    def choices(self) -> list[Choice]:
        """The choices as one flat list, even if the agent has grouped them."""
        groups = (dig(each, "options") or [each] for each in self.options)
        return readable(Choice, (c for group in groups if isinstance(group, list) for c in group))


@frozen
class SessionResult:
    """The reply to a new session, a load or a change of option. What is absent is unchanged."""

    session_id: str = ""
    modes: ModeState | None = None
    models: ModelState | None = None
    config_options: tuple[object, ...] | None = None
    meta: object = member(None, name="_meta")


@frozen
class SetMode(AcpCall):
    METHOD = "session/set_mode"
    session_id: str
    mode_id: str


@frozen
class SetModel(AcpCall):
    METHOD = "session/set_model"
    session_id: str
    model_id: str


@frozen
class SetOption(AcpCall):
    METHOD = "session/set_config_option"
    session_id: str
    config_id: str
    value: object
    type: str = ""
    """`boolean` when the value is one."""
