"""Clients' changes of model, mode and options, sent to the agent one at a time and in order."""

from collections import deque
from dataclasses import dataclass

from actors import Reply
from craze.session.agent_calls import ChangeSetting
from craze.session.agent_manager import AgentManager
from craze.session.messages import answer_with
from craze.session.permission_limits import Limits
from protocol.control.commands import SetResult
from protocol.control.errors import Refusal
from protocol.control.settings import Delta, Setting
from protocol.transcript.model import SessionModel


@dataclass(eq=False)
class _Change:
    reply: Reply[SetResult]
    setting: Setting
    cause: str
    sent: bool = False
    rev: int = 0
    """The seq of the event that carries the change, once the agent has reported it."""
    mode: str = ""
    """The mode that the change led to. An agent may take its mode as a config option too."""


class SettingChanges:
    """The host lets only so many commands run at once, which bounds the waiting changes."""

    def __init__(self, model: SessionModel, agent: AgentManager, limits: Limits) -> None:
        self._model, self._agent, self._limits = model, agent, limits
        self._changes: deque[_Change] = deque()

    @property
    def pending(self) -> bool:
        return bool(self._changes)

    @property
    def is_in_flight(self) -> bool:
        """Whether the agent has been sent a change, and has not answered yet."""
        return bool(self._changes) and self._changes[0].sent

    def add(self, reply: Reply[SetResult], setting: Setting, cause: str) -> None:
        if bool(setting.id) != (setting.kind == "config") or (setting.for_model and not setting.id):
            raise Refusal("bad_request", "config needs an id, and only config takes id or forModel")
        self._changes.append(_Change(reply, setting, cause))

    def send_next(self) -> None:
        while self._changes and not (change := self._changes[0]).sent:
            self._agent.ensure_running()
            if not self._agent.takes_work:
                return
            if change.setting.for_model in ("", self._model.settings.model):
                change.sent = True
                self._agent.tell(ChangeSetting(change.setting, change.cause))
            else:
                self.finish(Refusal("stale_model", "the model has changed since"))

    def on_meta(self, delta: Delta, cause: str) -> None:
        """Note the `meta` event that was just logged, if it carries the change in flight."""
        if self.is_in_flight and (change := self._changes[0]).cause == cause:
            change.rev = self._model.seq
            if change.setting.kind != "model":
                change.mode = delta.mode or change.mode

    def finish(self, outcome: str | Refusal) -> None:
        """Answer the oldest change. If it set a mode, the limits have to follow first."""
        change = self._changes.popleft()
        result = outcome if isinstance(outcome, Refusal) else SetResult(outcome, change.rev)
        if change.mode:
            self._limits.choose_mode(change.mode, change.cause, change.reply, result)
        else:
            answer_with(change.reply, result)

    def refuse_waiting(self, why: str) -> None:
        """Refuse every change. The agent is gone, so none is in flight."""
        while self._changes:
            self._changes.popleft().reply.refuse(Refusal("not_run", why))
