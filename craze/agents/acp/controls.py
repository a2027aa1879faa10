"""Changing an agent's mode, model and options, and telling the session what has changed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from craze.agents.acp.modes import AcpModes
from craze.agents.acp.options import AcpOptions
from craze.agents.acp.rpc import AcpPeer, RpcError
from craze.agents.report_batch import ReportBatch
from protocol.acp.sessions import SessionResult, SetMode, SetModel, SetOption
from protocol.codec import from_json
from protocol.control.errors import Refusal
from protocol.control.events import MetaEvent
from protocol.control.session_info import Catalogs
from protocol.control.settings import CatalogSection, Delta, Setting
from protocol.jsonrpc import METHOD_NOT_FOUND


class AcpControls:
    def __init__(
        self, peer: AcpPeer, reports: ReportBatch, settings: AcpOptions, modes: AcpModes
    ) -> None:
        self._peer, self._reports, self._settings, self._modes = peer, reports, settings, modes
        self.session_id = ""
        self._reported: Delta | None = None
        self._catalog = CatalogSection(0)

    def install(self) -> tuple[Delta, Catalogs]:
        """Return all the settings, for the first report. `publish` does nothing before this."""
        self._reported, self._catalog = self._now(), CatalogSection(0, self._settings.models)
        return self._reported, Catalogs(self._settings.models, self._modes.offered)

    def publish(self, cause: str | None = None, restate: str = "") -> None:
        """Report what differs from the last report, and the section `restate` in any case.

        `cause` names the client's call that made the change. With none, the agent made it.
        """
        if (reported := self._reported) is None:
            return
        self._reported = now = self._now()
        delta = Delta(
            mode=now.mode if now.mode != reported.mode or restate == "mode" else None,
            model=now.model if now.model != reported.model or restate == "model" else None,
            config=now.config if now.config != reported.config or restate == "config" else None,
        )
        if self._settings.models != self._catalog.models:
            self._catalog = CatalogSection(self._catalog.revision + 1, self._settings.models)
            delta = replace(delta, catalog=self._catalog)
        if delta != Delta():
            mode = delta.mode if cause is None else ""
            self._reports.add(MetaEvent(delta, mode=mode or "", cause=cause or ""))

    async def change(self, setting: Setting, cause: str = "") -> str:
        """Change a setting, and return the value that it had when the agent replied.

        The reading task notes that value, since a later update may replace it before the caller
        wakes. Raises `Refusal`.
        """
        settings, held = self._settings, None
        if setting.for_model and setting.for_model != settings.model:
            raise Refusal("stale_model", "the model has changed since that option was listed")
        stands_for = {settings.mode_option: "mode", settings.model_option: "model"}
        kind = stands_for.get(setting.id, setting.kind) if setting.id else setting.kind

        def done() -> None:
            nonlocal held
            self.publish(cause, restate=kind)
            option = settings.option(setting.id)
            values = {"mode": self._modes.current, "model": settings.model}
            held = values.get(kind, option.current if option else None)

        if kind == "mode":
            await self._switch_mode(setting.value, done)
        elif kind == "model":
            await self._set_model(setting.value, done)
        else:
            await self._set_option(setting.id, setting.value, done)
        if held is None:
            raise Refusal(
                "option_gone", "the agent took the change, but no longer lists the option"
            )
        return held

    def _now(self) -> Delta:
        settings = self._settings
        return Delta(mode=self._modes.current, model=settings.model, config=settings.config)

    async def _switch_mode(self, mode: str, done: Callable[[], None]) -> None:
        if mode not in (offered := [each.id for each in self._modes.offered]):
            choices = f"it offers {', '.join(offered)}" if offered else "it has none"
            raise Refusal("failed", f"this session has no such mode; {choices}")

        def arrive() -> None:
            self._modes.emulated = mode if self._modes.is_emulated(mode) else ""
            done()

        steps = self._modes.steps_to(mode)
        for step in steps:
            then = arrive if step is steps[-1] else _nothing
            if step.kind == "mode":
                await self._set_mode(step.value, then)
            else:
                await self._set_option(step.id, step.value, then)
        if not steps:
            arrive()
            await self._reports.flush()

    async def _set_mode(self, mode: str, done: Callable[[], None]) -> None:
        if not await self._set_by_option(self._settings.mode_option, mode, done):
            apply = partial(self._apply, partial(self._settings.set_mode, mode), done)
            await self._peer.call(SetMode(self.session_id, mode), apply)

    async def _set_model(self, model: str, done: Callable[[], None]) -> None:
        if not await self._set_by_option(self._settings.model_option, model, done):
            apply = partial(self._apply, partial(self._settings.set_model, model), done)
            await self._peer.call(SetModel(self.session_id, model), apply)

    async def _set_by_option(self, option_id: str, value: str, done: Callable[[], None]) -> bool:
        """Set a mode or model through its config option.

        False if the agent needs the older method.
        """
        try:
            if option_id:
                await self._set_option(option_id, value, done)
        except RpcError as error:
            if error.rpc_code != METHOD_NOT_FOUND:
                raise
            return False
        return bool(option_id)

    async def _set_option(self, option_id: str, value: str, done: Callable[[], None]) -> None:
        settings = self._settings
        call = SetOption(self.session_id, option_id, value)
        if option_id in settings.switches:
            if value not in ("true", "false"):
                raise Refusal("failed", "the option takes true or false")
            call = replace(call, value=value == "true", type="boolean")
        setters = {
            settings.mode_option: settings.set_mode,
            settings.model_option: settings.set_model,
        }
        setter = setters.get(option_id) or partial(settings.set_option, option_id)
        await self._peer.call(call, partial(self._apply, partial(setter, value), done))

    def _apply(self, assume: Callable[[], None], done: Callable[[], None], result: object) -> None:
        """Record a successful reply.

        `assume` makes the change, since a reply may list no options.
        """
        options = from_json(SessionResult, result).config_options
        assume()
        if options is not None:
            self._settings.replace_options(options)
        done()


def _nothing() -> None:
    """The `done` of every step but the last, since only the whole change is reported."""
