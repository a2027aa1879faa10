"""`Dialect`: standard ACP, with a method for each point at which an agent may depart from it."""

from collections.abc import Mapping
from functools import partial

from craze.agents.acp.elicitation import elicit
from craze.agents.acp.permissions import request_permission
from craze.agents.acp.run import AcpRun
from craze.agents.acp.turns import AcpTurn
from craze.agents.acp.updates import todos_of
from craze.agents.interface import Diagnostic
from craze.agents.permission_levels import APPROVAL_MODES
from craze.agents.read_only_commands import only_reads_workspace
from craze.agents.tool_caps import command_of
from craze.system.rpc_peer import Incoming
from protocol.acp.calls import dig, dig_text
from protocol.acp.handshake import Authenticate
from protocol.acp.prompts import PromptResult, Steer, TextBlock
from protocol.acp.requests import WITHDRAW, Elicitation, RequestPermission
from protocol.acp.sessions import SessionResult
from protocol.acp.updates import ToolUpdate
from protocol.control.errors import Refusal
from protocol.control.events import TodosEvent, UserEvent
from protocol.control.queries import AsideAnswer, AskAside
from protocol.control.session_info import Capabilities
from protocol.control.tools import Tool

_ONLY_INTO_A_TURN = {"steering": {"idleBehavior": "promptRequired"}}


class Dialect:
    def __init__(self, run: AcpRun) -> None:
        self.run = run

    def on_greeted(self) -> None:
        """Set the run up for this dialect, once the agent has said who it is."""
        run = self.run
        run.tools.refine = self.refine
        run.modes.known_approvals = APPROVAL_MODES.get(run.greeting.agent_info.name)
        self.use_plugin_dirs()

    def use_plugin_dirs(self) -> None:
        if self.run.launch.spec.plugin_dirs:
            line = f"--plugin-dir is ignored by provider {self.run.provider.id}"
            self.run.reports.add(Diagnostic("plugin_dir_ignored", line))

    def login(self) -> Authenticate | None:
        """The login call to make. By default none: most agents list logins even when logged in."""
        return None

    def session_meta(self) -> Mapping[str, object]:
        """The `_meta` to send with the call that opens the session."""
        return {}

    def is_harmless(self, tool: Tool, call: ToolUpdate) -> bool:
        """Whether craze allows a call itself, because only craze's settings made the agent ask."""
        workspace = self.run.launch.workspace
        folders = {dig_text(call.raw_input, name) for name in ("cwd", "workdir", "dir_path")}
        return (
            self.run.modes.overrules
            and tool.kind == "execute"
            and folders <= {"", ".", str(workspace)}
            and only_reads_workspace(command_of(call.raw_input), workspace)
        )

    def assumed_state(self) -> SessionResult:
        """The modes and models to assume where the reply that opens the session lists none."""
        return SessionResult()

    def capabilities(self) -> Capabilities:
        has_subagents = self.run.turns.quirks.has_subagents
        return Capabilities(
            subagent_rows=has_subagents,
            subagent_transcript=has_subagents,
            subagent_cancel=has_subagents,
            interject=dig(self.run.greeting.meta, "steering", "supported") is True,
            modes=bool(self.run.modes.offered),
            effort=True,
            fast_toggle=True,
            todos=True,
            ask_cards=True,
            plan_cards=True,
            parameterized_picker=True,
            slash_catalog=True,
            prompt_images=True,
        )

    def handle(self, message: Incoming) -> bool:
        """Handle a message, and say whether its method is known. Raises `DecodeError`."""
        match message.method:
            case RequestPermission.METHOD:
                request_permission(self.run, message, self.is_harmless)
            case Elicitation.METHOD:
                elicit(self.run, message)
            case method if method == WITHDRAW:
                self.run.asks.withdraw(dig(message.params, "requestId"))
            case _:
                return False
        return True

    def refine(self, tool: Tool, update: ToolUpdate, agent: str) -> Tool | None:
        """Amend a tool call before it is reported, or return None to hide it.

        OpenCode keeps its todo list in a tool call, which is reported as todos instead.
        """
        if tool.title != "todowrite" and not isinstance(dig(update.raw_input, "todos"), list):
            return tool
        if isinstance(todos := dig(update.raw_input, "todos"), list) and not agent:
            self.run.reports.add(TodosEvent(todos_of(todos)))
        return None if tool.title == "todowrite" else tool

    def on_prompt_result(self, turn: AcpTurn, result: PromptResult) -> None:
        """Look at a prompt's reply, which may come after something else has ended its turn."""

    def abandon(self) -> None:
        """End whatever is still shown as running, because the agent has exited."""

    async def interject(self, text: str) -> None:
        self.require_turn()
        call = Steer(self.run.session_id, (TextBlock(text),), _ONLY_INTO_A_TURN)
        await self.run.peer.call(call, partial(self._steered, text))

    async def aside(self, call: AskAside) -> AsideAnswer:
        raise Refusal("aside_unsupported", "this agent takes no side questions")

    def require_turn(self) -> None:
        """Raise `Refusal` unless an interjection can be sent now."""
        if not self.capabilities().interject:
            raise Refusal("unsupported", "this agent takes no interjections")
        if not ((turn := self.run.turns.current) and turn.sent):
            raise Refusal("not_in_turn", "no turn is running")

    def _steered(self, text: str, result: object) -> None:
        if dig_text(result, "outcome") not in ("injected", "startedNewTurn"):
            raise Refusal("not_in_turn", "the turn ended before the agent could take that")
        self.run.reports.add(UserEvent(text, interjection=True))
