"""Every call that a session makes on its agent, and the message that says how one ended.

A call is data. It holds what the agent needs, and what the session needs in order to go on
afterwards, such as a client's reply. Its `run` is awaited in a task of the agent's run, and the
session then gets the call back in an `AgentCallDone`, exactly once.
"""

import math
from typing import ClassVar, Generic, TypeAlias, TypeVar, cast

import trio

from actors import Latest, Reply, move_on_when
from craze.agents.interface import Agent, AgentPrompt
from craze.session.turns import PendingSendNow
from protocol.control.calls import Empty
from protocol.control.commands import CancelResult, PromptResult
from protocol.control.errors import Reason, Refusal
from protocol.control.launch import LaunchSpec
from protocol.control.queries import AsideAnswer, AskAside, Refreshed
from protocol.control.settings import Mode, Setting
from protocol.frozen import frozen

R = TypeVar("R")


class _Call(Generic[R]):
    """A call whose result is an `R`."""

    SECONDS: ClassVar[float] = 30
    """How long the agent may take. After that, the call is refused with `TIMEOUT_REASON`."""
    TIMEOUT_REASON: ClassVar[Reason] = "context"
    IN_ORDER: ClassVar[bool] = False
    """Whether later calls wait until this one has finished, and not only until it has begun."""

    async def run(self, agent: Agent) -> R:
        raise NotImplementedError


@frozen
class SendPrompt(_Call[None]):
    """Begin a turn. Its end comes later, as a `TurnEnded` report."""

    SECONDS = math.inf
    IN_ORDER = True
    prompt: AgentPrompt

    async def run(self, agent: Agent) -> None:
        await agent.prompt(self.prompt)


class _Cancel(_Call[None]):
    IN_ORDER = True  # A cancel must reach the agent after its turn's prompt, and before the next.

    async def run(self, agent: Agent) -> None:
        await agent.cancel()


@frozen
class CancelTurn(_Cancel):
    """Stop the running turn, for a client's `session.cancel`."""

    turn: str
    reply: Reply[CancelResult]


@frozen
class CancelForSendNow(_Cancel):
    """Stop the running turn, to make way for a prompt."""

    SECONDS = 2
    send_now: PendingSendNow


@frozen
class Interrupt(_Cancel):
    """Stop the running turn for a reason of the session's own. Nobody waits for the answer."""


@frozen
class SendInterjection(_Call[None]):
    """Add a client's text to the running turn."""

    text: str
    reply: Reply[PromptResult]

    async def run(self, agent: Agent) -> None:
        await agent.interject(self.text)


@frozen
class SendAnswerText(_Call[None]):
    """Add to the running turn the words that a person gave with an answer."""

    text: str

    async def run(self, agent: Agent) -> None:
        await agent.interject(self.text)


@frozen
class ChangeSetting(_Call[str]):
    """Change the model, the mode or an option. The result is the value that now holds."""

    TIMEOUT_REASON = "set_outcome_unknown"
    setting: Setting
    cause: str

    async def run(self, agent: Agent) -> str:
        return await agent.change(self.setting, self.cause)


@frozen
class ApplyLimits(_Call[tuple[Mode, ...]]):
    """Hold the agent to new permissions. The result is the modes that it now offers."""

    spec: LaunchSpec
    change: int
    """The number of the change of limits that this is a step of."""

    async def run(self, agent: Agent) -> tuple[Mode, ...]:
        return await agent.apply_limits(self.spec)


@frozen
class StopSubagent(_Call[None]):
    agent_id: str
    reply: Reply[Empty]

    async def run(self, agent: Agent) -> None:
        await agent.cancel_subagent(self.agent_id)


@frozen
class RefreshCatalog(_Call[Refreshed]):
    """Read the list of models again."""

    native_dir: str | None
    reply: Reply[Refreshed]

    async def run(self, agent: Agent) -> Refreshed:
        return await agent.refresh_models(self.native_dir)


@frozen
class RescanCommands(_Call[None]):
    """Report the slash commands again, if those on disk have changed."""

    async def run(self, agent: Agent) -> None:
        await agent.rescan()


@frozen
class AnswerSideQuestion(_Call[AsideAnswer]):
    """The answer goes straight to the asker as it grows, and none of it enters the log."""

    SECONDS = 600
    question: AskAside
    answer_so_far: Latest[str]
    withdrawn: trio.Event
    reply: Reply[AsideAnswer]

    async def run(self, agent: Agent) -> AsideAnswer:
        if not self.withdrawn.is_set():
            async with move_on_when(self.withdrawn.wait):
                answer = await agent.aside(self.question, self._add_piece)
                if not answer.text.strip():
                    raise Refusal("failed", "the agent gave no answer")
                return answer
        raise Refusal("context", "the side question was cancelled")

    def _add_piece(self, text: str) -> None:
        self.answer_so_far.publish(self.answer_so_far.value + text)


CancelCall: TypeAlias = CancelTurn | CancelForSendNow | Interrupt
AgentCall: TypeAlias = (
    SendPrompt
    | CancelCall
    | SendInterjection
    | SendAnswerText
    | ChangeSetting
    | ApplyLimits
    | StopSubagent
    | RefreshCatalog
    | RescanCommands
    | AnswerSideQuestion
)


@frozen
class AgentCallDone:
    """A call has ended, with what its `run` returned or with a refusal."""

    call: AgentCall
    _outcome: object

    @property
    def refusal(self) -> Refusal | None:
        return self._outcome if isinstance(self._outcome, Refusal) else None

    def outcome_of(self, call: _Call[R]) -> R | Refusal:
        """The outcome, typed by `call`, which is `self.call` as a `match` has narrowed it."""
        assert call is self.call
        return cast("R | Refusal", self._outcome)
