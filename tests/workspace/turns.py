"""A session's checkpoints, with shell commands for its turns."""

import subprocess

from craze.workspace.checkpoints.patches import make_patch
from craze.workspace.checkpoints.timeline import Timeline
from craze.workspace.repository import find_repository
from protocol.control.workspace import Rewind


class Turns:
    def __init__(self, workspace, session_id="session-1"):
        self.workspace, self.session_id, self.count = workspace, session_id, 0
        self.timeline = Timeline.of(session_id, find_repository(workspace), str(workspace))

    def sh(self, script):
        subprocess.run(["/bin/sh", "-ec", script], cwd=self.workspace, check=True)

    async def begin(self):
        self.count += 1
        return await self.timeline.begin(self.count, f"prompt {self.count}")

    async def turn(self, script):
        self.began = await self.begin()
        self.sh(script)
        return await self.timeline.end(told=True)

    async def rewind(self, turn=0, **options):
        return await self.timeline.rewind(Rewind(turn, **options))

    async def patch(self, turn=0, **options):
        return (await make_patch(self.session_id, turn, **options)).text
