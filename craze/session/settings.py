"""Changes of model, mode and options: one at a time, in the order in which they came."""

from collections import deque
from dataclasses import dataclass

from actors import Reply
from craze.session.agent_manager import AgentManager
from craze.session.limits import Limits
from craze.session.messages import AgentCall, answer_with
from protocol.control.commands import SetResult
from protocol.control.errors import Refusal
from protocol.control.settings import Delta, Setting
from protocol.transcript.model import SessionModel


@dataclass
class _Change:
    reply: Reply[SetResult]
    setting: Setting
    cause: str
    sent: bool = False
    rev: int = 0
    mode: str = ""
    """The mode that it led to. An agent may take its mode as a config option too."""


class SettingChanges:
    """The line is as long as the number of commands that the host lets run at once."""

    def __init__(self, model: SessionModel, agent: AgentManager, limits: Limits) -> None:
        self._model, self._agent, self._limits = model, agent, limits
        self._line: deque[_Change] = deque()

    @property
    def pending(self) -> bool:
        return bool(self._line)

    @property
    def is_running(self) -> bool:
        return bool(self._line) and self._line[0].sent

    def add(self, reply: Reply[SetResult], setting: Setting, cause: str) -> None:
        if bool(setting.id) != (setting.kind == "config") or (setting.for_model and not setting.id):
            raise Refusal("bad_request", "config needs an id, and only config takes id or forModel")
        self._line.append(_Change(reply, setting, cause))

    async def send_next(self) -> None:
        while self._line and not self._line[0].sent:
            await self._agent.ensure_running()
            if not self._agent.takes_work:
                return
            self._send(self._line[0])

    def take_meta(self, delta: Delta, cause: str) -> None:
        """The event that was just logged may be the one that carries the running change."""
        if self.is_running and (change := self._line[0]).cause == cause:
            change.rev = self._model.seq
            if change.setting.kind != "model":
                change.mode = delta.mode or change.mode

    def refuse_waiting(self, why: str) -> None:
        """Only when the agent is gone, so that no change is running."""
        while self._line:
            self._line.popleft().reply.refuse(Refusal("not_run", why))

    def _send(self, change: _Change) -> None:
        change.sent = True
        if change.setting.for_model not in ("", self._model.settings.model):
            return self._finish(Refusal("stale_model", "the model has changed since"))
        self._agent.send(
            AgentCall(
                lambda agent: agent.change(change.setting, change.cause),
                self._finish,
                on_timeout="set_outcome_unknown",
            )
        )

    def _finish(self, outcome: str | Refusal) -> None:
        change = self._line.popleft()
        result = outcome if isinstance(outcome, Refusal) else SetResult(outcome, change.rev)

        def answer(failed: Refusal | None) -> None:
            answer_with(change.reply, failed or result)

        if change.mode:
            self._limits.choose_mode(change.mode, change.cause, answer)
        else:
            answer(None)
