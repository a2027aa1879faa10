"""A session's checkpoints, with shell commands for its turns."""

import subprocess
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

from craze.workspace.checkpoints.checkpointer import GitCheckpointer
from craze.workspace.checkpoints.review import write_patch
from craze.workspace.repository import find_repository
from protocol.control.events import ToolEvent
from protocol.control.tools import Tool
from protocol.control.workspace import PreviewRewind, Rewind, ShowDiff

_CALL_IDS = map(str, count())


class Turns:
    """`turn` is that of an agent that reports no calls. `call` reports one."""

    def __init__(self, workspace, session_id="session-1"):
        self.workspace, self.session_id, self.count = workspace, session_id, 0
        self.checkpointer = GitCheckpointer.of(
            session_id, find_repository(workspace), str(workspace)
        )

    def sh(self, script):
        subprocess.run(["/bin/sh", "-ec", script], cwd=self.workspace, check=True)

    @contextmanager
    def call(self, kind, title="", *paths):
        tool = Tool(next(_CALL_IDS), status="in_progress", kind=kind, title=title, locations=paths)
        self.checkpointer.on_event(ToolEvent(tool))
        yield
        self.checkpointer.on_event(ToolEvent(replace(tool, status="completed")))

    async def begin(self, prompt=""):
        self.count += 1
        return await self.checkpointer.begin(self.count, prompt or f"prompt {self.count}")

    async def end(self):
        return await self.checkpointer.end(told=True)

    async def turn(self, script):
        self.began = await self.begin()
        self.sh(script)
        return await self.end()

    async def rewind(self, turn=0, **options):
        return await self.checkpointer.rewind(Rewind(turn, **options))

    async def preview(self, turn=0, **options):
        return await self.checkpointer.preview(PreviewRewind(turn, **options))

    async def patch(self, turn=0, *, stat=False, binary=False):
        async def keep(piece):
            pieces.append(piece)

        pieces = []
        await write_patch(self.session_id, ShowDiff(turn, stat), keep, binary=binary)
        return b"".join(pieces)
