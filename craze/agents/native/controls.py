"""The session's model, effort and mode: choosing them, switching them, and telling clients."""

from contextlib import suppress
from dataclasses import replace

from craze.agents.native.loop.conversation import Conversation
from craze.agents.native.native_context import NativeContext
from craze.agents.native.tools.call import ModelSettings
from craze.agents.native.tools.permissions import MODES, tighter
from craze.agents.native.transcript.history import ConversationHistory
from craze.agents.native.work.pool import WorkerPool
from craze.agents.native.work.subagent import NativeSubagent
from craze.errors import Failure
from craze.llm.models.model import ModelSpec
from craze.system.directories import make_directories
from protocol.control.events import MetaEvent
from protocol.control.session_info import Catalogs
from protocol.control.settings import (
    CatalogSection,
    ConfigOption,
    ConfigSection,
    Delta,
    SelectValue,
    Setting,
)
from protocol.control.settings import Model as ModelRow

EFFORT = "effort"


async def start_settings(
    context: NativeContext, saved: ConversationHistory
) -> tuple[ModelSettings, str]:
    """Choose the settings from the launch, else the transcript, else the defaults.

    The second value is a warning if the model lacks the effort that was asked for.
    """
    spec, table = context.launch.spec, context.models.table
    if spec.model or not saved.model.provider:
        model = await context.models.start(spec.model)
    else:
        try:
            model = table.find(*saved.model.identity, saved.model.model) or table.resolve(
                "/".join(saved.model.identity)
            )
            table.check(model)
        except Failure as failure:
            raise Failure(f"{failure}; or resume with another model, using --model") from None
    resumed = (model.provider, model.wire_model) == saved.model.identity
    saved_effort = _effort(model, saved.effort or "") if resumed else ""
    effort = saved_effort or table.effort_for(model)
    warning = (
        _no_such_effort(model, spec.effort)
        if spec.effort and not _effort(model, spec.effort)
        else ""
    )
    mode = _mode(spec.mode or saved.mode or "agent")
    return ModelSettings(model, _effort(model, spec.effort) or effort, mode), warning


class NativeControls:
    def __init__(self, conversation: Conversation, pool: WorkerPool) -> None:
        self._conversation, self._pool = conversation, pool
        self._settings, self._models = conversation.settings, conversation.context.models
        self._chosen = {self._settings.model.alias: self._settings.effort}
        self.catalogs = Catalogs(self._offered(), MODES)
        self._make_plan_file()

    def sections(self) -> Delta:
        model, effort = self._settings.model, self._settings.effort
        levels = tuple(SelectValue(level, level) for level in model.efforts)
        option = ConfigOption(EFFORT, "Effort", "thought_level", "select", effort, levels)
        config = ConfigSection((option,) if levels else ())
        return Delta(mode=self._settings.mode, model=model.alias, config=config)

    async def change(self, setting: Setting, cause: str) -> str:
        """Change a setting, and return its new value. After a `Failure` nothing has changed."""
        if setting.kind == "mode":
            self._switch_mode(_mode(setting.value))
            self._announce(Delta(mode=self._settings.mode), cause)
            return self._settings.mode
        model, effort = self._wanted(setting)
        self._settings.model, self._settings.effort = model, effort
        self._chosen[model.alias] = effort
        self._announce(replace(self.sections(), mode=None), cause)
        await self._models.remember(model, effort)
        self.announce_catalog()
        return model.alias if setting.kind == "model" else effort

    def reload(self) -> bool:
        """Read the model and key files again. True if the catalog changed. Raises `Failure`."""
        self._models.reload()
        return self.announce_catalog()

    def announce_catalog(self) -> bool:
        """Report the list of models if it has changed, and say whether it had."""
        self._follow_entry()
        if (offered := self._offered()) == self.catalogs.models:
            return False
        self.catalogs = Catalogs(offered, MODES, self.catalogs.revision + 1)
        catalog = CatalogSection(self.catalogs.revision, offered)
        self._conversation.events.emit(MetaEvent(Delta(catalog=catalog)))
        return True

    def _follow_entry(self) -> None:
        """Adopt edits to the current model's entry. If the entry is gone, keep the old one."""
        held, table = self._settings.model, self._models.table
        model = table.find(held.provider, held.wire_model, held.alias)
        if model and model != held and table.models.get(model.alias) is model:
            effort = _effort(model, self._settings.effort) or table.effort_for(model)
            self._settings.model, self._settings.effort = model, effort
            self._announce(replace(self.sections(), mode=None), "")

    def _wanted(self, setting: Setting) -> tuple[ModelSpec, str]:
        if setting.kind == "model":
            with suppress(Failure):  # A key may have been stored a moment ago.
                self.reload()
            model = self._models.table.resolve(setting.value)
            last = _effort(model, self._chosen.get(model.alias, ""))
            return model, last or self._models.table.effort_for(model)
        model = self._settings.model
        if setting.id != EFFORT:
            raise Failure(f"there is no option {setting.id[:64]}")
        if not (effort := _effort(model, setting.value)):
            raise Failure(_no_such_effort(model, setting.value))
        return model, effort

    def _switch_mode(self, mode: str) -> None:
        """Set the mode. Running sub-agents follow it only if it is tighter than theirs."""
        self._settings.mode = mode
        self._make_plan_file()
        for work in self._pool.running.values():
            if isinstance(work, NativeSubagent):
                work.conversation.settings.mode = tighter(work.conversation.settings.mode, mode)

    def _announce(self, delta: Delta, cause: str) -> None:
        self._conversation.events.emit(MetaEvent(delta, cause=cause))
        if self._conversation.file.is_begun:
            with suppress(Failure):  # The next step writes it, or says why it cannot.
                self._conversation.save()

    def _make_plan_file(self) -> None:
        if self._settings.mode == "plan" and (path := self._conversation.caller.plan_file):
            with suppress(OSError):  # It exists, or the model's own write will say what is wrong.
                make_directories(path.parent)
                path.touch(0o600, exist_ok=False)

    def _offered(self) -> tuple[ModelRow, ...]:
        return tuple(
            replace(row, switch_effort=self._chosen.get(row.id) or row.switch_effort)
            for row in self._models.table.offered(self._settings.model)
        )


def _mode(wanted: str) -> str:
    if wanted not in (ids := [mode.id for mode in MODES]):
        raise Failure(f"no mode {wanted[:64]}: one of {', '.join(ids)}")
    return wanted


def _effort(model: ModelSpec, wanted: str) -> str:
    """The model's effort level that `wanted` names. Empty if there is none."""
    if wanted in model.efforts:
        return wanted
    alike = [level for level in model.efforts if level.lower() == wanted.lower()]
    if len(alike) == 1:
        return alike[0]
    return model.default_effort if wanted == "default" else ""


def _no_such_effort(model: ModelSpec, wanted: str) -> str:
    levels = (
        f"one of {', '.join(model.efforts)}" if model.efforts else f"{model.alias} has no levels"
    )
    return f"no effort {wanted[:64]}: {levels}"
