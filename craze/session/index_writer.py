"""The actor that keeps a session's row in the index current, so that the session need not wait."""

from dataclasses import dataclass, field

from actors import Latest, Ref, Reply, Started
from craze.errors import Failure
from craze.session.config import SaveRecord, SessionRecord
from craze.session.messages import SaveFailed, SessionMessage
from protocol.control.calls import Empty
from protocol.control.errors import Refusal


@dataclass
class _Wanted:
    record: SessionRecord
    replies: list[Reply[Empty]] = field(default_factory=list)


class IndexWriter:
    """Its inbox holds one record: a newer one replaces it, and answers for both."""

    def __init__(self, save: SaveRecord, session: Ref[SessionMessage]) -> None:
        self._save, self._session = save, session
        self._wanted = Latest[_Wanted | None](None)

    def submit(self, record: SessionRecord, reply: Reply[Empty] | None = None) -> None:
        replaced = self._wanted.value.replies if self._wanted.value else []
        self._wanted.publish(_Wanted(record, [*replaced, *filter(None, [reply])]))

    async def run(self, started: Started[None]) -> None:
        started(None)
        last_error = ""
        while wanted := await self._wanted.wait_for(bool):
            self._wanted.publish(None)
            error = await self._write(wanted)
            if error not in ("", last_error) and not wanted.replies:
                await self._session.tell(SaveFailed(error))
            last_error = error

    async def _write(self, wanted: _Wanted) -> str:
        try:
            await self._save(wanted.record)
        except Failure as failure:
            for reply in wanted.replies:
                reply.refuse(Refusal("index_write", str(failure), cause=str(failure)))
            return str(failure)
        for reply in wanted.replies:
            reply.send(Empty())
        return ""
