"""The actor that has the files recorded around each turn, so that the session need not wait.

The session says what is going on now, and this catches up: it ends the open record, carries out
a rewind if one was asked for, and begins the next record, in that order. So no prompt reaches
the agent in the middle of a rewind.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import trio

from actors import Latest, Ref, Reply, Started
from craze.errors import Failure
from craze.session.messages import FilesRecorded, FilesRewound, SessionMessage
from craze.session.turns import CheckpointSpan
from craze.workspace.checkpoints.interface import Checkpointer, CheckpointResult
from protocol.control.errors import Refusal
from protocol.control.workspace import Rewind, Rewound
from protocol.frozen import frozen

RECORD_SECONDS = 120


@frozen
class _Wanted:
    span: CheckpointSpan | None = None
    told: CheckpointSpan | None = None
    rewind: tuple[Reply[Rewound], Rewind] | None = None


class CheckpointWorker:
    """Its inbox holds one wish, which only the session writes. A newer span replaces an older."""

    def __init__(self, recording: Checkpointer, session: Ref[SessionMessage]) -> None:
        self._recording, self._session = recording, session
        self._wanted = Latest(_Wanted())
        self._trouble = ""

    @property
    def is_rewinding(self) -> bool:
        return self._wanted.value.rewind is not None

    def follow(self, span: CheckpointSpan | None) -> None:
        if span != self._wanted.value.span:
            self._wanted.publish(replace(self._wanted.value, span=span))

    def note_told(self) -> None:
        """The agent has had the note that came with the open record."""
        self._wanted.publish(replace(self._wanted.value, told=self._wanted.value.span))

    def rewind(self, reply: Reply[Rewound], call: Rewind) -> None:
        self._wanted.publish(replace(self._wanted.value, rewind=(reply, call)))

    def note_rewound(self) -> None:
        self._wanted.publish(replace(self._wanted.value, rewind=None))

    async def run(self, started: Started[None]) -> None:
        started(None)
        span: CheckpointSpan | None = None
        rewound = None

        def is_news(wanted: _Wanted) -> bool:
            return wanted.span != span or wanted.rewind not in (None, rewound)

        while True:
            wanted = await self._wanted.wait_for(is_news)
            if span:
                span, told = None, wanted.told == span
                await self._record(None, partial(self._recording.end, told=told))
            elif wanted.rewind and wanted.rewind != rewound:
                await self._rewind(*(rewound := wanted.rewind))
            elif span := wanted.span:
                await self._record(span, partial(self._recording.begin, span.turn, span.prompt))

    async def _record(
        self, span: CheckpointSpan | None, job: Callable[[], Awaitable[CheckpointResult]]
    ) -> None:
        """A turn goes on without its checkpoint, and the user is told once for each cause."""
        recorded, trouble = CheckpointResult(), f"recording took more than {RECORD_SECONDS} s"
        with trio.move_on_after(RECORD_SECONDS):
            try:
                recorded, trouble = await job(), ""
            except Failure as failure:
                trouble = str(failure)
        if trouble not in ("", self._trouble):
            recorded, self._trouble = CheckpointResult(notice=f"no checkpoint: {trouble}"), trouble
        await self._session.tell(FilesRecorded(span, recorded))

    async def _rewind(self, reply: Reply[Rewound], call: Rewind) -> None:
        outcome: Rewound | Refusal
        try:
            outcome = await self._recording.rewind(call)
        except Failure as failure:
            outcome = Refusal("rewind_failed", str(failure))
        await self._session.tell(FilesRewound(reply, outcome))
