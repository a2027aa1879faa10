"""The session that this terminal holds, and moving from one to another."""

from collections.abc import Callable
from dataclasses import dataclass, field

from actors import Child, Supervisor
from craze.client.launcher import Launcher
from craze.client.session_limits import limits_of
from craze.store.history import add_to_history
from craze.tui.display import ScreenManager
from craze.tui.multiplexers.reporter import Reporter
from craze.tui.open_session import OpenSession, SessionTarget
from craze.tui.state.draft import Draft
from craze.tui.state.message import message_of
from craze.tui.state.view import SessionView
from protocol.control.launch import LaunchSpec
from protocol.transcript import shell_context


@dataclass
class SessionSwitcher:
    stage: ScreenManager
    launcher: Launcher
    supervisor: Supervisor
    is_viewer: bool
    reporter: Reporter
    current: OpenSession | None = None
    list_was_opened: bool = False
    list_draft: Callable[[], Draft] = Draft
    _children: dict[OpenSession, Child[None]] = field(default_factory=dict)
    _waiting: set[str] = field(default_factory=set)
    _drafts: dict[str, Draft] = field(default_factory=dict)

    @property
    def has_list(self) -> bool:
        return self.launcher.detached and not self.is_viewer

    async def go(self, to: SessionTarget, *, only_if_reached: bool = False) -> OpenSession:
        """Put `to` on the stage and let go of the last session.

        With `only_if_reached`, a host that does not answer raises, and nothing changes.
        """
        visit = OpenSession(self.stage, self._view(to), to, self._report)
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
        own = self.current.own_launch if self.current else LaunchSpec()
        if view is None or view.mirror is None:
            provider = (view and view.provider) or launch.provider
            model, limits = launch.model if provider == launch.provider else "", launch
        else:
            provider, model = view.provider, view.model.settings.model or ""
            limits = limits_of(view.mirror.info, own if own.provider else None, view.model.settings)
        return LaunchSpec(
            provider=provider,
            model=model,
            permission_mode=limits.permission_mode,
            profile=limits.profile,
            plugin_dirs=launch.plugin_dirs,
            sandbox=limits.sandbox or launch.sandbox,
            hidden_paths=own.hidden_paths,
        )

    def keep_unsent(self) -> None:
        """However the run ends, what was typed and never sent goes to the history."""
        self._put_draft_away()
        for key, draft in (("", self.list_draft()), *self._drafts.items()):
            _remember(draft, key)

    def _view(self, to: SessionTarget) -> SessionView:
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
            self._put_draft_away()
            self._drop(self._children.pop(visit), visit)

    def _put_draft_away(self) -> None:
        """It waits for the user's return. What cannot come back goes to the history at once."""
        if visit := self.current:
            view, draft = visit.view, visit.view.draft
            if view.editing:
                if draft.text != shell_context.strip(view.editing.row.text):
                    _remember(draft, visit.key)
                draft = view.editing.displaced
            if visit.key:
                self._drafts[visit.key] = draft
            else:
                _remember(draft, "")

    def _drop(self, child: Child[None], visit: OpenSession) -> None:
        """Its clean-up may take seconds, and the next session need not wait for that."""
        visit.seat.tasks.start_soon(child.stop)


def _remember(draft: Draft, key: str) -> None:
    if draft.text.strip():
        add_to_history(message_of(draft, images_as_paths=True).text, key.rpartition("/")[2])
