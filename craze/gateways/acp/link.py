"""The editor, as one session talks to it."""

from collections.abc import Iterable
from dataclasses import dataclass

import trio

from actors import Reply
from craze.client.find import NoSession
from craze.errors import UsageError
from craze.gateways.acp.updates import remark
from craze.system.rpc_peer import RpcPeer
from protocol.acp import updates
from protocol.acp.editor import NOT_FOUND, UpdateNotification
from protocol.acp.requests import WITHDRAW
from protocol.codec import DecodeError
from protocol.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, ErrorResponse, RequestId, Response


@dataclass(frozen=True)
class EditorLink:
    peer: RpcPeer
    session_id: str
    """The id by which the editor knows the session. It may have loaded it by a short one."""
    has_forms: bool

    def send(self, *session_updates: object) -> None:
        self.send_all(session_updates)

    def send_all(self, session_updates: Iterable[object]) -> None:
        for update in session_updates:
            self.peer.notify(updates.METHOD, UpdateNotification(self.session_id, update))

    def say(self, text: str) -> None:
        self.send(remark(text))

    async def request(self, method: str, params: object) -> object:
        """The editor's result, or None for an error. Cancelling this withdraws the request."""
        reply = Reply[Response | ErrorResponse]()
        request_id = self.peer.request(method, params, reply.send)
        try:
            response = await reply.wait()
        except trio.Cancelled:
            self.peer.notify(WITHDRAW, {"requestId": request_id})
            raise
        return response.result if isinstance(response, Response) else None


def refuse(peer: RpcPeer, request_id: RequestId, error: Exception) -> None:
    code = INTERNAL_ERROR
    if isinstance(error, DecodeError | UsageError):
        code = INVALID_PARAMS
    elif isinstance(error, NoSession):
        code = NOT_FOUND
    peer.refuse(request_id, code, str(error))
