"""The session that this terminal holds, and moving from one to another."""

from dataclasses import dataclass, field

from actors import Child, Supervisor
from craze.client.launcher import Launcher
from craze.tui.stage import Stage
from craze.tui.state.draft import Draft
from craze.tui.state.view import SessionView
from craze.tui.status.reporter import Reporter
from craze.tui.visit import Destination, Visit
from protocol.control.launch import LaunchSpec


@dataclass
class Visits:
    stage: Stage
    launcher: Launcher
    supervisor: Supervisor
    is_viewer: bool
    reporter: Reporter
    current: Visit | None = None
    list_was_opened: bool = False
    _children: dict[Visit, Child[None]] = field(default_factory=dict)
    _waiting: set[str] = field(default_factory=set)
    _drafts: dict[str, Draft] = field(default_factory=dict)

    @property
    def has_list(self) -> bool:
        return self.launcher.detached and not self.is_viewer

    async def go(self, to: Destination, *, only_if_reached: bool = False) -> Visit:
        """Put `to` on the stage and let go of the last session.

        With `only_if_reached`, a host that does not answer raises, and nothing changes.
        """
        visit = Visit(self.stage, self._view(to), to, self._report)
        child = await self.supervisor.start("visit", visit.run)
        try:
            if only_if_reached:
                await visit.reached()
        except BaseException:
            self._drop(child, visit)
            raise
        self._leave_current()
        self.current, self._children[visit] = visit, child
        visit.view.draft = self._drafts.pop(visit.key, visit.view.draft)
        self.show()
        self._report(visit.view)
        return visit

    def show(self) -> None:
        if self.current:
            self.current.view.list_was_opened = self.list_was_opened
            self.count_waiting(self._waiting)
            self.stage.show(self.current.scene)

    def count_waiting(self, keys: set[str]) -> None:
        """These sessions need the user."""
        self._waiting = keys
        if (visit := self.current) and visit.view.others_need_you != len(keys - {visit.key}):
            visit.view.others_need_you = len(keys - {visit.key})
            self.stage.touch()

    def inherited_spec(self) -> LaunchSpec:
        """What a session started from the current one takes over from it."""
        launch, view = self.launcher.spec, self.current.view if self.current else None
        if view is None or view.mirror is None:
            provider = (view and view.provider) or launch.provider
            model, asks = launch.model * (provider == launch.provider), launch.asks_permission
        else:
            provider, model = view.provider, view.model.settings.model or ""
            asks = view.mirror.info.permission_mode == "prompt"
        return LaunchSpec(
            provider=provider,
            model=model,
            permission_mode=None if launch.profile and asks else "prompt" if asks else "bypass",
            profile=launch.profile,
            plugin_dirs=launch.plugin_dirs,
            sandbox=launch.sandbox,
        )

    def _view(self, to: Destination) -> SessionView:
        return SessionView(
            workspace=to.workspace,
            provider=to.provider,
            phase=to.phase,
            opened_at=self.stage.now(),
            has_list=self.has_list,
            may_start_others=not self.is_viewer and not to.machine,
            outlives_us=self.launcher.detached,
        )

    def _report(self, view: SessionView) -> None:
        if self.current and self.current.view is view:
            self.reporter.see(view)

    def _leave_current(self) -> None:
        if visit := self.current:
            if visit.key:
                editing = visit.view.editing
                self._drafts[visit.key] = editing.displaced if editing else visit.view.draft
            self._drop(self._children.pop(visit), visit)

    def _drop(self, child: Child[None], visit: Visit) -> None:
        """Its clean-up may take seconds, and the next session need not wait for that."""
        visit.seat.tasks.start_soon(child.stop)
