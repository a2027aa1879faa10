"""Status reports in herdr's protocol."""

from collections.abc import Mapping

from craze.errors import Failure
from craze.tui.multiplexers.exchange import SocketExchange
from craze.tui.multiplexers.pane_status import PaneStatus

_STATES = {"idle": "idle", "working": "working", "asking": "blocked", "error": "blocked"}
_NO_TOKENS: dict[str, str | None] = {"provider": None, "model": None}


class Herdr:
    """Reports the pane's state, provider and model, each only when it changes."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._exchange = SocketExchange(environ["HERDR_SOCKET_PATH"])
        self._pane = environ["HERDR_PANE_ID"]
        self._last_state: dict[str, object] = {}
        self._tokens = _NO_TOKENS

    async def report(self, status: PaneStatus) -> None:
        state: dict[str, object] = {"state": _STATES[status.state]}
        state |= {"message": status.reason} if state["state"] == "blocked" else {}
        seq = self._exchange.next_seq()
        if state != self._last_state:
            self._last_state = state
            await self._call("report_agent", f"craze:{seq}", {**state, "seq": seq})
        await self._describe({"provider": status.provider, "model": status.model or None}, seq)

    async def release(self) -> None:
        if self._last_state:
            seq = self._exchange.next_seq()
            try:
                await self._describe(_NO_TOKENS, seq)
            finally:
                await self._call("release_agent", f"craze:{seq}", {"seq": seq})

    async def _describe(self, tokens: dict[str, str | None], seq: int) -> None:
        if tokens != self._tokens:
            self._tokens = tokens
            await self._call("report_metadata", f"craze:{seq}:metadata", {"tokens": tokens})

    async def _call(self, method: str, request_id: str, more: Mapping[str, object]) -> None:
        params = {"pane_id": self._pane, "source": "custom:craze", "agent": "craze", **more}
        request = {"id": request_id, "method": f"pane.{method}", "params": params}
        if (await self._exchange.ask(request)).get("type") != "ok":
            raise Failure("it refused the report")
