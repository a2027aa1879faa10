"""The settings of a one-shot program, which craze remembers and passes to it at each turn."""

from dataclasses import replace

from craze.agents.adapters.adapter import Invocation
from craze.agents.interface import AgentPrompt
from craze.agents.permission_levels import PLAN_ONLY, level_of, only_reads
from protocol.control.errors import Refusal
from protocol.control.launch import LaunchSpec
from protocol.control.settings import ConfigOption, ConfigSection, Delta, Mode, SelectValue, Setting
from protocol.frozen import frozen

_AGENT = Mode("agent", "Agent", "Make changes")
_PLAN = Mode("plan", "Plan", "Plan without changing anything")
_ASK = Mode("ask", "Ask", "Read and answer")
_OWN_EFFORT = "default"


@frozen
class AdapterSettings:
    spec: LaunchSpec
    efforts: tuple[str, ...]
    """The effort levels. Empty for a plain command, which has no settings but its limits."""
    model: str = ""
    mode: str = ""
    effort: str = _OWN_EFFORT

    @property
    def modes(self) -> tuple[Mode, ...]:
        if not (self.efforts or only_reads(self.spec)):
            return ()
        return (_ASK, _PLAN) if level_of(self.spec) == "read-only" else (_AGENT, _PLAN, _ASK)

    @property
    def sections(self) -> Delta:
        levels = tuple(SelectValue(level, level.title()) for level in (_OWN_EFFORT, *self.efforts))
        effort = ConfigOption("effort", "Effort", "thought_level", "select", self.effort, levels)
        config = ConfigSection((effort,) if self.efforts else ())
        return Delta(mode=self._mode, model=self.model, config=config)

    def with_setting(self, setting: Setting) -> "AdapterSettings":
        """Return the changed settings, or raise `Refusal`. Any model passes, as none are listed."""
        value = setting.value
        if setting.kind == "model" and self.efforts and not value.startswith("-"):
            return replace(self, model=value)
        if setting.kind == "mode" and any(mode.id == value for mode in self.modes):
            return replace(self, mode=value)
        if setting.id == "effort" and self.efforts and value in (_OWN_EFFORT, *self.efforts):
            return replace(self, effort=value)
        raise Refusal("failed", f"this agent has no such {setting.id or setting.kind}")

    def invocation(self, prompt: AgentPrompt, session_id: str) -> Invocation:
        extras = [f"Attached image: {path}" for path in prompt.images]
        extras += [PLAN_ONLY] if self._mode == "plan" else []
        return Invocation(
            prompt="\n\n".join((prompt.text, *extras)),
            level="read-only" if self._mode in ("plan", "ask") else level_of(self.spec),
            session_id=session_id,
            model=self.model,
            effort="" if self.effort == _OWN_EFFORT else self.effort,
        )

    @property
    def _mode(self) -> str:
        return self.mode or next((mode.id for mode in self.modes), "")
