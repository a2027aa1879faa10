"""Recording one session's turns, and rewinding them. Whoever holds the session's claim does it."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from craze.errors import Failure
from craze.system.directories import make_directories
from craze.system.files import reason
from craze.system.terminal_text import row_text
from craze.workspace.checkpoints import changes, sentences
from craze.workspace.checkpoints.camera import Camera
from craze.workspace.checkpoints.changes import Step, path_bytes, path_shown
from craze.workspace.checkpoints.ledger import (
    Began,
    Ended,
    Header,
    Ledger,
    Snapshot,
    read_ledger,
    session_dir,
)
from craze.workspace.checkpoints.patches import NoCheckpoints, make_patch
from craze.workspace.checkpoints.privacy import private_paths
from craze.workspace.checkpoints.restoring import restore
from craze.workspace.checkpoints.snapshots import (
    changes_between,
    files_in,
    is_among,
    unrecorded_in,
)
from craze.workspace.checkpoints.store import Store
from craze.workspace.git import Git
from craze.workspace.recording import Recorded
from craze.workspace.repository import Repository, real
from protocol.control.workspace import PATHS, DiffResult, Rewind, Rewound, ShowDiff
from protocol.text import MIB, head


class Timeline:
    """A `Recording`. Its methods raise `Failure`."""

    def __init__(self, session_id: str, header: Header) -> None:
        self._session_id, self._header = session_id, header
        self._root, self._store = Path(header.root), Store(header.store)
        self._camera = Camera(self._store, self._root, session_dir(session_id) / "index")
        self._read: Ledger | None = None
        self._earlier_turns = 0
        self._began: Began | None = None
        """The open step, if this process began it."""

    @classmethod
    def of(cls, session_id: str, repository: Repository, workspace: str) -> "Timeline":
        inside = str(real(workspace).relative_to(repository.root))
        header = Header(root=str(repository.root), store=repository.key, inside=inside)
        return cls(session_id, header)

    @classmethod
    def saved(cls, session_id: str) -> "Timeline":
        if (header := read_ledger(session_id).header) is None:
            raise NoCheckpoints
        return cls(session_id, header)

    async def begin(self, turn: int, prompt: str) -> Recorded:
        async with self._opened() as ledger:
            await self._refuse_ignored_workspace(ledger)
            known = ledger.steps[-1].skipped if ledger.steps else ()
            self._began = None  # If its end could not be recorded in time, this is not its end.
            snapshot = await self._snapshot(ledger)
            turn += self._earlier_turns
            self._begin(ledger, Began(turn=turn, prompt=row_text(prompt, 80), snapshot=snapshot))
            return Recorded(
                note=sentences.note_for_agent(ledger.untold, self._header.inside),
                notice=self._news_of_skipped(snapshot, known),
            )

    async def end(self, *, told: bool = False) -> Recorded:
        if (began := self._began) is None:
            return Recorded()
        async with self._opened() as ledger:
            snapshot = await self._snapshot(ledger, told=told, is_end=True)
            return Recorded(
                turn=began.turn,
                files=self._shown([change.path for change in ledger.steps[-1].changes]),
                more_files=max(0, len(ledger.steps[-1].changes) - PATHS),
                notice=self._news_of_skipped(snapshot, began.snapshot.skipped),
            )

    async def rewind(self, call: Rewind) -> Rewound:
        async with self._opened() as ledger:
            present = await self._snapshot(ledger)
            steps = _steps_to_take_back(ledger.steps, call)
            reversal = changes.reversal(steps, await files_in(self._store, present))
            [unrecorded] = await unrecorded_in(self._store, present)
            unseen = {
                each.path
                for each in reversal.changes
                if not each.old and is_among(path_bytes(each.path), unrecorded)
            }
            contested = [path for path in reversal.contested if path not in unseen]
            if contested and not call.force:
                raise Failure(sentences.contested(self._shown(contested), steps))
            wanted = [change for change in reversal.changes if change.path not in unseen]
            left = await self._restore(ledger, call.turn, present, wanted) if wanted else []
            done = sorted({change.path for change in wanted}.difference(left))
            skipped = {path for step in steps for path in step.skipped}.difference(done)
            untouched = self._shown(sorted({*left, *unseen, *skipped}))
            return Rewound(call.turn, len(done), self._shown(done), untouched)

    async def diff(self, call: ShowDiff) -> DiffResult:
        patch = await make_patch(self._session_id, call.turn, stat=call.stat)
        text = head(patch.text[: MIB + 4].decode("utf-8", "replace"), MIB)
        return DiffResult(text, patch.turns, len(patch.text) > MIB, patch.notice)

    async def _restore(
        self, ledger: Ledger, turn: int, present: Snapshot, wanted: Sequence[changes.Change]
    ) -> list[str]:
        """The present is on record before the first file is touched, however this ends."""
        self._begin(ledger, Began(turn=turn, rewind=True, snapshot=present))
        private = private_paths(session_dir(self._session_id))
        left = await restore(self._store, self._root, self._header.inside, wanted, private)
        await self._snapshot(ledger)
        return left

    @asynccontextmanager
    async def _opened(self) -> AsyncIterator[Ledger]:
        try:
            if self._read is None:
                self._read = await trio.to_thread.run_sync(read_ledger, self._session_id)
                self._earlier_turns = self._read.last_turn
            if self._read.header and self._read.header.store != self._header.store:
                raise Failure("the session's directory now belongs to another repository")
            with await self._store.enter():
                yield self._read
        except OSError as error:
            self._began = None
            raise Failure(f"cannot write a checkpoint: {reason(error)}") from None
        except Failure:
            self._began = None
            raise

    async def _snapshot(
        self, ledger: Ledger, *, told: bool = False, is_end: bool = False
    ) -> Snapshot:
        """Record the files as they are, which ends the open step if there is one."""
        make_directories(session_dir(self._session_id))
        if ledger.header is None:
            ledger.append(self._header)
        snapshot = await self._camera.snapshot(is_end=is_end)
        self._store.keep(self._session_id, snapshot.tree, snapshot.unrecorded)
        if ledger.open:
            changed = await changes_between(self._store, ledger.open.snapshot, snapshot)
            unsure = ledger.open is not self._began
            ledger.append(Ended(snapshot=snapshot, changes=changed, unsure=unsure, told=told))
        self._began = None
        return snapshot

    def _begin(self, ledger: Ledger, began: Began) -> None:
        ledger.append(began)
        self._began = began

    async def _refuse_ignored_workspace(self, ledger: Ledger) -> None:
        if not ledger.steps and self._header.inside != ".":
            status, *_ = await Git(self._root).attempt("check-ignore", "--", self._header.inside)
            if status == 0:
                raise Failure(f"the repository at {self._root} ignores this directory")

    def _news_of_skipped(self, snapshot: Snapshot, known: Sequence[str]) -> str:
        news = [path for path in snapshot.skipped if path not in known]
        return sentences.skipped(self._shown(news)) if news else ""

    def _shown(self, paths: Sequence[str]) -> tuple[str, ...]:
        return tuple(path_shown(path, self._header.inside) for path in paths[:PATHS])


def _steps_to_take_back(steps: Sequence[Step], call: Rewind) -> Sequence[Step]:
    if call.undo:
        if rewinds := [step for step in steps if step.is_rewind]:
            return rewinds[-1:]
        raise Failure("there is no rewind to undo")
    if chosen := changes.since_turn(steps, call.turn):
        return chosen
    raise Failure(sentences.no_such_turn(call.turn, steps))
