"""A repository whose sessions have worktrees and no agent, so that landing runs in the test."""

from pathlib import Path

from craze.fleet.sessions import KnownSession
from craze.store.index import restore_rows
from craze.store.metadata_rules import SessionMetadata
from craze.system.ids import uuid7
from craze.tasks.land import LandOptions, land
from craze.workspace.worktrees.creation import create_worktree
from protocol.control.launch import LaunchSpec
from tests.store.rows import row
from tests.support.repository import git, repository, write

FILES = {"a": "one\n", "b": "two\n", ".gitignore": "*.log\n"}
IDENTITY = "[user]\nname = Me\nemail = me@example.invalid\n"


class Shop:
    """Its sessions' provider does not exist, so whatever goes back to one is `agent_failed`."""

    def __init__(self, root, home, files=FILES):
        (home / ".gitconfig").write_text(IDENTITY)
        self.root = repository(root, files)
        self.progress = []

    async def session(self, files, *, sandbox=None, start=None):
        """A saved session, titled `Do it`, that has written `files`. Also its worktree's path."""
        id = uuid7()
        _, path = await create_worktree(str(start or self.root), id)
        write(path, files)
        saved = row(
            id,
            craze_id=id,
            provider="absent",
            cwd=str(path),
            title="Do it",
            launch=LaunchSpec(sandbox=sandbox),
        )
        restore_rows([saved])
        return KnownSession(id, "absent", str(path), SessionMetadata(), rows=(saved,)), Path(path)

    async def land(self, session, **options):
        return await land(session, LandOptions(**options), self.progress.append)

    def git(self, *words):
        return git(self.root, *words)

    def subjects(self, branch="main"):
        return self.git("log", "--first-parent", "--format=%s", branch).splitlines()

    def hook(self, name, script, folder=".git/hooks"):
        write(self.root / folder, {name: f"#!/bin/sh\n{script}\n"})
        (self.root / folder / name).chmod(0o755)
