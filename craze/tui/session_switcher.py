"""`SessionSwitcher`: holds the session that is on screen, and moves from one to another."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from actors import Child, Supervisor
from craze.client.permission_limits import limits_of
from craze.client.prompting import remember_prompt
from craze.client.tui_launcher import Launcher
from craze.tui.actions.runner import ActionRunner
from craze.tui.attached_session import AttachedSession, SessionTarget
from craze.tui.multiplexers.reporter import Reporter
from craze.tui.screens import ScreenManager
from craze.tui.state.draft import Draft, prompt_of
from craze.tui.state.session_view import SessionView
from protocol.control.inheritance import inherit
from protocol.control.launch import LaunchSpec
from protocol.transcript import shell_context


@dataclass
class SessionSwitcher:
    """Keeps one session attached at a time, and the drafts of those that the user has left."""

    screens: ScreenManager
    launcher: Launcher
    supervisor: Supervisor
    is_viewer: bool
    reporter: Reporter
    current: AttachedSession | None = None
    list_was_opened: bool = False
    list_draft: Callable[[], Draft] = Draft
    """Returns the text in the session list's input line, for `keep_unsent`."""
    _children: dict[AttachedSession, Child[None]] = field(default_factory=dict)
    _waiting: set[str] = field(default_factory=set)
    _drafts: dict[str, Draft] = field(default_factory=dict)

    @property
    def has_list(self) -> bool:
        return self.launcher.detached and not self.is_viewer

    @cached_property
    def actions(self) -> ActionRunner:
        return ActionRunner(self.screens, self.launcher, must_keep=not self.has_list)

    async def switch_to(
        self, target: SessionTarget, *, only_if_connected: bool = False
    ) -> AttachedSession:
        """Attach to `target` and show it, and detach from the previous session.

        With `only_if_connected`, wait for the host first. If it cannot be reached, the error is
        raised and the previous session stays.
        """
        attached = AttachedSession(self.actions, self._new_view(target), target, self._report)
        child = await self.supervisor.start("attached session", attached.run)
        try:
            if only_if_connected:
                await attached.wait_connected()
        except BaseException:
            self._stop_in_background(child, attached)
            raise
        self._leave_current()
        self.current, self._children[attached] = attached, child
        attached.view.draft = self._drafts.pop(attached.key, attached.view.draft)
        self.show()
        self._report(attached.view)
        return attached

    def show(self) -> None:
        """Show the current session's screen."""
        if self.current:
            self.current.view.list_was_opened = self.list_was_opened
            self.count_waiting(self._waiting)
            self.screens.show(self.current.screen)
            self.current.mark_read_if_shown()

    def count_waiting(self, keys: set[str]) -> None:
        """Record the keys of the sessions that need the user, for the count in the status row."""
        self._waiting = keys
        if attached := self.current:
            count = len(keys - {attached.key})
            if count != attached.view.others_need_you:
                attached.view.others_need_you = count
                self.screens.invalidate()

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
        current = replace(
            own,
            provider=provider,
            model=model,
            permission_mode=limits.permission_mode,
            profile=limits.profile,
            plugin_dirs=launch.plugin_dirs,
            sandbox=limits.sandbox or launch.sandbox,
        )
        return inherit("new", current)

    def keep_unsent(self) -> None:
        """Save every unsent draft to the prompt history. This runs however the TUI ends."""
        self._stash_draft()
        for key, draft in (("", self.list_draft()), *self._drafts.items()):
            _remember(draft, key)

    def _new_view(self, target: SessionTarget) -> SessionView:
        return SessionView(
            workspace=target.workspace,
            provider=target.provider,
            phase=target.phase,
            opened_at=self.screens.now(),
            has_list=self.has_list,
            is_local=not target.machine,
            may_start_others=not self.is_viewer and not target.machine,
            is_detached=self.launcher.detached,
        )

    def _report(self, view: SessionView) -> None:
        if self.current and self.current.view is view:
            self.reporter.update(view)

    def _leave_current(self) -> None:
        if attached := self.current:
            self._stash_draft()
            self._stop_in_background(self._children.pop(attached), attached)

    def _stash_draft(self) -> None:
        """Keep the draft for the user's return, or in the history if it cannot be restored."""
        if attached := self.current:
            view, draft = attached.view, attached.view.draft
            if view.editing:
                if draft.text != shell_context.strip(view.editing.row.text):
                    _remember(draft, attached.key)
                draft = view.editing.displaced
            if attached.key:
                self._drafts[attached.key] = draft
            else:
                _remember(draft, "")

    def _stop_in_background(self, child: Child[None], attached: AttachedSession) -> None:
        """Detach without waiting, since the clean-up can take seconds."""
        attached.controller.tasks.start_soon(child.stop)


def _remember(draft: Draft, key: str) -> None:
    if draft.text.strip():
        remember_prompt(prompt_of(draft, images_as_paths=True).text, key.rpartition("/")[2])
