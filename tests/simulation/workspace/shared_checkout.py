"""Two sessions and the user at work in one checkout, with a true record of who wrote what.

The checkpointers and git are real. The agents are models, and a host is only its checkpointer's
caller. Each write adds a line that is like no other, or deletes a file, or moves an ignored one.
"""

import math
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import trio

from craze.system.locks import try_lock
from craze.workspace.checkpoints.activity import ActivityFolder
from craze.workspace.checkpoints.checkpointer import GitCheckpointer
from craze.workspace.checkpoints.log import read_checkpoint_log
from craze.workspace.checkpoints.store import CheckpointStore
from craze.workspace.repository import find_repository
from protocol.control.events import ToolEvent
from protocol.control.tools import Tool
from tests.simulation.processes import Processes, killed_after
from tests.simulation.workspace.file_times import FileTimes
from tests.support.repository import repository, write

SECRET = "TOKEN=in-no-other-file"


@dataclass(eq=False)
class Call:
    """Its `kind` is `edit`, `command` if that names its file, or `script` if it does not."""

    kind: str
    path: str
    start: float
    end: float = math.inf


@dataclass(eq=False)
class Turn:
    session: str
    start: float
    number: int = 0
    began: float = math.inf
    """When its first checkpoint was done."""
    end: float = math.inf
    calls: list = field(default_factory=list)


@dataclass
class Write:
    path: str
    line: str | None
    at: float
    turn: Turn | None
    call: Call | None

    @property
    def is_reported_edit(self):
        return bool(self.call) and self.call.kind == "edit" and self.call.end < math.inf


class SharedCheckout:
    def __init__(self, rng, home):
        self.rng, self.root, self.processes = rng, home.resolve() / "code", Processes(rng)
        self.turns, self.writes, self._locks = [], [], []
        repository(self.root)
        write(self.root, {".gitignore": ".env\n", ".env": f"{SECRET}\n", "a": "a\n", "b": "b\n"})
        self._repository = find_repository(self.root)
        activity = ActivityFolder(CheckpointStore(self._repository.key), self.root, "")
        self.times = FileTimes(self.root, activity.folder)

    def files(self):
        return {path.name: path.read_text() for path in self.root.iterdir() if path.is_file()}

    def try_lock(self, path):
        self._locks.append(lock := try_lock(path))
        return lock

    @contextmanager
    def process_of(self, session, steps):
        """A process that works for `session`. Its locks end with it."""
        with killed_after(steps) as life:
            yield life
        for lock in self._locks:
            if lock.path.name.startswith(f"{session}."):
                lock.release()

    async def act_as_the_user(self):
        for _ in range(self.rng.randrange(4)):
            await trio.sleep(self.rng.uniform(0, 5))
            self._write(self._choose_path(), None, None)

    async def run_session(self, session, turns):
        """A host is started for the next turn whenever the last was killed."""
        rng, reports_calls = self.rng, self.rng.chance(0.7)
        while turns:
            delay = 0 if reports_calls else None
            checkpointer = GitCheckpointer.of(
                session, self._repository, str(self.root), call_delay=delay
            )
            with self.process_of(session, rng.randrange(80) if rng.chance(0.3) else math.inf):
                for number in range(1, turns + 1):
                    turns -= 1
                    await trio.sleep(rng.uniform(0, 2))
                    await self._take_turn(session, checkpointer, number, reports_calls)

    async def _take_turn(self, session, checkpointer, number, reports_calls):
        self.turns.append(turn := Turn(session, trio.current_time()))
        if not reports_calls:
            turn.calls.append(Call("script", "", turn.start))
        try:
            await checkpointer.begin(number, "do some work")
            turn.number, turn.began = read_checkpoint_log(session).open.turn, trio.current_time()
            for _ in range(self.rng.randint(1, 4)):
                await trio.sleep(self.rng.uniform(0, 2))
                if reports_calls:
                    await self._call(turn, checkpointer)
                else:
                    await self.processes.step()
                    self._write(self._choose_path(), turn, turn.calls[0])
            await trio.sleep(self.rng.uniform(0, 2))
            await checkpointer.end(told=True)
        finally:
            turn.end = trio.current_time()

    async def _call(self, turn, checkpointer):
        kind, path = self.rng.choice(["edit", "edit", "command", "script"]), self._choose_path()
        if path == "settings" and kind == "edit":  # No edit moves a file.
            kind = "command"
        turn.calls.append(call := Call(kind, path, trio.current_time()))
        tool = Tool(self.rng.name("call-"), status="in_progress", kind="execute", title="make")
        if kind == "edit":
            tool = replace(tool, kind="edit", locations=(path,))
        elif kind == "command":
            tool = replace(tool, title=f"sed -i s/x/y/ {path}")
        checkpointer.on_event(ToolEvent(tool))
        await self.processes.step()
        self._write(path, turn, call)
        await trio.sleep(0.001 if kind == "edit" else self.rng.uniform(0.001, 1))
        await self.processes.step()
        checkpointer.on_event(ToolEvent(replace(tool, status="completed")))
        call.end = trio.current_time()

    def _choose_path(self):
        return self.rng.choice(["a", "a", "a", "b", "b", "new", "new", "settings"])

    def _write(self, name, turn, call):
        path, line = self.root / name, self.rng.name("line-")
        if name == "settings" and (self.root / ".env").exists():
            self.times.rename(self.root / ".env", path)
            line = SECRET
        elif path.exists() and self.rng.chance(0.15):
            path.unlink()
            line = None
        else:
            with path.open("a") as file:
                file.write(f"{line}\n")
        self.writes.append(Write(name, line, trio.current_time(), turn, call))
