"""Status reports in roost's protocol."""

from collections.abc import Mapping

from craze import __version__
from craze.errors import Failure
from craze.tui.multiplexers.exchange import SocketExchange
from craze.tui.multiplexers.pane_status import PaneStatus


class Roost:
    """Claims the tab for one session at a time, and stops reporting if another program owns it."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._exchange, self._tab = SocketExchange(environ["ROOST_SOCKET"]), environ["ROOST_TAB_ID"]
        self._last: PaneStatus | None = None
        self._owns_tab = False
        self._is_outranked = False

    async def report(self, status: PaneStatus) -> None:
        if self._last and self._last.session_id != status.session_id:
            await self.release()
        last, self._last = self._last, status
        if not status.session_id or self._is_outranked:
            return
        if not self._owns_tab:
            facts = {"model": status.model, "craze.provider": status.provider}
            metadata = {"metadata": {**facts, "version": __version__}}
            await self._send("claim", {**_lifecycle("inactive", "session_start"), **metadata})
        changes = _changes(status, last)
        if last and last.model != status.model:
            changes["metadata"] = {"model": status.model}
        if changes:
            await self._send("preserve", changes)

    async def release(self) -> None:
        try:
            if self._owns_tab:
                await self._send("release", _lifecycle("inactive", "session_end"))
        finally:
            self._last, self._owns_tab, self._is_outranked = None, False, False

    async def _send(self, action: str, changes: Mapping[str, object]) -> None:
        assert self._last
        who = {"tab_id": self._tab, "source": "craze", "session_id": self._last.session_id}
        params = {**who, "ownership_action": action, **changes}
        self._owns_tab = True  # Set first, so that a release is sent even if the reply is lost.
        request = {"id": str(self._exchange.next_seq()), "op": "tab.agent_report", "params": params}
        result = await self._exchange.ask(request)
        if not result.get("accepted"):
            tab = result.get("tab")
            self._owns_tab = False
            self._is_outranked = isinstance(tab, dict) and bool(tab.get("ownership"))
            if self._is_outranked:
                raise Failure("another program owns this tab")


def _changes(now: PaneStatus, last: PaneStatus | None) -> dict[str, object]:
    """Return the fields that report the change from `last` to `now`, or none if it is no news."""
    if last and (now.state, now.detail, now.reason) == (last.state, last.detail, last.reason):
        return {}
    match now.state:
        case "working":
            return _lifecycle("working", now.detail)
        case "asking":
            detail = "permission_prompt" if now.detail == "permission" else now.detail
            return _lifecycle("waiting", detail, "warn", now.reason)
        case "error":
            return _lifecycle("failed", "error", "error", now.reason)
    if last is None or last.state not in ("working", "asking"):
        return {}
    return _lifecycle(
        "finished", now.detail, "info" if now.detail == "stop" else "", "Turn complete"
    )


def _lifecycle(
    lifecycle: str, detail: str, severity: str = "", body: str = ""
) -> dict[str, object]:
    alert = {"attention": "set", "severity": severity, "title": "craze", "body": body or detail}
    return {
        "lifecycle": lifecycle,
        "detail": detail,
        **(alert if severity else {"attention": "clear"}),
    }
